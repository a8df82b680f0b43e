"""`read` and `import`: any source as records, or as canonical JSONL."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Unpack

from ..errors import UsageError, explained
from ..pipeline.intake import Intake
from ..pipeline.locate import Sources
from ..pipeline.own_files import is_jsonl
from ..record import Record
from ..report import RecordsReport, Report
from ..source import ReadOptions
from ..system.compression import compressed
from ..system.files import Place, is_url
from ..system.staging import check_destination, stage


def read(
    source: Sources,
    *,
    report: Report | None = None,
    force: bool = False,
    **options: Unpack[ReadOptions],
) -> Iterator[Record]:
    """The records of any source, as a stream.

    Invalid records are noted in `report`. With no report to note it in, one is an error, raised
    after the valid records.
    """
    findings = report or Report()
    with explained(), Intake(source, options, findings, force=force) as intake:
        yield from intake.records()
    if report is None and findings.invalid:
        first = findings.problems[0]
        raise UsageError(
            f"{findings.invalid} invalid, first {first.where}: {first.message}; "
            "pass report=Report() to collect them and go on"
        )


@explained()
def import_jsonl(
    source: Sources, output: Place = "-", *, force: bool = False, **options: Unpack[ReadOptions]
) -> RecordsReport:
    """Write any source as canonical JSONL, compressed if `output` ends in .gz or .zst."""
    if is_url(output):
        raise UsageError("JSONL goes to a file or to stdout; only `pack` writes to a URL")
    report = RecordsReport()
    path = None if output == "-" else Path(output).expanduser()
    with Intake(source, options, report, force=force, destination=path) as intake:
        if path is None or path.is_fifo() or path.is_char_device():
            with open(path or os.dup(sys.stdout.fileno()), "wb") as stream:
                _write_lines(intake, stream)
        else:
            check_destination(path, intake.paths, force=force, is_own_kind=is_jsonl)
            with stage(path) as staged:
                with staged.path.open("wb") as file, compressed(file, path.name) as sink:
                    _write_lines(intake, sink)
                staged.publish(private=intake.has_private)
        if intake.attachments:
            report.warn(
                os.fspath(output),
                "attachments-not-carried",
                f"JSONL names {len(intake.attachments)} attachments but does not hold their "
                "bytes; `pack` does",
            )
        report.records, report.digest = intake.count, intake.digest
    return report


def _write_lines(intake: Intake, stream: IO[bytes]) -> None:
    for batch in intake.batches():
        stream.write(b"\n".join([*batch.lines, b""]))
