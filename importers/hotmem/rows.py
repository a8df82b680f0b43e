"""Records as HotMem stores and fingerprints them."""

import json
from hashlib import sha256
from operator import attrgetter
from typing import Any

import msgspec
from msgspec.structs import replace

from hotmem_pack.lifecycle import annotate, is_hidden
from hotmem_pack.record import Record

# HotMem gives a record with no `created_at` the time of loading, which a delta cannot predict and
# which restarts a ttl. It stores an empty `created_at` as it is.
_NO_TIME = ""
# HotMem keeps one row for each content hash, across namespaces. It accepts any text as a hash, so
# a duplicate gets this marker and its id after its hash.
_DUPLICATE_MARKER = "+twin:"
_VECTOR = ("embedding", "embedding_dim", "embedding_model")
UNFINGERPRINTED = ("parent_memory", "related_memories", "snapshot_id", "updated_at")
_FINGERPRINTED = [
    name for name in Record.__struct_fields__ if name not in ("id", *_VECTOR, *UNFINGERPRINTED)
]
_fingerprinted_values = attrgetter(*_FINGERPRINTED)
# HotMem's readers and its database have different defaults for these, so they are always written.
_ALWAYS_WRITTEN = {
    "created_at": _NO_TIME,
    "promotion_candidate": 0,
    "promotion_state": "HOT",
    "source": "",
    "source_checksum": "",
}
# Not msgspec: the fingerprint depends on how Python spells a float.
_hotmem_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode


def from_hotmem(record: Record) -> Record:
    if record.created_at == _NO_TIME:
        record.created_at = None
    return record


def with_duplicate_marker(record: Record) -> Record:
    """The record with a hash of its own, so that HotMem keeps it beside one of equal content."""
    return replace(record, content_hash=f"{record.content_hash}{_DUPLICATE_MARKER}{record.id}")


def without_duplicate_marker(record: Record) -> Record:
    if _DUPLICATE_MARKER in record.content_hash:
        record.content_hash = record.content_hash.removesuffix(_DUPLICATE_MARKER + record.id)
    return record


def for_hotmem(record: Record) -> Record:
    """The record with a `created_at`, and with its status and expiry in HotMem's own fields."""
    if record.created_at is None:
        record = replace(record, created_at=_NO_TIME)
    if info := record.pack:
        if is_hidden(record):
            record = replace(record, promotion_state="ARCHIVED")
        if record.ttl_seconds is None and "expires_at" in info:
            timed = annotate(replace(record), expires_at=info["expires_at"])
            record = replace(record, ttl_seconds=timed.ttl_seconds)
    return record


def as_fields(record: Record) -> dict[str, Any]:
    """The JSON object for a result of `for_hotmem`. Hash vectors are left for HotMem to compute."""
    fields: dict[str, Any] = _ALWAYS_WRITTEN | msgspec.to_builtins(record, builtin_types=(bytes,))
    if not record.has_foreign_vector:
        for name in _VECTOR:
            fields.pop(name, None)
    return fields


def hotmem_loads(record: Record) -> bool:
    has_content = record.memory_type == "file" or record.fact_summary
    return bool(record.fact_text or (record.identifier and has_content))


def hotmem_fingerprint(record: Record) -> bytes:
    """HotMem's fingerprint of the row that it would store for this record."""
    state = dict(zip(_FINGERPRINTED, _fingerprinted_values(record), strict=True))
    state["importance"] = record.importance + 0.0
    state["memory_type"] = "file" if record.memory_type == "file" else "fact"
    state["promotion_state"] = record.promotion_state or "HOT"
    state["provenance"] = record.provenance or None
    state["schema_version"] = record.schema_version or 1
    return sha256(f"v1:{_hotmem_json(state)}".encode()).digest()
