"""The versions that hydrating replaced or removed. They are never packed."""

import sqlite3
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ..lifecycle import audience_of
from ..pipeline.selection import Selection, terms_of
from ..record import Record, Select, is_sha256
from ..system.signatures import ATTACHMENTS
from .schema import FULL_TEXT_TABLES, get_meta, set_meta

_decode = msgspec.json.Decoder(Record).decode


@dataclass(frozen=True)
class OldVersion:
    """`reason` is `replaced`, `removed` or `duplicate`, and `at` is when that happened."""

    record: Record
    reason: str
    at: str


def erase_received(
    connection: sqlite3.Connection, ids: Container[str], audiences: Container[str]
) -> None:
    """Erase the versions that were received for these audiences, of records that have left."""
    rows = connection.execute(
        "SELECT seq, id FROM pack_history WHERE is_received "
        "AND NOT EXISTS (SELECT 1 FROM memories WHERE memories.id = pack_history.id)"
    )
    doomed = {seq for seq, name in rows if name in ids}
    versions = old_versions(connection) if doomed else ()
    if found := [(s, v) for s, v in versions if s in doomed and audience_of(v.record) in audiences]:
        erase_versions(connection, found)


def erase_versions(
    connection: sqlite3.Connection, versions: Iterable[tuple[int, OldVersion]]
) -> int:
    """The part that is in the transaction. It notes what `finish_erasing` has left to do."""
    doomed = [(seq, one.record.id, one.record.attachment) for seq, one in versions]
    connection.executemany("DELETE FROM pack_history WHERE seq = ?", (one[:1] for one in doomed))
    _erase_events(connection, {name for _, name, _ in doomed})
    for table in FULL_TEXT_TABLES:
        connection.execute(f"INSERT INTO {table}({table}) VALUES ('optimize')")
    files = {checksum for *_, checksum in doomed if checksum}
    set_meta(connection, "erasing", " ".join([*files, str(get_meta(connection, "erasing") or "")]))
    return len(doomed)


def _erase_events(connection: sqlite3.Connection, ids: set[str]) -> None:
    """HotMem's log keeps the text of all that its server added, also once that is replaced."""
    execute = connection.execute
    if not execute("SELECT 1 FROM sqlite_master WHERE name = 'events'").fetchone():
        return
    guard = execute("SELECT sql FROM sqlite_master WHERE name = 'events_no_delete'").fetchone()
    execute("DROP TRIGGER IF EXISTS events_no_delete")
    connection.executemany("DELETE FROM events WHERE memory_id = ?", ((name,) for name in ids))
    execute(
        "DELETE FROM events WHERE memory_id NOT IN (SELECT id FROM memories WHERE id NOT NULL) "
        "AND memory_id NOT IN (SELECT id FROM pack_history) AND memory_id NOT NULL"
    )
    if guard:
        execute(guard[0])


def finish_erasing(connection: sqlite3.Connection, folder: Path) -> int:
    """After the commit, or after a later one if that run was killed. Counts the files erased."""
    if get_meta(connection, "erasing") is None:
        return 0
    connection.execute("BEGIN IMMEDIATE")  # No other hydrate may come to need a file meanwhile.
    if unused := set(str(get_meta(connection, "erasing") or "").split()):
        unused -= {version.record.attachment for _, version in old_versions(connection)}
        for (checksum,) in connection.execute("SELECT source_checksum FROM memories"):
            unused.discard(checksum)
    files = [
        path for one in unused if is_sha256(one) and (path := folder / ATTACHMENTS / one).exists()
    ]
    for path in files:
        path.unlink()
    connection.execute("COMMIT")
    # Deleted text stays in free pages and in the log until both are rewritten.
    connection.executescript(
        "VACUUM; DELETE FROM pack_meta WHERE key = 'erasing'; PRAGMA wal_checkpoint(TRUNCATE)"
    )
    return len(files)


def old_versions(
    connection: sqlite3.Connection, name: str | None = None, select: Select = None
) -> Iterator[tuple[int, OldVersion]]:
    selection = Selection(terms_of(select))
    query = "SELECT seq, line, reason, at FROM pack_history ORDER BY seq DESC"
    for seq, line, reason, at in connection.execute(query):
        record = _decode(line)
        is_named = name is None or name in (record.id, record.source_uri, record.identifier)
        if is_named and selection.matches(record):
            yield seq, OldVersion(record, reason, at)
