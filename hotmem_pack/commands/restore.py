"""`restore`: making a folder, home, mount or store equal to a source, with a way back."""

import os
import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Unpack

from ..coverage import Coverage
from ..errors import EmptySource, UsageError, explained
from ..pipeline.intake import Intake
from ..registry import find_format
from ..report import ExportReport, Report
from ..repository import FORMAT as REPOSITORY
from ..repository.entries import Entry
from ..repository.folder_target import FolderTarget
from ..repository.local_copy import State
from ..repository.reader import Chosen, chosen_in, open_repository
from ..repository.reading import Reading
from ..repository.reports import RestoreReport
from ..repository.restoring import FolderRestore, Wanted
from ..repository.snapshots import family_of
from ..repository.sources import MOUNT, check_fits_name, described, hints_from, is_blank, matching
from ..repository.undo import Undo
from ..source import ReadOptions
from ..system.files import Place, is_url
from ..system.staging import check_destination, folder_lock, workspace


@explained()
def restore(
    source: Place,
    destination: Place,
    *,
    to: str | None = None,
    dry_run: bool = False,
    force: bool = False,
    projects: Sequence[Place] = (),
    **options: Unpack[ReadOptions],
) -> RestoreReport:
    """Make the destination equal to the source, in place. What it had is saved first.

    `to` is the destination's format, for one that is new or is not detected.
    """
    if "-" in (os.fspath(source), os.fspath(destination)) or not os.fspath(destination):
        raise UsageError("`restore` takes no stream; name a source and a destination")
    place = (
        destination
        if is_url(destination)
        else Path(os.path.abspath(Path(destination).expanduser()))
    )
    report = RestoreReport(dry_run=dry_run)
    with ExitStack() as stack:
        intake = stack.enter_context(Intake(source, options, Report(), force=force))
        if isinstance(place, Path) and not place.is_file():
            check_destination(
                place, intake.paths, force=True, folder=True, is_own_kind=lambda _: True
            )
        present = None if is_blank(place) else _described(place, to, projects)
        job = _Restore(source, place, options, report, force, projects, stack)
        chosen, format = None, to or (present.format if present else None)
        if intake.sources[0].entry is REPOSITORY:
            chosen = job.choose(intake, present, format)
        report.format = format = format or (
            _format_of_snapshot(chosen) if chosen else _format_of(intake)
        )
        check_fits_name(place, format)
        job.run(format, chosen, is_new=present is None)
    return report


def _described(place: Place, to: str | None, projects: Sequence[Place]) -> State | None:
    try:
        return described(place, {"format": to}, hints_from(projects))
    except EmptySource:
        return None


def _format_of_snapshot(chosen: Chosen) -> str:
    entry = find_format(chosen.header.format)
    return entry.name if entry.writer else MOUNT


def _format_of(intake: Intake) -> str:
    """A copy of one folder becomes that folder again, and anything else a mount."""
    formats = {record.pack.get("format") for record in intake.records()}
    if len(formats) == len(intake.origins_met) == 1 and intake.sources[0].format != MOUNT:
        name = formats.pop()
        return name if name and find_format(name).layout else MOUNT
    return MOUNT


class _Restore:
    def __init__(
        self,
        source: Place,
        place: Place,
        options: ReadOptions,
        report: RestoreReport,
        force: bool,
        projects: Sequence[Place],
        stack: ExitStack,
    ) -> None:
        self.source, self.place, self.options, self.report = source, place, options, report
        self.force, self.projects, self.stack = force, projects, stack

    def choose(self, intake: Intake, present: State | None, format: str | None) -> Chosen | None:
        """The repository's source that the destination is. A mount may get all of them instead."""
        opened = intake.sources[0]
        (repository := open_repository(opened)).report = self.report
        every = chosen_in(repository, opened.snapshot)
        headers = [one.header for one in every]
        wanted = self.options.pop("namespace", None)
        name = wanted or (present.name if present else os.path.basename(self.place))
        header = matching(headers, name, format) or matching(headers, name)
        if header and wanted in (None, header.source):
            chosen = every[headers.index(header)]
            place = os.fspath(self.source).removesuffix(opened.snapshot)
            self.source = f"{place}@{chosen.snapshot.id}#{chosen.timeline.folder}"
            return chosen
        if format == MOUNT and not wanted and not any(one.format == MOUNT for one in headers):
            return None
        names = ", ".join(sorted(f"{one.source} ({one.format})" for one in headers))
        raise UsageError(f"{opened.name} has {names}; choose one with --namespace")

    def run(self, format: str, chosen: Chosen | None, *, is_new: bool) -> None:
        report, entry = self.report, find_format(format)
        header = chosen and chosen.header
        has_files = header and header.has_files and family_of(header.format) == family_of(format)
        if header and entry.is_home and not has_files:
            raise UsageError(
                f"{self.place} is a home of {format}, and the source is {header.format}; "
                "`export` adds other memory to a home"
            )
        include = self.options.get("include", ())
        with Undo(self.place, format, include, report, self.projects) as undo:
            if not is_new:
                undo.save([header] if header else [], may_fail=self.force and not entry.layout)
            if chosen and has_files:
                chosen.timeline.repository.progress = self.options.get("progress")
                files = chosen.timeline.attachments(chosen.chain)
                self._files(
                    undo, Wanted(chosen.entries(), files, Coverage.of_copy(chosen.manifest)), chosen
                )
            elif entry.is_home:
                self._files(undo, self._as_home(format), None)
            elif format == MOUNT:
                self._mount(is_damaged=undo.has_failed)
            else:
                self._store(format)
            if (saved := undo.snapshot) and (report.added or report.updated or report.removed):
                flags = [f"--include={pattern}" for pattern in include] + ["--force"] * self.force
                words = ["hotmem-pack", "restore", saved, undo.shown_place, "--to", format, *flags]
                report.undo = shlex.join(words)

    def _files(self, undo: Undo, wanted: Wanted, chosen: Chosen | None) -> None:
        root, entry = Path(self.place), find_format(self.report.format)
        layout = undo.layout or entry.layout_of(root, self.options.get("include", ()))
        assert layout
        if not undo.layout:
            layout.match_projects(
                {}, chosen.header.projects if chosen else {}, hints_from(self.projects)
            )
        target = FolderTarget(
            layout,
            self.options.get("exclude", ()),
            is_home=entry.is_home,
            is_private=wanted.coverage.audience == "private",
            anywhere=True,
            dry_run=self.report.dry_run,
        )
        own: ReadOptions = {**self.options, "format": entry.name, "trust": None}
        if chosen and not entry.is_home:
            own["namespace"] = chosen.header.source
        entries = wanted.entries
        if not chosen:  # Its keys are plain paths.
            entries = (_with_key(one, layout.key_of(one.key)) for one in entries)
        with folder_lock(root):
            job = FolderRestore(
                target, wanted._replace(entries=entries), undo.digests(), own, self.report
            )
            job.run(refuses_strangers=not (self.force or entry.is_home))

    def _as_home(self, format: str) -> Wanted:
        """The files that an export into a new home gives."""
        from .export import export

        scratch = self.stack.enter_context(workspace()) / "home"
        with Intake(self.source, self.options, Report(), force=self.force) as intake:
            if any(record.pack.get("format") != format for record in intake.records()):
                raise UsageError(
                    f"{self.place} is a home of {format}, and the source has other records; choose "
                    "its own with --select, or add the others with `export`"
                )
            coverage = intake.coverage
        self._take(export(self.source, format, scratch, force=self.force, **self.options))
        layout = find_format(format).layout_of(scratch)
        reading = self.stack.enter_context(Reading(scratch, {"format": format}, layout))
        entries = [entry for batch in reading.batches() for entry in batch]
        return Wanted(entries, reading.attachments, coverage)

    def _mount(self, *, is_damaged: bool) -> None:
        from .hydrate import clone, hydrate

        report = self.report
        if is_damaged and not report.dry_run:
            done = clone(self.source, self.place, force=True, **self.options)
        else:
            done = hydrate(
                self.source,
                self.place,
                mirror=True,
                force=self.force,
                dry_run=report.dry_run,
                **self.options,
            )
        done.warnings = [one for one in done.warnings if one.code != "conflict"]
        report.take(done)
        report.added, report.updated, report.removed = (
            done.loaded - done.updated,
            done.updated,
            done.removed,
        )

    def _store(self, format: str) -> None:
        from .export import restore_store

        done = restore_store(
            self.source, format, self.place, dry_run=self.report.dry_run, **self.options
        )
        self._take(done)
        self.report.files = done.files
        for action in ("added", "updated", "removed"):
            self.report.note(action, done.changes.get(action, 0))

    def _take(self, done: ExportReport) -> None:
        self.report.take(done)
        self.report.losses = done.losses


def _with_key(entry: Entry, key: str) -> Entry:
    entry.key = key
    return entry
