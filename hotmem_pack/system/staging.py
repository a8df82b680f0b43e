"""Output is built under a temporary name, synced and renamed: a destination is old or new."""

import atexit
import os
import shutil
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from ..errors import UsageError

WORKSPACE_PREFIX = ".hotmem-pack-tmp-"


@contextmanager
def workspace(parent: Path | None = None) -> Iterator[Path]:
    """A private scratch folder. Those that killed runs left in `parent` are cleared first."""
    parent = parent or Path(tempfile.gettempdir())
    clear_leftovers(parent)
    folder = parent.absolute() / f"{WORKSPACE_PREFIX}{os.urandom(8).hex()}"
    remove = partial(shutil.rmtree, folder, ignore_errors=True)
    atexit.register(remove)  # Ctrl-C may come at any moment, even while clearing up.
    try:
        folder.mkdir(mode=0o700)
        with closing(_lock(folder)):
            (folder / "locked").touch()
            yield folder
    finally:
        remove()
        atexit.unregister(remove)


def clear_leftovers(parent: Path) -> None:
    for old in parent.glob(f"{WORKSPACE_PREFIX}*"):
        with suppress(sqlite3.Error, OSError):
            if old.is_symlink() or not os.access(old, os.W_OK):
                continue
            if not (old / "locked").exists():
                time.sleep(0.5)  # Its owner may be about to lock it.
            with closing(_lock(old)):
                shutil.rmtree(old)


def _lock(folder: Path) -> sqlite3.Connection:
    """SQLite's file lock: it is portable, and it dies with its process."""
    lock = sqlite3.connect(folder / "lock", timeout=0, check_same_thread=False)
    try:
        lock.executescript("PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE")
    except sqlite3.Error:
        lock.close()
        raise
    return lock


@contextmanager
def folder_lock(folder: Path, *, shared: bool = False) -> Iterator[None]:
    """Wait for other runs that write into the folder, where its file system has such a lock."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield


class Stage:
    """Build a file or folder at `path`, then `publish` it as `destination`."""

    def __init__(self, folder: Path, destination: Path) -> None:
        self.folder = folder
        self.path = folder / "new"
        self.destination = destination

    def publish(self, *, private: bool) -> None:
        """Move the result into place. What is private, or replaces what was, stays owner-only."""
        if private or (self.destination.exists() and not self.destination.stat().st_mode & 0o077):
            restrict(self.path)
        if Path.cwd().is_relative_to(self.destination):
            raise UsageError(f"{self.destination} is or holds the current folder; name another")
        if os.path.exists(f"{self.destination}-wal"):  # It would be played into the new file.
            raise UsageError(f"{self.destination} is a database in use; stop its program first")
        sync_tree(self.path)
        self.destination.parent.mkdir(parents=True, exist_ok=True)
        os.replace(self.path, self.destination)
        sync(self.destination.parent)


@contextmanager
def stage(destination: Path) -> Iterator[Stage]:
    destination = destination.resolve()
    nearest = next(parent for parent in destination.parents if parent.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UsageError(f"cannot write {destination}: {nearest} is not a writable folder")
    with workspace(nearest) as folder:
        yield Stage(folder, destination)


def check_destination(
    destination: Path,
    sources: Iterable[Path],
    *,
    force: bool,
    folder: bool = False,
    is_own_kind: Callable[[Path], bool] | None = None,
) -> None:
    """Refuse to replace a source, and without `force` anything but a file of our own kind."""
    target = destination.resolve()
    if target.exists() and not (target.is_dir() if folder else target.is_file()):
        wanted = "folder" if folder else "file"
        raise UsageError(f"{destination} exists and is not a {wanted}; name a {wanted}")
    replaceable = is_empty(target) or (is_own_kind is not None and is_own_kind(target))
    for source in (path.resolve() for path in sources):
        inside = target.is_relative_to(source) and not (is_own_kind and replaceable)
        if inside or source.is_relative_to(target):
            raise UsageError(f"{destination} is, holds or lies in the source; name another place")
    if not replaceable and not force:
        kind = "is a file of another kind" if is_own_kind else "exists"
        state = "is a folder that is not empty" if folder else kind
        effect = "write into it, beside the files that it has" if folder else "replace that file"
        raise UsageError(f"{destination} {state}; name another place, or use --force to {effect}")


def is_empty(path: Path) -> bool:
    if path.is_dir():
        return all(entry.name.startswith(WORKSPACE_PREFIX) for entry in path.iterdir())
    return not path.exists() or (path.is_file() and not path.stat().st_size)


def restrict(path: Path) -> None:
    """Make a file, or a folder and all in it, readable by its owner only."""
    for entry in _entries(path):
        os.chmod(entry, 0o700 if os.path.isdir(entry) else 0o600)


def sync(path: Path | str) -> None:
    if sys.platform == "win32":
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _entries(path: Path) -> Iterator[str]:
    yield str(path)
    for parent, folders, files in os.walk(path):
        yield from (os.path.join(parent, name) for name in folders + files)


def sync_tree(path: Path) -> None:
    entries = list(_entries(path))
    if len(entries) > 100 and sys.platform == "linux":
        import ctypes

        # One flush of the file system is far quicker than one for each of many files.
        descriptor = os.open(path, os.O_RDONLY)
        failed = ctypes.CDLL(None).syncfs(descriptor)
        os.close(descriptor)
        if not failed:
            return
    for entry in entries:
        sync(entry)
