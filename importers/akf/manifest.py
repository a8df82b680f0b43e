"""The BLAKE3 manifest: reading one by its shape, holding a bundle to it, and writing one."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from unicodedata import normalize

import msgspec
from blake3 import blake3

from hotmem_pack.record import MAX_DEPTH, MAX_RECORD_BYTES, to_json

from .layout import GENERATOR

_PATH_KEYS = ("path", "file", "page", "relative_path", "filename", "name")
_DIGEST_KEYS = ("blake3", "b3", "digest", "hash", "checksum", "content_hash", "hex", "value")
_digest_in = re.compile(r"(?:(?:blake3|b3)(?:-256)?[:=-])?([0-9a-f]{64})", re.IGNORECASE).fullmatch
_has_suffix = re.compile(r"\.\w+\Z").search


def parse(data: bytes) -> dict[str, str]:
    """Digests by path. Raises `ValueError`, with the reason."""
    if len(data) > MAX_RECORD_BYTES:
        raise ValueError(f"it is over the limit of {MAX_RECORD_BYTES >> 20} MiB")
    try:
        document = msgspec.json.decode(data.decode("utf-8-sig"))
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise ValueError("it is not valid JSON in UTF-8") from None
    entries = _own_entries(document) or _entries(document, 0)
    listed = {_normal(path): digest for path, digest in entries}
    if not listed:
        raise ValueError("no list of paths with BLAKE3 digests was found in it")
    return listed


def _own_entries(document: Any) -> list[tuple[str, str]]:
    """In a manifest of ours every key is a path, even one that has no suffix."""
    match document:
        case {"generator": str(generator), "files": dict(files)} if generator == GENERATOR:
            return [(path, digest) for path, value in files.items() if (digest := _digest(value))]
    return []


def _entries(value: Any, depth: int) -> Iterator[tuple[str, str]]:
    """From `{path: digest}`, `[{"path": ..., "digest": ...}]` or `[[path, digest]]`, anywhere."""
    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, list):
        if len(value) == 2 and _is_path(value[0]) and (digest := _digest(value[1])):
            yield value[0], digest
        for item in value:
            yield from _entries(item, depth + 1)
    elif isinstance(value, dict):
        path = next((value[key] for key in _PATH_KEYS if _is_path(value.get(key))), None)
        if depth and path and (digest := _digest(value)):
            yield path, digest
        for key, item in value.items():
            if _is_path(key) and (digest := _digest(item)):
                yield key, digest
            else:
                yield from _entries(item, depth + 1)


def _is_path(value: Any) -> bool:
    return isinstance(value, str) and _has_suffix(value) is not None


def _digest(value: Any, depth: int = 0) -> str | None:
    if isinstance(value, str):
        found = _digest_in(value)
        return found[1].lower() if found else None
    if isinstance(value, dict) and depth < 2:
        found_in = (_digest(value[key], depth + 1) for key in _DIGEST_KEYS if key in value)
        return next(filter(None, found_in), None)
    return None


def _normal(path: str) -> str:
    return normalize("NFC", path.replace("\\", "/").removeprefix("./").lstrip("/"))


def render(digests: Mapping[str, str]) -> bytes:
    document = {"algorithm": "blake3", "files": dict(digests), "generator": GENERATOR}
    return msgspec.json.format(to_json(document)) + b"\n"


def tree_digest(digests: Mapping[str, str]) -> str:
    """One digest for a whole bundle, by which an export knows that it is the same bundle."""
    return blake3(to_json(dict(digests))).hexdigest()
