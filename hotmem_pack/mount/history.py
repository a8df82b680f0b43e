"""The versions that hydrating replaced or removed. They are never packed."""

import os
import sqlite3
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ..lifecycle import audience_of
from ..pipeline.selection import Selection, terms_of
from ..record import Record, Select, is_sha256
from ..system.signatures import ATTACHMENTS
from ..system.sqlite import table_columns
from .schema import FULL_TEXT_TABLES, get_meta, set_meta

_decode = msgspec.json.Decoder(Record).decode
# Another process may have noted more meanwhile.
_DONE = "DELETE FROM pack_meta WHERE key = ? AND value = ?"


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
    note_erasing(connection, {checksum for *_, checksum in doomed if checksum})
    return len(doomed)


def note_erasing(connection: sqlite3.Connection, files: Iterable[str]) -> None:
    """`files` are the attachments to erase, unless a record that stays has them too."""
    set_meta(
        connection, "erasing", " ".join([*files, str(get_meta(connection, "erasing") or ""), ""])
    )


def _erase_events(connection: sqlite3.Connection, ids: set[str]) -> None:
    """HotMem's log keeps the text of all that its server added, also once that is replaced."""
    if "events" not in table_columns(connection):
        return
    with deletable_events(connection):
        connection.executemany("DELETE FROM events WHERE memory_id = ?", ((name,) for name in ids))
        connection.execute(
            "DELETE FROM events WHERE memory_id NOT IN (SELECT id FROM memories WHERE id NOT NULL) "
            "AND memory_id NOT IN (SELECT id FROM pack_history) AND memory_id NOT NULL"
        )


@contextmanager
def deletable_events(connection: sqlite3.Connection) -> Iterator[None]:
    """Lift the trigger by which HotMem's log only grows."""
    query = "SELECT sql FROM sqlite_master WHERE name = 'events_no_delete'"
    guard = connection.execute(query).fetchone()
    connection.execute("DROP TRIGGER IF EXISTS events_no_delete")
    yield
    if guard:
        connection.execute(guard[0])


def is_erasing(connection: sqlite3.Connection) -> bool:
    """Whether the files may still have bytes of what was erased."""
    return any(get_meta(connection, key) is not None for key in ("erasing", "erasing_log"))


def finish_erasing(connection: sqlite3.Connection, folder: Path) -> int:
    """After the commit, or after a later one if that run was killed. Counts the files erased."""
    count = 0 if get_meta(connection, "erasing") is None else _erase_unused(connection, folder)
    if noted := get_meta(connection, "erasing_log"):
        # A reader that began earlier keeps the old pages in use, and so this note stays.
        is_held, *_ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if not is_held:
            connection.execute(_DONE, ("erasing_log", noted))
    return count


def _erase_unused(connection: sqlite3.Connection, folder: Path) -> int:
    connection.execute("BEGIN IMMEDIATE")  # No other hydrate may come to need a file meanwhile.
    noted = get_meta(connection, "erasing")
    if unused := set(str(noted or "").split()):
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
    connection.execute("VACUUM")
    set_meta(connection, "erasing_log", os.urandom(8))
    connection.execute(_DONE, ("erasing", noted))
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
