"""Records from each of the spellings that HotMem writes: swap, package, snapshot and delta."""

from typing import Any

import msgspec

from .errors import InvalidRecord
from .labels import AUDIENCE_KEYS
from .record import MAX_DEPTH, PackInfo, Record, complete

_FIELDS = frozenset(Record.__struct_fields__)
_ALIASES = {
    "embedding_b64": "embedding",
    "metadata_json": "metadata",
    "provenance_json": "provenance",
}
_decode_record = msgspec.json.Decoder(Record).decode
_decode_any = msgspec.json.Decoder().decode


def parse_line(line: bytes) -> Record:
    """One line of JSONL as a complete record. Raises `InvalidRecord`."""
    try:
        try:
            record = _decode_record(line)
        except msgspec.ValidationError:
            return _respelled(_with_every_label(_decode_any(line), line))
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidRecord(f"not valid JSON: {error}") from error
    except RecursionError as error:
        raise InvalidRecord(f"nested more than {MAX_DEPTH} levels deep") from error
    return checked(record)


def _with_every_label(given: Any, line: bytes) -> Any:
    """Of a label that a line repeats, the decoder has kept only the last."""
    keys = AUDIENCE_KEYS.intersection(given) if type(given) is dict else ()
    for key in [key for key in keys if line.count(b'"%b"' % key.encode()) > 1]:
        import json

        values = [value for name, value in json.loads(line, object_pairs_hook=list) if name == key]
        given[key] = values if len(values) > 1 else given[key]
    return given


def from_mapping(given: Any) -> Record:
    """A decoded JSON object, or a database row by column name, as a complete record."""
    if type(given) is not dict or not _FIELDS.issuperset(given):
        return _respelled(given)
    try:
        record = msgspec.convert(given, Record)
    except msgspec.ValidationError:
        return _respelled(given)
    return checked(record)


def _respelled(given: Any) -> Record:
    """The slower road, for a record that is not in the canonical spelling."""
    if not isinstance(given, dict):
        raise InvalidRecord("a record must be a JSON object")
    fields = {key: value for key, value in given.items() if value is not None}
    for alias, name in _ALIASES.items():
        value = fields.pop(alias, None)
        if value is not None and name not in given:
            fields[name] = value if name == "embedding" else stored_json(value)
    for name in ("metadata", "provenance"):
        if not isinstance(fields.get(name), dict):
            fields[name] = as_object(fields.get(name))
    for name in ("tags", "related_memories"):
        if isinstance(fields.get(name), str):
            fields[name] = stored_json(fields[name]) or []
    if type(fields.get("id")) is int:
        fields["id"] = str(fields["id"])
    if isinstance(fields.get("promotion_candidate"), bool):
        fields["promotion_candidate"] = int(fields["promotion_candidate"])
    if not _FIELDS.issuperset(fields):
        _keep_unknown(fields)
    try:
        return checked(msgspec.convert(fields, Record, strict=False))
    except msgspec.ValidationError as error:
        raise InvalidRecord(f"does not fit the record schema: {error}") from error


def stored_json(value: Any) -> Any:
    """The value in a column of JSON text. Text that is not JSON stays text."""
    if not isinstance(value, str):
        return value
    try:
        return _decode_any(value) if value else None
    except (msgspec.DecodeError, RecursionError):
        return value


def as_object(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    return {} if value is None else {"value": value}


def _keep_unknown(fields: dict[str, Any]) -> None:
    """Move unknown keys to where HotMem keeps them."""
    unknown = {key: fields.pop(key) for key in fields.keys() - _FIELDS}
    metadata = fields["metadata"]
    earlier = as_object(metadata.get("_interchange_unknown"))
    fields["metadata"] = {**metadata, "_interchange_unknown": {**earlier, **unknown}}


def checked(record: Record) -> Record:
    """Complete a record that came from outside, whose `metadata.pack` may be anything."""
    if "pack" in record.metadata and record.pack:
        try:
            msgspec.convert(record.pack, PackInfo)
        except msgspec.ValidationError as error:
            raise InvalidRecord(f"metadata.pack does not fit version 1: {error}") from error
    return complete(record)
