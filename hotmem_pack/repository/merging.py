"""Merging another machine's snapshot with the local state, by ancestry and never by the clock.

Each entry names the writes that made it, and each state the writes that it has seen. An entry
that the other state has seen gives way to that state's, or to its absence. So only the text of a
three-way merge needs the common snapshot, and no deletion needs remembering.
"""

from collections.abc import Collection, Iterator
from functools import cache
from itertools import islice

from blake3 import blake3
from msgspec.structs import replace

from ..lifecycle import audience_of, narrowest
from ..record import AUDIENCES
from ..source import Attachment
from ..system.sets import Ids
from .entries import REMOVED, WITHDRAWN, Entry
from .local_copy import LocalCopy
from .snapshots import Snapshot, Vector, has_seen, joined, shared, unseen
from .tables import EntryTable, Row
from .targets import Target
from .timeline import Timeline

_KEYS_AT_ONCE = 4096
_COPIES = "x"  # Starts the name of the writer of conflict copies. No other has this letter.


class Merge:
    """Works out which entries change here, into `result`. It writes nothing else."""

    def __init__(
        self,
        copy: LocalCopy,
        timeline: Timeline,
        target: Target,
        head: Snapshot,
        result: EntryTable,
    ) -> None:
        self._copy, self._timeline, self._target, self.result = copy, timeline, target, result
        self._chain = timeline.checked_chain(head.id)
        self._ours, self._theirs = copy.state.vector, timeline.header(self._chain[-1]).vector
        self.vector = joined(self._ours, self._theirs)
        # Whether the result is simply their state.
        self.is_adoption = has_seen(self._theirs, self._ours)
        self.attachments: dict[str, Attachment] = {}
        self.merged: set[str] = set()
        self.conflicts: dict[str, str] = {}  # By key, that of the conflict copy.
        self.withdrawn_edits: set[str] = set()  # Made here, to what has since turned private.
        self.shares_keys = False
        self._is_base_older = False  # Whether the true common state has been pruned.

    def run(self, waiting: EntryTable) -> None:
        """`waiting` is scratch space."""
        ours, theirs, entries = self._ours, self._theirs, self._copy.entries
        is_new_here = cache(lambda writes: bool(unseen(writes, ours)))
        is_new_there = cache(lambda writes: bool(unseen(writes, theirs)))
        has_common_past = bool(shared(ours, theirs))
        start, touched, has_entries = self._seen_files(), Ids(), bool(entries)
        self.attachments |= self._timeline.attachments(self._chain)
        for entry in self._timeline.entries(self._chain[start:]):
            row = entries.get(entry.key) if has_entries else None
            if row is None or row.digest == REMOVED:
                if entry.digest != REMOVED and (self.is_adoption or is_new_here(entry.writes)):
                    self.result.put(entry)
                continue
            touched.add(entry.key)
            self.shares_keys = True
            is_withdrawal = entry.digest == WITHDRAWN and row.is_there
            if is_withdrawal and self._has_own(row.writes, entry):
                self.withdrawn_edits.add(entry.key)
            if self.is_adoption:
                if (row.digest, row.writes, row.fingerprints) != Row.of(entry)[1:4]:
                    self.result.put(entry)
            elif entry.digest == REMOVED:
                if not is_new_there(row.writes):
                    self.result.put(entry)
            elif not is_new_here(entry.writes):
                continue
            elif not is_new_there(row.writes):
                self.result.put(entry)
            elif entry.digest != row.digest:
                waiting.put(entry)
            elif has_common_past:  # Either may have undone a change that a third state still has.
                entry.writes = _both(row.writes, ours, entry.writes, theirs)
                self.result.put(entry)
        # What they have seen and do not list was deleted, unless a file that we know has it.
        floor = self._timeline.header(self._chain[start - 1]).vector if start else {}
        is_gone = cache(lambda writes: not is_new_there(writes) and bool(unseen(writes, floor)))
        for row in () if has_seen(floor, ours) else entries.rows("digest != x''"):
            if is_gone(row.writes) and row.key not in touched:
                self.result.put(Entry(row.key, REMOVED))
        self._merge_concurrent(iter(waiting))

    def _has_own(self, writes: str, marker: Entry) -> bool:
        """Whether these include an edit made here that the marker's maker had not got."""
        own = [write for write in writes.split() if write.startswith(self._copy.state.writer)]
        return any(write in marker.writes.split() or unseen(write, self._theirs) for write in own)

    def _seen_files(self) -> int:
        """How many files at the start of their chain have nothing new."""
        state = self._copy.state
        for count in range(len(self._chain), 0, -1) if state.base else ():
            snapshot = self._chain[count - 1]
            if self.is_adoption:
                if snapshot.id == state.base and state.is_exact:
                    return count
            elif has_seen(self._ours, self._timeline.header(snapshot).vector):
                return count
        return 0

    def _merge_concurrent(self, waiting: Iterator[Entry]) -> None:
        copies = []
        while batch := list(islice(waiting, _KEYS_AT_ONCE)):
            keys, own = (
                {entry.key for entry in batch},
                self._timeline.checked_chain(self._copy.state.base),
            )
            self.attachments |= self._timeline.attachments(own)
            local = self._timeline.find(own, keys)
            common = self._versions_at(shared(self._ours, self._theirs), keys)
            for theirs in batch:
                ours = local.get(key := theirs.key)
                if ours is None or ours.digest == REMOVED:  # It has been forgotten.
                    self.result.put(theirs)
                    continue
                entry, loser = self._resolved(
                    common.get(key), ours, self._ours, theirs, self._theirs
                )
                self.result.put(entry)
                if loser and (copy := self._target.copy_of(loser, entry, self.attachments)):
                    self.conflicts[key] = copy.key
                    copies.append(f"{copy.key} {entry.writes}")
                    self.result.put(copy)
                elif not loser and entry.is_there:
                    self.merged.add(key)
        if copies:
            # Every machine that makes these copies names that write alike, so that it is one write.
            writer = _COPIES + blake3("\0".join(sorted(copies)).encode()).hexdigest(6)
            self.vector[writer] = 1
            for copy in filter(None, map(self.result.get, self.conflicts.values())):
                copy.writes = f"{writer}:1"
                self.result.put(copy)

    def _versions_at(self, vector: Vector, keys: Collection[str]) -> dict[str, Entry]:
        """The entries as they were once just these writes had been made, as far as is known."""
        found: dict[str, Entry] = {}
        seen: Vector = {}
        for snapshot in self._timeline.latest_within(vector):
            if not (files := self._timeline.readable_chain(snapshot.id)):
                continue
            self.attachments |= self._timeline.attachments(files)
            own, others = self._timeline.header(snapshot).vector, self._timeline.find(files, keys)
            common = None
            for key in keys:
                first, second = (one.get(key) or Entry(key, REMOVED) for one in (found, others))
                is_first_new = first.digest != REMOVED and unseen(first.writes, own)
                is_second_new = second.digest != REMOVED and unseen(second.writes, seen)
                if is_first_new and is_second_new and first.digest != second.digest:
                    if common is None:
                        common = self._versions_at(shared(seen, own), keys)
                    found[key] = self._resolved(common.get(key), first, seen, second, own)[0]
                elif is_second_new or not (is_first_new or second.is_there):
                    found[key] = second
            seen = joined(seen, own)
        self._is_base_older |= not has_seen(
            seen, {k: n for k, n in vector.items() if k[0] != _COPIES}
        )
        return found

    def _resolved(
        self,
        base: Entry | None,
        first: Entry,
        first_seen: Vector,
        second: Entry,
        second_seen: Vector,
    ) -> tuple[Entry, Entry | None]:
        if base and self._is_base_older and base.digest in (first.digest, second.digest):
            base = None  # That side may have gone back to it, which is a change too.
        entry, loser = resolved(self._target, base, first, second, self.attachments)
        entry = replace(entry, writes=_both(first.writes, first_seen, second.writes, second_seen))
        return entry, loser


def _both(first: str, first_seen: Vector, second: str, second_seen: Vector) -> str:
    """The writes of a version that stands for two."""
    return " ".join(sorted({*unseen(first, second_seen), *unseen(second, first_seen)}))


def resolved(
    target: Target, base: Entry | None, first: Entry, second: Entry, files: dict[str, Attachment]
) -> tuple[Entry, Entry | None]:
    """The version that takes the place of two, and the one that it does not include, if any."""
    base = base if base and base.is_there else None
    for one, other in (first, second), (second, first):
        if one.digest == WITHDRAWN or (base and other.digest == base.digest):
            return one, None
    if entry := target.merged(base, first, second, files):
        return next((one for one in (first, second) if one.digest == entry.digest), entry), None
    winner, loser = sorted((first, second), key=_rank)
    return winner, loser


def _rank(entry: Entry) -> tuple[int, bytes]:
    """The narrower wins, and otherwise the same one on every machine."""
    audience = narrowest(*map(audience_of, entry.records)) or "private"
    return AUDIENCES.index(audience), entry.digest
