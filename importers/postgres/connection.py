"""Connecting, and explaining failures without the URL's password."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

from hotmem_pack.errors import UsageError, require_extra
from hotmem_pack.source import without_secrets

from . import SCHEMES

if TYPE_CHECKING:
    import psycopg
else:
    psycopg = require_extra("psycopg", "postgres")

# Keeps psycopg's clean-up notes off stderr: the failure itself is reported anyway.
logging.getLogger("psycopg").addHandler(logging.NullHandler())

Connection: TypeAlias = "psycopg.Connection[tuple[Any, ...]]"

# With a bare @, / or ? in a password, libpq takes part of it for a host, looks that up and
# quotes it. So an @ may only end the user part, or stand in a query after the host has ended.
_is_unambiguous = re.compile(r"[^@]*|[^@/?]*[@/][^@?]*(\?.*)?", re.DOTALL).fullmatch
_HINTS = {
    "42501": "connect as the owner of the mirror to write it, or as a role with SELECT to read it",
    "42P01": "the mirror is incomplete; drop its schema and export again",
}


def _secrets_in(url: str) -> list[str]:
    """The passwords in a URL. One that libpq would misread is refused, and not repeated."""
    if not url.startswith(SCHEMES):
        raise UsageError("PostgreSQL takes a URL: postgresql://USER@HOST/DATABASE")
    rest = url.partition("://")[2]
    try:
        if _is_unambiguous(rest) and "password=" not in without_secrets(url).lower():
            parameters = psycopg.conninfo.conninfo_to_dict(url)
            return [str(value) for key, value in parameters.items() if "password" in key and value]
    except (psycopg.Error, UnicodeError):
        pass
    raise UsageError(
        "the PostgreSQL URL cannot be read; write postgresql://USER:PASSWORD@HOST/DATABASE?KEY="
        "VALUE with libpq's keys, and percent-encode any @ / ? & % or space in a value "
        "(@ is %40), or put the password in PGPASSWORD"
    )


@contextmanager
def explaining(url: str) -> Iterator[None]:
    """Turn the failures of libpq and of the server into `UsageError`s."""
    secrets = _secrets_in(url)
    try:
        yield
    except psycopg.Error as error:
        reason = error.diag.message_primary or str(error).strip().partition("\n")[0]
        for secret in secrets:
            reason = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "...", reason)
        hint = _HINTS.get(error.sqlstate or "", "check the URL, the server and the connection")
        raise UsageError(f"{without_secrets(url)}: {reason}; {hint}") from None


@contextmanager
def transaction(url: str, *, writing: bool) -> Iterator[Connection]:
    """A connection whose work is undone unless it is committed. A reader has one snapshot."""
    with explaining(url):
        connection = psycopg.connect(
            url,
            client_encoding="UTF8",
            fallback_application_name="hotmem-pack",
            prepare_threshold=None,  # Poolers may not keep prepared statements.
        )
        try:
            levels = psycopg.IsolationLevel
            connection.read_only = not writing
            connection.isolation_level = (
                levels.READ_COMMITTED if writing else levels.REPEATABLE_READ
            )
            yield connection
        finally:
            connection.close()


def streamed(
    connection: Connection, query: str, batch_rows: int, cursor_name: str = "rows"
) -> Iterator[Any]:
    """A query's rows, fetched in batches. Queries that are open at once need different names."""
    with connection.cursor(cursor_name) as cursor:
        cursor.itersize = batch_rows
        yield from cursor.execute(query)
