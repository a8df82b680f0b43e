"""Adding a snapshot of a local source, if it has changed."""

import os
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from platform import node

from msgspec import Struct
from msgspec.structs import replace

from ..errors import PackError, RefusedError, UsageError
from ..report import Report
from ..source import Attachment
from ..system.machine import place_token, source_date_epoch, timestamp
from .entries import REMOVED, WITHDRAWN, Entry
from .local_changes import Findings, LocalChanges
from .local_copy import State, new_writer
from .reading import Reading
from .snapshots import Header, Snapshot, Vector, forgets_label, slug, unseen
from .sources import LocalSource
from .tables import EntryTable, Row
from .targets import Attachments
from .writing import SnapshotWriter

# A chain ends at this many deltas. A larger whole package can bear more of them.
_MIN_CHAIN, _MAX_CHAIN, _BYTES_FOR_EACH = 24, 200, 100_000
_FREE_BYTES = 64 << 10  # Deltas may add up to half the whole package's size, and this.


class Stamps:
    """The ids and times of one run's snapshots. The first of each source has the same one."""

    def __init__(self) -> None:
        self._made: list[tuple[str, str]] = []
        self._used: Counter[str] = Counter()

    def next_for(self, folder: str) -> tuple[str, str]:
        self._used[folder] += 1
        if len(self._made) < self._used[folder]:
            self._made.append((os.urandom(5).hex(), source_date_epoch() or timestamp()))
        return self._made[self._used[folder] - 1]


class Merged(Struct):
    """A merge that has been written into the source, and whose rows are staged."""

    head: Snapshot
    vector: Vector
    entries: EntryTable
    attachments: Attachments


class _NeedsKey(Exception):
    """A whole package needs entries that only the repository has, and that cannot be read."""


class Recorder:
    """With `force`, a source may have been emptied, or be unlike the repository's of its name."""

    def __init__(self, source: LocalSource, stamps: Stamps, *, force: bool) -> None:
        self.source, self._stamps, self._force = source, stamps, force
        self.copy, self.timeline = source.copy, source.timeline
        self.report = Report()  # Of the last reading.
        self.findings = Findings()
        self.snapshots: list[Snapshot] = []
        self.withdrawn: Container[str] = ()
        self.listed = 0  # How many of the last snapshot's changes `changed` is to have.
        self.changed: list[tuple[str, str]] = []
        self.note_arrivals()
        state, timeline = self.copy.state, self.timeline
        if state.forgets_heard != timeline.forget_ids:
            state.forgets_heard, state.is_exact, state.signature = timeline.forget_ids, False, None
        own = (one for files in timeline.files.values() for one in files)
        if any(one.writer == state.writer and one.generation > state.generation for one in own):
            state.writer = new_writer()  # This machine was cloned, or restored from an image.

    def note_arrivals(self) -> None:
        if self.copy.arriving and (target := self.source.target):
            with target.viewing():
                self.copy.note_arrivals(target.digest_of)

    def edits_of_withdrawn(self, heads: Iterable[Snapshot]) -> list[str]:
        """The keys that were edited here, and that these snapshots have made private meanwhile."""
        timeline, copy, target = self.timeline, self.copy, self.source.target
        if self.source.repository.is_private or target is None:
            return []
        chains = (timeline.readable_chain(head.id) for head in heads)
        self.withdrawn = keys = {
            entry.key
            for files in chains
            for entry in timeline.entries(files)
            if entry.digest == WITHDRAWN and unseen(entry.writes, copy.state.vector)
        }
        rows = (row for row in map(copy.entries.get, sorted(keys)) if row and row.is_there)
        with target.viewing():
            return [r.key for r in rows if target.digest_of(r.key) not in (r.local_digest, REMOVED)]

    @property
    def is_base_stored(self) -> bool:
        return self.copy.state.base in self.timeline.stored.usable

    def is_untouched(self) -> bool:
        """Whether nothing can have changed, which is known without a reading."""
        known = self.copy.state.signature
        return bool(known) and known == self.source.signature and self.is_base_stored

    def record(self, merged: Merged | None = None, *, whole: bool = False) -> None:
        """With `whole`, a whole package is written even if nothing has changed."""
        copy = self.copy
        try:
            if copy.state.base and not whole:
                as_delta = not self._is_whole_due()
                if self._attempt(merged, is_whole=False, as_delta=as_delta):
                    return
            try:
                self._attempt(merged, is_whole=True, insists=whole)
            except _NeedsKey:
                self._without_key(merged)
        except BaseException:
            copy.database.rollback()
            raise

    def _without_key(self, merged: Merged | None) -> None:
        copy = self.copy
        if self.is_base_stored and copy.state.is_exact:
            self._attempt(merged, is_whole=False, as_delta=True)
            return
        if merged:
            raise RefusedError(f"the last snapshot of {self.source.name} cannot be read")
        # With no past, what it lacks is not taken for deleted.
        copy.entries.clear()
        state = copy.state
        copy.state = replace(state, writer=new_writer(), base="", vector={})
        self._attempt(None, is_whole=True)

    def _is_whole_due(self) -> bool:
        state, timeline = self.copy.state, self.timeline
        if not (state.is_exact and timeline.can_put_back(state.base)):
            return True
        files = timeline.stored.chain(state.base) or timeline.chain(state.base)
        if self.source.repository.shows_damage(one.file for one in files):
            return True
        whole, *deltas = map(timeline.size_of, files)
        longest = min(max(_MIN_CHAIN, whole // _BYTES_FOR_EACH), _MAX_CHAIN)
        return len(deltas) >= longest or sum(deltas) > whole // 2 + _FREE_BYTES

    def _attempt(
        self,
        merged: Merged | None,
        *,
        is_whole: bool,
        as_delta: bool = False,
        insists: bool = False,
    ) -> bool:
        """False if something has changed, and it may not be written as a delta."""
        source, copy = self.source, self.copy
        copy.save()
        generation = max(copy.state.generation, merged.head.generation if merged else 0) + 1
        write = f"{copy.state.writer}:{generation}"
        changes = LocalChanges(source, write, self.withdrawn, is_whole=is_whole)
        folder = source.repository.storage.folder
        with Reading(
            source.place, source.options, source.layout, changes.held(), folder
        ) as reading:
            self.report, self.findings = reading.report, changes.findings
            attachments: dict[str, Attachment] = {}
            batches = filter(None, self._batches(changes, reading, merged, attachments))
            first = next(batches, None)
            if first is None and not (merged or insists):
                copy.adopt(self._after_reading(copy.state, reading))
                return True
            if not (is_whole or as_delta):
                copy.database.rollback()
                return False
            base = None if is_whole else copy.entries
            with SnapshotWriter(source.repository, base, has_files=bool(source.layout)) as writer:
                for batch in chain([first or []], batches):
                    writer.add(batch)
                reading.free_memory()
                self._refuse_stranger()
                snapshot = self._snapshot(generation, merged, is_whole)
                vector = merged.vector if merged else copy.state.vector
                if changes.has_written:
                    vector = vector | {copy.state.writer: generation}
                state = replace(copy.state, base=snapshot.id, generation=generation, vector=vector)
                state.is_exact, state.file = True, snapshot.file
                files = attachments | reading.attachments
                writer.close(snapshot, self._header(state), *reading.description(), files)
        self._publish(writer.path, snapshot, self._after_reading(state, reading))
        return True

    def _batches(
        self,
        changes: LocalChanges,
        reading: Reading,
        merged: Merged | None,
        attachments: dict[str, Attachment],
    ) -> Iterator[list[Entry]]:
        yield from changes.batches(reading, may_be_emptied=self._force)
        if merged:
            attachments |= merged.attachments
            for entry in merged.entries:
                if entry.key not in changes.given:
                    changes.elsewhere.discard(entry.key)
                    yield [entry]
        if changes.elsewhere:
            yield from self._from_base(changes.elsewhere, attachments)

    def _from_base(
        self, keys: set[str], attachments: dict[str, Attachment]
    ) -> Iterator[list[Entry]]:
        """What is not there any more has been forgotten."""
        try:
            files = self.timeline.checked_chain(self.copy.state.base)
        except PackError:
            raise _NeedsKey from None
        attachments |= self.timeline.attachments(files)
        for entry in self.timeline.entries(files):
            if entry.key in keys and entry.digest != REMOVED:
                keys.discard(entry.key)
                old = self.copy.staged.get(entry.key) or self.copy.entries.get(entry.key)
                self.copy.staged.put([Row.of(entry, old.local_digest if old else REMOVED)])
                yield [entry]
        self.copy.staged.put(Row(key, REMOVED) for key in keys)

    def _refuse_stranger(self) -> None:
        """Before a folder's first snapshot, which other machines would otherwise have to refuse."""
        timeline, staged = self.timeline, self.copy.staged
        if self._force or self.copy.state.base or not (timeline.usable and self.source.has_pages):
            return
        with suppress(UsageError):  # A backup needs no secret key.
            heads = timeline.heads(timeline.usable.values())
            chains = (timeline.readable_chain(head.id) for head in heads)
            keys = (e.key for files in chains for e in timeline.entries(files) if e.is_there)
            if (first := next(keys, None)) and not any(map(staged.get, chain([first], keys))):
                raise self.source.unrelated_to(heads[-1])

    def _snapshot(self, generation: int, merged: Merged | None, is_whole: bool) -> Snapshot:
        state, repository = self.copy.state, self.source.repository
        name, time = self._stamps.next_for(self.copy.folder)
        # The name of a machine says whose the repository is.
        host = "" if repository.settings.recipients else slug(node().partition(".")[0])
        machine = f"{host}-{place_token(repository.state_folder.parent)[:4]}".lstrip("-")
        parents = tuple(filter(None, [state.base, merged.head.id if merged else ""]))
        who = self.copy.folder, time, name, generation, machine, state.writer
        label = forgets_label(self.timeline.forget_ids)
        return Snapshot(*who, "" if is_whole else state.base, parents, *self.copy.counts(), label)

    def _header(self, state: State) -> Header:
        about = state.name, state.format, state.vector, state.has_files
        return Header(*about, state.other_projects | state.projects, self.timeline.forget_ids)

    def _after_reading(self, state: State, reading: Reading) -> State:
        findings = self.findings
        is_settled = not (reading.report.problems or findings.forgotten or findings.edited)
        signature = self.source.signature if is_settled else None
        state = replace(state, records=reading.count, signature=signature)
        if is_settled:
            state.forgets = self.timeline.forget_ids
        return state

    def _publish(self, new: Path, snapshot: Snapshot, state: State) -> None:
        self.changed = self.copy.changes(self.listed)
        if self.source.repository.dry_run:
            self.timeline.add(snapshot, kept=new)
        else:
            self.timeline.put_back(self.copy.state.base)
            self.copy.promise(snapshot, state)
            self.source.repository.publish(new, snapshot.file)
            self.timeline.add(snapshot)
        self.copy.adopt(state)
        self.snapshots.append(snapshot)
