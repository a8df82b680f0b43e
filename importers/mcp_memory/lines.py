"""The checked entities and relations of a file, however it was saved."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from hotmem_pack.errors import InvalidRecord, RefusedError, UsageError
from hotmem_pack.record import MAX_RECORD_BYTES
from hotmem_pack.source import Source, numbered_lines

Item = dict[str, Any]
_TEXT_KEYS = {"entity": ("name", "entityType"), "relation": ("from", "to", "relationType")}
_GROUPS = {"entities": "entity", "relations": "relation"}
_TEXT = frozenset({str})
_NOT_JSON = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_decoder = msgspec.json.Decoder()


def items(source: Source, path: Path) -> Iterator[Item]:
    for value in _document(source, path) if _is_indented(path) else _lines(source, path):
        for item in _unwrapped(value):
            try:
                if _is_graph_item(item):
                    yield item
                else:
                    source.leave_out()
                    source.warn("unknown-type", "neither an entity nor a relation; left out")
            except InvalidRecord as error:
                source.reject("invalid-record", str(error))


def _is_indented(path: Path) -> bool:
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
    """The items of a list, or of a result of `read_graph`, which have no `type`."""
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


def _is_graph_item(item: Any) -> bool:
    """False for a line of another type, which the server ignores too. Raises `InvalidRecord`."""
    if type(item) is not dict or type(kind := item.get("type")) is not str:
        raise InvalidRecord('not an object with the "type" entity or relation')
    if kind not in _TEXT_KEYS:
        return False
    for key in _TEXT_KEYS[kind]:
        if type(item.get(key)) is not str:
            raise InvalidRecord(f'the {kind} needs text under "{key}"')
    if kind == "entity":
        observations = item.setdefault("observations", [])
        if type(observations) is not list or not _TEXT.issuperset(map(type, observations)):
            raise InvalidRecord('"observations" must be a list of texts')
    return True
