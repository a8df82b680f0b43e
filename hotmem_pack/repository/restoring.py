"""Making a folder or an agent's home equal to a set of entries, once what it has is saved."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from ..coverage import Coverage
from ..errors import RefusedError
from ..layout import Layout
from ..lifecycle import audience_of, audiences_within, widest
from ..pipeline.selection import Selection, terms_of
from ..report import FileChange, Notice
from ..source import ReadOptions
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


class FolderRestore:
    """`present` has the digest of each file that was saved. No other is replaced or removed."""

    def __init__(
        self,
        target: FolderTarget,
        wanted: Wanted,
        present: dict[str, bytes],
        options: ReadOptions,
        report: RestoreReport,
    ) -> None:
        self._target, self._wanted, self._present, self._report = target, wanted, present, report
        self._options, coverage = options, wanted.coverage
        self._audience = widest(coverage.audience, options.get("audience") or "private")
        self._selection = Selection(terms_of(options.get("select")))
        self._actions: dict[str, Literal["added", "updated", "removed"]] = {}
        self._removable = set(present)
        covered = Selection(*self._selection.groups, *coverage.selections)
        if present and (covered or coverage.unread or self._audience != "private"):
            self._narrow(target.layout, covered)
        if coverage.partial or any(one.partial or one.trimmed for one in coverage.origins.values()):
            message = (
                "the source had invalid records or was read with --exclude, so nothing is removed"
            )
            report.warn(str(target.layout.root), "not-removed", message)
            self._removable = set()

    def _narrow(self, layout: Layout, covered: Selection) -> None:
        """Files outside the source's audience or selection, or that it could not read, stay."""
        options: ReadOptions = {**self._options, "select": None, "audience": self._audience}
        readable, self._removable = set(), set()
        with Reading(Path(layout.root), options, layout) as reading:
            for entry in (entry for batch in reading.batches() for entry in batch):
                readable.add(entry.key)
                is_unread = any(self._wanted.coverage.is_unread(r.id) for r in entry.records)
                if _fits(entry, covered) and not is_unread:
                    self._removable.add(entry.key)
        self._present = {key: self._present[key] for key in readable & self._present.keys()}
        self._removable &= self._present.keys()

    def run(self, *, refuses_strangers: bool) -> None:
        report = self._report
        blocked = self._target.write(self._changes(refuses_strangers), self._wanted.attachments)
        for key, action in self._actions.items():
            reason = blocked.get(key)
            if reason is None:
                report.note(action)
                if len(report.files) < MAX_LISTED_CHANGES:
                    report.files.append(FileChange(self._target.path_of(key) or key, action))
            elif reason != EXCLUDED:
                where = self._target.path_of(key) or key
                report.fail(Notice(where, "kept", f"it is not restored: {reason}"))

    def _changes(self, refuses_strangers: bool) -> Iterator[tuple[Entry, bytes]]:
        audiences, shares_keys, count = audiences_within(self._audience), False, 0
        is_filtered = self._options.get("audience") not in (None, "private")
        for entry in self._wanted.entries:
            count += 1
            now = self._present.get(entry.key, REMOVED)
            shares_keys |= bool(now)
            self._removable.discard(entry.key)
            may_see = entry.records and all(audience_of(r) in audiences for r in entry.records)
            if is_filtered and not may_see:
                self._report.withheld += 1
            elif now != entry.digest and _fits(entry, self._selection):
                if self._present and self._target.digest_of(entry.key) == entry.digest:
                    continue  # It is not read here, but it is right.
                self._actions[entry.key] = "updated" if now else "added"
                yield entry, now
        if refuses_strangers and count and self._removable and not shares_keys:
            raise RefusedError(
                f"{self._target.layout.root} has files, and none has a path that the source has; "
                "check the name, or use --force to replace them all"
            )
        for key in sorted(self._removable):
            self._actions[key] = "removed"
            yield Entry(key, REMOVED), self._present[key]


def _fits(entry: Entry, selection: Selection) -> bool:
    return not selection or (bool(entry.records) and all(map(selection.matches, entry.records)))
