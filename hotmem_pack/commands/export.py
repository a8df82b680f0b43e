"""`export`: any source in another format, with an account of what was withheld or lost."""

import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Unpack

from ..coverage import Coverage
from ..errors import UsageError, explained
from ..lifecycle import widest
from ..pipeline.exporting import ExportJob
from ..pipeline.intake import Intake
from ..pipeline.locate import AnySource, Sources
from ..pipeline.mirroring import note_changes, note_shortfall
from ..record import Record
from ..registry import Format, find_format
from ..report import ExportReport
from ..source import ReadOptions
from ..system.files import Place
from ..system.staging import is_empty


@explained()
def export(
    source: Sources,
    to: str,
    output: Place,
    *,
    dry_run: bool = False,
    force: bool = False,
    rewind: bool = False,
    since: AnySource | None = None,
    settings: dict[str, str] | None = None,
    **options: Unpack[ReadOptions],
) -> ExportReport:
    """Write any source in the format `to`, and report what was withheld or lost."""
    report = ExportReport(dry_run=dry_run)
    return _export(source, to, output, report, options, settings, force, rewind, since)


@explained()
def restore_store(
    source: Sources,
    to: str,
    store: Place,
    *,
    dry_run: bool = False,
    settings: dict[str, str] | None = None,
    **options: Unpack[ReadOptions],
) -> ExportReport:
    """Make a store in the format `to` equal to a copy of it, in place. It is then read back."""
    if to == "pmp":
        raise UsageError("a PMP server is filled by requests; write them with `export --to pmp`")
    options["audience"] = options.get("audience") or "private"
    report = ExportReport(dry_run=dry_run)
    return _export(source, to, store, report, options, settings, True, True, mirror=True)


def export_for(
    place: Path, intake: Intake, target: Format, new: Path
) -> tuple[ExportReport, Coverage, set[str]]:
    """Write into the folder `new` the files that `place` is to have, and leave `place` alone.

    It also gives what they cover, and the paths of all the records, written or not.
    """
    job = _JobForRestore(intake, target, ExportReport(), new if target.is_home else place, True)
    job.path, job.paths = new, set()
    job.mirror, job.fills_folder = True, not target.is_home and place.is_dir()
    # The records come from such a home, so they fit the limits that it really has.
    job.settings = {key: "99999999" for key in target.settings if key.endswith("_char_limit")}
    intake.options["audience"] = intake.options.get("audience") or "private"
    new.mkdir()
    with job.cleanup:
        target.load_writer()(job)
    job.report.take(intake.report)
    coverage = intake.coverage
    if not (coverage.origins or intake.has_private):  # Plain JSONL, which may be a team's.
        coverage.audience = widest(coverage.audience, "team")
    return job.report, coverage, job.paths


class _JobForRestore(ExportJob):
    paths: set[str]

    def records(self, chosen: Iterable[Record] | None = None) -> Iterator[Record]:
        return super().records(
            map(self._noted, self.intake.records() if chosen is None else chosen)
        )

    def _noted(self, record: Record) -> Record:
        if self.target.is_home and record.pack.get("format") != self.format:
            raise UsageError(
                f"the destination is a home of {self.format}, and the source has other records; "
                "choose its own with --select, or add the others with `export`"
            )
        self.paths.add(record.source_uri)
        return record


def _export(
    source: Sources,
    to: str,
    output: Place,
    report: ExportReport,
    options: ReadOptions,
    settings: dict[str, str] | None,
    force: bool,
    rewind: bool,
    since: AnySource | None = None,
    mirror: bool = False,
) -> ExportReport:
    target = find_format(to)
    target.load_writer()
    if since is not None and not target.writes_changes:
        raise UsageError(f"{to} holds whole sets of records, so --since does not apply")
    if unknown := (settings or {}).keys() - set(target.settings):
        known = ", ".join(target.settings) or "none"
        raise UsageError(f"{to} has no setting {min(unknown)!r}; its settings: {known}")
    with Intake(source, options, report, force=force) as intake:
        job = ExportJob(intake, target, report, output, force)
        job.settings, job.rewind, job.mirror = settings or {}, rewind, mirror
        is_new = not job.url and is_empty(job.destination)
        with job.cleanup:
            if since is not None:
                job.since = job.cleanup.enter_context(intake.earlier(since))
            _run(job)
        if mirror:
            (note_changes if job.dry_run else note_shortfall)(job)
        if mirror and is_new:
            job.changes["added"] = report.written
    if for_audience := report.withheld - sum(report.withheld_for.values()):
        report.withheld_for["audience"] = for_audience
    return report


def _run(job: ExportJob) -> None:
    target = job.target
    is_folder = target.output == "folder"
    if job.name == "-" and target.output != "file":
        raise UsageError(f"{target.name} is not a single file, so it cannot go to stdout; use -o")
    if target.output == "store":
        if job.url in job.intake.places:
            raise UsageError("the output is the source; name another database")
        if not job.url:
            job.check_place(job.path, force=True, folder=not job.path.is_file())
        target.load_writer()(job)
    elif job.url:
        raise UsageError(f"{target.name} is written to a local path, not to a URL")
    else:
        if job.name != "-":
            job.check_place(job.path, force=job.force or is_folder, folder=is_folder)
        job.fills_folder = is_folder and job.path.is_dir()
        if job.fills_folder and not (job.force or is_empty(job.path)):
            raise UsageError(
                f"{job.name} is a folder that is not empty; name another place, or use --force to "
                f"replace or remove every file, page or not, that reading it as {target.name} "
                "takes; --dry-run lists them. Dot-files and ignored files stay"
            )
        _run_staged(job, is_folder)


def _run_staged(job: ExportJob, is_folder: bool) -> None:
    is_published = not job.dry_run and job.name != "-"
    for suffix in ("-wal", "-journal", *job.target.lock_suffixes):
        # SQLite would play the old file's log into the new one.
        if (leftover := Path(f"{job.destination.resolve()}{suffix}")).exists():
            raise UsageError(
                f"{leftover.name} is beside {job.name}, so a program has that store open or did "
                "not close it; stop the program, or name another file"
            )
    with job.staged(job.destination) as staged:
        job.path = staged.path
        if is_folder:
            job.path.mkdir()
        job.target.load_writer()(job)
        if job.mirror and (is_published or is_folder):
            note_changes(job)
        if job.fills_folder:
            from ..pipeline.write_back import write_back

            of_records = dict(job.changes)
            write_back(job)
            if job.mirror:  # It has counted files, which in a store say little.
                job.changes.clear()
                job.changes |= of_records
        elif is_published:
            staged.publish(private=job.is_private)
        elif not job.dry_run:
            with job.path.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
            sys.stdout.buffer.flush()
