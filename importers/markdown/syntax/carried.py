"""The frontmatter of a page that carries a record.

It shows the record in fields that are valid OKF. One more key, `hotmem`, holds the rest.
"""

from typing import Any

import msgspec

from hotmem_pack.carry import Replacement
from hotmem_pack.errors import InvalidRecord
from hotmem_pack.lifecycle import (
    TRUST_TIERS,
    audience_of,
    expiry_of,
    format_instant,
    parse_instant,
    stale_after,
    stated_audience,
    status_of,
    trust_of,
)
from hotmem_pack.record import AUDIENCE_KEYS, Record, to_json

from .fields import as_tags, as_text, claimed_trust, stated_status, updated_at
from .frontmatter import CARRY_KEY

_MAX_SHOWN_CHARS = 2000
_MAX_SHOWN_TAGS = 200
_MAX_SHOWN_BYTES = 1 << 17


class Carried(msgspec.Struct, omit_defaults=True):
    """The value of the `hotmem` key: the envelope, and what is particular to a page."""

    record: dict[str, Any]
    path: str  # Where the page was written: the same record at another path is a copy.
    body: str  # Checksums of what the page showed, to tell whether it was edited.
    fields: str
    undo: list[Replacement] = []  # The changes that turn the body back into the record's text.
    padded: bool = False  # Whether a final line break was added.
    expired: bool = False
    okf: bool = False  # Whether it shows only what OKF 0.3 allows.
    paths: dict[str, str] = {}  # The paths that its fields show in place of the record's.
    file: str = ""  # The name of the record's attachment, in the same folder.


_decode = msgspec.json.Decoder(Carried).decode


def carried_in(value: Any) -> Carried | None:
    """What a page's `hotmem` key carries, if it is ours. Raises `InvalidRecord`."""
    if type(value) is not str or not value.startswith("{"):
        return None
    try:
        return _decode(value)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidRecord(str(error)) from None


def shown_title(record: Record) -> str:
    return _line(record.pack.get("title") or record.identifier or record.id)


def _line(text: str) -> str:
    return text[:_MAX_SHOWN_CHARS].strip()


def shown_fields(record: Record, is_expired: bool = False, is_okf: bool = False) -> dict[str, Any]:
    """The frontmatter that says, to any reader, what the record now says."""
    info, status, expiry = record.pack, status_of(record), expiry_of(record)
    own = record.metadata.get("frontmatter") if info else None
    own = own if type(own) is dict and len(to_json(own)) <= _MAX_SHOWN_BYTES else {}
    role = info.get("role", "file" if record.memory_type == "file" else "memory")
    stale = [limit for limit in (stale_after(record), expiry) if limit]
    if status != "active" or is_expired:
        label = "draft" if status == "draft" and not is_expired else "deprecated"
    else:
        label = own.get("status", "") if stated_status(own) == "active" else ""
        label = "" if is_okf and label != "stable" else label  # Any other would hide the page.
    fields: dict[str, Any] = {
        "type": _line(info.get("kind", "")) or _line(role).title() or "Memory",
        "title": shown_title(record),
        "description": _line(record.fact_summary or ""),
        "tags": [_line(tag) for tag in as_tags(record.tags[:_MAX_SHOWN_TAGS])],
        "status": label,
        "stale_after": format_instant(min(stale)) if stale else "",
        "expires_at": format_instant(expiry) if expiry else "",
    }
    others = {key: own[key] for key in sorted(own) if key not in fields and key != CARRY_KEY}
    if (stated_audience(own)[0] or "team") != audience_of(record):
        others = {key: value for key, value in others.items() if key not in AUDIENCE_KEYS}
        fields["visibility"] = audience_of(record)
    if TRUST_TIERS.index(claimed_trust(own)) > TRUST_TIERS.index(trust_of(record)):
        del others["verified"]
    if sources := others.get("sources"):
        entries = sources if type(sources) is list else [sources]
        others["sources"] = [s if type(s) is dict else {"resource": as_text(s)} for s in entries]
    if not updated_at(own) and (instant := parse_instant(record.updated_at or record.created_at)):
        others["timestamp"] = format_instant(instant)
    return {key: value for key, value in fields.items() if value} | others
