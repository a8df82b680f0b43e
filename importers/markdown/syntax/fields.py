"""The values of a page's frontmatter, as text, tags, times, a status and a trust tier."""

import re
from typing import Any

from hotmem_pack.lifecycle import parse_instant
from hotmem_pack.record import Status, Trust

CREATED_KEYS = ("created", "created_at", "date")
LIMIT_KEYS = ("stale_after", "expires_at")
UPDATED_KEYS = ("timestamp", "updated", "updated_at", "modified")
_STATUSES: dict[str, Status] = {
    "draft": "draft",
    "superseded": "superseded",
    "expired": "expired",
    **dict.fromkeys(("deprecated", "obsolete", "archived"), "deprecated"),
    **dict.fromkeys(("revoked", "retracted"), "revoked"),
}


def as_text(value: Any) -> str:
    if type(value) is str:
        return value.strip()
    if value is None or type(value) is dict:
        return ""
    if type(value) is list:
        return ", ".join(filter(None, map(as_text, value)))
    return str(value).lower() if type(value) is bool else str(value)


def is_absent(value: Any) -> bool:
    """Whether a time's value says that there is none."""
    words = ("", "never", "none", "null", "~", "no", "false", "n/a", "-")
    return not value or (type(value) is str and value.strip().lower() in words)


def as_tags(value: Any) -> list[str]:
    items = value.split(",") if type(value) is str else value if type(value) is list else [value]
    return list(filter(None, map(as_text, items)))


def first_instant(fields: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    for key in keys:
        if key in fields and parse_instant(fields[key]):
            return as_text(fields[key])
    return None


def stated_limit(fields: dict[str, Any], key: str) -> str:
    """One of `LIMIT_KEYS`. If it cannot be read it stays as written, and has then passed."""
    return "" if is_absent(value := fields.get(key)) else as_text(value)[:100] or "?"


def updated_at(fields: dict[str, Any]) -> str | None:
    generated = fields.get("generated")
    stated = first_instant(generated, ("at",)) if type(generated) is dict else None
    return stated or first_instant(fields, UPDATED_KEYS)


def stated_status(fields: dict[str, Any]) -> Status:
    if "status" not in fields:
        return "active"
    words = re.findall(r"\w+", str(fields["status"]).lower()[:100])
    return _STATUSES.get(words[0], "active") if words else "active"


def verifications(fields: dict[str, Any]) -> list[dict[str, Any]]:
    stated = fields.get("verified")
    events = stated if type(stated) is list else [stated]
    return [event for event in events if type(event) is dict and type(event.get("by")) is str]


def stated_trust(fields: dict[str, Any]) -> Trust:
    """By OKF 0.3, a review counts only if it has a time, and the page was not written after it."""
    if "verified" not in fields:
        return "unverified"
    generated = fields.get("generated")
    written = generated.get("at") if type(generated) is dict else None
    since = parse_instant(written)
    reviewers = [
        event["by"]
        for event in verifications(fields)
        if (at := parse_instant(event.get("at"))) and (not written or (since and at >= since))
    ]
    return _tier(reviewers)


def claimed_trust(fields: dict[str, Any]) -> Trust:
    """What a reader would see that counts every review, as OKF 0.2 has it."""
    return _tier([event["by"] for event in verifications(fields)])


def _tier(reviewers: list[str]) -> Trust:
    if not reviewers:
        return "unverified"
    return "human" if any(name.startswith("human:") for name in reviewers) else "machine"
