"""Making a folder or an agent's home equal to a set of entries, once what it has is saved."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from ..coverage import Coverage
from ..errors import EmptySource, RefusedError, UsageError
from ..layout import Layout, Project
from ..lifecycle import audience_of, audiences_within, widest
from ..pipeline.exporting import selection_of
from ..pipeline.selection import Selection, terms_of
from ..registry import Format, find_format
from ..report import FileChange, Notice, Report
from ..source import ReadOptions
from ..system.files import is_within
from ..system.staging import folder_lock
from .entries import REMOVED, Entry
from .folder_target import EXCLUDED, FolderTarget
from .reading import Reading
from .reports import MAX_LISTED_CHANGES, RestoreReport
from .targets import Attachments


class Wanted(NamedTuple):
    """What a folder is to hold, and how much of the folder that speaks for."""

    entries: Iterable[Entry]
    attachments: Attachments
    coverage: Coverage
    projects: dict[str, Project]  # Those that its keys name.
    unwritten: Collection[str] = ()  # Paths that stay: the source has them, if not their bytes.


@contextmanager
def files_in(
    folder: Path, format: Format, options: ReadOptions, hints: Sequence[Path], report: Report
) -> Iterator[Wanted]:
    """As a snapshot of the folder would have them. `hints` may be checkouts of its projects."""
    layout = format.layout_of(folder, options.get("include", ()))
    projects = layout.match_projects({}, {}, hints) if layout else {}
    with Reading(folder, {**options, "format": format.name}, layout) as reading:
        entries = [entry for batch in reading.batches() for entry in batch]
        if not (reading.intake and (entries or not reading.is_empty or options.get("select"))):
            raise EmptySource("the source has no file to restore; check the path and the options")
        report.take(reading.report)
        yield Wanted(entries, reading.attachments, reading.intake.coverage, projects)


class FolderRestore:
    """`saved` has the digest of each file that was saved. No other is replaced or removed."""

    def __init__(
        self,
        layout: Layout,
        wanted: Wanted,
        saved: dict[str, bytes],
        options: ReadOptions,
        report: RestoreReport,
    ) -> None:
        self._layout, self._wanted, self._report = layout, wanted, report
        self._format, coverage = find_format(report.format), wanted.coverage
        self._target = FolderTarget(
            layout,
            options.get("exclude", ()),
            is_home=self._format.is_home,
            is_private=coverage.audience == "private",
            anywhere=True,
            dry_run=report.dry_run,
        )
        self._asked_for = audiences_within(options.get("audience"))
        self._selection = Selection(terms_of(options.get("select")))
        self._actions: dict[str, Literal["added", "updated", "removed"]] = {}
        self._links: list[Entry] = []  # Those in whose place the folder has a link.
        self._replaceable, self._removable = saved, set(saved)
        if saved:
            self._spare_uncovered(options)
        if self._format.is_sealed and (options.get("exclude") or self._removable != set(saved)):
            raise UsageError(
                f"{layout.root} has files that the source does not cover, and its manifest would "
                "no longer fit them; restore all of it, or name another folder"
            )
        self._removable -= set(map(layout.key_of, wanted.unwritten))

    def _spare_uncovered(self, options: ReadOptions) -> None:
        """Files outside the source's audience or selection, or that it could not read, stay."""
        coverage = self._wanted.coverage
        audience = widest(coverage.audience, self._asked_for[0])
        covered = Selection(*self._selection.groups, *selection_of(coverage).groups)
        if covered or coverage.unread or audience != "private":
            options = {**options, "select": None, "audience": audience}
            visible, self._removable = {}, set()
            with Reading(self._layout.root, options, self._layout) as reading:
                for entry in (entry for batch in reading.batches() for entry in batch):
                    if digest := self._replaceable.get(entry.key):
                        visible[entry.key] = digest
                        is_unread = any(coverage.is_unread(one.id) for one in entry.records)
                        if _fits(entry, covered) and not is_unread:
                            self._removable.add(entry.key)
            self._replaceable = visible
        if coverage.partial or any(one.partial or one.trimmed for one in coverage.origins.values()):
            message = "the source had invalid records, or was made with --exclude"
            self._report.warn(str(self._layout.root), "not-removed", f"{message}, so no file goes")
            self._removable = set()

    def run(self, *, needs_overlap: bool) -> None:
        report, files = self._report, self._wanted.attachments
        with folder_lock(self._layout.root):
            blocked = self._target.write(self._changes(needs_overlap), files)
            if not report.dry_run:
                blocked |= self._target.write(self._instead_of_links(blocked), files)
        for key, action in self._actions.items():
            path, reason = self._target.path_of(key) or key, blocked.get(key)
            if reason is None:
                report.note(action)
                if report.dry_run or len(report.files) < MAX_LISTED_CHANGES:
                    report.files.append(FileChange(path, action))
            elif reason != EXCLUDED:
                report.fail(Notice(path, "kept", f"it is not restored: {reason}"))

    def _changes(self, needs_overlap: bool) -> Iterator[tuple[Entry, bytes]]:
        """Each with the digest that it replaces. Nothing is written until all have been given."""
        target, overlaps = self._target, False
        for entry in self._wanted.entries:
            now = self._replaceable.get(entry.key, REMOVED)
            # A generated index shows nothing. In a home, it is enough that the memory fits in.
            overlaps = overlaps or bool(
                target.path_of(entry.key) if self._format.is_home else now and entry.records
            )
            self._removable.discard(entry.key)
            if not self._may_see(entry):
                self._report.withheld += 1
            elif _fits(entry, self._selection):
                if now and self._link_at(entry.key):
                    self._links.append(entry)
                # A file that is not read here, such as an ignored one, may be right all the same.
                if entry.digest != (now or (self._replaceable and target.digest_of(entry.key))):
                    self._actions[entry.key] = "updated" if now else "added"
                    yield entry, now
        if needs_overlap and self._removable and not (overlaps or self._selection):
            raise RefusedError(
                f"{self._layout.root} has files, and none has a path that the source has; "
                "check the names, or use --force to replace them all"
            )
        for key in sorted(self._removable):
            self._actions[key] = "removed"
            yield Entry(key, REMOVED), self._replaceable[key]

    def _may_see(self, entry: Entry) -> bool:
        """Nothing says who may see a file with no record."""
        audiences = [audience_of(record) for record in entry.records] or ["private"]
        return all(audience in self._asked_for for audience in audiences)

    def _link_at(self, key: str) -> str | None:
        """Where the file is, if it is a link to another in the folder."""
        root, inner = self._layout.locate(self._target.path_of(key) or key)
        location = f"{root}/{inner}"
        return location if os.path.islink(location) and is_within(location, root) else None

    def _instead_of_links(self, blocked: Collection[str]) -> Iterator[tuple[Entry, bytes]]:
        """A link stays only if it leads to the right bytes, now that the rest is restored."""
        for entry in self._links:
            if entry.key in blocked or self._target.obstacle(entry.key):
                continue
            if self._target.digest_of(entry.key) != entry.digest:
                if link := self._link_at(entry.key):
                    os.unlink(link)
                self._actions[entry.key] = "updated"
                yield entry, REMOVED


def _fits(entry: Entry, selection: Selection) -> bool:
    return not selection or (bool(entry.records) and all(map(selection.matches, entry.records)))
