"""AMH's JSON store, as rows of the SQL store's tables and back."""

from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import msgspec

from hotmem_pack.errors import RefusedError, UsageError
from hotmem_pack.record import Record, stored_json
from hotmem_pack.source import Source

from .memories import DEFAULTS, NULLABLE, Row
from .rows import CARRY_TABLE, records_from_rows

KEYS = {"memories": "records", "audit_log": "audit", CARRY_TABLE: CARRY_TABLE}
_NESTED = {
    "content_format": ("content", "format"),
    "content_value": ("content", "value"),
    "source_type": ("source", "type"),
    "source_ref": ("source", "ref"),
    "source_tier": ("source", "tier"),
}
_OPTIONAL = ("version", *NULLABLE)
_JSON_TEXT = ("trust_proof", "provenance_chain")
_DEFAULTS = dict.fromkeys(_OPTIONAL) | DEFAULTS
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_encode = msgspec.json.Encoder().encode
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


def read(source: Source, path: Path) -> Iterator[Record]:
    data = path.read_bytes().removeprefix(BOM_UTF8)
    if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise UsageError(f"{source.name} is UTF-16; save it as UTF-8")
    try:
        top = msgspec.json.decode(data, type=dict[str, msgspec.Raw] | list[msgspec.Raw])
        if isinstance(top, list):
            arrays, others = {"memories": top}, {}
        else:
            arrays = {
                table: msgspec.json.decode(top.pop(key), type=list[msgspec.Raw])
                for table, key in KEYS.items()
                if key in top
            }
            others = {key: msgspec.json.decode(value) for key, value in top.items()}
    except _UNREADABLE as error:
        raise _damaged(source, error) from error
    if "memories" not in arrays:
        raise UsageError(f'{source.name} has no "records", so it is not an AMH store; check --from')
    if isinstance(top, list):
        message = "this is the output of `amh read`, which leaves records out; read the store"
        source.warn("partial", message)
    source.progress(0, len(arrays["memories"]))
    tables = {
        "memories": _memory_rows(source, arrays["memories"]),
        "audit_log": (
            _renamed(event, "principal_id", "agent_id")
            for event in _objects(source, arrays.get("audit_log", []))
        ),
        CARRY_TABLE: _objects(source, arrays.get(CARRY_TABLE, [])),
    }
    extras = {"keys": others} if others else {}
    return records_from_rows(source, tables, extras=extras, is_whole=isinstance(top, dict))


def _damaged(source: Source, error: Exception) -> RefusedError:
    return RefusedError(
        f"{source.name} is not a complete AMH store ({error}); if AMH was writing it, try again, "
        "or else restore a copy before AMH overwrites it"
    )


def _objects(source: Source, items: list[msgspec.Raw]) -> Iterator[Row]:
    try:
        yield from map(_decode_object, items)
    except _UNREADABLE as error:
        raise _damaged(source, error) from error


def _memory_rows(source: Source, items: list[msgspec.Raw]) -> Iterator[Row]:
    for number, item in enumerate(items, 1):
        try:
            yield _flattened(_decode_object(item))
        except _UNREADABLE as error:
            message = f"record {number} cannot be read: {error}"
            source.reject("invalid-record", message, source.name, id=_id_in(item))


class _Named(msgspec.Struct):
    memory_id: str


def _id_in(item: msgspec.Raw) -> str | None:
    try:
        return msgspec.json.decode(item, type=_Named).memory_id
    except _UNREADABLE:
        return None


def _flattened(memory: dict[str, Any]) -> Row:
    row = _DEFAULTS | memory
    for column, (outer, inner) in _NESTED.items():
        if type(nested := row.get(outer)) is dict and inner in nested:
            row[column] = nested.pop(inner)
            if not nested:
                del row[outer]
    for column in _JSON_TEXT:
        if column in memory:
            row[column] = _encode(row[column]).decode()
    return row


def _nested(row: Row) -> dict[str, Any]:
    memory: dict[str, Any] = {}
    for column, value in row.items():
        if column in _NESTED:
            outer, inner = _NESTED[column]
            memory.setdefault(outer, {})[inner] = value
        elif column in ("content", "source"):
            memory[column] = (value if isinstance(value, dict) else {}) | memory[column]
        elif column in _JSON_TEXT:
            if value is not None:
                memory[column] = stored_json(value)
        elif value is not None or column not in _OPTIONAL:
            memory[column] = value
    return memory


def _event(row: Row) -> dict[str, Any]:
    if row.get("details", "") is None:
        del row["details"]
    return _renamed(row, "agent_id", "principal_id")


def _renamed(row: Row, old: str, new: str) -> Row:
    return row if new in row else {new if key == old else key: value for key, value in row.items()}


def write(path: Path, tables: dict[str, Iterable[Row]], others: dict[str, Any]) -> None:
    """In AMH's own layout. `tables` has only those of `KEYS`."""
    with path.open("wb") as file:
        _write_array(file, b'{\n  "records": [', map(_nested, tables["memories"]))
        _write_array(file, b',\n  "audit": [', map(_event, tables.get("audit_log", ())))
        if CARRY_TABLE in tables:
            _write_array(file, b',\n  "%s": [' % CARRY_TABLE.encode(), tables[CARRY_TABLE])
        for key in sorted(others.keys() - KEYS.values()):
            file.write(b",\n  %s: %s" % (_encode(key), _indented(others[key], b"\n  ")))
        file.write(b"\n}")


def _write_array(file: IO[bytes], opening: bytes, items: Iterable[Any]) -> None:
    file.write(opening)
    separator = b""
    for item in items:
        file.write(separator + b"\n    " + _indented(item, b"\n    "))
        separator = b","
    file.write(b"\n  ]" if separator else b"]")


def _indented(value: Any, line_start: bytes) -> bytes:
    return msgspec.json.format(_encode(value), indent=2).replace(b"\n", line_start)
