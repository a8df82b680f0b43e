"""Reading from and writing into an agent's home, where memory files lie beside credentials."""

import os
import posixpath
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unicodedata import normalize

from hotmem_pack.destination import Export, FolderUpdate
from hotmem_pack.errors import UsageError
from hotmem_pack.folders import File, file_checksum, unreadable, walk
from hotmem_pack.layout import stage
from hotmem_pack.source import Source

from .detection import Kind, marker_name

# A pattern for one part of a path that is not a dot-file.
VISIBLE_NAME = r"[^./][^/]*"


def memory_files(
    source: Source, is_memory: Callable[[str], object], is_folder: Callable[[str], object]
) -> list[File]:
    """The files that `is_memory` accepts, in the folders that `is_folder` accepts."""
    files = []
    # A link to a folder comes without a slash, and is admitted so that it is reported.
    for file in walk(source, admit=lambda path: bool(is_memory(path) or is_folder(path))):
        if not is_memory(file.path):
            continue
        if not os.path.islink(file.location) or is_memory(_link_target(file)):
            files.append(file)
        else:
            reason = "the link leads to a file that is not memory, so it is not read"
            unreadable(source, file.path, reason, "not-memory")
    return files


def _link_target(link: File) -> str:
    """As a path of the source."""
    folder = os.path.realpath(os.path.dirname(link.location))
    way = Path(os.path.relpath(os.path.realpath(link.location), folder)).as_posix()
    return normalize("NFC", posixpath.normpath(posixpath.join(posixpath.dirname(link.path), way)))


def own_checksum(path: Path) -> str:
    """Empty for a link, which is never followed."""
    return "" if path.is_symlink() or not path.is_file() else file_checksum(path)


def checked_path(home: Path, relative: str) -> Path:
    """The path to write to. Links are refused: one could lead to a credential, or outside."""
    path = home.resolve() / relative
    if Path(os.path.realpath(path)) != path:
        raise UsageError(f"{home / relative} is, or lies in, a link; nothing is written through it")
    if path.is_dir() or any(parent.is_file() for parent in path.parents):
        raise UsageError(f"{home / relative} cannot be written: a file or folder is in its way")
    return path


def home_of(export: Export) -> Path:
    if export.url or export.path.is_file():
        raise UsageError(f"{export.name} is not a folder; name the agent's home, or a new folder")
    return export.path


@contextmanager
def adding_to_home(export: Export, home: Path) -> Iterator[FolderUpdate]:
    """`Export.adding_to`, but a link or a file in the way stops the whole export."""
    with export.adding_to(home) as update:
        yield update
        for new in update.staged.rglob("*") if home.exists() else ():
            if new.is_file():
                checked_path(home, new.relative_to(update.staged).as_posix())


@contextmanager
def hermes_lock(path: Path) -> Iterator[None]:
    """Keep a running Hermes from writing between our reading of the file and our replacing it."""
    lock = path.with_name(f"{path.name}.lock")
    if sys.platform == "win32" or not lock.is_file():
        yield
        return
    import fcntl

    with lock.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def mark(folder: Path, format: str, kind: Kind) -> None:
    """Have a folder detected as the agent's, and so read as private, whatever files it gets."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    (folder / marker_name(format, kind)).mkdir(exist_ok=True)


def replace_file(path: Path, content: bytes) -> None:
    with stage(path) as new:
        new.path.write_bytes(content)
        new.publish(private=True)
