"""Building a new database: no journal, a second process for SQLite, indexes and triggers last."""

import sys
from collections.abc import Iterable
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

from ..errors import RefusedError
from ..intake import Batch, Intake
from ..report import HydrateReport
from . import schema
from .bulk import Executor, insert_columns
from .duplicates import take_back_duplicates
from .fulltext import index_entries
from .rules import Rules
from .scribe import Scribe, connect
from .states import hold_to_signers, record_arrival
from .writer import MountWriter

# FTS5's settings for a bulk load, and its usual ones.
_TEXT_SETTINGS = {"hashsize": (4 << 20, 1 << 20), "automerge": (0, 4)}
_INDEX_TEXT = (
    "INSERT OR FAIL INTO memories_fts(rowid, fact_text) "
    "SELECT rowid, fact_text FROM memories WHERE rowid >= ?"
)


def build(path: Path, intake: Intake, rules: Rules, report: HydrateReport) -> None:
    """Load all of `intake` into a new database at `path`."""
    with closing(connect(str(path))) as connection:
        connection.execute(f"PRAGMA user_version={schema.HOTMEM_USER_VERSION}")
        schema.create_tables(connection)
        hold_to_signers(connection, intake, rules.force)
        writer = MountWriter(connection, report.vectors)
        writer.re_embed = rules.re_embed
        batches = intake.batches()
        first = list(islice(batches, 2))
        _refuse_delta(intake)
        if len(first) > 1 and sys.executable and not getattr(sys, "frozen", False):
            connection.execute("COMMIT")
            with Scribe(str(path)) as scribe:
                _load(scribe, writer, chain(first, batches))
                scribe.send()
                _ = intake.digest  # Sorted while the indexes are made.
        else:
            _load(connection, writer, chain(first, batches))
            connection.execute("COMMIT")
        rules.check(intake, finished=True)

        # Making the unique index may fail, and undoing that needs a journal.
        connection.executescript("PRAGMA journal_mode=MEMORY; BEGIN")
        schema.create_triggers(connection)
        schema.set_meta(connection, "digest", intake.digest)
        if not schema.ensure_unique_hashes(connection) and not rules.mirror:
            report.duplicates = report.skipped = len(take_back_duplicates(writer))
        report.loaded = intake.count - report.duplicates
        record_arrival(connection, intake, report, mirror=True)
        report.digest = writer.digest()
        connection.execute("COMMIT")
        connection.execute("PRAGMA journal_mode=WAL")


def _refuse_delta(intake: Intake) -> None:
    if intake.delta:
        raise RefusedError(
            f"{intake.sources[0].name} is a delta, and there is no mount to apply it to; "
            "hydrate the package that it follows first"
        )


def _load(database: Executor, writer: MountWriter, batches: Iterable[Batch]) -> None:
    _tune_full_text(database, for_bulk=True)
    for batch in batches:
        rows = writer.prepare(batch.records, batch.fingerprints)
        insert_columns(database, "memories", rows.memories)
        database.execute(_INDEX_TEXT, (rows.rowids[0],))
        insert_columns(database, "pack_rows", rows.received)
        index_entries(database, rows.rowids, rows.search)
        if isinstance(database, Scribe):
            database.send()
    _tune_full_text(database, for_bulk=False)
    schema.create_indexes(database)


def _tune_full_text(database: Executor, *, for_bulk: bool) -> None:
    for table in schema.FULL_TEXT_TABLES:
        for name, (bulk, usual) in _TEXT_SETTINGS.items():
            setting = name, bulk if for_bulk else usual
            database.execute(f"INSERT INTO {table}({table}, rank) VALUES (?, ?)", setting)
