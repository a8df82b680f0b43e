"""Reading an SQLite database that belongs to someone else, who may have it open."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from .errors import UsageError

SQLITE_MAGIC = b"SQLite format 3\0"
LOCK_WAIT_SECONDS = 3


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
            mode = "mode=ro" if ours else "mode=ro&readonly_shm=1"
        elif ours and os.access(path.parent, os.W_OK) and os.access(path, os.W_OK):
            mode = "mode=rw"  # Only a writable connection clears its -wal and -shm away.
        elif log.exists():
            from .staging import workspace

            copy = stack.enter_context(workspace()) / "store"
            shutil.copyfile(path, copy)
            shutil.copyfile(log, f"{copy}-wal")
            path, mode = copy, "mode=rw"
        elif _is_in_wal_mode(path):
            mode, unlocked_since = "immutable=1", _stamp(path)
        else:
            mode = "mode=ro"
        connection = sqlite3.connect(
            f"{path.as_uri()}?{mode}",
            uri=True,
            timeout=LOCK_WAIT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        stack.enter_context(closing(connection)).execute("BEGIN")
        yield connection
        if unlocked_since and unlocked_since != _stamp(path):
            raise UsageError(f"{path} changed while it was read; try again")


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


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
