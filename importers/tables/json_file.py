"""A JSON array of rows, alone or under a key, or a row on each line."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import ijson
from msgspec.json import encode

from hotmem_pack.destination import Export, compressed
from hotmem_pack.errors import InvalidRecord, RefusedError, UsageError
from hotmem_pack.record import Record
from hotmem_pack.source import Source, json_items, numbered_lines, read_json

from . import suffix_of
from .columns import layout_of
from .reading import Table, file_of
from .rows import Row, RowParser
from .writing import table_of

_LINE_SUFFIXES = (".jsonl", ".ndjson")
# Under any other key, strings are more likely a list of tags or files than of memories.
_KEYS_OF_TEXTS = ("memories", "memory", "facts", "notes", "texts", "items", "entries", "documents")


def read(source: Source) -> Iterator[Record]:
    path = file_of(source)
    with path.open("rb") as file:
        head = file.read(1 << 22).removeprefix(BOM_UTF8).lstrip()
    if head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise UsageError(f"{source.name} is UTF-16; save it as UTF-8")
    is_private = False
    if head.startswith(b"["):
        items = partial(_array, path, "")
    elif not head.startswith(b"{"):
        raise UsageError(f"{source.name} is not a JSON array or object; check how it begins")
    elif suffix_of(source.path.name) in _LINE_SUFFIXES or re.match(rb"\{[^\n]+\n\s*\{", head):
        items = partial(_lines, path)
    else:
        key, fields = _key_of_rows(source, path)
        items = partial(_array, path, key) if key else partial(_whole, path)
        labels = RowParser().parse(fields, layout_of(tuple(fields), ()))[0]
        is_private = bool(key) and labels.get("audience") == "private"

    def rows(source: Source) -> Iterator[Row]:
        try:
            for item in items(source):
                if type(item) is dict:
                    yield item
                elif type(item) is str:
                    yield {source.mapped_columns.get("text") or "text": item}
                else:
                    is_damaged = isinstance(item, InvalidRecord)
                    source.reject(
                        "invalid-record", item if is_damaged else "it is no object or text"
                    )
        except InvalidRecord as error:
            raise RefusedError(f"{source.name} {error}") from error

    return Table(source, rows, is_uniform=False).records(is_private=is_private)


def _array(path: Path, key: str, source: Source) -> Iterator[Any]:
    size = path.stat().st_size
    with path.open("rb") as file:
        for source.line, item in enumerate(json_items(file, key), 1):  # noqa: B020
            if not source.line & 1023:
                source.progress(file.tell(), size)
            yield item


def _lines(path: Path, source: Source) -> Iterator[Any]:
    for line in numbered_lines(source, path):
        try:
            yield read_json(line)
        except InvalidRecord as error:
            yield InvalidRecord(f"it {error}")


def _whole(path: Path, source: Source) -> Iterator[Any]:
    yield read_json(path)


def _key_of_rows(source: Source, path: Path) -> tuple[str, Row]:
    """The key of the object's one array of rows, or "" if it is itself a row; and its other values."""
    arrays, fields, key, first, fault = dict[str, str](), Row(), "", "", None
    with path.open("rb") as file, suppress(UnicodeDecodeError):
        file.seek(len(BOM_UTF8) * (file.read(len(BOM_UTF8)) == BOM_UTF8))
        try:
            for prefix, event, value in ijson.parse(file, use_float=True):
                if not prefix:
                    key, first = value or key, f"{value}.item"
                elif prefix == first:
                    arrays[key], first = event, ""
                elif prefix == key and event in ("string", "boolean", "number"):
                    fields[key] = value
        except ijson.JSONError as error:
            fault = error  # If the array was found, reading it says where.
    found = [key for key, event in arrays.items() if event == "start_map"]
    found = found or [k for k in arrays if arrays[k] == "string" and k.lower() in _KEYS_OF_TEXTS]
    is_row = layout_of(tuple(fields), tuple(source.mapped_columns.items())).text
    if (is_row and not (found and found[0].lower() in _KEYS_OF_TEXTS)) or (fault and not found):
        return "", fields
    if len(found) != 1:
        listed = ", ".join(map(repr, (found or [*arrays, *fields])[:50]))
        raise UsageError(
            f"{source.name} has arrays under {listed}; take one out, as with jq .KEY"
            if found
            else f"{source.name} has no array of objects, nor a key for text{listed and ' among '}"
            f'{listed}; name one with --map text=KEY. From pandas, use orient="records"'
        )
    for other in arrays.keys() - found:
        source.warn("not-read", f"only the array under {found[0]!r} is read, and not {other!r}")
    return found[0], fields


def write(export: Export) -> None:
    _, rows = table_of(export, has_vector=True)
    with export.path.open("wb") as file, compressed(file, export.name) as stream:
        if suffix_of(export.name) in _LINE_SUFFIXES:
            for row in rows:
                stream.write(encode(row) + b"\n")
            return
        before = b"[\n"
        for row in rows:
            stream.write(before + encode(row))
            before = b",\n"
        stream.write(b"\n]\n" if before == b",\n" else b"[]\n")
