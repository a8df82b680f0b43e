"""Packages and repositories at fsspec URLs. Only a URL that the user gave is ever opened."""

import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from typing import IO, Any

from ..errors import PackError, UsageError, require_extra
from .files import CHUNK_BYTES, without_secrets
from .signatures import AGE_MAGICS, PREAMBLE
from .staging import stage

_TRANSFER_BYTES = 16 * CHUNK_BYTES


@contextmanager
def _reaching(url: str, action: str) -> Iterator[None]:
    """Each fsspec backend has exceptions of its own."""
    try:
        yield
    except PackError:
        raise
    except Exception as error:
        name = without_secrets(url)
        raise UsageError(
            f"cannot {action} {name}: {_reason(error, may_quote=name == url)}; "
            "check the URL, the credentials and the connection"
        ) from None


def _reason(error: BaseException, *, may_quote: bool) -> str:
    """A library may spell a URL's secrets in any way, so beside them its words are left out."""
    # fsspec calls every failure of HTTP "not found", and keeps the real one as the cause.
    cause = error.__cause__ or error
    if status := getattr(cause, "status", None):
        return "it does not exist" if status == 404 else f"the server answered HTTP {status}"
    if isinstance(error, FileNotFoundError):
        if cause is error or hasattr(cause, "response"):
            return "it, or the place for it, does not exist"
        error = cause
    return f"{type(error).__name__}: {error}" if may_quote else type(error).__name__


def _file_system(url: str) -> tuple[Any, str]:
    fsspec = require_extra("fsspec", "remote")
    if url.startswith("s3://"):
        require_extra("s3fs", "s3")
    elif url.startswith(("http://", "https://")):
        require_extra("aiohttp", "remote")
    # A cached instance would remember the sizes of objects that have since been replaced.
    system, path = fsspec.core.url_to_fs(url, skip_instance_cache=True)
    return system, path


def _speaks(system: Any, protocol: str) -> bool:
    return protocol in ((system.protocol,) if isinstance(system.protocol, str) else system.protocol)


@contextmanager
def fetching(url: str, *, whole: bool) -> Iterator[IO[bytes]]:
    """The object as a seekable file: a local copy, or else one that fetches only what is read."""
    with _reaching(url, "read"):
        system, path = _file_system(url)
        if not whole:
            with system.open(path, "rb", cache_type="none") as remote:
                if _can_be_read_in_parts(remote):
                    yield remote
                    return
    with tempfile.TemporaryFile() as copy:
        # One plain request suits every web server; not all of them serve ranges.
        options = {"block_size": 0} if _speaks(system, "http") else {"cache_type": "none"}
        with _reaching(url, "read"), system.open(path, "rb", **options) as remote:
            shutil.copyfileobj(remote, copy, _TRANSFER_BYTES)
        copy.seek(0)
        yield copy


def _can_be_read_in_parts(remote: IO[bytes]) -> bool:
    """Not if it is encrypted, or its server has no ranges."""
    try:
        remote.seek(max(0, remote.seek(0, os.SEEK_END) - 1))
        remote.read(1)
    except ValueError:
        return False
    remote.seek(0)
    head = remote.read(64)
    remote.seek(0)
    return not head.startswith(AGE_MAGICS)


@contextmanager
def uploading(url: str, *, force: bool) -> Iterator[IO[bytes]]:
    """A stream that replaces the object only once all of it has arrived."""
    with _reaching(url, "write"):
        system, path = _file_system(url)
        _check_replaceable(system, path, without_secrets(url), force)
    with tempfile.TemporaryFile() as local:
        yield local
        local.seek(0)
        with _reaching(url, "write"):
            _put(local, system, path)


class RemoteFolder:
    """The objects below a URL, by their paths from there."""

    def __init__(self, url: str) -> None:
        self._url = url
        with _reaching(url, "read"):
            self._system, path = _file_system(url)
        self._prefix = f"{path.rstrip('/')}/"
        self.can_list = not _speaks(self._system, "http")

    def sizes(self) -> dict[str, int]:
        with _reaching(self._url, "list"), suppress(FileNotFoundError):
            self._system.invalidate_cache()
            found = self._system.find(self._prefix[:-1], detail=True)
            below = (path for path in found if path.startswith(self._prefix))
            return {path[len(self._prefix) :]: found[path]["size"] for path in below}
        return {}

    def get(self, name: str, local: IO[bytes]) -> None:
        with (
            _reaching(self._url, f"read {name} of"),
            self._system.open(self._prefix + name, "rb", cache_type="none") as remote,
        ):
            shutil.copyfileobj(remote, local, _TRANSFER_BYTES)

    def put(self, name: str, local: IO[bytes]) -> None:
        with _reaching(self._url, "write"):
            if not _speaks(self._system, "s3"):  # There it would make a bucket.
                self._system.makedirs((self._prefix + name).rpartition("/")[0], exist_ok=True)
            _put(local, self._system, self._prefix + name)

    def remove(self, name: str) -> None:
        with _reaching(self._url, f"remove {name} of"), suppress(FileNotFoundError):
            self._system.rm_file(self._prefix + name)


def _put(local: IO[bytes], system: Any, path: str) -> None:
    if _speaks(system, "file"):
        _put_on_disk(local, Path(path))
    elif _speaks(system, "s3"):
        _put_and_commit(local, system, path)
    else:
        _put_and_rename(local, system, path)


def _check_replaceable(system: Any, path: str, name: str, force: bool) -> None:
    if _speaks(system, "http"):
        raise UsageError(f"{name} can only be read; write to a file or an object store")
    # fsspec takes the names in a rename for patterns.
    if glob.has_magic(path) and not (_speaks(system, "file") or _speaks(system, "s3")):
        raise UsageError(f"{name} has a wildcard; choose a name without *, ? or [")
    found = {"type": "unknown", "size": 0}
    try:
        # Unlike `exists`, this does not take a failure for an absence.
        with suppress(FileNotFoundError):
            found = system.info(path)
    except PermissionError:
        if not force:
            raise UsageError(
                f"access to {name} is denied; check the credentials, or if they may only write, "
                "use --force to replace whatever is there"
            ) from None
    if found["type"] == "directory" or name.endswith("/"):
        raise UsageError(f"{name} is a folder; name the package in it")
    head = system.cat_file(path, start=0, end=64) if found["size"] and not force else PREAMBLE
    if not head.startswith((PREAMBLE, *AGE_MAGICS)):
        raise UsageError(
            f"{name} is not a package; name another place, or use --force to replace that object"
        )


def _put_on_disk(local: IO[bytes], path: Path) -> None:
    with stage(path) as staged:
        with staged.path.open("wb") as file:
            shutil.copyfileobj(local, file, _TRANSFER_BYTES)
        staged.publish(private=True)  # What it holds is not known here.


def _put_and_commit(local: IO[bytes], system: Any, path: str) -> None:
    """S3 shows an upload only when it is completed, and needs no right to copy or delete."""
    remote = system.open(path, "wb", autocommit=False)
    try:
        with remote:
            shutil.copyfileobj(local, remote, _TRANSFER_BYTES)
        remote.commit()
    except BaseException:
        with suppress(Exception):
            remote.discard()
        raise


def _put_and_rename(local: IO[bytes], system: Any, path: str) -> None:
    partial = f"{path}.{token_hex(4)}.partial"
    try:
        with system.open(partial, "wb") as remote:
            shutil.copyfileobj(local, remote, _TRANSFER_BYTES)
        system.mv(partial, path)
    except BaseException:
        with suppress(Exception):
            system.rm_file(partial)
        raise
