"""The valid entities and relations of a file, saved as JSON lines or as one document."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from hotmem_pack.errors import RefusedError, UsageError
from hotmem_pack.record import MAX_RECORD_BYTES
from hotmem_pack.source import Source, numbered_lines

from . import graph, has_graph_line

Item = dict[str, Any]
_TEXT_KEYS = {"entity": ("name", "entityType"), "relation": ("from", "to", "relationType")}
_KEYS = graph.ENTITY_KEYS | graph.RELATION_KEYS
_GROUPS = {"entities": "entity", "relations": "relation"}
_TEXT = frozenset({str})
_NOT_JSON = (ValueError, RecursionError)
_decoder = msgspec.json.Decoder()


def items(source: Source, path: Path) -> Iterator[Item]:
    for value in _document(source, path) if _is_one_document(path) else _lines(source, path):
        for item in _unwrapped(value):
            if fault := _fault(item):
                source.reject("invalid-record", fault)
            elif item["type"] in _TEXT_KEYS:
                yield _without_bad_observations(source, item)
            else:  # The server ignores such a line too.
                source.leave_out()
                source.warn("unknown-type", "neither an entity nor a relation; left out")


def _is_one_document(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(1 << 16).removeprefix(BOM_UTF8).lstrip()
    first = head.partition(b"\n")[0].strip()
    # That may be a damaged first line instead: in a document, an item is followed by a comma.
    is_lines = has_graph_line(head) and not re.search(rb"\},\r?\n", head)
    return (first == b"{" or first.startswith(b"[")) and not is_lines


def _lines(source: Source, path: Path) -> Iterator[Any]:
    for line in numbered_lines(source, path):
        try:
            yield _decoder.decode(line)
        except _NOT_JSON:
            try:
                yield _with_bad_text_marked(line)
            except _NOT_JSON as error:
                source.reject("invalid-record", f"not valid JSON: {error}")


def _with_bad_text_marked(data: bytes) -> Any:
    """JavaScript writes half an emoji if a text was cut there. Such a text becomes None."""

    def marked(value: Any) -> Any:
        if type(value) is list:
            return list(map(marked, value))
        return None if type(value) is str and re.search("[\ud800-\udfff]", value) else value

    return json.loads(
        data.decode("utf-8-sig", "surrogateescape"),
        object_hook=lambda item: item | {key: marked(item[key]) for key in item.keys() & _KEYS},
        parse_constant=_decoder.decode,  # Which refuses NaN.
    )


def _document(source: Source, path: Path) -> list[Any]:
    if path.stat().st_size > MAX_RECORD_BYTES:
        raise UsageError(
            f"{source.name} is one JSON document of over {MAX_RECORD_BYTES >> 20} MiB; "
            "give the server's memory.jsonl, which has no limit"
        )
    try:
        return _decoder.decode_lines(path.read_text("utf-8-sig"))
    except _NOT_JSON as error:
        with suppress(*_NOT_JSON):
            return [_with_bad_text_marked(path.read_bytes())]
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
    if kind == "entity" and type(item.setdefault("observations", [])) is not list:
        return '"observations" must be a list of texts'
    return None


def _without_bad_observations(source: Source, item: Item) -> Item:
    if item["type"] == "entity" and not _TEXT.issuperset(map(type, item["observations"])):
        for number, text in enumerate(item["observations"], 1):
            if type(text) is not str:
                source.reject("invalid-record", f"observation {number} is not valid text")
        item["observations"] = [text for text in item["observations"] if type(text) is str]
    return item
