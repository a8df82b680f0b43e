"""Our own table in Mem0's history.db, which says what record each exported memory stands for.

A deleted memory takes its payload with it. Without this table, nothing would tie the deletion to
the record: a mount would keep it live, and the next export would add it again.
"""

import sqlite3

from hotmem_pack.coverage import StoredOrigin, origin_from_json
from hotmem_pack.record import to_json
from hotmem_pack.source import table_columns

TABLE = "hotmem_exports"
_ORIGINS = "hotmem_origins"


class Ledger:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self._tables = table_columns(connection).keys()

    def origins(self) -> dict[str, StoredOrigin]:
        query = f"SELECT origin, held FROM {_ORIGINS}"
        rows = self.connection.execute(query) if _ORIGINS in self._tables else ()
        return {origin: origin_from_json(held) for origin, held in rows}

    def begin(self, origins: dict[str, StoredOrigin]) -> None:
        """The first write. Until now a refusal leaves the database as it was."""
        self.connection.executescript(f"""
            CREATE TABLE IF NOT EXISTS {_ORIGINS} (origin TEXT PRIMARY KEY, held);
            CREATE TABLE IF NOT EXISTS {TABLE} (memory_id TEXT PRIMARY KEY, record_id, mark);
            CREATE INDEX IF NOT EXISTS {TABLE}_mark ON {TABLE} (mark);
        """)
        rows = [(name, to_json(held).decode()) for name, held in origins.items()]
        self.connection.executemany(f"REPLACE INTO {_ORIGINS} VALUES (?, ?)", rows)

    def note(self, memory_id: str, record_id: str, mark: str) -> None:
        """`mark` stands for the version of the record that the memory was given."""
        statement = f"INSERT OR REPLACE INTO {TABLE} VALUES (?, ?, ?)"
        self.connection.execute(statement, (memory_id, record_id, mark))

    def note_our_deletion(self, memory_id: str) -> None:
        self.connection.execute(f"UPDATE {TABLE} SET mark = NULL WHERE memory_id = ?", (memory_id,))

    def memories_given(self, mark: str) -> list[str]:
        query = f"SELECT memory_id FROM {TABLE} WHERE mark = ?"
        rows = self.connection.execute(query, (mark,)) if TABLE in self._tables else ()
        return [name for (name,) in rows]


def record_ids(connection: sqlite3.Connection, memory_ids: set[str]) -> dict[str, str]:
    """For each of these memories that was the last one made from a record, the record's id."""
    query = f"SELECT memory_id, CAST(record_id AS TEXT), max(rowid) FROM {TABLE} GROUP BY 2"
    return {name: own for name, own, _ in connection.execute(query) if name in memory_ids}
