"""AMH's two tables in PostgreSQL, found on the search path as AMH finds them."""

from collections.abc import Iterator
from typing import Any

import msgspec

from hotmem_pack.record import Record
from hotmem_pack.source import Source

from .connection import Connection

# By table: columns that tell it from another program's of the same name, and its rows' order.
_TABLES = {
    "memories": (
        {"amh_version", "content_value", "memory_id", "created_at"},
        'created_at::text COLLATE "C", memory_id::text COLLATE "C"',
    ),
    "audit_log": ({"event_id", "memory_id", "timestamp"}, '"timestamp"::text COLLATE "C", ctid'),
}


def _has(connection: Connection, table: str) -> bool:
    query = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(%s)"
    return _TABLES[table][0] <= {name for (name,) in connection.execute(query, [table])}


def has_amh_tables(connection: Connection) -> bool:
    return _has(connection, "memories")


def read_amh_tables(source: Source, connection: Connection) -> Iterator[Record]:
    from ..amh.rows import records_from_rows

    total, is_filtered = connection.execute(
        "SELECT count(*), row_security_active('memories') FROM memories"
    ).fetchall()[0]
    source.progress(0, total)
    tables = {table: _rows(connection, table) for table in _TABLES if _has(connection, table)}
    return records_from_rows(source, tables, is_whole=not is_filtered)


def _rows(connection: Connection, table: str) -> Iterator[dict[str, Any]]:
    query = f"SELECT to_json(t.*)::text FROM {table} AS t ORDER BY {_TABLES[table][1]}"
    with connection.cursor(table) as cursor:
        cursor.itersize = 500
        for (row,) in cursor.execute(query):
            yield msgspec.json.decode(row)
