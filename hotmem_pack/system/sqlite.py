"""Reading an SQLite database whose owner may have it open, and scratch databases."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from ..errors import UsageError
from .staging import workspace

SQLITE_MAGIC = b"SQLite format 3\0"
LOCK_WAIT_SECONDS = 3
_READ_ONLY_INDEX = "mode=ro&readonly_shm=1"
_NO_ROOM = (
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_READONLY,
)


@contextmanager
def open_store(path: Path, *, ours: bool = False) -> Iterator[sqlite3.Connection]:
    """One consistent, read-only view of a database, with the rows that are still in its WAL.

    No file is added beside a foreign store. A mount (`ours`) takes part in locking instead.
    """
    path = path.resolve()
    log, index = Path(f"{path}-wal"), Path(f"{path}-shm")
    with ExitStack() as stack:
        unlocked_since = None
        if log.exists() and index.exists():
            connection = _if_possible(path, "mode=ro") if ours else _view(path, _READ_ONLY_INDEX)
        else:
            # Only a writable connection clears its -wal and -shm away.
            is_writable = ours and os.access(path.parent, os.W_OK) and os.access(path, os.W_OK)
            connection = _if_possible(path, "mode=rw") if is_writable else None
        if not connection and log.exists() and log.stat().st_size:
            copy = stack.enter_context(workspace()) / "store"
            shutil.copyfile(path, copy)
            shutil.copyfile(log, f"{copy}-wal")
            connection = _view(copy, "mode=rw")
        elif not connection and _is_in_wal_mode(path):
            unlocked_since, connection = _size_and_time(path), _view(path, "immutable=1")
        yield stack.enter_context(closing(connection or _view(path, "mode=ro")))
        if unlocked_since and unlocked_since != _size_and_time(path):
            raise UsageError(f"{path} changed while it was read; try again")


def _view(path: Path, mode: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        f"{path.as_uri()}?{mode}",
        uri=True,
        timeout=LOCK_WAIT_SECONDS,
        isolation_level=None,
        check_same_thread=False,
    )
    try:
        connection.executescript("BEGIN; PRAGMA schema_version")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _if_possible(path: Path, mode: str) -> sqlite3.Connection | None:
    """None if SQLite cannot make the index of its log, as on a full or read-only disk."""
    try:
        return _view(path, mode)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF in _NO_ROOM:
            return None
        raise


def table_columns(connection: sqlite3.Connection) -> dict[str, list[str]]:
    """The ordinary tables of a database, each with its columns in order."""
    tables: dict[str, list[str]] = {}
    for table, column in connection.execute(
        "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c "
        "WHERE t.type = 'table' AND t.rootpage > 0"
    ):
        tables.setdefault(table, []).append(column)
    return tables


def _is_in_wal_mode(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(19)[18:] == b"\x02"


def _size_and_time(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def scratch_database() -> closing[sqlite3.Connection]:
    """An empty database on disk, for more than memory should hold. It goes when it is closed."""
    connection = sqlite3.connect("")
    connection.executescript("PRAGMA page_size=16384; PRAGMA journal_mode=OFF")
    return closing(connection)
