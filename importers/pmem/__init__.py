"""pmem: an append-only knowledge base of Markdown files, each under a JSON header."""

import os
import re
from itertools import islice
from pathlib import Path

from hotmem_pack.registry import Format, Match
from hotmem_pack.source import Source

from ..markdown.reading.sampling import ends_of

# The folders of a kb/ tree, each with its limit on a file's size.
SIZE_LIMITS = {"short": 64 << 10, "long": 512 << 10}
FILE_NAME = re.compile(r"(?P<prefix>.+)\.(?P<key>[^.]+)\.(?P<epoch>[0-9]{1,11})\.md")
_FENCE = re.compile(rb"(\xef\xbb\xbf)?\s*```json\s")
_MAX_NAMES = 200


def detect(source: Source) -> Match:
    if source.url:
        return Match.NO
    if source.head:
        is_record = _FENCE.match(source.head) and b'"aicp"' in source.head
        return Match.CERTAIN if is_record else Match.NO
    root = source.path
    if _is_tree(root / "kb") or _is_tree(root) or (root.name in SIZE_LIMITS and _has_records(root)):
        return Match.CERTAIN
    is_project = any(_is_tree(root / name / "kb") for name in _names(root))
    return Match.LIKELY if is_project else Match.NO


def _is_tree(folder: Path) -> bool:
    return any(_has_records(folder / name) for name in SIZE_LIMITS)


def _has_records(folder: Path) -> bool:
    paths = (str(folder / name) for name in _names(folder) if FILE_NAME.fullmatch(name))
    return any(os.path.isfile(path) and _FENCE.match(ends_of(path, 64)[0]) for path in paths)


def _names(folder: Path) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return [entry.name for entry in islice(entries, _MAX_NAMES) if not entry.is_symlink()]
    except OSError:
        return []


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
