"""Converting between a record and a payload, the flat object in which Mem0 keeps a memory."""

import re
from datetime import UTC, date, datetime, time, timedelta
from hashlib import md5
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from hotmem_pack.carry import Replacement, carry, unwrap
from hotmem_pack.errors import InvalidRecord
from hotmem_pack.lifecycle import annotate, expiry_of, format_instant, parse_instant
from hotmem_pack.record import Record, content_hash, derive_id, to_json

from . import NAME

Payload = dict[str, Any]
CARRIED = "hotmem"
EXPIRY = "expiration_date"
DEFAULT_USER = "default"
# The keys that scope a memory, each with the prefix of the namespace that it gives.
OWNERS = {"user_id": "", "agent_id": "agent:", "run_id": "run:"}
NATIVE_KEYS = (*OWNERS, "actor_id", "role", "attributed_to")
# Mem0 sets these itself.
DERIVED_KEYS = frozenset({"hash", "created_at", "updated_at", "text_lemmatized"})
_RESERVED = DERIVED_KEYS | {"data", "pack", CARRIED, EXPIRY, *NATIVE_KEYS}
_JAVASCRIPT_KEYS = {
    "createdAt": "created_at",
    "updatedAt": "updated_at",
    "attributedTo": "attributed_to",
    "textLemmatized": "text_lemmatized",
    "expirationDate": EXPIRY,
    "userId": "user_id",
    "agentId": "agent_id",
    "runId": "run_id",
}
_DAY = timedelta(days=1)


class Carried(msgspec.Struct, omit_defaults=True):
    """`carry`'s envelope and our additions. Kept as JSON text, as some stores take no objects."""

    record: dict[str, Any]
    hash: str = ""  # Version 1 had this and `is_summary` in place of `body` and `undo`.
    is_summary: bool = False
    for_user: str | None = None  # From `--set user_id`.
    body: str = ""
    undo: list[Replacement] = []


def text_hash(text: str) -> str:
    return md5(text.encode(errors="replace"), usedforsecurity=False).hexdigest()


def from_javascript(payload: Payload) -> Payload:
    """With the Python edition's keys."""
    names = {old: new for old, new in _JAVASCRIPT_KEYS.items() if new not in payload}
    return {names.get(key, key): value for key, value in payload.items()}


def carried_in(payload: Payload) -> Carried | None:
    if type(text := payload.get(CARRIED)) is not str:
        return None
    try:
        return msgspec.json.decode(text, type=Carried)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def to_record(memory_id: str, payload: Payload, origin: str, namespace: str) -> Record:
    """`namespace` is for a memory with no owner. Raises `InvalidRecord`."""
    text = payload.get("data")
    if type(text) is not str or not text:
        raise InvalidRecord(f"memory {memory_id} has no text")
    native = {key: payload[key] for key in NATIVE_KEYS if payload.get(key) is not None}
    owner = _owner(native)
    record = Record(
        id=memory_id,
        identifier=owner or NAME,
        namespace=owner or namespace,
        fact_text=text,
        source=NAME,
        created_at=_text(payload.get("created_at")),
        updated_at=_text(payload.get("updated_at")),
        metadata=_custom(payload),
    )
    expires_at = _expires_at(payload.get(EXPIRY))
    # The user's own values under keys that we reserve are kept as native data.
    is_users = {"pack": True, CARRIED: not carried_in(payload), EXPIRY: not expires_at}
    native |= {k: payload[k] for k in is_users if is_users[k] and payload.get(k) is not None}
    annotate(record, format=NAME, origin=origin, role="memory", audience="private", native=native)
    return annotate(record, expires_at=expires_at) if expires_at else record


def restored(carried: Carried, payload: Payload) -> Record:
    """The record that was exported, with the edits made in Mem0 since. Raises `InvalidRecord`."""
    text = payload["data"]
    envelope = {"record": carried.record, "body": carried.body, "undo": carried.undo}
    is_edited = carried.hash not in ("", text_hash(text))
    record, is_edited = unwrap(
        envelope, "" if carried.is_summary and not is_edited else text, is_edited
    )
    is_same_metadata = to_json(_custom(payload)) == to_json(_custom(record.metadata))
    is_same_expiry = payload.get(EXPIRY) == _expiration_date(record)
    if not is_edited and is_same_metadata and is_same_expiry:
        return record
    record.updated_at = _text(payload.get("updated_at"))
    record.content_hash = content_hash(record)
    if not is_same_metadata:
        reserved = {key: record.metadata[key] for key in record.metadata.keys() & _RESERVED}
        record.metadata = _custom(payload) | reserved
    if not is_same_expiry:
        annotate(record, expires_at=_expires_at(payload.get(EXPIRY)))
    # What was added in Mem0 is one user's, and nobody has verified it.
    return annotate(record, audience="private", trust="")


def to_payload(record: Record, user_id: str | None) -> Payload:
    """`user_id` is for a record that had no owner in Mem0."""
    native = record.pack.get("native", {}) if record.pack.get("format") == NAME else {}
    payload = _custom(record.metadata)
    payload |= {key: str(native[key]) for key in NATIVE_KEYS if native.get(key)}
    if "pack" in native:
        payload["pack"] = native["pack"]
    owner = _owner(native)
    if owner != record.namespace or not owner:
        payload["user_id"] = (not owner and user_id) or record.namespace or DEFAULT_USER
    for key in OWNERS.keys() & payload.keys():
        payload[key] = re.sub(r"\s", lambda space: quote(space[0]), payload[key])
    # Mem0 skips a message from "system", and needs some role.
    if payload.get("role", "system") == "system":
        payload["role"] = "user"
    if parse_instant(record.created_at):
        payload["created_at"] = record.created_at
    if last_day := _expiration_date(record):
        payload[EXPIRY] = last_day
    payload["data"] = text = record.fact_text or record.fact_summary or ""
    envelope = carry(replace(record, embedding=None), text)
    carried = Carried(**envelope, for_user=None if owner else user_id)
    payload[CARRIED] = to_json(carried).decode()
    return payload


def version_of(payload: Payload) -> str:
    """An id for a result of `to_payload`. Ledgers store it, so it is computed as in version 1."""
    own = msgspec.json.decode(payload[CARRIED], type=Carried)
    first = Carried(own.record, text_hash(payload["data"]), bool(own.undo), own.for_user)
    return derive_id(to_json(first).decode())


def is_same_version(stored: Payload, new: Payload) -> bool:
    """Whether a memory was made from the same record, whatever was done to it in Mem0 since."""
    return stored[CARRIED] == new[CARRIED] or derive_id(stored[CARRIED]) == version_of(new)


def _owner(native: Payload) -> str:
    return next((f"{prefix}{native[key]}" for key, prefix in OWNERS.items() if native.get(key)), "")


def _custom(values: Payload) -> Payload:
    return {key: value for key, value in values.items() if key not in _RESERVED}


def _text(value: Any) -> str | None:
    return None if value is None else str(value)


def _expires_at(value: Any) -> str:
    """A memory is live through the day that is named, in UTC."""
    try:
        return format_instant(datetime.combine(date.fromisoformat(value), time(), UTC) + _DAY)
    except OverflowError:
        return format_instant(datetime.max.replace(tzinfo=UTC))
    except (TypeError, ValueError):
        instant = parse_instant(value)
        return format_instant(instant) if instant else ""


def _expiration_date(record: Record) -> str | None:
    """The last whole day on which the record is live, so that Mem0 never shows it expired."""
    expiry = expiry_of(record)
    if expiry is None:
        return None
    day = expiry.date()
    return (day if expiry.time() == time.max or day == date.min else day - _DAY).isoformat()
