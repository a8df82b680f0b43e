"""Records as a new AMH store: JSON if the name ends in .json, and otherwise SQLite."""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from hotmem_pack.destination import Export
from hotmem_pack.lifecycle import audience_of, parse_instant
from hotmem_pack.record import Record, read_native, to_json
from hotmem_pack.source import scratch_database

from . import json_store, memories, sqlite_store
from .cells import sort_key
from .memories import Row
from .rows import CARRY_TABLE, ORIGIN_PREFIX

# A row's table, its sort key, the id of the record that it belongs to, and its JSON.
_Pending = tuple[str, str, int, str | None, bytes]
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


class _Entry(msgspec.Struct):
    row: Row
    order: Any = None


class _Store(msgspec.Struct):
    rows: dict[str, list[_Entry]] = {}
    schema: list[str] = []
    lacks: list[str] = []
    keys: dict[str, Any] = {}


class _Native(msgspec.Struct):
    """`native.amh`, apart from the memory's own columns."""

    order: Any = None
    rows: dict[str, list[_Entry]] = {}
    store: _Store | None = None


class _Active(NamedTuple):
    """An active memory, which may have duplicates: the same text in the same namespace."""

    memory_id: str
    text_key: str
    store: str | None  # The AMH store that it was read from, if it is unchanged since.
    valid_until: str | None
    is_private: bool


def write(export: Export) -> None:
    with scratch_database() as scratch:
        pending = _PendingRows(export, scratch)
        pending.add_all()
        pending.withhold_duplicates()
        tables = pending.tables()
        if export.name == "-" or Path(export.name).suffix.lower() == ".json":
            for table in sorted(tables.keys() - json_store.KEYS.keys()):
                export.lose(f"amh.{table}", sum(1 for _ in tables.pop(table)))
            if pending.schema:
                export.lose("amh.schema", len(pending.schema))
            json_store.write(export.path, tables, pending.keys)
        else:
            for key in sorted(pending.keys):
                export.lose(f"amh.{key}")
            sqlite_store.write(export, tables, list(pending.schema), pending.lacks)


class _PendingRows:
    """The rows of all tables, on disk, where they are sorted and duplicates are removed."""

    def __init__(self, export: Export, scratch: sqlite3.Connection) -> None:
        self.export = export
        self.scratch = scratch
        self.active: list[tuple[Any, ...]] = []  # Not yet inserted.
        self.schema: dict[str, None] = {}
        self.lacks: set[str] = set()
        self.keys: dict[str, Any] = {}
        self.with_store_rows: set[str] = set()  # The origins whose store-wide rows have arrived.
        scratch.executescript(
            "PRAGMA cache_size=-1000;"  # Rows are appended and read once, so 1 MB is enough.
            "CREATE TABLE rows (name, time, ties, owner, row);"
            "CREATE TABLE active (memory_id, text_key, store, valid_until, is_private)"
        )

    def add_all(self) -> None:
        records = self.export.spooled()
        origins = {o for o in self.export.origins() if o.startswith(ORIGIN_PREFIX)}
        # A store is read back as one origin, so records of several need envelopes.
        rows = (row for record in records for row in self._rows_of(record, len(origins) > 1))
        while batch := list(islice(rows, 200)):  # A sixth faster than a row at a time.
            self.scratch.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?)", batch)
            self.scratch.executemany("INSERT INTO active VALUES (?, ?, ?, ?, ?)", self.active)
            self.active.clear()
        for origin in sorted(origins - self.with_store_rows):
            message = (
                f"the record that held the principals, grants and other tables of {origin} is "
                "not in the source, so any that the store had are missing"
            )
            self.export.warn("tables-missing", message)

    def _rows_of(self, record: Record, is_merge: bool) -> Iterator[_Pending]:
        export, origin = self.export, record.pack.get("origin", "")
        row, dropped = memories.row_of(record)
        native = read_native(record, _Native, "amh") if memories.native_of(record) else _Native()
        if native is None:
            native, dropped = _Native(), [*dropped, "rows"]
        for name in dropped:
            export.lose(f"amh.{name}")
        if export.attachment(record):
            export.lose("attachment")
        is_unchanged = origin.startswith(ORIGIN_PREFIX) and memories.is_rebuilt_from(record, row)
        if row["status"] == "active" and row["content_hash"]:
            memory = (
                record.id,
                row["content_hash"] + row["namespace"],
                origin if is_unchanged else None,
                row["valid_until"],
                audience_of(record) == "private",
            )
            self.active.append(memory)
        yield "memories", *sort_key(native.order, row["created_at"]), record.id, _encode(row)
        if not is_unchanged or is_merge:
            entry = to_json(memories.envelope_of(record)).decode()
            yield CARRY_TABLE, "", 0, record.id, _encode({"memory_id": record.id, "entry": entry})
        if native.rows:
            yield from self._other_rows(native.rows, record.id)
        if native.store:
            self.with_store_rows.add(origin)
            yield from self._other_rows(native.store.rows, None)
            self.schema.update(dict.fromkeys(native.store.schema))
            self.lacks.update(native.store.lacks)
            self.keys.update(native.store.keys)

    def _other_rows(self, tables: dict[str, list[_Entry]], owner: str | None) -> Iterator[_Pending]:
        for table, entries in tables.items():
            if table.lower() in ("memories", CARRY_TABLE):
                self.export.lose("amh.rows", len(entries))
                continue
            for entry in entries:
                order = sort_key(entry.order, entry.row.get("timestamp"))
                yield table, *order, owner, _encode(entry.row)

    def withhold_duplicates(self) -> None:
        """AMH allows one active memory for each text in a namespace: the one that lasts longest.

        Duplicates that were already in one store, with its dedup switched off, are all written.
        """
        self.scratch.execute("CREATE TABLE withheld (memory_id PRIMARY KEY)")
        found = self.scratch.execute(
            "SELECT * FROM active WHERE text_key IN "
            "(SELECT text_key FROM active GROUP BY text_key HAVING count(*) > 1) "
            "ORDER BY text_key, memory_id"
        )
        for _, rows in groupby(found, key=itemgetter(1)):
            duplicates = [_Active(*row) for row in rows]
            best = max(duplicates, key=_preference)
            for memory in duplicates:
                if memory is not best and not (memory.store and memory.store == best.store):
                    self.scratch.execute("INSERT INTO withheld VALUES (?)", (memory.memory_id,))
                    self.export.withhold("duplicate")
        self.scratch.execute("DELETE FROM rows WHERE owner IN withheld")

    def tables(self) -> dict[str, Iterable[Row]]:
        self.scratch.execute("CREATE INDEX in_order ON rows (name, time, ties)")
        names = [name for (name,) in self.scratch.execute("SELECT DISTINCT name FROM rows")]
        return {name: self._sorted(name) for name in ("memories", *names)}

    def _sorted(self, table: str) -> Iterator[Row]:
        query = "SELECT row FROM rows WHERE name = ? ORDER BY time, ties, rowid"
        for (row,) in self.scratch.execute(query, (table,)):
            yield _decode(row)


def _preference(memory: _Active) -> tuple[float, bool, bool]:
    end = parse_instant(memory.valid_until)
    return end.timestamp() if end else float("inf"), not memory.is_private, bool(memory.store)
