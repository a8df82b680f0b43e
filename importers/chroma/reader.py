"""Reads Chroma's tables directly, since opening a store through its library changes it.

The queue of recent operations still has deleted text, so it is never read. Nor are the vectors:
only a pickle says whose each one is.
"""

import sqlite3
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from hotmem_pack.errors import UsageError
from hotmem_pack.lifecycle import annotate, format_instant, parse_instant, stated_audience
from hotmem_pack.record import Record, derive_id
from hotmem_pack.source import Source, UnclearTime, iso_time, table_columns

from . import DATABASE, NAME, TABLES

_LISTS = "embedding_metadata_array"
_VALUE = "coalesce(string_value, int_value, float_value), bool_value"
# Where programs that give Chroma no document keep their text. Mem0 uses `data`.
_TEXT_KEYS = ("data", "text", "content", "memory")
_EXPIRY_KEYS = ("expires_at", "expiration_date")


class _Collection(NamedTuple):
    origin: str
    name: str


def read(source: Source) -> Iterator[Record]:
    path = source.inside(DATABASE) if source.has(DATABASE) else source.path
    connection = source.open_store(path) if path.is_file() and not source.url else None
    if not connection or not TABLES.issubset(tables := table_columns(connection)):
        raise UsageError(f"{source.name} is not a Chroma store; give the folder with {DATABASE}")
    store = ":".join(filter(None, (NAME, source.options.get("namespace"))))
    collections = _collections(connection, store, "databases" in tables)
    for collection in collections.values():
        source.saw_all_of(collection.origin, group=store)
    count = 0
    for segment, key, created, fields in _items(source, connection, _LISTS in tables):
        if segment in collections:  # Or else its collection was deleted.
            count += 1
            yield _record(source, collections[segment], key, created, fields)
    source.line = 0
    if count:
        source.warn("vectors", f"{count:,} vectors are not read; embed the texts again to use them")


def _collections(
    connection: sqlite3.Connection, store: str, has_databases: bool
) -> dict[str, _Collection]:
    """By the id of the segment that holds their items. Names repeat among tenants and databases."""
    owners: dict[str, list[str]] = {}
    if has_databases:
        for key, tenant, database in connection.execute(
            "SELECT c.id, d.tenant_id || '', d.name || '' "
            "FROM collections c JOIN databases d ON d.id = c.database_id"
        ):
            if (tenant, database) != ("default_tenant", "default_database"):
                owners[key] = [tenant, database]
    return {
        segment: _Collection(f"{store}:{key}", "/".join(map(str, [*owners.get(key, ()), name])))
        for segment, key, name in connection.execute(
            "SELECT s.id, c.id, c.name FROM segments s JOIN collections c ON c.id = s.collection"
        )
    }


def _items(
    source: Source, connection: sqlite3.Connection, has_lists: bool
) -> Iterator[tuple[str, str, str | None, dict[str, Any]]]:
    """Each item's segment, id, time and metadata."""
    execute = connection.execute
    source.progress(0, execute("SELECT coalesce(max(id), 0) FROM embeddings").fetchone()[0])
    has_lists = has_lists and execute(f"SELECT 1 FROM {_LISTS}").fetchone()
    elements = f"SELECT key || '', {_VALUE} FROM {_LISTS} WHERE id = ? ORDER BY key, rowid"
    rows = execute(
        f"SELECT id, segment_id, embedding_id || '', created_at || '', key || '', {_VALUE} "
        "FROM embeddings LEFT JOIN embedding_metadata USING (id) ORDER BY id"
    )
    for (source.line, segment, key, created), group in groupby(rows, itemgetter(0, 1, 2, 3)):
        source.progress(source.line)
        fields = {
            name: value if flag is None else bool(flag)
            for _, _, _, _, name, value, flag in group
            if name is not None
        }
        if has_lists:
            for name, values in groupby(execute(elements, [source.line]), itemgetter(0)):
                fields[str(name)] = [
                    value if flag is None else bool(flag) for _, value, flag in values
                ]
        yield segment, str(key), created, fields


def _record(
    source: Source, collection: _Collection, key: str, created: str | None, fields: dict[str, Any]
) -> Record:
    native = {"collection": collection.name, "id": key}
    if "chroma:uri" in fields:
        native["uri"] = fields.pop("chroma:uri")
    text = str(fields.pop("chroma:document", None) or "")
    for name in () if text else _TEXT_KEYS:
        if type(fields.get(name)) is str and fields[name]:
            text, native["text_key"] = fields.pop(name), name
            break
    record = Record(
        id=derive_id(collection.origin, key),
        identifier=f"{collection.name}/{key}",
        namespace=source.options.get("namespace") or collection.name,
        fact_text=text,
        fact_summary=None if text else f"Item {key} of {collection.name}, which has no text",
        source=NAME,
        created_at=format_instant(instant) if (instant := parse_instant(created)) else None,
        metadata=fields,
    )
    audience = stated_audience(fields)[0] or "private"
    origin = collection.origin
    annotate(record, format=NAME, origin=origin, role="memory", audience=audience, native=native)
    for name in filter(fields.get, _EXPIRY_KEYS):
        try:
            return annotate(record, expires_at=iso_time(fields[name]))
        except UnclearTime as error:
            source.warn("bad-expiry", f"{name} {error}; until then the item does not expire")
    return record
