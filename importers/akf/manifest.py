"""Reading and writing the BLAKE3 manifest. No schema is public, so several shapes are read."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from unicodedata import normalize

import msgspec
from blake3 import blake3

from hotmem_pack.errors import InvalidRecord
from hotmem_pack.record import MAX_DEPTH, MAX_RECORD_BYTES, to_json
from hotmem_pack.source import read_json

from .layout import GENERATOR

_PATH_KEYS = ("path", "file", "page", "relative_path", "filename", "name")
_HASH_KEYS = ("blake3", "b3", "digest", "hash", "checksum", "content_hash", "hex", "value")
_hash_in = re.compile(r"(?:(?:blake3|b3)(?:-256)?[:=-])?([0-9a-f]{64})", re.IGNORECASE).fullmatch
_has_suffix = re.compile(r"\.\w+\Z").search


def parse(data: bytes) -> dict[str, str]:
    """Checksums by path. Raises `ValueError`, with the reason."""
    if len(data) >= MAX_RECORD_BYTES:  # No more than this was read.
        raise ValueError(f"it is over the limit of {MAX_RECORD_BYTES >> 20} MiB")
    try:
        document = read_json(data)
    except InvalidRecord:
        raise ValueError("it is not valid JSON in UTF-8") from None
    entries = _own_entries(document) or _entries(document, 0)
    listed = {_normalized(path): checksum for path, checksum in entries}
    if not listed:
        raise ValueError("no list of paths with BLAKE3 checksums was found in it")
    return listed


def _own_entries(document: Any) -> list[tuple[str, str]]:
    """In a manifest of ours every key is a path, even one that has no suffix."""
    match document:
        case {"generator": str(generator), "files": dict(files)} if generator == GENERATOR:
            return [(path, found) for path, value in files.items() if (found := _checksum(value))]
    return []


def _entries(value: Any, depth: int) -> Iterator[tuple[str, str]]:
    """From `{path: hash}`, `[{"path": ..., "hash": ...}]` or `[[path, hash]]`, at any depth."""
    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, list):
        if len(value) == 2 and _is_path(value[0]) and (checksum := _checksum(value[1])):
            yield value[0], checksum
        for item in value:
            yield from _entries(item, depth + 1)
    elif isinstance(value, dict):
        path = next((value[key] for key in _PATH_KEYS if _is_path(value.get(key))), None)
        if depth and path and (checksum := _checksum(value)):
            yield path, checksum
        for key, item in value.items():
            if _is_path(key) and (checksum := _checksum(item)):
                yield key, checksum
            else:
                yield from _entries(item, depth + 1)


def _is_path(value: Any) -> bool:
    return isinstance(value, str) and _has_suffix(value) is not None


def _checksum(value: Any, depth: int = 0) -> str | None:
    if isinstance(value, str):
        found = _hash_in(value)
        return found[1].lower() if found else None
    if isinstance(value, dict) and depth < 2:
        found_in = (_checksum(value[key], depth + 1) for key in _HASH_KEYS if key in value)
        return next(filter(None, found_in), None)
    return None


def _normalized(path: str) -> str:
    return normalize("NFC", path.replace("\\", "/").removeprefix("./").lstrip("/"))


def render(checksums: Mapping[str, str]) -> bytes:
    document = {"algorithm": "blake3", "files": dict(checksums), "generator": GENERATOR}
    return msgspec.json.format(to_json(document)) + b"\n"


def bundle_checksum(checksums: Mapping[str, str]) -> str:
    """One checksum for a whole bundle, by which an export can tell that it is unchanged."""
    return blake3(to_json(dict(checksums))).hexdigest()
