"""The valid entities and relations of a file, saved as JSON lines or as one document."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from hotmem_pack.errors import RefusedError, UsageError
from hotmem_pack.record import MAX_RECORD_BYTES
from hotmem_pack.source import Source, numbered_lines

Item = dict[str, Any]
_TEXT_KEYS = {"entity": ("name", "entityType"), "relation": ("from", "to", "relationType")}
_GROUPS = {"entities": "entity", "relations": "relation"}
_TEXT = frozenset({str})
_NOT_JSON = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_decoder = msgspec.json.Decoder()


def items(source: Source, path: Path) -> Iterator[Item]:
    for value in _document(source, path) if _is_one_document(path) else _lines(source, path):
        for item in _unwrapped(value):
            if fault := _fault(item):
                source.reject("invalid-record", fault)
            elif item["type"] in _TEXT_KEYS:
                yield item
            else:  # The server ignores such a line too.
                source.leave_out()
                source.warn("unknown-type", "neither an entity nor a relation; left out")


def _is_one_document(path: Path) -> bool:
    with path.open("rb") as file:
        first = file.read(1024).removeprefix(BOM_UTF8).lstrip().partition(b"\n")[0].strip()
    return first == b"{" or first.startswith(b"[")


def _lines(source: Source, path: Path) -> Iterator[Any]:
    for line in numbered_lines(source, path):
        try:
            yield _decoder.decode(line)
        except _NOT_JSON as error:
            source.reject("invalid-record", f"not valid JSON: {error}")


def _document(source: Source, path: Path) -> list[Any]:
    if path.stat().st_size > MAX_RECORD_BYTES:
        raise UsageError(
            f"{source.name} is one JSON document of over {MAX_RECORD_BYTES >> 20} MiB; "
            "give the server's memory.jsonl, which has no limit"
        )
    try:
        return _decoder.decode_lines(path.read_text("utf-8-sig"))
    except _NOT_JSON as error:
        raise RefusedError(f"{source.name} is not valid JSON ({error}); save it again") from error


def _unwrapped(value: Any) -> list[Any]:
    """The items in a value. Those in a result of `read_graph` lack a `type`, and are given one."""
    if type(value) is list:
        return value
    if type(value) is not dict or "type" in value:
        return [value]
    groups = [(kind, value[key]) for key, kind in _GROUPS.items() if key in value]
    if not groups or any(type(group) is not list for _, group in groups):
        return [value]
    return [
        {**item, "type": kind} if type(item) is dict else item
        for kind, group in groups
        for item in group
    ]


def _fault(item: Any) -> str | None:
    """Why the item is invalid, if it is."""
    if type(item) is not dict or type(kind := item.get("type")) is not str:
        return 'not an object with the "type" entity or relation'
    for key in _TEXT_KEYS.get(kind, ()):
        if type(item.get(key)) is not str:
            return f'the {kind} needs text under "{key}"'
    if kind == "entity":
        observations = item.setdefault("observations", [])
        if type(observations) is not list or not _TEXT.issuperset(map(type, observations)):
            return '"observations" must be a list of texts'
    return None
