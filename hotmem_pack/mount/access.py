"""Opening a mount's database, to read it or to change it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ..errors import UsageError
from ..stores import LOCK_WAIT_SECONDS, open_store
from .layout import DATABASE
from .schema import adopt, is_tracked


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
def locked(mount: Path) -> Iterator[sqlite3.Connection]:
    """A connection that holds the write lock. What the caller does not commit is undone."""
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
        yield connection


@contextmanager
def writing(mount: Path) -> Iterator[sqlite3.Connection]:
    """`locked`, with every table that a mount should have."""
    with locked(mount) as connection:
        if not is_tracked(connection):
            adopt(connection)
        yield connection
