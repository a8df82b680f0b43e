"""Keeping what a program writes into a file that it opened just before the file was replaced."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

from ..pipeline.conflict_copies import copy_stem

# Only small files that are in use are watched, and for no longer than a write takes.
_IN_USE_SECONDS, _MAX_BYTES, _MAX_FILES, _WAIT_SECONDS = 600, 4 << 20, 32, 0.05


@contextmanager
def keeping_late_writes(paths: Iterable[Path]) -> Iterator[None]:
    """The files may be replaced or removed inside the block."""
    with ExitStack() as stack:
        watched: list[tuple[Path, BinaryIO, bytes]] = []
        for path in _in_use(paths) if os.name != "nt" else ():
            with suppress(OSError):
                opened = stack.enter_context(path.open("rb"))
                watched.append((path, opened, opened.read()))
        yield
        if replaced := [one for one in watched if not os.fstat(one[1].fileno()).st_nlink]:
            time.sleep(_WAIT_SECONDS)
        for path, file, before in replaced:
            file.seek(0)
            if (after := file.read()) != before:
                _keep(path, before, after)


def _in_use(paths: Iterable[Path]) -> list[Path]:
    found, earliest = [], time.time() - _IN_USE_SECONDS
    for path in paths:
        with suppress(OSError):
            if (status := path.lstat()).st_mtime > earliest and status.st_size <= _MAX_BYTES:
                found.append((status.st_mtime, path))
    return [path for _, path in sorted(found)[-_MAX_FILES:]]


def _keep(path: Path, before: bytes, after: bytes) -> None:
    if path.exists() and after.startswith(before):
        after = after[len(before) :]
    elif path.exists():
        path = path.with_stem(copy_stem(path.stem, sha256(after).digest()))
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(after)
