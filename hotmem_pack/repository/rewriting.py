"""Writing snapshots anew under their own ids: on another base, or without what was forgotten."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import islice

from msgspec.structs import replace

from ..errors import RefusedError, UsageError
from ..report import Notice, Report
from ..system.sets import Ids
from ..system.sqlite import scratch_database
from .entries import REMOVED, Entry
from .gaps import Gaps
from .snapshots import Snapshot, forgets_label
from .tables import Index, Row
from .timeline import Timeline
from .writing import SnapshotWriter, scope_in

_ENTRIES_AT_ONCE = 128


class Replay:
    """The rows of one snapshot after another. Going on from the last one costs only its changes."""

    def __init__(self, timeline: Timeline, cleanup: ExitStack) -> None:
        self._timeline = timeline
        database = cleanup.enter_context(scratch_database())
        self.rows, self.changes = Index(database, "base"), Index(database, "changes")
        self._name = ""

    def go_to(self, name: str) -> None:
        self.changes.clear()
        if name != self._name or not name:
            self.rows.clear()
            self._name = ""
            entries = self._timeline.entries(self._timeline.checked_chain(name) if name else [])
            self.rows.put(Row.of(entry) for entry in entries if entry.digest != REMOVED)
            self._name = name

    def apply_changes(self, name: str) -> None:
        self.rows.database.executescript(
            "REPLACE INTO base SELECT * FROM changes;"
            "DELETE FROM base WHERE key IN (SELECT key FROM changes WHERE digest = x'')"
        )
        self._name = name


class Rewriter(Replay):
    def rewrite(self, name: str, base: str, *, drops_lost: bool = False) -> Snapshot:
        """As a delta to the snapshot `base`, or else whole. The old file stays.

        With `drops_lost`, it no longer names forget files that the repository lacks.
        """
        timeline = self._timeline
        files = timeline.checked_chain(name)
        old, header = files[-1], timeline.header(files[-1])
        if timeline.package(old).signature_text and not timeline.repository.known.sign:
            raise UsageError(f"{old.file} is signed, and has to be written anew; give --sign KEY")
        heard = () if drops_lost else header.forgets
        header = replace(header, forgets=sorted({*heard, *timeline.forget_ids}))
        new = replace(old, base=base, forgets=forgets_label(header.forgets))
        self.go_to(base)
        if base and base == old.base:
            entries = timeline.own_entries(old)
        else:
            entries = self._differing(timeline.entries(files))
        manifest, rows = timeline.package(old).manifest, self.rows if base else None
        with SnapshotWriter(timeline.repository, rows, has_files=header.has_files) as writer:
            while batch := list(islice(entries, _ENTRIES_AT_ONCE)):
                # The key of a forgotten entry is a path, which may say too much.
                batch = [e for e in batch if e.digest != REMOVED or self.rows.get(e.key)]
                writer.add(batch)
                self.changes.put(map(Row.of, batch))
            origins = manifest.delta.origins if manifest.delta else ["", *manifest.readings]
            scope = scope_in(manifest)
            writer.close(new, header, scope, origins, timeline.attachments(files))
        timeline.repository.publish(writer.path, new.file)
        timeline.add(new)
        self.apply_changes(name)
        return new

    def _differing(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        keys, has_base = Ids(), bool(self.rows)
        for entry in entries:
            row = self.rows.get(entry.key) if has_base else None
            if row:
                keys.add(entry.key)
            if not row or row[1:4] != Row.of(entry)[1:4]:
                yield entry
        yield from (Entry(row.key, REMOVED) for row in self.rows.rows() if row.key not in keys)


def remove_files(timeline: Timeline, files: Iterable[Snapshot]) -> None:
    """The newest first, so that no file is ever left without its base."""
    for one in sorted(files, key=lambda one: -one.generation):
        timeline.remove(one)


def scrub(timeline: Timeline, report: Report, *, drops_lost: bool = False) -> int:
    """Take what was forgotten out of each file that has not heard of it. Returns how many."""
    ids, stored = set(timeline.forget_ids), timeline.stored
    if not (ids or drops_lost):
        return 0
    label, replaced = forgets_label(ids), []
    outdated = [one for own in stored.files.values() for one in own if one.forgets != label]
    with ExitStack() as cleanup:
        rewriter = Rewriter(timeline, cleanup)
        for one in sorted(outdated, key=lambda one: one.generation):
            try:
                best = stored.usable.get(one.id)
                if not (best and best.forgets == label and stored.repository.is_intact(best.file)):
                    if ids.issubset(timeline.header(one).forgets) and not drops_lost:
                        continue  # It has heard of more than has arrived here.
                    base = timeline.checked_chain(one.id)[-1].base
                    base = base if base in stored.usable else ""
                    rewriter.rewrite(one.id, base, drops_lost=drops_lost)
                replaced.append(one)
            except RefusedError as error:
                message = f"it may still hold what was forgotten: {error}; see `prune --force`"
                report.fail(Notice(one.file, "not-erased", message))
    remove_files(timeline, replaced)
    for file in Gaps(timeline.repository).strays() if ids else ():
        if file.startswith(f"{timeline.folder}/") and "/forget_" not in file and label not in file:
            message = "nothing reads this copy, but it may hold what was forgotten; delete it"
            report.fail(Notice(file, "not-erased", message))
    return len(replaced)
