"""`list`: the records of any source, newest first."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Unpack

import msgspec

from ..errors import UsageError, explained
from ..lifecycle import format_instant
from ..pipeline.intake import Intake
from ..pipeline.locate import Sources
from ..pipeline.selection import date_of
from ..record import Record
from ..report import RecordsReport
from ..retrieval.citations import Citation, cite
from ..retrieval.passages import snippet
from ..source import ReadOptions
from ..system.sqlite import scratch_database


@dataclass(kw_only=True)
class Listed(Citation):
    """`date` is the record's `updated_at` or else its `created_at`, in UTC."""

    snippet: str
    date: str | None


@dataclass(kw_only=True)
class ListReport(RecordsReport):
    """`records` counts all that were selected, whatever the limit."""

    results: list[Listed] = field(default_factory=list)


_decode = msgspec.json.Decoder(Listed).decode


def list_records(
    source: Sources,
    *,
    limit: int | None = None,
    force: bool = False,
    **options: Unpack[ReadOptions],
) -> ListReport:
    """A citation and a snippet of each record, hidden ones too. Those with no date come last."""
    report = ListReport()
    report.results = list(newest_first(source, report, limit, force, **options))
    return report


def newest_first(
    source: Sources,
    report: RecordsReport,
    limit: int | None = None,
    force: bool = False,
    **options: Unpack[ReadOptions],
) -> Iterator[Listed]:
    """Sorted on disk, so that any number fits. `report` is whole before the first is given."""
    if limit is not None and limit < 1:
        raise UsageError("the limit must be at least 1")
    now = datetime.now(UTC)
    with explained(), scratch_database() as database:
        database.execute("CREATE TABLE listed(time, path, id, entry)")
        with Intake(source, options, report, force=force) as intake:
            rows = (_row(record, now) for record in intake.records())
            database.executemany("INSERT INTO listed VALUES (?, ?, ?, ?)", rows)
            report.records, report.digest = intake.count, intake.digest
        query = "SELECT entry FROM listed ORDER BY time DESC, path, id LIMIT ?"
        for (entry,) in database.execute(query, (min(limit or -1, report.records),)):
            yield _decode(entry)


def _row(record: Record, now: datetime) -> tuple[float | None, str, str, bytes]:
    date = date_of(record)
    entry = cite(record, now)
    entry["snippet"] = snippet(record.fact_summary or record.fact_text)
    entry["date"] = format_instant(date) if date else None
    path = record.source_uri or record.identifier
    return date.timestamp() if date else None, path, record.id, msgspec.json.encode(entry)
