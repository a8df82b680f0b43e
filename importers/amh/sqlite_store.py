"""AMH's SQLite store, as rows and back."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path

from hotmem_pack.destination import Export
from hotmem_pack.errors import UsageError
from hotmem_pack.record import Record
from hotmem_pack.source import Source, table_columns

from .cells import sql_value
from .memories import DEFAULTS, NULLABLE, Memory, Row
from .rows import CARRY_TABLE, records_from_rows

# The columns of each table. The first is its key.
_TABLES = {
    "memories": " ".join(Memory.__annotations__),
    "audit_log": "event_id memory_id operation agent_id timestamp details",
    "principals": "principal_id principal_type display_name status created_at",
    "grants": "grant_id granter_principal_id grantee_principal_id namespace_id permissions "
    "granted_at expires_at status",
    CARRY_TABLE: "memory_id entry",
}
_IDENTITY_TABLES = ("principals", "grants")  # A store made through AMH's library may lack them.
_NULLABLE = {*NULLABLE, "details", "display_name", "expires_at"}
_DEFAULTS = DEFAULTS | {"version": 1, "status": "active"}
_INDEXES = {
    "idx_memories_namespace": ("memories", "namespace"),
    "idx_memories_type": ("memories", "memory_type"),
    "idx_memories_agent": ("memories", "agent_id"),
    "idx_memories_status": ("memories", "status"),
    "idx_memories_hash": ("memories", "content_hash"),
    "idx_audit_memory": ("audit_log", "memory_id"),
    "idx_grants_grantee_ns": ("grants", "grantee_principal_id", "namespace_id"),
}
_SCHEMA_ACTIONS = frozenset(
    {
        sqlite3.SQLITE_CREATE_TABLE,
        sqlite3.SQLITE_CREATE_INDEX,
        sqlite3.SQLITE_REINDEX,
        sqlite3.SQLITE_READ,
        sqlite3.SQLITE_FUNCTION,
    }
)


def read(source: Source, path: Path) -> Iterator[Record]:
    connection = source.open_store(path)
    columns = table_columns(connection)
    if not {"amh_version", "content_value"} <= set(columns.get("memories", ())):
        raise UsageError(f"{source.name} has no table of AMH memories; check the path and --from")
    source.progress(0, connection.execute("SELECT count(*) FROM memories").fetchone()[0])
    tables = {
        table: _rows(connection, table, names)
        for table, names in columns.items()
        if not table.startswith("sqlite_")
    }
    statements = []
    for kind, name, statement in connection.execute(
        "SELECT type, name, sql FROM sqlite_master WHERE sql NOTNULL ORDER BY type DESC, name"
    ):
        if name in _TABLES or name in _INDEXES or name.startswith("sqlite_"):
            continue
        if kind == "index" or name in tables:
            statements.append(statement)
        else:
            source.warn("not-carried", f"the {kind} {name} is not plain data, so it is left out")
    extras = {"schema": statements, "lacks": [t for t in _IDENTITY_TABLES if t not in tables]}
    return records_from_rows(source, tables, extras={k: v for k, v in extras.items() if v})


def _rows(connection: sqlite3.Connection, table: str, names: list[str]) -> Iterator[Row]:
    query = f"SELECT {', '.join(map(_quoted, names))} FROM {_quoted(table)} NOT INDEXED"
    for values in connection.execute(query):
        yield dict(zip(names, values, strict=True))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def write(
    export: Export, tables: dict[str, Iterable[Row]], statements: list[str], lacks: set[str]
) -> None:
    from sqlite_utils import Database  # Slow to import, and reading does not need it.

    with closing(sqlite3.connect(export.path, isolation_level=None)) as connection:
        database = Database(connection, execute_plugins=False, recursive_triggers=False)
        connection.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; BEGIN")
        unwanted = {CARRY_TABLE, *lacks.intersection(_IDENTITY_TABLES)} - tables.keys()
        for table in [table for table in _TABLES if table not in unwanted]:
            key, *others = _TABLES[table].split()
            database.create_table(
                table,
                {name: int if name == "version" else str for name in (key, *others)},
                pk=key,
                not_null=set(others) - _NULLABLE,
                defaults={name: _DEFAULTS[name] for name in others if name in _DEFAULTS},
            )
        # An index may name a column that only the rows will add, so it gets a second try.
        later = [sql for sql in statements if not _run_definition(connection, sql)]
        for table, rows in tables.items():
            if refused := _insert(connection, table, rows):
                export.lose(f"amh.{table}", refused)
        for name, (table, *columns) in _INDEXES.items():
            if table not in unwanted:
                database.table(table).create_index(columns, name, if_not_exists=True)
        for statement in later:
            if not _run_definition(connection, statement):
                export.lose("amh.schema")
        connection.execute("COMMIT")


def _run_definition(connection: sqlite3.Connection, statement: str) -> bool:
    """Run a statement that came with the records, if all it does is declare a table or an index."""

    def authorize(action: int, subject: str | None, *_: str | None) -> int:
        is_catalogue = subject == "sqlite_master" and action != sqlite3.SQLITE_DELETE
        return (
            sqlite3.SQLITE_OK if is_catalogue or action in _SCHEMA_ACTIONS else sqlite3.SQLITE_DENY
        )

    connection.set_authorizer(authorize)
    try:
        connection.execute(statement)
    except (sqlite3.Error, ValueError):
        return False
    finally:
        connection.set_authorizer(None)
    return True


def _insert(connection: sqlite3.Connection, table: str, rows: Iterable[Row]) -> int:
    """Insert the rows, with any columns that the table lacks. Returns how many it refused."""
    refused = 0
    for names, same_columns in groupby(rows, key=tuple):
        try:
            _ensure_columns(connection, table, names)
        except (sqlite3.OperationalError, sqlite3.ProgrammingError, ValueError) as error:
            if table == "memories":
                raise UsageError(
                    f"a memory has a key that cannot be a column ({error}); write to a .json name"
                ) from error
            refused += sum(1 for _ in same_columns)
            continue
        # A JSON store may leave `version` out; REPLACE puts the default in place of a NULL.
        verb = "REPLACE" if table == "memories" else "INSERT OR IGNORE"
        columns, slots = ", ".join(map(_quoted, names)), ", ".join("?" * len(names))
        statement = f"{verb} INTO {_quoted(table)} ({columns}) VALUES ({slots})"
        for row in same_columns:
            try:
                refused += not connection.execute(statement, tuple(row.values())).rowcount
            except (sqlite3.ProgrammingError, sqlite3.InterfaceError, OverflowError):
                values = tuple(map(sql_value, row.values()))
                refused += not connection.execute(statement, values).rowcount
    return refused


def _ensure_columns(connection: sqlite3.Connection, table: str, names: tuple[str, ...]) -> None:
    """Create the table, or add the columns it lacks. Plain SQL, as these columns have no type."""
    query = "SELECT lower(name) FROM pragma_table_info(?)"
    present = {name for (name,) in connection.execute(query, (table,))}
    if not present:
        connection.execute(f"CREATE TABLE {_quoted(table)} ({', '.join(map(_quoted, names))})")
        return
    for name in names:
        if name.encode().lower().decode() not in present:
            connection.execute(f"ALTER TABLE {_quoted(table)} ADD COLUMN {_quoted(name)}")
