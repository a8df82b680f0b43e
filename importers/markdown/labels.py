"""Who may see a page, whether it is live and how far it is trusted, by its frontmatter."""

import re
from typing import Any

from hotmem_pack.lifecycle import AUDIENCES
from hotmem_pack.record import Audience, Status, Trust

AUDIENCE_KEYS = frozenset(
    spelling
    for key in ("audience", "visibility", "private")
    for spelling in (key, key.title(), key.upper())
)
_AUDIENCES: dict[str, Audience] = {
    **dict.fromkeys(("private", "personal", "secret", "confidential", "restricted"), "private"),
    **dict.fromkeys(("team", "internal", "shared"), "team"),
    "public": "public",
}
# Many wikis say under `audience` whom a page is written for, which restricts nobody.
_is_readership = re.compile(
    r"all|any(one)?|every(one|body)|general|(non-)?technical|intermediate|advanced"
    r"|(beginner|newcomer|expert|student|reader|(end[ -])?user|customer|developer|dev|engineer"
    r"|contributor|maintainer|operator|analyst|researcher|designer|human|agent|llm)s?"
).fullmatch
_STATUSES: dict[str, Status] = {
    "draft": "draft",
    "superseded": "superseded",
    "expired": "expired",
    **dict.fromkeys(("deprecated", "obsolete", "archived"), "deprecated"),
    **dict.fromkeys(("revoked", "retracted"), "revoked"),
}


def stated_audience(fields: dict[str, Any]) -> tuple[Audience | None, bool]:
    """The narrowest audience that the page states, and whether it is private for being unclear."""
    if AUDIENCE_KEYS.isdisjoint(fields):
        return None, False
    stated: list[Audience] = []
    unclear: set[str] = set()
    for key in AUDIENCE_KEYS.intersection(fields):
        name = key.lower()
        for word in _words(fields[key]):
            if name == "private":
                stated += [] if word in ("false", "no", "off", "0") else ["private"]
            elif word in _AUDIENCES:
                stated.append(_AUDIENCES[word])
            elif name == "visibility" or not _is_readership(word):
                unclear.add(name)
    # Beside a clear `visibility`, any other `audience` is a readership.
    if "visibility" in unclear or (unclear and not _words(fields.get("visibility"))):
        return "private", "private" not in stated
    return min(stated, key=AUDIENCES.index, default=None), False


def _words(value: Any) -> list[str]:
    items = value if type(value) is list else [value]
    words = (word for item in items if item is not None for word in str(item).split(","))
    return [word.strip().lower() for word in words if word.strip()]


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
    if "verified" not in fields or not (events := verifications(fields)):
        return "unverified"
    return "human" if any(event["by"].startswith("human:") for event in events) else "machine"
