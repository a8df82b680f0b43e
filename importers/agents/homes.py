"""Reading from and writing into an agent's home, where memory files lie beside credentials."""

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

# A pattern for one part of a path that is not a dot-file.
VISIBLE_NAME = r"[^./][^/]*"


def memory_files(source: Source, is_memory: Callable[[str], object], folders: str) -> list[File]:
    """The files that `is_memory` accepts, in the folders that the pattern `folders` matches."""
    is_folder = re.compile(folders).fullmatch
    root = os.path.realpath(source.path)
    files = []
    # A link to a folder comes without a slash, and is admitted so that it is reported.
    for file in walk(source, admit=lambda path: bool(is_memory(path) or is_folder(path))):
        if not is_memory(file.path):
            continue
        if not os.path.islink(file.location) or is_memory(_link_target(file, root)):
            files.append(file)
        else:
            reason = "the link leads to a file that is not memory, so it is not read"
            unreadable(source, file.path, reason, "not-memory")
    return files


def _link_target(link: File, root: str) -> str:
    return normalize("NFC", Path(os.path.realpath(link.location)).relative_to(root).as_posix())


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
