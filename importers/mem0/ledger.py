"""Our own tables in Mem0's history.db, which say what record each exported memory came from.

A deleted memory takes its payload with it. Without these tables, nothing would tie the deletion to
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
        return {origin: origin_from_json(text) for origin, text in rows}

    def begin(self, origins: dict[str, StoredOrigin]) -> None:
        """The first write. Until now a refusal leaves the database as it was."""
        if not self._tables >= {TABLE, _ORIGINS}:
            self._create_tables()
        rows = [(name, to_json(origin).decode()) for name, origin in origins.items()]
        self.connection.executemany(f"REPLACE INTO {_ORIGINS} VALUES (?, ?)", rows)

    def _create_tables(self) -> None:
        from sqlite_utils import Database  # Slow to import, and only a first export needs it.

        database = Database(self.connection, execute_plugins=False)
        with database.atomic():
            database.create_table(_ORIGINS, {"origin": str, "held": str}, pk="origin", ignore=True)
            # `mark` is the `version_of` the payload that was written, or NULL once we deleted it.
            columns = {"memory_id": str, "record_id": str, "mark": str}
            exports = database.create_table(TABLE, columns, pk="memory_id", ignore=True)
            exports.create_index(["mark"], f"{TABLE}_mark", if_not_exists=True)

    def note(self, memory_id: str, record_id: str, version: str) -> None:
        statement = f"REPLACE INTO {TABLE} VALUES (?, ?, ?)"
        self.connection.execute(statement, (memory_id, record_id, version))

    def note_our_deletion(self, memory_id: str) -> None:
        self.connection.execute(f"UPDATE {TABLE} SET mark = NULL WHERE memory_id = ?", (memory_id,))

    def exported_ids(self) -> set[str]:
        return {name for (name,) in self.connection.execute(f"SELECT record_id FROM {TABLE}")}

    def memories_with(self, version: str) -> list[str]:
        query = f"SELECT memory_id FROM {TABLE} WHERE mark = ?"
        rows = self.connection.execute(query, (version,)) if TABLE in self._tables else ()
        return [name for (name,) in rows]


def record_ids(connection: sqlite3.Connection, memory_ids: set[str]) -> dict[str, str]:
    """For each of these memories that was the last one made from a record, the record's id."""
    query = f"SELECT memory_id, CAST(record_id AS TEXT), max(rowid) FROM {TABLE} GROUP BY 2"
    return {
        memory: record for memory, record, _ in connection.execute(query) if memory in memory_ids
    }
