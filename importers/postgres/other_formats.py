"""The tables that another format declares in its row of the registry, found on the search path."""

from collections.abc import Iterator
from typing import Any

import msgspec

from hotmem_pack.record import Record
from hotmem_pack.registry import Format, PostgresTable
from hotmem_pack.source import Source

from .connection import Connection, streamed


def has_table(connection: Connection, table: PostgresTable) -> bool:
    query = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(%s)"
    return {name for (name,) in connection.execute(query, [table.name])}.issuperset(table.columns)


def read_tables(source: Source, connection: Connection, owner: Format) -> Iterator[Record]:
    main = owner.postgres_tables[0].name
    query = f"SELECT count(*), row_security_active(%s) FROM {main}"
    [(total, is_filtered)] = connection.execute(query, [main])
    source.progress(0, total)
    tables = {}
    for table in owner.postgres_tables:
        if has_table(connection, table):
            query = f"SELECT to_json(t.*)::text FROM {table.name} AS t ORDER BY {table.order_by}"
            rows = streamed(connection, query, 500, cursor_name=table.name)
            tables[table.name] = _decoded(source, table, rows)
    return owner.read_postgres(source, tables, is_whole=not is_filtered)


def _decoded(source: Source, table: PostgresTable, rows: Iterator[Any]) -> Iterator[Any]:
    """PostgreSQL's JSON may hold larger numbers and deeper nesting than Python's."""
    for (row,) in rows:
        try:
            yield msgspec.json.decode(row)
        except (msgspec.DecodeError, RecursionError) as error:
            source.reject("invalid-record", f"a row of {table.name} cannot be read: {error}")
