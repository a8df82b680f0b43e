"""HotMem's tables and our side tables, for a new database or one that HotMem made."""

import sqlite3

from ..errors import RefusedError, UsageError
from ..system.sqlite import table_columns
from .bulk import Executor

VERSION = 2  # Of the mount.
HOTMEM_USER_VERSION = 5
# In HotMem's order: name, type and SQL default.
COLUMNS: list[tuple[str, str, str | None]] = [
    ("id", "TEXT PRIMARY KEY", None),
    ("identifier", "TEXT NOT NULL", None),
    ("fact_text", "TEXT", None),
    ("embedding", "BLOB", None),
    ("embedding_dim", "INTEGER", "64"),
    ("embedding_model", "TEXT", "''"),
    ("source", "TEXT", "''"),
    ("importance", "REAL", "0.5"),
    ("metadata_json", "TEXT", "'{}'"),
    ("content_hash", "TEXT", "''"),
    ("ttl_seconds", "INTEGER", None),
    ("created_at", "TEXT", "(strftime('%Y-%m-%dT%H:%M:%SZ', 'now'))"),
    ("namespace", "TEXT", "''"),
    ("tier", "TEXT", "'hot'"),
    ("memory_type", "TEXT", "'fact'"),
    ("source_uri", "TEXT", "''"),
    ("source_format", "TEXT", "''"),
    ("source_checksum", "TEXT", "''"),
    ("byte_offset", "INTEGER", None),
    ("byte_length", "INTEGER", None),
    ("updated_at", "TEXT", None),
    ("snapshot_id", "TEXT", "''"),
    ("promotion_state", "TEXT", "'HOT'"),
    ("promotion_candidate", "INTEGER", "0"),
    ("parent_memory", "TEXT", "''"),
    ("related_memories", "TEXT", "'[]'"),
    ("tags", "TEXT", "'[]'"),
    ("schema_version", "INTEGER", "1"),
    ("fact_summary", "TEXT", None),
    ("provenance_json", "TEXT", None),
]
_DEFINITIONS = {
    name: f"{name} {kind}" + (f" DEFAULT {default}" if default else "")
    for name, kind, default in COLUMNS
}
TOKENIZER = "tokenize='porter unicode61'"
SEARCH_COLUMNS = ("title", "description", "tags", "cjk", "marks")
UNIQUE_HASH_INDEX = "idx_memories_content_hash_unique"

FULL_TEXT_TABLES = {
    "memories_fts": f"fact_text, content='memories', content_rowid='rowid', {TOKENIZER}",
    "pack_fts": f"{', '.join(SEARCH_COLUMNS)}, {TOKENIZER}",
}
_TABLES = {
    "memories": ", ".join(_DEFINITIONS.values()),
    # `fingerprint` is the row's own: NULL if the row is gone, and empty if it was a duplicate.
    # `text_length` is set for private rows only, to find them by their text.
    "pack_rows": "id TEXT, fingerprint BLOB, received BLOB, "
    "origin TEXT DEFAULT '', audience TEXT DEFAULT 'team', text_length INTEGER",
    "pack_duplicates": "id TEXT PRIMARY KEY, original TEXT, line BLOB",
    # Rows that others have written since `pack_rows` and `pack_fts` were brought up to date.
    "pack_dirty": "row INTEGER, id TEXT, UNIQUE (row, id)",
    "pack_history": "seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT, fingerprint BLOB UNIQUE, "
    "reason TEXT, at TEXT, line BLOB, is_received INTEGER NOT NULL DEFAULT 1",
    "pack_origins": "origin TEXT PRIMARY KEY, audience TEXT, held TEXT",
    "pack_states": "digest TEXT PRIMARY KEY, is_current INTEGER, origins TEXT",
    "pack_meta": "key TEXT PRIMARY KEY, value",
}
# Since version 2. Commands that only read need none of them.
_LATER_TABLES = {
    "pack_deltas": "before TEXT, after TEXT, as_of TEXT",
    "pack_removed": "id TEXT PRIMARY KEY",
    "pack_sources": "path BLOB PRIMARY KEY, source TEXT",
}


def day_sql(updated_at: str = "updated_at", created_at: str = "created_at") -> str:
    """The day of a row's date. It is NULL with no date, and empty for an unusual spelling."""
    date = f"coalesce(nullif({updated_at}, ''), {created_at})"
    return f"CASE {date} GLOB '????-??-*' WHEN 1 THEN substr({date}, 1, 10) WHEN 0 THEN '' END"


_INDEXES = [
    "INDEX IF NOT EXISTS idx_memories_identifier ON memories(identifier)",
    "INDEX IF NOT EXISTS idx_memories_identifier_created ON memories(identifier, created_at)",
    "INDEX IF NOT EXISTS idx_memories_content_hash ON memories(content_hash)",
    "INDEX IF NOT EXISTS pack_namespace ON memories(namespace)",
    f"INDEX IF NOT EXISTS pack_day ON memories({day_sql()})",
    "INDEX IF NOT EXISTS pack_rows_edited ON pack_rows(origin) WHERE fingerprint IS NOT received",
    "UNIQUE INDEX IF NOT EXISTS pack_rows_id ON pack_rows(id)",
    "INDEX IF NOT EXISTS pack_rows_private ON pack_rows(text_length) WHERE text_length NOT NULL",
]
_INDEX = "INSERT INTO memories_fts(rowid, fact_text) VALUES (new.rowid, new.fact_text);"
_UNINDEX = (
    "INSERT INTO memories_fts(memories_fts, rowid, fact_text) "
    "VALUES ('delete', old.rowid, old.fact_text);"
)
# Not OR IGNORE: the statement that fires a trigger overrides its conflict clause.
_MARK = (
    "INSERT INTO pack_dirty SELECT {0}.rowid, {0}.id WHERE NOT EXISTS "
    "(SELECT 1 FROM pack_dirty WHERE row = {0}.rowid AND id IS {0}.id);"
)
_TRIGGERS = {
    "memories_ai": ("INSERT", _INDEX),
    "memories_ad": ("DELETE", _UNINDEX),
    "memories_au": ("UPDATE", _UNINDEX + _INDEX),
    "pack_dirty_ai": ("INSERT", _MARK.format("new")),
    "pack_dirty_ad": ("DELETE", _MARK.format("old")),
    "pack_dirty_au": ("UPDATE", _MARK.format("old") + _MARK.format("new")),
}
SPACE = " \t\r\n"
_SPACES = f"char({', '.join(str(ord(one)) for one in SPACE)})"
# The new text, and the same without the frontmatter of a page that was saved as its file has it.
_NEW_TEXTS = [
    f"trim({text}, {_SPACES})"
    for text in (
        "new.fact_text",
        "substr(new.fact_text, instr(new.fact_text, char(10, 45, 45, 45)) + 4)",
    )
]
_LABELLED = (
    "json_set(CASE WHEN json_valid(new.metadata_json) AND new.metadata_json GLOB '{*' "
    "THEN new.metadata_json ELSE '{}' END, '$.visibility', 'private')"
)
_NEW_ROW = ", ".join(
    _LABELLED if name == "metadata_json" else f"new.{name}" for name in _DEFINITIONS
)
# For an agent that saves again what it has recalled. By name: when it holds, and what is done.
_GUARDS = {
    # HotMem would replace the page. Without a hash it stays, and a reader works that out again.
    "pack_keep_page": (
        "new.content_hash != ''",
        "UPDATE memories SET content_hash = '' WHERE content_hash = new.content_hash "
        "AND id != new.id "
        "AND (SELECT origin != '' FROM pack_rows WHERE pack_rows.id = memories.id);",
    ),
    # A trigger cannot change the new row, so it writes a labelled one in its place.
    "pack_keep_private": (
        """NOT instr(coalesce(new.metadata_json, ''), '"visibility":"private"') AND EXISTS ("""
        "SELECT 1 FROM pack_rows JOIN memories AS old USING (id) "
        f"WHERE text_length IN (length({_NEW_TEXTS[0]}), length({_NEW_TEXTS[1]})) AND id != new.id "
        f"AND trim(old.fact_text, {_SPACES}) IN ({', '.join(_NEW_TEXTS)}))",
        f"INSERT INTO memories ({', '.join(_DEFINITIONS)}) VALUES ({_NEW_ROW}); "
        "SELECT RAISE(IGNORE);",
    ),
}


def create_tables(connection: sqlite3.Connection) -> None:
    for name, columns in (_TABLES | _LATER_TABLES).items():
        connection.execute(f"CREATE TABLE IF NOT EXISTS {name}({columns})")
    for name, arguments in FULL_TEXT_TABLES.items():
        connection.execute(f"CREATE VIRTUAL TABLE IF NOT EXISTS {name} USING fts5({arguments})")
    set_meta(connection, "version", VERSION)


def create_indexes(connection: Executor) -> None:
    for index in _INDEXES:
        connection.execute(f"CREATE {index}")


def create_triggers(connection: sqlite3.Connection) -> None:
    for name, (event, body) in _TRIGGERS.items():
        connection.execute(
            f"CREATE TRIGGER IF NOT EXISTS {name} AFTER {event} ON memories BEGIN {body} END"
        )
    for name, (condition, body) in _GUARDS.items():
        connection.execute(
            f"CREATE TRIGGER IF NOT EXISTS {name} BEFORE INSERT ON memories "
            f"WHEN {condition} BEGIN {body} END"
        )


def suspend_insert_triggers(connection: sqlite3.Connection) -> bool:
    """Drop them until `create_triggers`, unless the full-text one is not HotMem's usual.

    With a trigger, SQLite first copies each page that a statement changes. Returns whether
    indexing the text is now the caller's job.
    """
    for name in _GUARDS:
        connection.execute(f"DROP TRIGGER IF EXISTS {name}")
    found = connection.execute(
        "SELECT sql FROM sqlite_master WHERE name = 'memories_ai'"
    ).fetchone()
    if found:
        if not "".join(found[0].split()).endswith("".join(f"BEGIN {_INDEX} END".split())):
            return False
        connection.execute("DROP TRIGGER memories_ai")
        connection.execute("DROP TRIGGER pack_dirty_ai")
    return True


def ensure_unique_hashes(connection: sqlite3.Connection) -> bool:
    """Have HotMem's unique index if the rows allow it, and say whether they do."""
    try:
        connection.execute(
            f"CREATE UNIQUE INDEX IF NOT EXISTS {UNIQUE_HASH_INDEX} "
            "ON memories(content_hash) WHERE content_hash != ''"
        )
    except sqlite3.IntegrityError:
        return False
    return True


def is_tracked(connection: sqlite3.Connection) -> bool:
    """Whether the side tables have followed every change. A newer mount is refused."""
    names = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    later = _LATER_TABLES if version_of(connection) == VERSION else ()
    return names.issuperset([*_TABLES, *later, *FULL_TEXT_TABLES, *_TRIGGERS])


def version_of(connection: sqlite3.Connection) -> int | None:
    """That of the side tables, if there are any. A newer mount is refused."""
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'pack_meta'").fetchone():
        return None
    version = get_meta(connection, "version")
    if version is None or (isinstance(version, int) and 1 <= version <= VERSION):
        return version
    raise RefusedError("the mount was written by a newer release; upgrade hotmem-pack")


def adopt(connection: sqlite3.Connection) -> None:
    """Complete a database that HotMem made, of any age, and mark all its rows as unseen."""
    tables = table_columns(connection)
    present = tables.get("memories", [] if tables else list(_DEFINITIONS))
    if not {"id", "identifier", "fact_text"}.issubset(present):
        raise UsageError("the mount's database is not HotMem's; name another folder")
    create_tables(connection)
    for name, definition in _DEFINITIONS.items():
        if name not in present:
            constant = definition.partition(" DEFAULT (")[0]  # All that ALTER TABLE takes.
            connection.execute(f"ALTER TABLE memories ADD COLUMN {constant}")
    create_indexes(connection)
    create_triggers(connection)
    connection.execute("INSERT INTO memories_fts(memories_fts) VALUES ('rebuild')")
    connection.execute("DELETE FROM pack_fts")
    connection.execute("UPDATE pack_rows SET fingerprint = NULL WHERE length(fingerprint)")
    connection.execute("INSERT OR IGNORE INTO pack_dirty SELECT rowid, id FROM memories")
    set_meta(connection, "digest", None)


def get_meta(connection: sqlite3.Connection, key: str) -> str | int | bytes | None:
    row = connection.execute("SELECT value FROM pack_meta WHERE key = ?", (key,)).fetchone()
    return row[0] if row else None


def set_meta(connection: sqlite3.Connection, key: str, value: str | int | bytes | None) -> None:
    connection.execute("INSERT OR REPLACE INTO pack_meta VALUES (?, ?)", (key, value))
