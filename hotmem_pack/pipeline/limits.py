"""The limits on a record's size and depth."""

from typing import Any

from ..errors import InvalidRecord
from ..record import MAX_DEPTH, MAX_RECORD_BYTES, Record

# A line with no more than this beside its text, hash and id cannot be nested too deep.
SHALLOW_BYTES = 2 * MAX_DEPTH + len('{"content_hash":"","id":"","tags":}')


def check_limits(record: Record, line: bytes) -> None:
    if len(line) > MAX_RECORD_BYTES:
        raise InvalidRecord(f"the record is over the limit of {MAX_RECORD_BYTES >> 20} MiB")
    nested = line.find(b',"id":')  # Fields are sorted, and those before this one are flat.
    if line.count(b"{", nested) + line.count(b"[", nested) <= MAX_DEPTH:
        return
    level: list[Any] = [record.metadata, record.provenance, record.tags, record.related_memories]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            if parent
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return
    raise InvalidRecord(f"nested more than {MAX_DEPTH} levels deep")
