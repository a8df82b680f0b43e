"""What a page means beyond the plain values of its frontmatter.

It is given as fields that take the place of the page's own. The record keeps them in
`native.implied`, by which a writer can tell that the page's file still says what the record does.
If they follow from another file, the key `by` has its path.
"""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal

from hotmem_pack.lifecycle import SUPERSEDED_BY, parse_instant, stated_audience
from hotmem_pack.record import AUDIENCE_KEYS
from hotmem_pack.source import Source, UnclearTime, iso_time

from ..syntax.fields import (
    CREATED_KEYS,
    LIMIT_KEYS,
    UPDATED_KEYS,
    as_tags,
    as_text,
    is_absent,
    stated_limit,
)
from ..syntax.tags import inline_tags, listed, properties, with_tags

# Whose rules apply: a vault's, those of OKF up to 0.2 or from 0.3 on, or only the common ones.
Dialect = Literal["", "vault", "okf", "okf-0.3"]
OKF_STATUSES = ("draft", "stable", "deprecated")
_TIME_KEYS = frozenset({*CREATED_KEYS, *UPDATED_KEYS, *LIMIT_KEYS})
_PROPERTY_KEYS = _TIME_KEYS | {"title", "type", "status", "description", SUPERSEDED_BY}
# The keys of Dendron, Hugo and Obsidian's plug-ins, with the usual key for each.
_SYNONYMS = {
    "desc": "description",
    "expirydate": "expires_at",
    **dict.fromkeys(("date_created", "creation_date"), "created"),
    **dict.fromkeys(("date_modified", "modification_date", "lastmod"), "modified"),
    **dict.fromkeys(("last_modified", "last_updated"), "modified"),
}
_RESULTS = {"expires_at": "counts as expired", "stale_after": "counts as stale"}


def implied_fields(
    source: Source, fields: dict[str, Any], body: str, dialect: Dialect
) -> dict[str, Any]:
    implied: dict[str, Any] = {}
    if dialect == "vault":
        implied = _of_vault(source, fields, body)
    elif dialect == "okf-0.3":
        implied = _of_okf(source, fields)
    stated = fields | implied if implied else fields
    for key in _TIME_KEYS.intersection(stated):
        if not parse_instant(value := stated[key]):
            implied.pop(key, None)
            if not is_absent(value) and (time := _time(source, key, value)):
                implied[key] = time
    return implied


@lru_cache(maxsize=1024)
def _usual_key(key: str) -> str | None:
    plain = re.sub(r"[ -]", "_", key.lower())
    return plain if plain in _PROPERTY_KEYS else _SYNONYMS.get(plain)


def _of_vault(source: Source, fields: dict[str, Any], body: str) -> dict[str, Any]:
    written, implied = properties(body), dict[str, Any]()
    for key, value in (written | fields if written else fields).items():
        if (usual := _usual_key(key)) and usual not in fields and value:
            implied[usual] = value
    if fields.get("draft") is True and "status" not in fields:
        implied["status"] = "draft"
    labels = {key: written[key].lstrip("#") for key in written.keys() & AUDIENCE_KEYS}
    if labels and (found := stated_audience(labels))[0] == "private":
        implied["private"] = True
        if found[1]:
            source.warn("unclear-audience", "its audience is unclear, so the page is private")
    others = [*written.get("tags", ()), *inline_tags(body)]
    stated = as_tags(fields["tags"]) if "tags" in fields else []
    if others or any(tag[0] in "#[" for tag in stated):
        bare = (one for tag in stated for one in (listed(tag) if tag[0] in "#[" else [tag]))
        if (joined := with_tags([], [*bare, *others])) != stated:
            implied["tags"] = joined
    return implied


def _of_okf(source: Source, fields: dict[str, Any]) -> dict[str, Any]:
    implied: dict[str, Any] = {}
    if type(tag := fields.get("tags")) is str and "," in tag:
        implied = {"tags": [tag], "by": "index.md"}
    status = fields.get("status")
    if status not in (None, "", []) and as_text(status).lower() not in OKF_STATUSES:
        message = "its status is not draft, stable or deprecated, so by OKF 0.3 it is not current"
        source.warn("unknown-status", message)
        implied |= {"status": "deprecated", "by": "index.md"}
    return implied


def _time(source: Source, key: str, value: Any) -> str:
    """A limit that cannot be read stays as written, and has then passed."""
    match value:
        case [[str(day)]]:  # Unquoted, `[[2026-01-02]]` is a list in a list.
            value = day
    try:
        return iso_time(value)
    except UnclearTime as error:
        message = f"{key}: {str(value)[:100]} {error}"
    with suppress(UnclearTime):
        earlier = min(iso_time(value, day_first=order) for order in (True, False))
        result = f"it is taken for {earlier}" if key in LIMIT_KEYS else "it is not used"
        source.warn("unclear-time", f"{message}. Until then {result}")
        return earlier if key in LIMIT_KEYS else ""
    if key in LIMIT_KEYS:
        source.warn("unclear-time", f"{message}. Until then the page {_RESULTS[key]}")
        return stated_limit({key: value}, key)
    source.lint("unclear-time", message)
    return ""
