"""What has changed in a local source since it was last in step with a snapshot."""

from collections.abc import Container, Iterable, Iterator
from contextlib import nullcontext

from msgspec import Struct

from ..errors import RefusedError
from ..system.sets import Ids
from .entries import REMOVED, WITHDRAWN, Entry, without_forgotten
from .reading import Reading
from .sources import LocalSource
from .tables import Row

_ROWS_AT_ONCE = 1024


class Findings(Struct):
    """What a reading found that no snapshot gets. `sync` deals with it."""

    edited: set[str] = set()  # Here, while a version from elsewhere had yet to be written.
    unread: set[str] = set()  # There, but ignored, withheld or unreadable.
    # What is left of each entry that has something forgotten, and the digest that it has here.
    forgotten: list[tuple[Entry, bytes]] = []


class LocalChanges:
    """Gives the entries for the next snapshot, and stages their rows.

    `write` names the change that they are. With `is_whole`, unchanged entries come too. Rows that
    a merge has staged count as the last state. Edits of `withdrawn` entries are held back.
    """

    def __init__(
        self,
        source: LocalSource,
        write: str,
        withdrawn: Container[str],
        *,
        is_whole: bool,
    ) -> None:
        self._source, self._target, self._write = source, source.target, write
        self._withdrawn, self._is_whole = withdrawn, is_whole
        self._entries, self._staged = source.copy.entries, source.copy.staged
        self._is_merge, self._is_first = bool(self._staged), not self._entries
        cleared = source.copy.state.forgets
        self._forgets = [(one, one.id not in cleared) for one in source.timeline.forgets]
        self.findings = Findings()
        self.met = Ids()  # The keys that were read.
        self.given = Ids()  # In a merge or a whole package, the keys whose entries have come.
        self.has_written = False
        self._deleted = 0
        self.elsewhere: set[str] = set()  # What a whole package needs, and the source cannot give.

    def held(self) -> Container[bytes]:
        if self._is_whole or any(or_edited for _, or_edited in self._forgets):
            return ()
        is_in_step = "local_digest = digest AND NOT is_verbatim AND length(local_fingerprints) = 32"
        is_merged = " AND key NOT IN (SELECT key FROM staged)" * self._is_merge
        return self._entries.fingerprints("local_fingerprints", is_in_step + is_merged)

    def batches(self, reading: Reading, *, may_be_emptied: bool) -> Iterator[list[Entry]]:
        unmet = self._entries.count()
        for batch in reading.batches():
            entries, rows = [], []
            for entry in batch:
                old = None if self._is_first else self._entries.get(entry.key)
                unmet -= old is not None
                if old or self._is_merge:
                    self.met.add(entry.key)
                kept, row = self._compared(entry, old)
                if kept:
                    entries.append(kept)
                if row:
                    rows.append(row)
            self._staged.put(rows)
            yield entries
        if unmet != reading.count - reading.read_records:  # Those that were passed over.
            yield from self._not_read(reading)
            if not self._is_merge:
                self._refuse_total_loss(reading, may_be_emptied)

    def _refuse_total_loss(self, reading: Reading, is_allowed: bool) -> None:
        """An agent that finds its memory gone begins a new one, which must not wipe the others."""
        if not self._deleted or self._deleted < self._entries.count("length(local_digest) = 32"):
            return
        is_missing = self._source.copy.state.is_gone
        is_renamed = self._staged.has(
            "length(digest) = 32 AND digest IN (SELECT digest FROM entries)"
        )
        is_replaced = self._target and self._deleted > 1 and not is_renamed
        if is_missing or (not is_allowed and (is_replaced or not reading.count)):
            force = "`sync --stop` leaves it" if is_missing else "--force records that all is gone"
            raise RefusedError(
                f"{self._source.name} is missing or has been emptied of all that it had, so "
                f"nothing is taken for deleted; `restore` fills it again, and {force}"
            )

    def _compared(self, entry: Entry, old: Row | None) -> tuple[Entry | None, Row | None]:
        """The entry, if the snapshot needs it, and the row to stage, if any."""
        merged = self._staged.get(entry.key) if self._is_merge else None
        old = merged or old
        if self._forgets:
            rest = without_forgotten(entry, self._forgets, lambda: self._source.layout)
            if rest is not entry:
                self.findings.forgotten.append((rest, entry.digest))
                if not rest.is_there:
                    return None, self._without_local(entry, old)
                entry = rest
        if old and old.digest == entry.digest:
            entry.writes, own = old.writes, entry.fingerprints
            # Another machine may read the same file otherwise, which is no change.
            has_changed = own != old.fingerprints and (
                not old.fingerprints or old.local_fingerprints not in (None, own)
            )
            if not (has_changed or merged or self._is_whole):
                row = old._replace(local_digest=entry.digest, local_fingerprints=own)
                return None, row if row != old else None
        elif old and self._is_held_back(entry, old):
            if entry.digest != old.local_digest:
                self.findings.edited.add(entry.key)
            self._as_it_was(old)
            return None, None
        else:
            entry.writes, self.has_written = self._write, True
        if merged:
            self.given.add(entry.key)
        return entry, Row.of(entry, entry.digest, entry.fingerprints)

    def _without_local(self, forgotten: Entry, old: Row | None) -> Row | None:
        """The row goes too, unless a forgotten version has been put back over a later page."""
        if old and self._source.copy.state.is_exact and old.digest != forgotten.digest:
            self._as_it_was(old)
            return old._replace(local_digest=REMOVED)
        return old and Row(old.key, REMOVED)

    def _is_held_back(self, entry: Entry, old: Row) -> bool:
        if old.is_behind:
            return old.digest != REMOVED or entry.digest == old.local_digest
        return old.is_there and entry.key in self._withdrawn

    def _as_it_was(self, row: Row | None) -> None:
        if row and self._is_whole and row.digest != REMOVED:
            self.elsewhere.add(row.key)

    def _not_read(self, reading: Reading) -> Iterator[list[Entry]]:
        entries: list[Entry] = []
        with self._target.viewing() if self._target else nullcontext():
            for row in self._rows_not_read(reading):
                digest = self._absence(reading, row)
                if digest is None:
                    self._as_it_was(row)
                    continue
                # Whoever made a version that never got here keeps it, as private.
                writes = f"{row.writes} {self._write}" if row.is_behind else self._write
                entries.append(Entry(row.key, digest, writes))
                self._deleted += digest == REMOVED
                self.has_written = True
                self.given.add(row.key)
                self._staged.put([Row.of(entries[-1])])
                if len(entries) == _ROWS_AT_ONCE:
                    yield entries
                    entries = []
        yield entries

    def _rows_not_read(self, reading: Reading) -> Iterable[Row]:
        for row in self._entries.rows():
            if not (reading.has(row) or row.key in self.met):
                yield (self._is_merge and self._staged.get(row.key)) or row

    def _absence(self, reading: Reading, row: Row) -> bytes | None:
        """The digest that says why an entry was not read, unless it stays as it was."""
        if row.is_there and row.local_digest and reading.has_turned_private(row):
            return WITHDRAWN
        target = self._target
        if reading.may_hide(row) or (target and target.has(row.key)):
            if target is None or target.is_read(row.key):
                self.findings.unread.add(row.key)
            return None
        return REMOVED if row.is_there and not row.is_behind else None
