"""Reading from and writing into a home, where memory lies next to credentials."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unicodedata import normalize

from hotmem_pack.destination import Export, FolderUpdate
from hotmem_pack.errors import UsageError
from hotmem_pack.folders import File, unreadable, walk
from hotmem_pack.source import Source


def memory_files(source: Source, is_memory: Callable[[str], object], folders: str) -> list[File]:
    """The files that `is_memory` accepts, in the folders that the pattern `folders` matches."""
    is_folder = re.compile(folders).fullmatch
    root = os.path.realpath(source.path)
    files = []
    # A link to a folder comes without a slash, and is admitted so that it is reported.
    for file in walk(source, admit=lambda path: bool(is_memory(path) or is_folder(path))):
        if not is_memory(file.path):
            continue
        if not os.path.islink(file.location) or is_memory(_target(file, root)):
            files.append(file)
        else:
            reason = "the link leads to a file that is not memory, so it is not read"
            unreadable(source, file.path, reason, "not-memory")
    return files


def _target(link: File, root: str) -> str:
    return normalize("NFC", Path(os.path.realpath(link.location)).relative_to(root).as_posix())


def place_in(home: Path, relative: str) -> Path:
    """Where a file goes. A link on the way could lead to a credential, or out of the home."""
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
def additions(export: Export, home: Path) -> Iterator[tuple[Path, FolderUpdate]]:
    """An empty folder, whose files go to the same places in `home` when the block ends.

    One that is there already is replaced only if the update was told to `allow` it.
    """
    with export.adding_to(home) as update:
        yield update.staged, update
        for new in update.staged.rglob("*") if home.exists() else ():
            if new.is_file():
                place_in(home, new.relative_to(update.staged).as_posix())
