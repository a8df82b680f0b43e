"""Records as a new AMH store: JSON if the name ends in .json, and otherwise SQLite."""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from hotmem_pack.destination import Export
from hotmem_pack.lifecycle import audience_of, parse_instant
from hotmem_pack.record import Record, to_json
from hotmem_pack.source import scratch_database

from . import json_store, memories, sqlite_store
from .cells import sort_key
from .memories import Row
from .rows import CARRY_TABLE, ORIGIN_PREFIX

_BATCH_ROWS = 200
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


class _Kept(msgspec.Struct):
    """`native.amh`, but for the memory's own columns."""

    order: Any = None
    rows: dict[str, list[_Entry]] = {}
    store: _Store | None = None


class _Rival(NamedTuple):
    """An active memory, as one of several with the same text in a namespace."""

    memory_id: str
    twin_key: str
    home: str | None  # The AMH store that held it with this very text, if one did.
    valid_until: str | None
    is_private: bool


def write(export: Export) -> None:
    with scratch_database() as scratch:
        draft = _Draft(export, scratch)
        draft.add_all()
        draft.withhold_duplicates()
        tables = draft.tables()
        if export.name == "-" or Path(export.name).suffix.lower() == ".json":
            for table in sorted(tables.keys() - json_store.KEYS.keys()):
                export.lose(f"amh.{table}", sum(1 for _ in tables.pop(table)))
            if draft.schema:
                export.lose("amh.schema", len(draft.schema))
            json_store.write(export.path, tables, draft.keys)
        else:
            for key in sorted(draft.keys):
                export.lose(f"amh.{key}")
            sqlite_store.write(export, tables, list(draft.schema), draft.lacks)


class _Draft:
    """The rows of all tables, on disk, to be put in order and rid of duplicates."""

    def __init__(self, export: Export, scratch: sqlite3.Connection) -> None:
        self.export = export
        self.scratch = scratch
        self.new_rows: list[tuple[Any, ...]] = []
        self.new_rivals: list[tuple[Any, ...]] = []
        self.schema: dict[str, None] = {}
        self.lacks: set[str] = set()
        self.keys: dict[str, Any] = {}
        self.borne: set[str] = set()  # The origins whose store-wide rows have arrived.
        scratch.executescript(
            "CREATE TABLE rows (name, time, ties, owner, row);"
            "CREATE TABLE active (memory_id, twin_key, home, valid_until, is_private)"
        )

    def add_all(self) -> None:
        records = self.export.spooled()
        origins = {o for o in self.export.origins() if o.startswith(ORIGIN_PREFIX)}
        for record in records:
            # Read back, a store has one origin; the records of several need theirs carried.
            self._add(record, is_merge=len(origins) > 1)
            if len(self.new_rows) >= _BATCH_ROWS:
                self._flush()
        self._flush()
        for origin in sorted(origins - self.borne):
            message = (
                f"the record that bore the principals, grants and other tables of {origin} is "
                "not in the source, so any that the store had are missing"
            )
            self.export.warn("tables-missing", message)

    def _add(self, record: Record, is_merge: bool) -> None:
        export, origin = self.export, record.pack.get("origin", "")
        row, dropped = memories.row_of(record)
        try:
            kept = msgspec.convert(memories.kept_of(record), _Kept)
        except msgspec.ValidationError:
            kept, dropped = _Kept(), [*dropped, "rows"]
        for name in dropped:
            export.lose(f"amh.{name}")
        if export.attachment(record):
            export.lose("attachment")
        self._put("memories", row, sort_key(kept.order, row["created_at"]), record.id)
        is_as_read = origin.startswith(ORIGIN_PREFIX) and memories.is_as_read(record, row)
        if not is_as_read or is_merge:
            entry = to_json(memories.carried_form(record)).decode()
            self._put(CARRY_TABLE, {"memory_id": record.id, "entry": entry}, ("", 0), record.id)
        self._put_entries(kept.rows, record.id)
        if kept.store:
            self.borne.add(origin)
            self._put_entries(kept.store.rows, None)
            self.schema.update(dict.fromkeys(kept.store.schema))
            self.lacks.update(kept.store.lacks)
            self.keys.update(kept.store.keys)
        if row["status"] == "active" and row["content_hash"]:
            rival = (
                record.id,
                row["content_hash"] + row["namespace"],
                origin if is_as_read else None,
                row["valid_until"],
                audience_of(record) == "private",
            )
            self.new_rivals.append(rival)

    def _put_entries(self, tables: dict[str, list[_Entry]], owner: str | None) -> None:
        for table, entries in tables.items():
            if table.lower() in ("memories", CARRY_TABLE):
                self.export.lose("amh.rows", len(entries))
                continue
            for entry in entries:
                self._put(
                    table, entry.row, sort_key(entry.order, entry.row.get("timestamp")), owner
                )

    def _put(self, table: str, row: Row, key: tuple[str, int], owner: str | None) -> None:
        self.new_rows.append((table, *key, owner, _encode(row)))

    def _flush(self) -> None:
        self.scratch.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?)", self.new_rows)
        self.scratch.executemany("INSERT INTO active VALUES (?, ?, ?, ?, ?)", self.new_rivals)
        self.new_rows, self.new_rivals = [], []

    def withhold_duplicates(self) -> None:
        """AMH allows one active memory for each text in a namespace: the one that lasts longest.

        Duplicates that one store already held, with its dedup switched off, return as they were.
        """
        self.scratch.execute("CREATE TABLE withheld (memory_id PRIMARY KEY)")
        found = self.scratch.execute(
            "SELECT * FROM active WHERE twin_key IN "
            "(SELECT twin_key FROM active GROUP BY twin_key HAVING count(*) > 1) "
            "ORDER BY twin_key, memory_id"
        )
        for _, twins in groupby(found, key=itemgetter(1)):
            rivals = [_Rival(*twin) for twin in twins]
            best = max(rivals, key=_merit)
            for rival in rivals:
                if rival is not best and not (rival.home and rival.home == best.home):
                    self.scratch.execute("INSERT INTO withheld VALUES (?)", (rival.memory_id,))
                    self.export.withhold("duplicate")
        self.scratch.execute("DELETE FROM rows WHERE owner IN withheld")

    def tables(self) -> dict[str, Iterable[Row]]:
        self.scratch.execute("CREATE INDEX in_order ON rows (name, time, ties)")
        names = [name for (name,) in self.scratch.execute("SELECT DISTINCT name FROM rows")]
        return {name: self._rows(name) for name in ("memories", *names)}

    def _rows(self, table: str) -> Iterator[Row]:
        query = "SELECT row FROM rows WHERE name = ? ORDER BY time, ties, rowid"
        for (row,) in self.scratch.execute(query, (table,)):
            yield _decode(row)


def _merit(rival: _Rival) -> tuple[float, bool, bool]:
    end = parse_instant(rival.valid_until)
    return end.timestamp() if end else float("inf"), not rival.is_private, bool(rival.home)
