"""A JSON array of rows, alone or under a key, or a row on each line."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import ijson
from msgspec.json import encode

from hotmem_pack.destination import Export, compressed
from hotmem_pack.errors import InvalidRecord, RefusedError, UsageError
from hotmem_pack.lifecycle import json_says_private
from hotmem_pack.record import Record
from hotmem_pack.source import Source, json_items, numbered_lines, read_json

from . import LINE_SUFFIXES, suffix_of
from .columns import layout_of
from .reading import Table, file_of
from .rows import Row, RowParser
from .writing import table_of

# Under any other key, strings are more likely a list of tags or files than of memories.
_USUAL_KEYS = frozenset(
    {"memories", "memory", "facts", "notes", "texts", "documents"}
    | {"items", "entries", "records", "rows", "results", "data"}
)


def read(source: Source) -> Iterator[Record]:
    path = file_of(source)
    with path.open("rb") as file:
        head = file.read(1 << 22).removeprefix(BOM_UTF8).lstrip()
    if head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise UsageError(f"{source.name} is UTF-16; save it as UTF-8")
    is_private = False
    if head.startswith(b"["):
        items = partial(_array, path, "")
    elif suffix_of(source.path.name) in LINE_SUFFIXES or re.match(rb"\{[^\n]*\}\s*\n\s*\{", head):
        items = partial(_lines, path)
    elif not head.startswith(b"{"):
        raise UsageError(f"{source.name} is not a JSON array or object; check how it begins")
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
                    fault = item if isinstance(item, InvalidRecord) else "is no object or text"
                    source.reject("invalid-record", f"it {fault}")
        except InvalidRecord as error:
            raise RefusedError(f"{source.name} {error}") from error

    return Table(source, rows, is_uniform=False).records(is_private=is_private)


def _array(path: Path, key: str, source: Source) -> Iterator[Any]:
    size = path.stat().st_size
    with path.open("rb") as file:
        for number, item in enumerate(json_items(file, key), 1):
            source.line = number
            if not number & 1023:
                source.progress(file.tell(), size)
            yield item


def _lines(path: Path, source: Source) -> Iterator[Any]:
    for line in numbered_lines(source, path):
        try:
            yield read_json(line)
        except InvalidRecord as error:
            yield error


def _whole(path: Path, source: Source) -> Iterator[Any]:
    yield read_json(path)


def _outline(path: Path) -> tuple[dict[str, str], Row, bool]:
    """Of an object: how each of its arrays begins, its plain values, and whether it is sound."""
    arrays, fields, key, first = dict[str, str](), Row(), "", ""
    with path.open("rb") as file:
        file.seek(len(BOM_UTF8) * (file.read(len(BOM_UTF8)) == BOM_UTF8))
        try:
            for prefix, event, value in ijson.parse(file):
                if not prefix:
                    key, first = value or key, f"{value}.item"
                elif prefix == first:
                    arrays[key], first = event, ""
                elif prefix == key and event in ("string", "boolean", "number"):
                    fields[key] = str(value)
        except (ijson.JSONError, UnicodeDecodeError, ArithmeticError):
            # The rows past a bad one may still be read, so a label after them must count.
            file.seek(max(0, path.stat().st_size - 4096))
            if json_says_private(file.read().rpartition(b"]")[2].decode(errors="replace")):
                fields["private"] = "true"
            return arrays, fields, False
    return arrays, fields, True


def _key_of_rows(source: Source, path: Path) -> tuple[str, Row]:
    """The key of the object's array of rows, or "" if it is itself a row; and its plain values."""
    arrays, fields, is_sound = _outline(path)
    usual = [key for key in arrays if key.lower() in _USUAL_KEYS]
    of_objects = [key for key in arrays if arrays[key] == "start_map"]
    text = layout_of(tuple(fields), tuple(source.mapped_columns.items())).text
    found = [key for key in usual if key in of_objects] or of_objects
    found = found or [key for key in usual if arrays[key] == "string"]
    if not found and (text or not is_sound):
        return "", fields
    listed = ", ".join(repr(key[:60]) for key in (found or [*arrays, *fields])[:50])
    if not found:
        raise UsageError(
            f"{source.name} has no array of objects, and no text{listed and ' among '}{listed}; "
            'name it with --map text=KEY. From pandas, write it with orient="records"'
        )
    if len(found) > 1:
        raise UsageError(f"{source.name} has arrays under {listed}; take one out with jq .KEY")
    for other in filter(None, (*arrays, text)):
        if other != found[0]:
            source.warn("not-read", f"only the array under {found[0]!r} is read, not {other!r}")
    return found[0], fields


def write(export: Export) -> None:
    _, rows = table_of(export, lambda types: dict, has_vector=True)
    with export.path.open("wb") as file, compressed(file, export.name) as stream:
        if suffix_of(export.name) in LINE_SUFFIXES:
            for row in rows:
                stream.write(encode(row) + b"\n")
            return
        before = b"[\n"
        for row in rows:
            stream.write(before + encode(row))
            before = b",\n"
        stream.write(b"\n]\n" if before == b",\n" else b"[]\n")
