"""A whole record riding in another format's room for foreign data, so that it can come back.

A writer stores `carry(record)` beside the text. The reader calls `restore` with the text as it now
stands. It then compares the format's own fields with what the writer would give for the restored
record: a difference is an edit made since, which it applies with `lifecycle.annotate`.
"""

from typing import Any

import msgspec

from .dialects import from_mapping
from .errors import InvalidRecord
from .record import Record, canonical, content_hash


def carry(record: Record) -> dict[str, Any]:
    """As JSON values, everything but the text and what follows from it."""
    carried: dict[str, Any] = msgspec.json.decode(canonical(record))
    if carried.pop("fact_text", None) and record.content_hash == content_hash(record):
        del carried["content_hash"]
    return carried


def restore(carried: Any, text: str) -> Record:
    """The record that `carry` was given, with this text. Raises `InvalidRecord`."""
    if not isinstance(carried, dict):
        raise InvalidRecord("the carried record is not an object")
    return from_mapping({**carried, "fact_text": text})
