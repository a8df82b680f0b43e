"""The parts of a UMP record that we act on, and what they mean in our terms."""

import re
from base64 import b32encode
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import msgspec
from blake3 import blake3

from hotmem_pack.errors import InvalidRecord
from hotmem_pack.lifecycle import format_instant, parse_instant

Document = dict[str, Any]

KINDS = ("semantic", "episodic", "procedural", "working", "identity")
AUDIENCE_BY_VISIBILITY = {"private": "private", "shared": "team", "public": "public"}
_STATUSES = {None: "active", "active": "active", "candidate": "draft", "tombstoned": "revoked"}
_is_id = re.compile(r"urn:ump:[a-z2-7]+").fullmatch
_DURATION = re.compile(
    "P(?=.)(?:#Y)?(?:#M)?(?:#W)?(?:#D)?(?:T(?=.)(?:#H)?(?:#M)?(?:#S)?)?".replace(
        "#", r"(\d{1,12}(?:\.\d+)?)"
    )
)
_DAY = 86400
_SECONDS_BY_UNIT = (365 * _DAY, 30 * _DAY, 7 * _DAY, _DAY, 3600, 60, 1)


class Body(msgspec.Struct, gc=False):
    text: str = ""
    structured: dict[str, Any] | None = None


class Scope(msgspec.Struct, gc=False):
    owner: str = ""
    visibility: Any = None
    project: str | None = None


class Time(msgspec.Struct, gc=False):
    created: str | None = None
    valid_from: str | None = None
    valid_to: str | None = None


class Lifecycle(msgspec.Struct, gc=False):
    status: str | None = None
    salience: float | None = None


class Relation(msgspec.Struct, gc=False):
    type: str = ""
    target: str = ""


class Consent(msgspec.Struct, gc=False):
    retention: str | None = None
    exportable: bool | None = None
    redact: list[str] | None = None


class Fields(msgspec.Struct, gc=False):
    """Most are optional here, since redaction may have removed any of them."""

    id: str
    kind: str = ""
    body: Body = msgspec.field(default_factory=Body)
    scope: Scope = msgspec.field(default_factory=Scope)
    time: Time = msgspec.field(default_factory=Time)
    lifecycle: Lifecycle | None = None
    supersedes: list[str] | None = None
    superseded_by: list[str] | None = None
    relations: list[Relation] | None = None
    consent: Consent | None = None


class Labels(NamedTuple):
    """Whether a record is live, and for whom."""

    status: str
    audience: str
    expires_at: str


def fields_of(document: Any) -> Fields:
    try:
        fields = msgspec.convert(document, Fields)
    except msgspec.ValidationError as error:
        raise InvalidRecord(f"not a UMP record: {error}") from error
    if not fields.id:
        raise InvalidRecord("the record has no id")
    return fields


def labels_of(fields: Fields) -> Labels:
    status = _STATUSES.get(fields.lifecycle.status if fields.lifecycle else None, "deprecated")
    if fields.superseded_by and status in ("active", "draft"):
        status = "superseded"
    audience = AUDIENCE_BY_VISIBILITY.get(str(fields.scope.visibility), "private")
    ends = [_instant(fields.time.valid_to, "valid_to")] if fields.time.valid_to else []
    if fields.consent and fields.consent.retention:
        ends += _end_of_retention(fields.time.created, fields.consent.retention)
    return Labels(status, audience, format_instant(min(ends)) if ends else "")


def _instant(text: str | None, name: str) -> datetime:
    if instant := parse_instant(text):
        return instant
    raise InvalidRecord(f"time.{name} is {text!r}; write it like 2026-05-01T08:00:00Z")


def _end_of_retention(created: str | None, retention: str) -> list[datetime]:
    if not (match := _DURATION.fullmatch(retention)):
        raise InvalidRecord(f"consent.retention is {retention!r}; write it like P90D")
    amounts = zip(match.groups("0"), _SECONDS_BY_UNIT, strict=True)
    seconds = sum(float(amount) * unit for amount, unit in amounts)
    try:
        return [_instant(created, "created") + timedelta(seconds=seconds)]
    except OverflowError:
        return []


def base32(data: bytes) -> str:
    return b32encode(data).decode().rstrip("=").lower()


def ump_id(name: str) -> str:
    """The name itself if it is a UMP id, and otherwise one that is derived from it."""
    return name if _is_id(name) else "urn:ump:" + base32(blake3(name.encode()).digest(16))


def ump_time(instant: datetime) -> str:
    """The SDK refuses more than three fractional digits."""
    return instant.isoformat(timespec="milliseconds").replace("+00:00", "Z")
