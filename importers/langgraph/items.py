"""Converting between a record and an item, which is any JSON object under a prefix and a key."""

import re
from datetime import datetime
from typing import Any

from msgspec import Struct

from hotmem_pack.carry import carry, checksum, restore
from hotmem_pack.errors import InvalidRecord
from hotmem_pack.lifecycle import annotate, audience_of, expiry_of, format_instant, parse_instant
from hotmem_pack.record import Record, derive_id, read_native, stored_json, to_json

from . import NAME

LEDGER = "hotmem_exports"  # Our table: for each item that we wrote, the rest of its record.
_TEXT_KEYS = ("content", "text", "memory", "data", "page_content")
_NESTED = "content.content"  # As LangMem's manager keeps a text.
_is_uuid = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").fullmatch


class Native(Struct):
    prefix: str
    key: str
    text_key: str = ""  # With none, the text is made from the whole value.
    ttl_minutes: float | None = None
    reserved: dict[str, Any] = {}


def to_record(row: Any, origin: str, scope: str) -> Record:
    """`row` has the columns of `store`, with its value decoded. Raises `InvalidRecord`."""
    prefix, key, value, created, updated, expires, ttl_minutes = row
    if type(value) is not dict or (expires and not parse_instant(expires)):
        raise InvalidRecord("needs a JSON object, and a time if it expires")
    text, text_key = _text_of(value)
    taken = "pack", text_key.partition(".")[0] or None
    fields = {name: field for name, field in value.items() if name not in taken}
    native = {"prefix": prefix, "key": key, "text_key": text_key, "ttl_minutes": ttl_minutes}
    native |= {"reserved": {"pack": value["pack"]}} if "pack" in value else {}
    record = Record(id=derive_id(NAME, scope, prefix, key), identifier=f"{prefix}/{key}")
    record.namespace, record.fact_text, record.source = prefix, text, NAME
    record.created_at, record.updated_at, record.metadata = _iso(created), _iso(updated), fields
    annotate(record, format=NAME, origin=origin, role="memory", audience="private", native=native)
    return annotate(record, expires_at=_iso(expires) or "") if expires else record


def to_row(record: Record, template: str, now: datetime) -> tuple[Any, ...]:
    """The columns of `store`, and then the ledger's."""
    if native := _native(record):
        prefix, key = native.prefix, native.key
    else:
        label = record.namespace.replace("%", "%25").replace(".", "%2E").replace("\0", "%00")
        prefix = template.replace("{namespace}", label or "default")
        prefix = f"%6C{prefix[1:]}" if prefix.partition(".")[0] == NAME else prefix
        if not _is_uuid(key := record.id):  # LangMem's tools change and delete no other keys.
            key = derive_id(key)
            key = f"{key[:8]}-{key[8:12]}-{key[12:16]}-{key[16:20]}-{key[20:]}"
    value, created = _value(record, native), parse_instant(record.created_at)
    updated = parse_instant(record.updated_at) or created or now
    # Spelled as SQLite's clock is, since LangGraph compares times as text.
    times = [t and t.isoformat(" ")[:-6] for t in (created or updated, updated, expiry_of(record))]
    text, entry = to_json(value), to_json(carry(record, _text_of(value)[0])).decode()
    note = template, record.id, record.pack.get("origin", ""), audience_of(record), checksum(text)
    return prefix, key, text.decode(), *times, native and native.ttl_minutes, *note, entry


def restored(entry: str, item: Record, value: Any) -> Record:
    """The record that was exported as `item`, with the edits that were made in LangGraph since."""
    record = restore(stored_json(entry), item.fact_text)
    if value != (written := _value(record, native := _native(record))):
        edits = {k: v for k, v in item.metadata.items() if k != "pack" and v != written.get(k)}
        record.metadata = item.metadata if native else record.metadata | edits
        record.updated_at = item.updated_at
        annotate(record, audience="private", trust="")  # What was added may be one user's.
    is_moved = (expiry := item.pack.get("expires_at")) and expiry_of(item) != expiry_of(record)
    return annotate(record, expires_at=expiry) if expiry and is_moved else record


def _native(record: Record) -> Native | None:
    return read_native(record, Native) if record.pack.get("format") == NAME else None


def _value(record: Record, native: Native | None) -> dict[str, Any]:
    """A record from elsewhere takes the one shape that all of LangMem's tools accept."""
    value = {key: field for key, field in record.metadata.items() if key != "pack"}
    text = record.fact_text or record.fact_summary
    if native is None:
        labels = {"title": record.pack.get("title"), "tags": record.tags, "kind": "Memory"}
        value |= {key: label for key, label in labels.items() if label}
    if native is None or native.text_key == _NESTED:
        return value | (native.reserved if native else {}) | {"content": {"content": text}}
    is_made = (text, "") == _text_of(value := value | native.reserved) and not native.text_key
    return value if is_made else value | {native.text_key or "text": text}


def _text_of(value: dict[str, Any]) -> tuple[str, str]:
    """The text and its key; or else a line for each field, so that all can be searched."""
    inner = value["content"] if type(value.get("content")) is dict else {}
    if len(inner) == 1 and type(text := inner.get("content")) is str and text:
        return text, _NESTED
    for key in _TEXT_KEYS:
        if type(text := value.get(key)) is str and text:
            return text, key
    fields = (inner or value).items()
    lines = (f"{k}: {v if type(v) is str else to_json(v).decode()}" for k, v in fields)
    return "\n".join(sorted(lines)) or "{}", ""


def _iso(time: str | None) -> str | None:
    return format_instant(instant) if (instant := parse_instant(time)) else time
