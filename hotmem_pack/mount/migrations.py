"""Bringing the side tables of an earlier release up to date, inside the caller's transaction."""

import sqlite3

from . import schema

# The deltas on the way to the states that the mount is in.
_APPLIED_DELTAS = """
    WITH RECURSIVE way(digest, parent) AS (
        SELECT digest, parent FROM pack_states WHERE is_current
        UNION SELECT earlier.digest, earlier.parent
        FROM pack_states AS earlier JOIN way ON earlier.digest = way.parent
    )
    SELECT parent, digest FROM way WHERE parent NOT NULL
"""


def migrate(connection: sqlite3.Connection) -> None:
    if schema.version_of(connection) == 1:
        _from_version_1(connection)


def _from_version_1(connection: sqlite3.Connection) -> None:
    from sqlite_utils import Database

    database = Database(connection, execute_plugins=False)
    # To be safe, an old version counts as a received one, which may have to be erased.
    for table, column, kind, default in (
        ("pack_rows", "text_length", int, None),
        ("pack_history", "is_received", int, 1),
        ("pack_origins", "held", str, None),
    ):
        if database.table(table).exists():
            database.table(table).add_column(column, kind, not_null_default=default)
    schema.create_tables(connection)
    applied = connection.execute(_APPLIED_DELTAS).fetchall()
    connection.executemany("INSERT INTO pack_deltas VALUES (?, ?, '')", applied)
    # More labels count than did, so every row that could have one is looked at again.
    connection.execute(
        "INSERT OR IGNORE INTO pack_dirty "
        "SELECT rowid, id FROM memories WHERE metadata_json != '{}'"
    )
