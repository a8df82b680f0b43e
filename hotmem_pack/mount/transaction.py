"""One change to a mount that exists. It knows records and plans, but not where they come from."""

import json
import sqlite3
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from itertools import islice
from operator import attrgetter
from typing import Literal

from msgspec.structs import replace

from ..coverage import hashed_name
from ..destination import Action, Pair, Row, Version
from ..lifecycle import audience_of
from ..pipeline.batches import BATCH_RECORDS, Batch
from ..record import Record, fingerprint_of, to_json
from .duplicates import reinstate_duplicates, set_aside_duplicates
from .report import MAX_LISTED_CHANGES, HydrateReport, RecordChange
from .schema import UNIQUE_HASH_INDEX, create_triggers
from .writer import DUPLICATE, MountWriter, Replacement

# One statement sets aside all that the mount already has, which is most of a usual refresh.
_DIFFERING = """
    SELECT json_group_array(json_array(given.key, known.id IS NOT NULL))
    FROM json_each(:ids) AS given LEFT JOIN pack_rows AS known ON known.id = given.value
    WHERE known.received IS NOT substr(:fingerprints, 32 * given.key + 1, 32)
        OR known.fingerprint IS NULL OR (:exact AND known.fingerprint IS NOT known.received)
"""
_KNOWN = """
    SELECT fingerprint, received, origin, audience, identifier, updated_at
    FROM pack_rows LEFT JOIN memories USING (id) WHERE id = ?
"""
_ROWS = "SELECT id, origin, audience, coalesce(length(fingerprint), 0) > 0 FROM pack_rows"
_WAS_LEFT = """
    SELECT EXISTS (SELECT 1 FROM pack_history WHERE fingerprint = ? AND reason != 'duplicate'),
        EXISTS (SELECT 1 FROM pack_removed WHERE id = ?)
"""
_SAVED_AGAIN = """
    SELECT id FROM memories JOIN pack_rows USING (id) WHERE content_hash = ? AND received IS NULL
"""
_OWN_SHARED = "SELECT id FROM pack_rows WHERE received IS NULL AND audience != 'private'"
_DISPLACED = """
    SELECT DISTINCT old.id FROM memories AS new JOIN memories AS old USING (content_hash, namespace)
    WHERE new.rowid >= ? AND old.rowid < ?
"""
_editable = attrgetter(
    "fact_summary", "identifier", "tags", "importance", "ttl_seconds", "promotion_state", "tier"
)
_TEXT_AT_ONCE = 8 << 20
_Step = tuple[tuple[Record, bytes], Action]  # A record with its fingerprint, and what to do.


class Transaction:
    """Works inside the caller's SQLite transaction, and counts what it does in `report`."""

    def __init__(
        self,
        connection: sqlite3.Connection,
        report: HydrateReport,
        audiences: Container[str],
        re_embed: bool,
    ) -> None:
        self.connection = connection
        self.report = report
        self._audiences = audiences
        self._listed: Counter[str] = Counter()
        self.writer = MountWriter(connection, report.vectors, re_embed)
        self.writer.catch_up()
        self._private_texts: set[int] = set()
        (self._last_old,) = connection.execute("SELECT max(rowid) FROM pack_rows").fetchone()

    def differing(self, batch: Batch, *, exact: bool) -> list[tuple[int, bool]]:
        """The positions that may need writing, each with whether the mount may know its id.

        With `exact`, a record that the mount has changed since it was received is one of them.
        """
        records = batch.records
        ids = to_json([record.id for record in records]).decode()
        # SQLite's JSON ends a string at a NUL.
        if self.writer.re_embed or "\\u0000" in ids:
            return [(position, True) for position in range(len(records))]
        values = {"ids": ids, "fingerprints": b"".join(batch.fingerprints), "exact": exact}
        found = dict(json.loads(self.connection.execute(_DIFFERING, values).fetchone()[0]))
        for position, record in enumerate(records):
            is_open = record.embedding and position not in found and record.has_foreign_vector
            if is_open and self._needs_vector(record):
                found[position] = True
        return sorted(found.items())

    def pair(self, record: Record, fingerprint: bytes) -> Pair:
        """The record, beside what the mount knows of its id."""
        execute = self.connection.execute
        current, received, *labels = execute(_KNOWN, (record.id,)).fetchone() or (None, None)
        incoming = Version.of(record, fingerprint)
        version = Version(current, *labels) if current else None
        if current == fingerprint and self._needs_vector(record):
            version = Version(fingerprint + b"with another vector", *labels)
            return Pair(incoming, version, is_minor=True)
        is_new_duplicate = current == DUPLICATE and received != fingerprint
        if is_new_duplicate or (received and self._is_displaced(record, version)):
            received = None
        hashed_id = None if version else hashed_name(record.id)
        is_in_history, was_removed = execute(_WAS_LEFT, (fingerprint, hashed_id)).fetchone()
        return Pair(incoming, version, received, is_in_history, was_removed, id=record.id)

    def rows(self, names: Iterable[str] | None = None) -> Iterator[Row]:
        """Those that the mount knew when the transaction began, or those with these ids."""
        if names is None:
            yield from self.connection.execute(f"{_ROWS} WHERE rowid <= ?", (self._last_old,))
        for name in names or ():
            yield from self.connection.execute(f"{_ROWS} WHERE id = ?", (name,))

    def add(self, records: list[Record], fingerprints: list[bytes]) -> None:
        if records:
            self.writer.add(records, fingerprints)
            self.report.loaded += len(records)

    def apply(self, steps: Iterable[_Step], *, confirms: bool = True) -> None:
        """With `confirms`, a skipped record that the mount has as it is counts as received."""
        remaining = iter(steps)
        while chunk := list(_next_chunk(remaining)):
            added, confirmed, replacements = [], [], []
            for (record, fingerprint), action in chunk:
                if action == "stale":
                    continue
                stored = self.writer.stored(record.id)
                if action == "skip":
                    if confirms and stored.fingerprint == fingerprint:
                        confirmed.append((record, fingerprint))
                elif stored.record and stored.rowid is not None:
                    self.writer.remember(stored.record, "replaced", stored.is_as_received)
                    change = Replacement(stored.rowid, stored.record, record, fingerprint)
                    replacements.append(change)
                    self._note_namespace(stored.record, record)
                    self._list("updated", record)
                else:
                    added.append((record, fingerprint))
                if audience_of(record) == "private" and action != "skip":
                    self._private_texts |= {_text_key(r) for r in (record, stored.record) if r}
                if action == "conflict" and not (stored.record and _keeps(record, stored.record)):
                    fate = "`history` has that version" if stored.record else "it had been deleted"
                    self._conflict(record, f"it had also changed in the mount; {fate}")
            if confirmed:
                self.writer.note_received(*map(list, zip(*confirmed, strict=True)))
            if replacements:
                self.writer.update(replacements)
            self.add([record for record, _ in added], [fingerprint for _, fingerprint in added])
            self.report.loaded += len(replacements)
            self.report.updated += len(replacements)

    def remove(
        self,
        names: Iterable[str],
        private_ids: Container[str] = (),
        *,
        counts_conflicts: bool = True,
    ) -> None:
        for name in names:
            stored = self.writer.stored(name)
            self.writer.remove(name, stored)
            if stored.record:
                self.report.removed += 1
                self._list("removed", stored.record)
                if name in private_ids:
                    self._private_texts.add(_text_key(stored.record))
                if stored.changed_locally and counts_conflicts:
                    message = "it is removed, but had changed in the mount; `history` has that"
                    self._conflict(stored.record, message)

    def displaced(self) -> list[str]:
        """The plain records that say just what a row says which was added since."""
        if self._has_unique_hashes():
            return []
        found = self.connection.execute(_DISPLACED, [self.writer.first_new_rowid] * 2).fetchall()
        records = (self.writer.stored(name).record for (name,) in found)
        return [record.id for record in records if record and not record.pack]

    def finish(self, *, keeps_duplicates: bool) -> tuple[list[str], list[str]]:
        """Returns the ids of the duplicates that were loaded after all, and that were set aside."""
        self._label_copies()
        reinstated = reinstate_duplicates(self.writer)
        has_no_duplicates = keeps_duplicates or self._has_unique_hashes()
        set_aside = [] if has_no_duplicates else set_aside_duplicates(self.writer)
        create_triggers(self.connection)
        self.report.digest = self.writer.digest()
        self.report.changes[:0] = self.writer.added() if self.report.dry_run else []
        return reinstated, set_aside

    def _has_unique_hashes(self) -> bool:
        query = "SELECT 1 FROM sqlite_master WHERE name = ?"
        return bool(self.connection.execute(query, (UNIQUE_HASH_INDEX,)).fetchone())

    def _needs_vector(self, record: Record) -> bool:
        """A fingerprint does not cover the vector."""
        if not (self.writer.re_embed or record.has_foreign_vector):
            return False
        if (old := self.writer.stored(record.id).record) is None:
            return False
        return old.has_foreign_vector if self.writer.re_embed else _vector(record) != _vector(old)

    def _is_displaced(self, record: Record, version: Version | None) -> bool:
        """Whether a row took the page's place when HotMem saved its text again.

        Triggers prevent that, but a mount of version 1 lacked them.
        """
        if version or not record.pack.get("origin"):
            return False
        return bool(self.connection.execute(_SAVED_AGAIN, (record.content_hash,)).fetchone())

    def _label_copies(self) -> None:
        """What an agent saved again of a page is private once the page is."""
        own = self.connection.execute(_OWN_SHARED).fetchall() if self._private_texts else ()
        for (name,) in own:
            rowid, copy, *_ = self.writer.stored(name)
            if copy and rowid is not None and _text_key(copy) in self._private_texts:
                labelled = replace(copy, metadata=copy.metadata | {"visibility": "private"})
                self.writer.update([Replacement(rowid, copy, labelled, fingerprint_of(labelled))])

    def _note_namespace(self, old: Record, new: Record) -> None:
        if old.namespace != new.namespace:
            message = f"it replaces a record of namespace {old.namespace!r} with this id"
            self.report.warn(new.id, "namespace-changed", f"{message}; `history` has that one")

    def _list(self, action: Literal["updated", "removed"], record: Record) -> None:
        self._listed[action] += 1
        is_shown = self.report.dry_run and audience_of(record) in self._audiences
        if is_shown and self._listed[action] <= MAX_LISTED_CHANGES:
            name = record.source_uri or record.identifier
            self.report.changes.append(RecordChange(action, record.id, name))

    def _conflict(self, record: Record, message: str) -> None:
        self.report.conflicts += 1
        self.report.warn(record.source_uri or record.id, "conflict", message)


def _next_chunk(steps: Iterator[_Step]) -> Iterator[_Step]:
    size = 0
    for step in islice(steps, BATCH_RECORDS):
        yield step
        if (size := size + len(step[0][0].fact_text)) > _TEXT_AT_ONCE:
            return


def _keeps(new: Record, old: Record) -> bool:
    """Whether a record has all of the mount's edit, as after `export` wrote that to its file."""
    edits = [
        (r.fact_text.strip(), audience_of(r), r.metadata | {"pack": None}, _editable(r))
        for r in (new, old)
    ]
    return edits[0] == edits[1]


def _text_key(record: Record) -> int:
    return hash(record.fact_text.strip() or record.id)


def _vector(record: Record) -> tuple[bytes | None, str, int]:
    return record.embedding, record.embedding_model, record.embedding_dim
