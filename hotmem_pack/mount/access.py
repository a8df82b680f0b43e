"""Opening a mount's database, to read it or to change it."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ..errors import UsageError
from ..system.signatures import DATABASE
from ..system.sqlite import LOCK_WAIT_SECONDS, open_store
from .migrations import migrate
from .schema import adopt, create_indexes, is_tracked


def database_of(mount: Path) -> Path:
    database = mount.expanduser() / DATABASE
    if not database.is_file():
        raise UsageError(f"{mount} is not a mount: it has no {DATABASE}; make one with `hydrate`")
    return database


@contextmanager
def reading(mount: Path) -> Iterator[sqlite3.Connection]:
    """A consistent view, which neither waits for a writer nor holds one up."""
    with open_store(database_of(mount), ours=True) as connection:
        yield connection


@contextmanager
def writing(mount: Path) -> Iterator[sqlite3.Connection]:
    """The write lock, and every table of today's version. What is not committed is undone."""
    connection = sqlite3.connect(
        database_of(mount),
        timeout=LOCK_WAIT_SECONDS,
        isolation_level=None,
        check_same_thread=False,
        cached_statements=32,
    )
    with closing(connection):
        connection.executescript(
            "PRAGMA cache_size=-49152; PRAGMA recursive_triggers=ON; PRAGMA secure_delete=OFF;"
            "BEGIN IMMEDIATE"
        )
        migrate(connection)
        if not is_tracked(connection):
            adopt(connection)
        create_indexes(connection)  # A mount of an earlier release may lack some.
        yield connection


@contextmanager
def exclusive(mount: Path) -> Iterator[sqlite3.Connection | None]:
    """The only connection to the database, or None if the file is too damaged to have any."""
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        # A connection that waited would itself be in the way of another that does.
        with closing(sqlite3.connect(database_of(mount), timeout=0, isolation_level=None)) as own:
            try:
                own.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
                code = sqlite3.SQLITE_OK
            except sqlite3.DatabaseError as error:
                code = error.sqlite_errorcode & 0xFF
                if code not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                    raise
            if code != sqlite3.SQLITE_BUSY:
                yield None if code else own
                return
        if time.monotonic() > deadline:
            raise UsageError(
                f"{mount} is open in another program, such as `hotmem serve`, whose writes a new "
                "database would lose; stop that, or use `hydrate --mirror`, which keeps them in "
                "history"
            )
        time.sleep(os.urandom(1)[0] / 2560)
