"""Packages at fsspec URLs. Only a URL that the user gave is ever opened."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from secrets import token_hex
from typing import IO, Any
from urllib.parse import urlsplit

from ..errors import PackError, UsageError, require_extra
from ..locate import without_secrets
from ..source import CHUNK_BYTES
from . import AGE_MAGICS
from .layout import PREAMBLE


@contextmanager
def _reaching(url: str, action: str) -> Iterator[None]:
    """Each fsspec backend has its own exceptions, and may put the URL's secrets in them."""
    try:
        yield
    except PackError:
        raise
    except Exception as error:
        reason = "it does not exist" if isinstance(error, FileNotFoundError) else repr(error)
        with suppress(ValueError):
            parts = urlsplit(url)
            for secret in filter(None, (parts.password, parts.query)):
                reason = reason.replace(secret, "...")
        raise UsageError(f"cannot {action} {without_secrets(url)}: {reason}") from None


def _file_system(url: str) -> tuple[Any, str]:
    fsspec = require_extra("fsspec", "remote")
    if url.startswith("s3://"):
        require_extra("s3fs", "s3")
    system, path = fsspec.core.url_to_fs(url, use_listings_cache=False)
    return system, path


@contextmanager
def fetching(url: str, *, whole: bool) -> Iterator[IO[bytes]]:
    """The object as a seekable file: a local copy, or else one that fetches only what is read."""
    with _reaching(url, "read"):
        system, path = _file_system(url)
    if whole:
        with tempfile.TemporaryFile() as copy:
            with _reaching(url, "read"), system.open(path, "rb") as remote:
                shutil.copyfileobj(remote, copy, 16 * CHUNK_BYTES)
            copy.seek(0)
            yield copy
    else:
        with _reaching(url, "read"), system.open(path, "rb", cache_type="none") as remote:
            yield remote


@contextmanager
def uploading(url: str, *, force: bool) -> Iterator[IO[bytes]]:
    """A stream that replaces the object only once all of it has arrived under another name."""
    with _reaching(url, "write"):
        system, path = _file_system(url)
        if system.isdir(path):
            raise UsageError(f"{without_secrets(url)} is a folder; name the package in it")
        if not force and system.exists(path):
            head = system.cat_file(path, 0, 64)
            if head and not head.startswith((PREAMBLE, *AGE_MAGICS)):
                raise UsageError(f"{without_secrets(url)} is not a package; use --force")
    with tempfile.TemporaryFile() as local:
        yield local
        local.seek(0)
        partial = f"{path}.{token_hex(4)}.partial"
        with _reaching(url, "write"):
            try:
                with system.open(partial, "wb") as remote:
                    shutil.copyfileobj(local, remote, 16 * CHUNK_BYTES)
                system.mv(partial, path)
            except BaseException:
                with suppress(Exception):
                    system.rm_file(partial)
                raise
