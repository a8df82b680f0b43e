"""A few pages of a folder of any size, for `detect`."""

import os
from collections import deque
from collections.abc import Iterator

from hotmem_pack.source import Source

from .. import MARKDOWN_SUFFIXES


def some_pages(
    source: Source, per_folder: int, max_folders: int, suffixes: tuple[str, ...] = MARKDOWN_SUFFIXES
) -> Iterator[str]:
    """The locations of the first pages of each folder, from the root down."""
    waiting = deque([] if source.url else [str(source.path)])
    for _ in range(max_folders):
        if not waiting:
            return
        try:
            entries = sorted(os.scandir(waiting.popleft()), key=lambda entry: entry.name)
        except OSError:
            continue
        room = per_folder
        for entry in entries:
            if entry.name == "node_modules" or (entry.name[0] == "." and entry.name != ".raw"):
                continue
            is_page = entry.name.lower().endswith(suffixes)
            if entry.is_dir(follow_symlinks=False):
                waiting.append(entry.path)
            elif room and is_page and entry.is_file(follow_symlinks=False):
                room -= 1
                yield entry.path


def ends_of(location: str, size: int = 4096) -> tuple[bytes, bytes]:
    """The first and the last bytes of a file."""
    try:
        with open(location, "rb") as file:
            start = file.read(size)
            file.seek(max(0, os.fstat(file.fileno()).st_size - size))
            return start, file.read(size)
    except OSError:
        return b"", b""
