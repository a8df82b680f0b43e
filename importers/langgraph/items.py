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


def to_record(row: Any, origin: str) -> Record:
    """`row` has the columns of `store`, with its value decoded. Raises `InvalidRecord`."""
    prefix, key, value, created, updated, expires, ttl_minutes = row
    if type(value) is not dict or (expires and not parse_instant(expires)):
        raise InvalidRecord("needs a JSON object, and a time if it expires")
    text, text_key = _text_of(value)
    (fields := value.copy()).pop(text_key.partition(".")[0] or None, None)
    native = {"prefix": prefix, "key": key, "text_key": text_key, "ttl_minutes": ttl_minutes}
    native |= {"reserved": {"pack": fields.pop("pack")}} if "pack" in value else {}
    record = Record(id=derive_id(origin, prefix, key), identifier=f"{prefix}/{key}")
    record.namespace, record.fact_text, record.source = prefix, text, NAME
    record.created_at, record.updated_at, record.metadata = _iso(created), _iso(updated), fields
    annotate(record, format=NAME, origin=origin, role="memory", audience="private", native=native)
    return annotate(record, expires_at=_iso(expires) or "") if expires else record


def to_row(record: Record, template: str, now: datetime, *, is_chosen: bool) -> tuple[Any, ...]:
    """The columns of `store`, and then the ledger's. Only a chosen template moves an item."""
    value, native = _value_and_native(record)
    if native:
        prefix = template.replace("{namespace}", native.prefix) if is_chosen else native.prefix
        key = native.key
    else:
        label = record.namespace.replace("%", "%25").replace(".", "%2E").replace("\0", "%00")
        prefix = template.replace("{namespace}", label or "default")
        prefix = f"%6C{prefix[1:]}" if prefix.partition(".")[0] == NAME else prefix
        if not _is_uuid(key := record.id):  # LangMem's tools change and delete no other keys.
            key = derive_id(key)
            key = f"{key[:8]}-{key[8:12]}-{key[12:16]}-{key[16:20]}-{key[20:]}"
    created, updated = (t and parse_instant(t) for t in (record.created_at, record.updated_at))
    instants = created or updated or now, updated or created or now, expiry_of(record)
    times = [t and t.isoformat(" ")[:-6] for t in instants]  # LangGraph compares them as text.
    text, entry = to_json(value), to_json(carry(record, _text_of(value)[0])).decode()
    note = template, record.id, record.pack.get("origin", ""), audience_of(record), checksum(text)
    return prefix, key, text.decode(), *times, native and native.ttl_minutes, *note, entry


def restored(entry: str, item: Record, value: Any) -> Record:
    """The record that was exported as `item`, with the edits that were made in LangGraph since."""
    written, native = _value_and_native(record := restore(stored_json(entry), item.fact_text))
    if value != written:
        edits = {k: v for k, v in item.metadata.items() if k != "pack" and v != written.get(k)}
        record.metadata = item.metadata if native else record.metadata | edits
        record.updated_at = item.updated_at
        annotate(record, audience="private", trust="")  # What was added may be one user's.
    if (expiry := item.pack.get("expires_at")) and expiry_of(item) != expiry_of(record):
        annotate(record, expires_at=expiry)
    return record


def _value_and_native(record: Record) -> tuple[dict[str, Any], Native | None]:
    """A record from elsewhere takes the one shape that all of LangMem's tools accept."""
    native = read_native(record, Native) if record.source == NAME else None
    labels = {"title": record.pack.get("title"), "tags": record.tags, "kind": "Memory"}
    value, text = record.metadata.copy(), record.fact_text or record.fact_summary
    value.pop("pack", None)
    value |= native.reserved if native else {key: one for key, one in labels.items() if one}
    if not native or native.text_key == _NESTED:
        value["content"] = {"content": text}
    elif native.text_key or _text_of(value) != (text, ""):
        value[native.text_key or "text"] = text
    return value, native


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
    if time and len(time) == 19:  # As SQLite's clock spells nearly all, and far quicker.
        return time.replace(" ", "T") + "Z"
    return format_instant(instant) if (instant := parse_instant(time)) else time
