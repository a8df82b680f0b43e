"""Writing records into `memories`, and keeping the side tables in step."""

import sqlite3
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property
from math import isfinite
from operator import itemgetter
from struct import unpack
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import astuple

from ..coverage import hashed_name
from ..lifecycle import any_labelled, audience_of, format_instant
from ..record import (
    HASH_DIM,
    HASH_MODEL,
    Record,
    content_hash,
    fingerprint_of,
    line_and_fingerprint,
    to_json,
)
from ..system.sets import fingerprints_in
from .bulk import Columns, Executor, insert_columns, is_constant
from .fulltext import index_entries, search_entries
from .report import MAX_LISTED_CHANGES, RecordChange, VectorCounts
from .rows import COLUMN_OF, select_list, stored_record
from .schema import SPACE, UNIQUE_HASH_INDEX, get_meta, set_meta, suspend_insert_triggers

if TYPE_CHECKING:
    from .vectors import HashEmbedder

DUPLICATE = b""


class Stored(NamedTuple):
    """What a mount knows of an id. Without a row, `rowid` and `record` are None."""

    rowid: int | None
    record: Record | None
    fingerprint: bytes | None
    received: bytes | None

    @property
    def changed_locally(self) -> bool:
        return self.received is not None and self.fingerprint not in (self.received, DUPLICATE)

    @property
    def is_as_received(self) -> bool:
        return self.fingerprint == self.received


class Replacement(NamedTuple):
    rowid: int
    old: Record
    new: Record
    fingerprint: bytes


class NewRows(NamedTuple):
    """Columns for `memories`, `pack_rows` and `pack_fts`, less those that are all defaults."""

    rowids: range
    memories: Columns
    received: Columns
    search: Columns


def index_rows(database: Executor, rows: NewRows, *, with_text: bool = True) -> None:
    """Enter rows that were just inserted in the side tables and the full-text indexes."""
    if with_text:
        database.execute(
            "INSERT OR FAIL INTO memories_fts(rowid, fact_text) "
            "SELECT rowid, fact_text FROM memories WHERE rowid >= ?",
            (rows.rowids[0],),
        )
    insert_columns(database, "pack_rows", rows.received, "REPLACE")
    index_entries(database, rows.rowids, rows.search)


class MountWriter:
    """Works inside the caller's transaction, on one thread at a time."""

    def __init__(
        self, connection: sqlite3.Connection, vectors: VectorCounts, re_embed: bool = False
    ) -> None:
        self.connection, self.vectors, self.re_embed = connection, vectors, re_embed
        self._select = select_list(connection)
        self._now = format_instant(datetime.now(UTC).replace(microsecond=0))
        self._defaults = {
            name: connection.execute(f"SELECT {default or 'NULL'}").fetchone()[0]
            for _, name, _, _, default, _ in connection.execute("PRAGMA table_info(memories)")
            if name in COLUMN_OF.values() and "(" not in (default or "")
        }
        last = connection.execute("SELECT max(rowid) FROM memories").fetchone()[0]
        self.first_new_rowid = self._next_rowid = (last or 0) + 1
        last = connection.execute("SELECT max(seq) FROM pack_history").fetchone()[0]
        self.first_new_version = (last or 0) + 1

    def stored(self, name: str) -> Stored:
        execute = self.connection.execute
        known = execute("SELECT fingerprint, received FROM pack_rows WHERE id = ?", (name,))
        own, received = known.fetchone() or (None, None)
        query = f"SELECT {self._select}, rowid FROM memories WHERE id = ?"
        row = execute(query, (name,)).fetchone()
        return Stored(row and row[-1], row and stored_record(row), own, received)

    def fingerprint_of(self, name: str) -> bytes | None:
        query = "SELECT fingerprint FROM pack_rows WHERE id = ?"
        row = self.connection.execute(query, (name,)).fetchone()
        return row[0] if row else None

    def prepare(self, records: list[Record], fingerprints: list[bytes]) -> NewRows:
        """All of Python's part in adding rows. It does not touch the database."""
        rowids = range(self._next_rowid, self._next_rowid + len(records))
        self._next_rowid = rowids.stop
        defaults = self._defaults
        columns = {
            name: values
            for name, values in self._columns(records).items()
            if name not in defaults or values[0] != defaults[name] or not is_constant(values)
        }
        received = _received_columns(records, fingerprints)
        entries = search_entries(records, received.get("audience", ()))
        return NewRows(rowids, {"rowid": rowids, **columns}, received, entries)

    def add(self, records: list[Record], fingerprints: list[bytes]) -> None:
        """Add rows to a database that has its indexes and triggers."""
        rows = self.prepare(records, fingerprints)
        connection = self.connection
        set_meta(connection, "digest", None)
        with_text = suspend_insert_triggers(connection)
        try:
            insert_columns(connection, "memories", rows.memories)
        except sqlite3.IntegrityError:
            self._allow_equal_hashes()
            query = "SELECT count(*) FROM memories WHERE rowid >= ?"
            (done,) = connection.execute(query, (rows.rowids[0],)).fetchone()
            rest = {name: values[done:] for name, values in rows.memories.items()}
            insert_columns(connection, "memories", rest)
        index_rows(connection, rows, with_text=with_text)

    def update(self, changes: list[Replacement]) -> None:
        """Replace rows in place, so that columns that others have added keep their values."""
        execute = self.connection.execute
        # FTS5 writes a segment for each statement, and whenever rowids go down.
        in_order = sorted(changes, key=itemgetter(0))
        rowids, olds, records, fingerprints = map(list, zip(*in_order, strict=True))
        columns = self._columns(records)
        # An index is rewritten for any column that is set, even to the value that it has.
        for name in ("id", "identifier", "namespace", "created_at", "updated_at", "content_hash"):
            if list(columns[name]) == [getattr(old, name) for old in olds]:
                del columns[name]
        names = ", ".join(columns)
        execute(f"CREATE TEMP TABLE IF NOT EXISTS incoming({', '.join(COLUMN_OF.values())})")
        execute("DELETE FROM incoming")
        insert_columns(self.connection, "incoming", {"rowid": rowids, **columns})
        update = (
            f"UPDATE memories SET ({names}) = (SELECT {names} FROM incoming "
            "WHERE incoming.rowid = memories.rowid) WHERE rowid IN (SELECT rowid FROM incoming)"
        )
        try:
            execute(update)
        except sqlite3.IntegrityError:
            self._allow_equal_hashes()
            execute(update)
        if (entries := search_entries(records)) != search_entries(olds):
            execute("DELETE FROM pack_fts WHERE rowid IN (SELECT rowid FROM incoming)")
            index_entries(self.connection, rowids, entries)
        self.note_received(records, fingerprints)

    def note_received(self, records: list[Record], fingerprints: list[bytes]) -> None:
        columns = _received_columns(records, fingerprints)
        insert_columns(self.connection, "pack_rows", columns, "REPLACE")

    def remember(self, record: Record, reason: str, is_received: bool = True) -> None:
        """Keep a version in history."""
        line, fingerprint = line_and_fingerprint(record)
        self.connection.execute(
            "REPLACE INTO pack_history VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            (record.id, fingerprint, reason, self._now, line, is_received),
        )

    def delete(self, rowid: int) -> None:
        self.connection.execute("DELETE FROM memories WHERE rowid = ?", (rowid,))
        self.connection.execute("DELETE FROM pack_fts WHERE rowid = ?", (rowid,))

    def remove(self, name: str, stored: Stored) -> None:
        """Move a record to history, and forget that it was received."""
        if stored.record and stored.rowid is not None:
            self.remember(stored.record, "removed", stored.is_as_received)
            self.delete(stored.rowid)
        # This outlasts a purge, so that no older copy brings the record back unnoticed.
        self.connection.execute("REPLACE INTO pack_removed VALUES (?)", (hashed_name(name),))
        self.connection.execute("DELETE FROM pack_rows WHERE id = ?", (name,))

    def catch_up(self) -> None:
        """Bring the side tables up to date with what others have written."""
        execute = self.connection.execute
        execute("DELETE FROM pack_fts WHERE rowid >= ?", (self.first_new_rowid,))
        if not execute("SELECT 1 FROM pack_dirty").fetchone():
            return
        execute("DELETE FROM pack_fts WHERE rowid IN (SELECT row FROM pack_dirty)")
        execute("UPDATE pack_rows SET fingerprint = NULL WHERE id IN (SELECT id FROM pack_dirty)")
        dirty = execute(
            f"SELECT {self._select}, rowid FROM memories "
            "WHERE rowid IN (SELECT row FROM pack_dirty) AND id IS NOT NULL"
        )
        while rows := dirty.fetchmany(256):
            records = list(map(stored_record, rows))
            entries = search_entries(records)
            index_entries(self.connection, [row[-1] for row in rows], entries)
            self.connection.executemany(
                "INSERT INTO pack_rows (id, fingerprint, origin, audience, text_length) "
                "VALUES (?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET "
                "(fingerprint, origin, audience, text_length) = (excluded.fingerprint, "
                "excluded.origin, excluded.audience, excluded.text_length)",
                zip(
                    [r.id for r in records],
                    map(fingerprint_of, records),
                    *_labels(records),
                    strict=True,
                ),
            )
        execute("DELETE FROM pack_rows WHERE fingerprint IS NULL AND received IS NULL")
        execute("DELETE FROM pack_dirty")
        set_meta(self.connection, "digest", None)

    def digest(self) -> str:
        """The digest of the mount's records. It is kept until a row changes."""
        execute = self.connection.execute
        digest = get_meta(self.connection, "digest")
        if not isinstance(digest, str) or execute("SELECT 1 FROM pack_dirty").fetchone():
            digest = fingerprints_in(self.connection, "pack_rows", "fingerprint").digest()
            execute("DELETE FROM pack_dirty")  # Since `catch_up`, only our own writes.
            set_meta(self.connection, "digest", digest)
        return digest

    def added(self) -> list[RecordChange]:
        """The first of the rows that this writer has added and kept."""
        query = (
            "SELECT id, coalesce(nullif(source_uri, ''), identifier) FROM memories "
            "WHERE rowid >= ? ORDER BY rowid LIMIT ?"
        )
        rows = self.connection.execute(query, (self.first_new_rowid, MAX_LISTED_CHANGES))
        return [RecordChange("added", *row) for row in rows]

    def _allow_equal_hashes(self) -> None:
        self.connection.execute(f"DROP INDEX IF EXISTS {UNIQUE_HASH_INDEX}")

    @cached_property
    def _embedder(self) -> "HashEmbedder":
        from .vectors import HashEmbedder

        return HashEmbedder()

    def _columns(self, records: list[Record]) -> dict[str, Sequence[Any]]:
        by_field = zip(*map(astuple, records), strict=True)
        columns: dict[str, Sequence[Any]] = dict(zip(COLUMN_OF.values(), by_field, strict=True))
        for name in ("metadata_json", "provenance_json", "related_memories", "tags"):
            columns[name] = _json_texts(columns[name])
        return columns | self._vector_columns(records)

    def _vector_columns(self, records: list[Record]) -> dict[str, Sequence[Any]]:
        vectors: list[Any] = [b""] * len(records)
        models, sizes = [HASH_MODEL] * len(records), [HASH_DIM] * len(records)
        texts: dict[int, str] = {}
        for position, record in enumerate(records):
            if record.embedding and self._keeps_vector(record):
                vectors[position] = record.embedding
                if record.has_foreign_vector:
                    models[position], sizes[position] = record.embedding_model, record.embedding_dim
                    self.vectors.kept += 1
                else:
                    self.vectors.reused += 1
            elif record.memory_type != "file":
                texts[position] = record.fact_text or record.fact_summary or ""
            elif record.fact_summary:
                texts[position] = record.fact_summary
            else:
                models[position] = ""
        if texts:
            embedded = self._embedder.embed([*texts.values()])
            for position, vector in zip(texts, embedded, strict=True):
                vectors[position] = vector
            self.vectors.computed += len(texts)
        return {"embedding": vectors, "embedding_model": models, "embedding_dim": sizes}

    def _keeps_vector(self, record: Record) -> bool:
        if self.re_embed or record.has_foreign_vector:
            return not self.re_embed
        # A hash that no longer fits shows that the text was edited after it was embedded.
        vector = record.embedding or b""
        return (
            len(vector) == 4 * HASH_DIM
            and record.content_hash == content_hash(record)
            and isfinite(sum(unpack(f"<{HASH_DIM}f", vector)))
        )


def _received_columns(records: list[Record], fingerprints: list[bytes]) -> Columns:
    blobs = list(map(bytearray, fingerprints))  # sqlite3 binds these far quicker than bytes.
    columns: dict[str, Sequence[Any]] = {
        "id": [record.id for record in records],
        "fingerprint": blobs,
        "received": blobs,
    }
    if any_labelled(records):
        columns["origin"], columns["audience"], columns["text_length"] = _labels(records)
    return columns


def _labels(records: list[Record]) -> tuple[list[str], Sequence[str], list[int | None]]:
    """The columns `origin`, `audience` and `text_length`."""
    audiences = list(map(audience_of, records))
    lengths = [
        len(record.fact_text.strip(SPACE)) or None if audience == "private" else None
        for record, audience in zip(records, audiences, strict=True)
    ]
    return [record.pack.get("origin", "") for record in records], audiences, lengths


def _json_texts(values: Sequence[Any]) -> list[str | None]:
    if not values[0] and is_constant(values):
        return [None if values[0] is None else to_json(values[0]).decode()] * len(values)
    return [None if value is None else to_json(value).decode() for value in values]
