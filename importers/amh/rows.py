"""AMH's tables as records, one for each memory, whatever kind of store the rows came from.

A row of another table is kept in the record that its `memory_id` names, and so has its audience.
Store-wide rows, such as principals and grants, are kept in one record that is not public.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

import msgspec

from hotmem_pack.errors import InvalidRecord
from hotmem_pack.lifecycle import annotate, audience_of, drop_trust, is_hidden
from hotmem_pack.record import Record, derive_id, stored_json
from hotmem_pack.source import Source, scratch_database

from . import memories
from .cells import Order, storable
from .memories import Row

CARRY_TABLE = "hotmem_pack"
ORIGIN_PREFIX = "amh:"
_BATCH_ROWS = 500
_BEST_RANK = (True, True, True, True)
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


def records_from_rows(
    source: Source,
    tables: Mapping[str, Iterable[Row]],
    *,
    extras: Mapping[str, Any] | None = None,
    is_whole: bool = True,
) -> Iterator[Record]:
    """The records of a store, given its rows, oldest first, as dicts by table and column name.

    Only `memories` is required. Each iterable is read once and to its end before the next is
    begun, `memories` last, so all may be lazy cursors of one connection. `extras` is anything
    else that is to come back with the store.
    """
    with scratch_database() as scratch:
        others = _OtherRows(scratch)
        for name in sorted(tables.keys() - {"memories"}):
            others.add(name, tables[name])
        rows = iter(tables["memories"])
        first = list(islice(rows, 1))
        origin = _origin(source, others.first_event or next(iter(first), {}))
        if is_whole:
            source.saw_all_of(origin)
        records = _records(source, chain(first, rows), others, origin)
        yield from _with_store_rows(source, records, others, origin, extras or {})


def _origin(source: Source, first: Row) -> str:
    """A store has no name, but its first audit event identifies it, and outlasts any memory."""
    parts = (ascii(first.get(name)) for name in ("event_id", "memory_id"))
    return ORIGIN_PREFIX + (source.options.get("namespace") or derive_id(*parts)[:12])


class _OtherRows:
    """The rows of every table but `memories`, on disk until their memory is read."""

    def __init__(self, scratch: sqlite3.Connection) -> None:
        self.scratch = scratch
        self.first_event: Row | None = None
        self.has_carried = False
        scratch.executescript(
            "CREATE TABLE others (memory_id, name, entry);"
            "CREATE INDEX by_memory ON others (memory_id);"
            "CREATE TABLE carried (memory_id PRIMARY KEY, entry)"
        )

    def add(self, table: str, rows: Iterable[Row]) -> None:
        if table == CARRY_TABLE:
            pairs = ((str(row.get("memory_id")), _as_text(row.get("entry"))) for row in rows)
            cursor = self.scratch.executemany("REPLACE INTO carried VALUES (?, ?)", pairs)
            self.has_carried = cursor.rowcount > 0
        else:
            self.scratch.executemany(
                "INSERT INTO others VALUES (?, ?, ?)", self._keyed(table, rows)
            )

    def _keyed(self, table: str, rows: Iterable[Row]) -> Iterator[tuple[str | None, str, bytes]]:
        order = Order()
        for row in map(storable, rows):
            if self.first_event is None and table == "audit_log":
                self.first_event = row
            key, owner = order.key(row.get("timestamp")), row.get("memory_id")
            entry = {"row": row, "order": key} if key else {"row": row}
            yield owner if type(owner) is str else None, table, _encode(entry)

    def carried(self, memory_id: Any) -> Any:
        """The envelope that we wrote for a memory from another format, or else None."""
        if not (self.has_carried and isinstance(memory_id, str)):
            return None
        query = "SELECT entry FROM carried WHERE memory_id = ?"
        found = self.scratch.execute(query, (memory_id,)).fetchone()
        return found and (stored_json(found[0]) or False)

    def take(self, ids: list[str]) -> dict[str, dict[str, list[Any]]]:
        """Take out the rows of these memories, by memory and table."""
        slots = ",".join("?" * len(ids))
        query = f"DELETE FROM others WHERE memory_id IN ({slots}) RETURNING rowid, *"
        taken: dict[str, dict[str, list[Any]]] = {}
        for _, owner, table, entry in sorted(self.scratch.execute(query, ids)):
            taken.setdefault(owner, {}).setdefault(table, []).append(_decode(entry))
        return taken

    def remaining(self) -> dict[str, list[Any]]:
        tables: dict[str, list[Any]] = {}
        for table, entry in self.scratch.execute("SELECT name, entry FROM others ORDER BY rowid"):
            tables.setdefault(table, []).append(_decode(entry))
        return tables


def _as_text(entry: Any) -> str:
    """We write an entry as JSON text, but whoever edits a JSON store may make it an object."""
    return entry if type(entry) is str else _encode(entry).decode()


def _records(
    source: Source, rows: Iterator[Row], others: _OtherRows, origin: str
) -> Iterator[Record]:
    order, number = Order(), 0
    while batch := list(islice(rows, _BATCH_ROWS)):
        records, owners = [], []
        for row in map(storable, batch):
            source.line = number = number + 1
            source.progress(number)
            try:
                record = _record(source, row, others, origin, order)
            except InvalidRecord as error:
                name = row["memory_id"] if type(row.get("memory_id")) is str else ""
                source.reject("invalid-record", str(error), id=name)
                owners.append(name)
                continue
            records.append((number, record))
            # A public memory's audit events are not public.
            if not others.has_carried or audience_of(record) != "public":
                owners.append(record.id)
        taken = others.take(owners)
        for source.line, record in records:
            if record.id in taken:
                memories.add_native(record, rows=taken[record.id])
            yield record
    source.line = 0


def _record(source: Source, row: Row, others: _OtherRows, origin: str, order: Order) -> Record:
    memories.validate(row)
    carried = others.carried(row["memory_id"])
    right_hash = memories.amh_hash(row)
    is_edited = not memories.has_right_hash(row, right_hash)
    if carried is None:
        record = memories.new_record(row, origin)
        if others.has_carried and _descends_from_private(row, others):
            annotate(record, audience="private")
        if is_edited:
            drop_trust(record)
        default = memories.default_row(record)
    else:
        record, default = memories.restored_record(row, carried, is_edited)
    memories.keep_columns(record, row, default, right_hash)
    is_from_amh = carried is None or record.pack.get("format") == "amh"
    if is_from_amh and (key := order.key(row["created_at"])):
        memories.add_native(record, order=key)
    _report_oddities(source, row, record, is_edited)
    return record


def _descends_from_private(row: Row, others: _OtherRows) -> bool:
    """AMH has no audiences, so it drops the label when it transfers or supersedes a memory."""
    ancestors = [row["supersedes"]]
    match stored_json(row.get("provenance_chain")):
        case {"origin": {"memory_id": first}}:
            ancestors.append(first)
    for ancestor in ancestors:
        match others.carried(ancestor):
            case {"record": {"metadata": dict(metadata)}}:
                if audience_of(Record(metadata=metadata)) == "private":
                    return True
    return False


def _report_oddities(source: Source, row: Row, record: Record, is_edited: bool) -> None:
    if is_edited:
        source.warn("hash-mismatch", f"the text of {record.id} does not match its content_hash")
    if row["status"] not in memories.STATUSES:
        source.warn("unknown-status", f"{record.id} is {row['status']!r}, so it is hidden")
    if row["valid_until"] and "expires_at" not in record.pack and record.ttl_seconds is None:
        message = f"valid_until of {record.id} is not an ISO 8601 time, so it does not expire"
        source.warn("bad-time", message)
    if row["supersedes"] and row["source_tier"] == "llm_derived":
        message = f"{record.id} is llm_derived and supersedes {row['supersedes']}; review it"
        source.lint("anti-ouroboros", message)


def _with_store_rows(
    source: Source,
    records: Iterator[Record],
    others: _OtherRows,
    origin: str,
    extras: Mapping[str, Any],
) -> Iterator[Record]:
    """Add the store-wide rows to the best record for them, which is held back until the end."""
    holder, best = None, None
    for record in records:
        if best != _BEST_RANK and audience_of(record) != "public":
            rank = _rank(record, origin)
            if best is None or rank > best:
                if holder:
                    yield holder
                holder, best = record, rank
                continue
        yield record
    rows = others.remaining()
    store = {**extras, "rows": rows} if rows else dict(extras)
    if holder:
        # Even when empty, so that the writer can tell when the holder has been deleted.
        if store or holder.pack.get("origin") == origin:
            memories.add_native(holder, store=store)
        yield holder
    elif store:
        message = "every memory is public or invalid, so the store's other tables are left out"
        source.warn("tables-left-out", message)


def _rank(record: Record, origin: str) -> tuple[bool, ...]:
    """The best holder is the record that a filter or another format is least likely to drop."""
    is_own = record.pack.get("origin") == origin
    return audience_of(record) == "team", is_own, not is_hidden(record), record.ttl_seconds is None
