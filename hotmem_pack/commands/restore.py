"""`restore`: making a folder, home, mount or store equal to a source, with a way back."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from ..errors import EmptySource, PackError, RefusedError, UsageError, explained
from ..pipeline.forgotten import Forgotten
from ..pipeline.intake import Intake
from ..pipeline.plans import Rules
from ..pipeline.selection import terms_of
from ..registry import Format
from ..report import FileChange, Notice, Report
from ..repository import FORMAT as REPOSITORY
from ..repository.pairing import Destination, choose, format_for, store_file
from ..repository.reader import Chosen, chosen_in, open_repository
from ..repository.reports import RestoreReport
from ..repository.restoring import FolderRestore, Wanted, files_in
from ..repository.snapshots import family_of
from ..repository.sources import MOUNT, check_fits_name, hints_from
from ..repository.storage import repository_before_suffix
from ..repository.undo import Undo
from ..source import ReadOptions
from ..system.files import Place, is_url, is_within
from ..system.homes import lies_in_home
from ..system.signatures import DATABASE, is_repository
from ..system.staging import workspace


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
    path = Path(destination).expanduser()
    if is_repository(path) or (not path.exists() and repository_before_suffix(path)):
        raise UsageError(f"{destination} is a repository; the order is `restore SOURCE DEST`")
    report, chosen, forgets = RestoreReport(dry_run=dry_run), None, []
    has_selection = bool(options.get("select"))
    with Intake(source, options, Report(), force=force) as intake:
        found = _destination(destination, to, projects, intake)
        if (opened := intake.sources[0]).entry is REPOSITORY:
            (repository := open_repository(opened)).report = report
            every = chosen_in(repository, opened.snapshot)
            if chosen := choose(every, found, options.pop("namespace", None)):
                source = os.fspath(source).removesuffix(opened.snapshot) + chosen.suffix
                chosen.warn_if_unmerged(report)
                _mention_others(every, chosen, report)
            forgets = _forgets_of([chosen] if chosen else every, report)
        place, entry = found.place, format_for(found, chosen, intake)
        report.format = entry.name
        if entry.name != MOUNT:
            check_fits_name(place, entry.name)
            if isinstance(place, Path) and entry.output == "file":
                place = store_file(place, entry.name)
        with Undo(place, entry, options.get("include", ()), projects, forgets, report) as undo:
            needs_overlap = not (force or undo.is_its_source(opened.path))
            job = _Restore(source, place, entry, options, report, undo, force, needs_overlap)
            if entry.layout:
                job.restore_files(intake, chosen, hints_from(projects))
            elif entry.name == MOUNT:
                job.restore_mount(is_whole=_is_whole_mount(intake, chosen))
            else:
                job.restore_store()
            if has_selection:
                job.check_selection()
            report.undo = undo.command()
    return report


def _destination(
    given: Place, to: str | None, projects: Sequence[Place], intake: Intake
) -> Destination:
    if is_url(given):
        return Destination.at(given, to, projects)
    place = Path(os.path.abspath(Path(given).expanduser()))
    if place.name == DATABASE and to in (None, MOUNT):
        place, to = place.parent, MOUNT
    for source in intake.paths:
        # A repository in a hidden folder is never read with the folder that it backs up.
        is_hidden = intake.sources[0].entry is REPOSITORY and source.name.startswith(".")
        if is_within(place, source) or (is_within(source, place) and not is_hidden):
            raise UsageError(f"{given} is, holds or lies in the source; name another place")
    return Destination.at(place, to, projects)


def _is_whole_mount(intake: Intake, chosen: Chosen | None) -> bool:
    """A copy of all of a mount speaks for every record, whatever filters once fed that mount."""
    if chosen and not chosen.timeline.repository.is_private:
        return False
    format = chosen.header.format if chosen else intake.sources[0].format
    return format == MOUNT and not intake.is_for_others


def _forgets_of(sources: list[Chosen], report: Report) -> list[Forgotten]:
    """A damaged one does not stop a restore."""
    forgets = []
    for one in sources:
        try:
            forgets += one.timeline.forgets
        except RefusedError as error:
            message = f"what is saved for the undo may hold forgotten records: {error}"
            report.warn(one.header.source, "unreadable", message)
    return forgets


def _mention_others(every: list[Chosen], chosen: Chosen, report: Report) -> None:
    """Such as the HotMem store in a home of Hermes."""
    for header in (one.header for one in every if one is not chosen):
        if header.source == chosen.header.source and header.format == MOUNT:
            message = "its HotMem store is a source of its own; restore that with --to mount"
            report.warn(header.source, "other-source", message)


@dataclass
class _Restore:
    source: Place
    place: Place
    format: Format
    options: ReadOptions
    report: RestoreReport
    undo: Undo
    force: bool
    # Whether to refuse a destination that has nothing in common with the source.
    needs_overlap: bool

    def restore_files(self, intake: Intake, chosen: Chosen | None, hints: list[Path]) -> None:
        if is_url(self.place) or os.path.isfile(self.place):
            raise UsageError(f"the source is {self.format.name}; name a local folder for it")
        with self._wanted_files(intake, chosen, hints) as wanted:
            self.undo.save(wanted.projects)
            if not (layout := self.undo.home_layout):
                layout = self.format.layout_of(Path(self.place), self.options.get("include", ()))
                assert layout
                layout.match_projects({}, wanted.projects, hints)
            options: ReadOptions = {**self.options, "format": self.format.name, "trust": None}
            if chosen and not self.format.is_home:
                options["namespace"] = chosen.header.source
            job = FolderRestore(layout, wanted, self.undo.digests(), options, self.report)
            job.run(needs_overlap=self.needs_overlap)

    @contextmanager
    def _wanted_files(
        self, intake: Intake, chosen: Chosen | None, hints: list[Path]
    ) -> Iterator[Wanted]:
        """A snapshot's or a folder's own files if they have the format, or else an export's."""
        family, source = family_of(self.format.name), intake.sources[0]
        if chosen and chosen.header.has_files and family_of(chosen.header.format) == family:
            chosen.timeline.repository.progress = self.options.get("progress")
            files = chosen.timeline.attachments(chosen.chain)
            yield Wanted(chosen.entries(), files, chosen.coverage(), chosen.header.projects)
        elif family_of(source.format) == family and source.path.is_dir():
            with files_in(source.path, source.entry, self.options, hints, self.report) as wanted:
                yield wanted
        else:
            from .export import export_for

            with workspace() as scratch, self._reading() as records:
                new, place = scratch / os.path.basename(self.place), Path(self.place)
                done, coverage, paths = export_for(place, records, self.format, new)
                if self.format.is_sealed and (done.withheld or done.losses):
                    raise UsageError(
                        f"the source lacks some of what the manifest of {self.format.name} lists; "
                        "restore a snapshot or a package of the folder, or use `export`"
                    )
                self.report.take(done)
                self.report.losses = done.losses
                options: ReadOptions = {"include": self.options.get("include", ())}
                with files_in(new, self.format, options, hints, Report()) as wanted:
                    yield wanted._replace(coverage=coverage, unwritten=paths)

    def restore_mount(self, *, is_whole: bool) -> None:
        from ..mount.folder import file_size
        from .hydrate import clone, load

        # What is excluded stays as it is, like anything else that is not selected.
        excluded = [f"path!={pattern}" for pattern in self.options.pop("exclude", None) or ()]
        self.options["select"] = [*terms_of(self.options.get("select")), *excluded]
        folder, report = Path(self.place), self.report
        # Its database may go beside other files only in an agent's home, or if that is asked for.
        force = self.force or (not (folder / DATABASE).exists() and lies_in_home(folder))
        rules = Rules(mirror=True, force=force, mirrors="mount" if is_whole else "audience")
        try:
            self.undo.save()
        except PackError as damage:
            if not (isinstance(damage, RefusedError) or force or not file_size(folder / DATABASE)):
                raise
            with self._reading() as intake:
                sum(1 for _ in intake.batches())  # To be refused before anything is copied.
            self.undo.copy_aside(damage)
            if report.dry_run:
                with workspace() as scratch:
                    done = load(self.source, scratch / "new", rules, self.options, True)
            else:
                done = clone(self.source, folder, force=True, **self.options)
        else:
            self._check_overlap()
            done = load(self.source, folder, rules, self.options, report.dry_run)
        done.warnings = [one for one in done.warnings if one.code != "conflict"]
        report.take(done)
        report.added, report.updated = done.loaded - done.updated, done.updated
        report.removed = done.removed
        report.files = [FileChange(change.name, change.action) for change in done.changes]

    def restore_store(self) -> None:
        from .export import restore_store

        report = self.report
        self.undo.save_or_copy_aside(may_copy=self.force)
        self._check_overlap()
        done = restore_store(
            self.source, self.format.name, self.place, dry_run=report.dry_run, **self.options
        )
        report.take(done)
        report.files, report.losses = done.files, done.losses
        for action in ("added", "updated", "removed"):
            report.note(action, done.changes.get(action, 0))

    def check_selection(self) -> None:
        """A mistyped selection must not look like a destination that is right already."""
        report = self.report
        if report.added or report.updated or report.removed or report.problems:
            return
        with suppress(EmptySource), self._reading() as intake:
            if next(iter(intake.records()), None):
                return
        message = "no record of the source fits it, so nothing is restored; `list` shows them"
        report.fail(Notice("--select", "nothing-selected", message))

    def _reading(self) -> Intake:
        return Intake(self.source, self.options, Report(), force=self.force)

    def _check_overlap(self) -> None:
        if not (self.needs_overlap and self.undo.has_records) or self.options.get("select"):
            return
        with self._reading() as intake:
            if not any(self.undo.has(record.id) for record in intake.records()):
                raise RefusedError(
                    f"{self.undo.shown_place} has records, and the source has none of them; check "
                    "the names, or use --force to replace them all"
                )
