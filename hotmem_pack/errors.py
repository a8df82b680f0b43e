"""The failures that users see. Each message names the cause and the fix."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .report import Notice


class PackError(Exception):
    """Root of every expected failure. Nothing was changed."""

    exit_code = 2

    def __init__(self, message: str, problems: Sequence["Notice"] = ()) -> None:
        super().__init__(message)
        self.problems = list(problems)


class UsageError(PackError):
    """Bad usage, or a source or destination that cannot be used."""


class EmptySource(UsageError):
    """The source holds nothing."""


class RefusedError(PackError):
    """The input is damaged, untrusted or in conflict."""

    exit_code = 3


class InvalidRecord(ValueError):
    """One record cannot be used. Readers report it and go on."""

    def __init__(self, message: str, fields: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.fields = fields  # If they do not fit the schema, so that every fault can be named.


@contextmanager
def explained() -> Iterator[None]:
    """Turn failures of the disk and of SQLite into `PackError`s. Also works as a decorator."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        subject = f"{error.filename}: " if error.filename else ""
        raise UsageError(f"{subject}{error.strerror or error}") from error
    except UnicodeDecodeError as error:
        # SQLite's message quotes the damaged bytes, and sqlite3 then fails to decode it.
        if not error.object.startswith(b"malformed database schema"):
            raise
        raise RefusedError("the database is damaged (malformed schema); restore a copy") from error
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            raise UsageError(
                "the database is locked by another process; let it finish, then try again. A "
                "`hotmem serve` that started with no swap.jsonl in its mount holds the lock until "
                "its first write: a request for its /v1/hygiene releases it"
            ) from error
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise RefusedError(f"the database is damaged ({error}); restore a copy") from error
        raise UsageError(f"the database cannot be used: {error}") from error


def require_extra(module: str, extra: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise UsageError(
            f"this needs the '{extra}' extra ({error}); in a checkout of hotmem-pack, "
            f'run: pip install ".[{extra}]"'
        ) from error
