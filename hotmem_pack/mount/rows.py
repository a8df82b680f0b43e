"""Rows of `memories` as records."""

import sqlite3
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

import msgspec

from ..errors import InvalidRecord, UsageError
from ..lifecycle import drop_trust, has_stale_trust
from ..record import HASH_MODEL, Record, as_object, checked, content_hash, from_mapping, stored_json

FIELDS = Record.__struct_fields__
COLUMN_OF = {name: name for name in FIELDS} | {
    "metadata": "metadata_json",
    "provenance": "provenance_json",
}
_SPECIAL = {
    # Hash vectors are most of a row's bytes, and are computed again wherever they are needed.
    "embedding": f"CASE WHEN embedding_model IS NOT '{HASH_MODEL}' THEN embedding END",
    "embedding_model": f"nullif(embedding_model, '{HASH_MODEL}')",
    "promotion_state": "coalesce(promotion_state, 'ARCHIVED')",  # HotMem hides a NULL.
}
_FIELD_INFO: tuple[Any, ...] = msgspec.structs.fields(Record)
_JSON_DECODERS = {
    field.name: msgspec.json.Decoder(field.type).decode
    for field in _FIELD_INFO
    if field.name in ("metadata", "provenance", "related_memories", "tags")
}


def expressions(connection: sqlite3.Connection) -> dict[str, str]:
    """By field, the SQL that reads it. An older database lacks some columns."""
    present = {row[1] for row in connection.execute("PRAGMA table_info(memories)")}
    if "embedding_model" not in present:
        present.discard("embedding")
    return {
        name: _SPECIAL.get(name, f"memories.{column}") if column in present else "NULL"
        for name, column in COLUMN_OF.items()
    }


def select_list(connection: sqlite3.Connection) -> str:
    """The SQL for a row as `to_record` takes it."""
    return ", ".join(expressions(connection).values())


def to_record(row: Sequence[Any], names: Sequence[str] = FIELDS) -> Record:
    """Raises `InvalidRecord` if the row holds what no record can."""
    fields = {name: value for name, value in zip(names, row, strict=False) if value is not None}
    for name in ("metadata", "provenance"):
        fields[name] = as_object(stored_json(fields.get(name)))
    is_unhashed = not fields.get("content_hash")
    # With a hash, even a blank row is a record.
    record = from_mapping(fields | {"content_hash": "?"} if is_unhashed else fields)
    if is_unhashed:
        record.content_hash = content_hash(record)
    return record


def to_records(rows: Sequence[Sequence[Any]], names: Sequence[str]) -> list[Record] | None:
    """Many rows at once, a column at a time; None if any needs the care of `to_record`."""
    given = dict(zip(names, zip(*rows, strict=True), strict=True))
    columns: list[Iterable[Any]] = []
    try:
        for field in _FIELD_INFO:
            default = field.default
            if (values := given.get(field.name)) is None:
                is_fresh = default is msgspec.NODEFAULT
                columns.append(iter(field.default_factory, None) if is_fresh else repeat(default))
            elif decode := _JSON_DECODERS.get(field.name):
                fresh = field.default_factory if default is msgspec.NODEFAULT else type(None)
                columns.append([fresh() if text is None else decode(text) for text in values])
            else:
                filled = [default if value is None else value for value in values]
                columns.append(msgspec.convert(filled, list[field.type]))  # type: ignore[name-defined]
        return list(map(checked, map(Record, *columns)))
    except (msgspec.DecodeError, RecursionError, InvalidRecord, TypeError):
        return None


def without_stale_trust(record: Record) -> Record:
    """A row whose text another program has edited no longer has its trust or its vector."""
    return drop_trust(record) if has_stale_trust(record) else record


def stored_record(row: Sequence[Any]) -> Record:
    """`to_record`, where work cannot go on without the row."""
    try:
        return without_stale_trust(to_record(row))
    except InvalidRecord as error:
        name = row[FIELDS.index("id")]
        raise UsageError(
            f"row {name} of the mount is invalid: {error}; mend or delete it"
        ) from None
