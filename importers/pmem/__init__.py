"""pmem: an append-only knowledge base of Markdown files, each under a JSON header."""

import os
import re
from itertools import islice
from pathlib import Path

from hotmem_pack.registry import Format, Match
from hotmem_pack.source import Source

# The folders of a kb/ tree, each with its limit on a file's size.
SHELVES = {"short": 64 << 10, "long": 512 << 10}
NAME = re.compile(r"(?P<prefix>.+)\.(?P<key>[^.]+)\.(?P<epoch>[0-9]{1,11})\.md")
_FENCE = re.compile(rb"(\xef\xbb\xbf)?\s*```json\s")
_LOOKED_AT = 200


def detect(source: Source) -> Match:
    if source.url:
        return Match.NO
    if source.head:
        is_record = _FENCE.match(source.head) and b'"aicp"' in source.head
        return Match.CERTAIN if is_record else Match.NO
    root = source.path
    if _is_tree(root / "kb") or _is_tree(root) or (root.name in SHELVES and _is_shelf(root)):
        return Match.CERTAIN
    is_project = any(_is_tree(root / name / "kb") for name in _names(root))
    return Match.LIKELY if is_project else Match.NO


def _is_tree(folder: Path) -> bool:
    return any(_is_shelf(folder / shelf) for shelf in SHELVES)


def _is_shelf(folder: Path) -> bool:
    return any(NAME.fullmatch(name) and _is_fenced(folder / name) for name in _names(folder))


def _names(folder: Path) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return [entry.name for entry in islice(entries, _LOOKED_AT) if not entry.is_symlink()]
    except OSError:
        return []


def _is_fenced(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return _FENCE.match(file.read(64)) is not None
    except OSError:
        return False


FORMAT = Format(
    name="pmem",
    summary="pmem's kb/short and kb/long: append-only Markdown with JSON headers",
    carries="every field of live records; typed, weighted edges; supersession; no attachments",
    tested="description",
    detect=detect,
    reader=f"{__name__}.reader:read",
    writer=f"{__name__}.writer:write",
    output="store",
    marks_hidden=True,
)
