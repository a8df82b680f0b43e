"""One row of `memories` as a record, and back.

A record alone gives a default row. Only the columns in which the real row differs from that are
kept, under `native.amh`. A kept column is dropped once the record contradicts it.
"""

from datetime import datetime
from hashlib import sha256
from operator import itemgetter
from typing import Any, NotRequired, TypedDict

import msgspec
from blake3 import blake3

from hotmem_pack.carry import carry, unwrap
from hotmem_pack.errors import InvalidRecord
from hotmem_pack.lifecycle import (
    annotate,
    drop_trust,
    expiry_of,
    parse_instant,
    status_of,
    trust_of,
)
from hotmem_pack.record import Link, PackInfo, Record, content_hash

Row = dict[str, Any]

STATUSES = ("active", "superseded", "revoked", "expired")
MEMORY_TYPES = ("fact", "preference", "constraint", "lesson", "risk")
NULLABLE = ("valid_until", "supersedes", "content_hash", "trust_proof", "provenance_chain")
DEFAULTS: Row = {
    "amh_version": "0.1",
    "content_format": "text/plain",
    "source_ref": "",
    "source_tier": "llm_derived",
}
TRUST_BY_TIER = {"raw_source": "unverified", "llm_derived": "machine", "human_confirmed": "human"}
_TIER_BY_TRUST = {trust: tier for tier, trust in TRUST_BY_TIER.items()}
_NEAREST_STATUS = {"draft": "active", "deprecated": "superseded"}
_NO_TIME = "1970-01-01T00:00:00.000Z"
_changeable = itemgetter("namespace", "status", "source_tier", "valid_until")


class Memory(TypedDict):
    """The columns of `memories`, in order."""

    memory_id: str
    amh_version: str
    version: float | str | None
    status: str
    agent_id: str
    namespace: str
    memory_type: str
    content_format: str
    content_value: str
    source_type: str
    source_ref: str
    source_tier: str
    created_at: str
    created_by: str
    valid_until: str | None
    supersedes: str | None
    content_hash: str | None
    trust_proof: NotRequired[str | None]
    provenance_chain: NotRequired[str | None]


def validate(row: Row) -> None:
    try:
        msgspec.convert(row, Memory)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise InvalidRecord(f"not an AMH memory: {error}") from error
    if not row["memory_id"]:
        raise InvalidRecord("the memory has no memory_id")


def amh_hash(row: Row) -> str:
    return blake3(f"{row['content_format']}:{row['content_value']}".encode()).hexdigest()


def has_right_hash(row: Row, right_hash: str) -> bool:
    """If not, the text was edited outside AMH. Its early versions hashed the value alone."""
    if row["content_hash"] in (right_hash, None):
        return True
    value = row["content_value"].encode()
    return row["content_hash"] in (sha256(value).hexdigest(), blake3(value).hexdigest())


def native_of(record: Record) -> dict[str, Any]:
    kept = record.pack.get("native", {}).get("amh")
    return kept if isinstance(kept, dict) else {}


def add_native(record: Record, **values: Any) -> None:
    """Add to `native.amh`."""
    info = record.pack
    native = info.get("native", {})
    earlier = native.get("amh")
    native = {**native, "amh": earlier | values if isinstance(earlier, dict) else values}
    if info:
        info["native"] = native
    else:
        annotate(record, native=native)


def new_record(row: Row, origin: str) -> Record:
    """The record for a valid row."""
    record = Record(
        id=row["memory_id"],
        identifier=f"{row['namespace']}/{row['memory_id']}",
        namespace=row["namespace"],
        fact_text=row["content_value"],
        fact_summary=None if row["content_value"] else "(empty)",
        created_at=row["created_at"] or None,
        source=row["agent_id"],
    )
    record.content_hash = content_hash(record)
    return annotate(record, **_labels(row) | {"format": "amh", "origin": origin, "role": "memory"})


def is_rebuilt_from(record: Record, row: Row) -> bool:
    """Whether reading this row gives the record, so that nothing needs to be carried."""
    info = record.pack
    read = new_record(row, info.get("origin", ""))
    if trust_of(read) != trust_of(record) and not has_right_hash(row, amh_hash(row)):
        drop_trust(read)
    if info.get("native", {}).keys() == {"amh"}:
        read.pack["native"] = info["native"]
    return read == record


def _labels(row: Row) -> PackInfo:
    labels: PackInfo = {
        "kind": row["memory_type"],
        "status": row["status"] if row["status"] in STATUSES else "deprecated",
        "trust": TRUST_BY_TIER.get(row["source_tier"], "unverified"),
    }
    if row["valid_until"] and parse_instant(row["valid_until"]):
        labels["expires_at"] = row["valid_until"]
    if parent := row["supersedes"]:
        labels["links"] = [Link(target=parent, id=parent, rel="supersedes")]
    return labels


def envelope_of(record: Record) -> dict[str, Any]:
    """What a row has no column for. `native.amh` is not in it, as the store's tables hold that."""
    if native_of(record):
        native = {key: value for key, value in record.pack["native"].items() if key != "amh"}
        record = annotate(msgspec.structs.replace(record), native=native)
    return carry(record, _text_of(record))


def restored_record(row: Row, carried: Any, is_edited: bool) -> tuple[Record, Row]:
    """A record from elsewhere, with whatever AMH has done to it since, and its `default_row`.

    `is_edited` says that the text no longer fits the row's hash.
    """
    if not isinstance(carried, dict):
        raise InvalidRecord("its entry in hotmem_pack is damaged; repair or delete that entry")
    record, is_edited = unwrap(carried, row["content_value"], is_edited)
    record.id = row["memory_id"]
    written = default_row(record)
    if is_edited:
        row = row | {"source_tier": written["source_tier"]}  # The tier was that of the old text.
    if _changeable(row) == _changeable(written):
        return record, written
    labels = _labels(row)
    if row["namespace"] != written["namespace"]:
        record.namespace = row["namespace"]
    if row["status"] != written["status"]:
        annotate(record, status=labels["status"])
    if row["source_tier"] != written["source_tier"]:
        annotate(record, trust=labels["trust"])
    if parse_instant(row["valid_until"]) != parse_instant(written["valid_until"]):
        annotate(record, expires_at=labels.get("expires_at", ""))
    return record, default_row(record)


def keep_columns(record: Record, row: Row, default: Row, right_hash: str) -> None:
    """Keep what `row_of` needs to give this very row again."""
    default["content_hash"] = right_hash
    if row == default:
        return
    # A column that the user added is kept even if NULL, but only on AMH's own records.
    absent = ... if record.pack.get("format") == "amh" else None
    columns = {name: value for name, value in row.items() if default.get(name, absent) != value}
    if "trust_proof" in columns or "content_hash" in columns:
        add_native(record, columns=columns, proven=[right_hash, default["source_tier"]])
    elif columns:
        add_native(record, columns=columns)


def default_row(record: Record) -> Row:
    """The row that the record alone gives, without its hash."""
    info, status, expiry = record.pack, status_of(record), expiry_of(record)
    links = info.get("links", ())
    parents = [link["id"] for link in links if link.get("rel") == "supersedes" and link.get("id")]
    agent = record.source or "hotmem-pack"
    return {
        "memory_id": record.id,
        "amh_version": "0.1",
        "version": 1,
        "status": _NEAREST_STATUS.get(status, status),
        "agent_id": agent,
        "namespace": record.namespace or "default",
        "memory_type": info["kind"] if info.get("kind") in MEMORY_TYPES else "fact",
        "content_format": "text/markdown" if record.source_format == "md" else "text/plain",
        "content_value": _text_of(record),
        "source_type": "document" if record.source_uri else "agent",
        "source_ref": record.source_uri,
        "source_tier": _TIER_BY_TRUST[trust_of(record)],
        "created_at": _created_at(record),
        "created_by": agent,
        "valid_until": _amh_time(expiry) if expiry else None,
        "supersedes": parents[0] if parents else None,
        "content_hash": None,
        "trust_proof": None,
        "provenance_chain": None,
    }


def row_of(record: Record) -> tuple[Row, list[str]]:
    """The record's row, and the kept columns that had to be dropped."""
    default, kept = default_row(record), native_of(record)
    columns = kept.get("columns", {})
    if not columns:
        default["content_hash"] = amh_hash(default)
        return default, []
    try:
        validate(row := default | columns)
    except (InvalidRecord, TypeError):
        return default | {"content_hash": amh_hash(default)}, ["columns"]
    tier = row["source_tier"]
    row.update({name: default[name] for name in _contradicted(record, row)})
    right_hash, dropped = amh_hash(row), []
    # `proven` is the hash and the tier at the time when the proof and the hash were kept.
    is_unchanged = kept.get("proven") == [right_hash, default["source_tier"]]
    if is_unchanged and "content_hash" in columns:
        row["source_tier"] = tier  # The row is written as it was read, wrong hash included.
    else:
        row["content_hash"] = right_hash
    if row["trust_proof"] and not is_unchanged:
        row["trust_proof"] = None
        dropped.append("trust_proof")
    return row, dropped


def _contradicted(record: Record, row: Row) -> list[str]:
    """The columns of `row` that contradict the record."""
    labels = _labels(row)
    agrees = {
        "memory_id": False,
        "content_value": row["content_value"] == record.fact_text,
        "namespace": row["namespace"] == record.namespace,
        "status": labels["status"] == status_of(record),
        "source_tier": labels["trust"] == trust_of(record),
        "valid_until": parse_instant(row["valid_until"]) == expiry_of(record),
    }
    return [name for name, is_right in agrees.items() if not is_right]


def _text_of(record: Record) -> str:
    return record.fact_text or record.fact_summary or record.identifier or record.id


def _created_at(record: Record) -> str:
    """AMH sorts this column as text, so a time from elsewhere is put in its form."""
    if record.created_at and record.pack.get("format") == "amh":
        return record.created_at
    created = parse_instant(record.created_at)
    return _amh_time(created) if created else _NO_TIME


def _amh_time(instant: datetime) -> str:
    return instant.isoformat(timespec="milliseconds").replace("+00:00", "Z")
