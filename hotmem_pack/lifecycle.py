"""Whether a record is live, how far it is trusted, and who may see it."""

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from itertools import chain
from math import ceil
from operator import attrgetter
from typing import Any, Unpack, cast

import msgspec

from .errors import UsageError
from .record import (
    AUDIENCE_KEYS,
    AUDIENCES,
    HASH_DIM,
    Audience,
    PackInfo,
    Record,
    Status,
    Trust,
    content_hash,
    is_sha256,
)

HIDDEN_STATUSES = frozenset({"deprecated", "superseded", "revoked", "expired"})
# The relations of links to a copy's original, and to the record that replaces a deprecated one.
COPY_OF, SUPERSEDED_BY = "copy_of", "superseded_by"
# From the lowest to the highest.
TRUST_TIERS: tuple[Trust, ...] = ("unverified", "machine", "human")
_LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)
# The keys of `metadata` under which a label that is not ours may stand.
_FOREIGN_KEYS = AUDIENCE_KEYS | {"_interchange_unknown", "okf", "value"}
_has_no_foreign_key = _FOREIGN_KEYS.isdisjoint
# Of `metadata`. If so the record is plain and the team's, as most are.
has_no_labels = (_FOREIGN_KEYS | {"pack"}).isdisjoint
_metadata = attrgetter("metadata")
_WORDS: dict[str, Audience] = {
    **dict.fromkeys(("private", "personal", "secret", "confidential", "restricted"), "private"),
    **dict.fromkeys(("team", "internal", "shared"), "team"),
    "public": "public",
}
# Many wikis say under `audience` whom a page is written for, which restricts nobody.
_READERSHIP = (
    r"all|any(one)?|every(one|body)|general|(non-)?technical|intermediate|advanced"
    r"|(beginner|newcomer|expert|student|reader|(end[ -])?user|customer|developer|dev|engineer"
    r"|contributor|maintainer|operator|analyst|researcher|designer|human|agent|llm)s?"
)
_JSON_LABEL = r'"(audience|visibility|private)\\?"\s*+:\s*+\[?\s*+\\?"?(\w++)(?! )'


def parse_instant(text: Any) -> datetime | None:
    """An ISO 8601 date or time, taken as UTC if it has no zone; None for anything else."""
    try:
        instant = datetime.fromisoformat(text.strip())
        return instant.astimezone(UTC) if instant.tzinfo else instant.replace(tzinfo=UTC)
    except (AttributeError, TypeError, ValueError, OverflowError):
        return None


def format_instant(instant: datetime) -> str:
    return instant.astimezone(UTC).isoformat().replace("+00:00", "Z")


def audience_of(record: Record) -> Audience:
    """Who may see a record. Every command, index and SQL filter takes its answer from here."""
    metadata = record.metadata
    info = metadata.get("pack")
    label: Audience = info.get("audience", "team") if type(info) is dict else "team"
    if label not in AUDIENCES:
        return "private"
    if _has_no_foreign_key(metadata):
        return label
    return narrowest(label, _foreign_label(metadata)) or "private"


def any_labelled(records: Iterable[Record]) -> bool:
    """Whether any record could have labels. If not, all are plain and the team's."""
    return not has_no_labels(chain.from_iterable(map(_metadata, records)))


def _foreign_label(metadata: dict[str, Any]) -> Audience | None:
    if any(says_private(key, metadata[key]) for key in AUDIENCE_KEYS.intersection(metadata)):
        return "private"
    # Metadata that is no JSON object is kept as a `value`. A damaged one may have lost its label.
    text = metadata.get("value")
    if type(text) is str and (_is_cut_object(text) or json_says_private(text)):
        return "private"
    # A line's own top-level keys, and the frontmatter of a page that HotMem imported.
    okf = metadata.get("okf")
    places = metadata.get("_interchange_unknown"), type(okf) is dict and okf.get("frontmatter")
    return narrowest(*(stated_audience(fields)[0] for fields in places if type(fields) is dict))


def _is_cut_object(text: str) -> bool:
    try:
        return text.lstrip().startswith("{") and msgspec.json.decode(text) is None
    except (msgspec.DecodeError, RecursionError):
        return True


def audiences_within(audience: str | None) -> tuple[Audience, ...]:
    """The labels that a reader of this audience may see. None means everything."""
    if audience is None:
        return AUDIENCES
    if audience not in AUDIENCES:
        raise UsageError(f"unknown audience {audience!r}; use private, team or public")
    return AUDIENCES[AUDIENCES.index(audience) :]


def narrowest(*audiences: Audience | None) -> Audience | None:
    return min(filter(None, audiences), key=AUDIENCES.index, default=None)


def widest(*audiences: Audience) -> Audience:
    return max(audiences, key=AUDIENCES.index)


def stated_audience(fields: Mapping[str, Any]) -> tuple[Audience | None, bool]:
    """The narrowest audience that fields state, and whether it is private for being unclear."""
    if AUDIENCE_KEYS.isdisjoint(fields):
        return None, False
    stated: list[Audience] = []
    unclear: set[str] = set()
    for key in AUDIENCE_KEYS.intersection(fields):
        name = key.lower()
        for word in _words(fields[key]):
            if name == "private":
                stated += [] if word in ("false", "no", "off", "0") else ["private"]
            elif word in _WORDS:
                stated.append(_WORDS[word])
            elif name == "visibility" or not re.fullmatch(_READERSHIP, word):
                unclear.add(name)
    # Beside a clear `visibility`, any other `audience` is a readership.
    if "visibility" in unclear or (unclear and not _words(fields.get("visibility"))):
        return "private", "private" not in stated
    return narrowest(*stated), False


def says_private(key: str, value: Any) -> bool:
    """Whether a field plainly says so. This is for places where the key may mean something else."""
    # A remark may follow the word, but "personal trainers" is no label.
    words = (re.split(r"\s*+[^\w\s]", word, maxsplit=1)[0] for word in _words(value))
    if key.lower() == "private":
        return any(word in ("true", "yes", "on", "1") for word in words)
    return any(_WORDS.get(word) == "private" for word in words)


def _words(value: Any) -> list[str]:
    items = value if type(value) is list else [value]
    words = (word for item in items if item is not None for word in str(item).split(","))
    return [word.strip().lower() for word in words if word.strip()]


def json_says_private(text: str) -> bool:
    """Whether JSON, whole or damaged, has a private label at any depth."""
    return any(says_private(*found) for found in re.findall(_JSON_LABEL, text.lower()))


def needs_referrer(record: Record) -> bool:
    """Whether it is a file, but no Markdown page, with no label: only a shared record shares it."""
    info = record.pack
    is_file = info.get("role") == "asset" or (bool(info) and record.source_format == "txt")
    return is_file and "audience" not in info and record.source_format not in ("md", "markdown")


def referred_ids(record: Record) -> list[str]:
    """The records that it links to in its own words. A copy does not share its original."""
    links = record.pack.get("links", ())
    return [link.get("id") or "" for link in links if link.get("rel") != COPY_OF]


def linked_id(record: Record, rel: str) -> str | None:
    """Where the record's first link of this relation leads."""
    links = record.pack.get("links", ())
    return next((link.get("id") for link in links if link.get("rel") == rel), None)


def trust_of(record: Record) -> Trust:
    label = record.pack.get("trust")
    return label if label in TRUST_TIERS else "unverified"


def drop_trust(record: Record) -> Record:
    """Remove the trust tier and the vector of a record whose text was edited. Changes `record`."""
    record.embedding, record.embedding_model, record.embedding_dim = None, "", HASH_DIM
    if record.pack.get("original"):
        annotate(record, original=False)
    return annotate(record, trust="unverified") if trust_of(record) != "unverified" else record


def has_stale_trust(record: Record) -> bool:
    """Whether its hash shows that its text was edited after it got its trust tier or vector."""
    if not (record.pack and (record.has_foreign_vector or trust_of(record) != "unverified")):
        return False
    return bool(is_sha256(record.content_hash)) and record.content_hash != content_hash(record)


def status_of(record: Record) -> Status:
    """The stated status, whatever the time. A record that only HotMem archived is deprecated."""
    info = record.pack
    label = info.get("status", "active")
    if label in HIDDEN_STATUSES:
        return cast(Status, label)
    if info.get("role") == "revision":
        return "superseded"
    if record.promotion_state == "ARCHIVED":
        return "deprecated"
    return "draft" if label == "draft" else "active"


def expiry_of(record: Record) -> datetime | None:
    """When the record stops being live. An unreadable time, or a ttl with no start, has passed."""
    if stated := record.pack.get("expires_at"):
        return parse_instant(stated) or _LONG_AGO
    if record.ttl_seconds is None:
        return None
    start = parse_instant(record.created_at)
    try:
        return start + timedelta(seconds=record.ttl_seconds) if start else _LONG_AGO
    except OverflowError:
        return None if record.ttl_seconds > 0 else _LONG_AGO


def is_hidden(record: Record) -> bool:
    return status_of(record) in HIDDEN_STATUSES


def is_expired(record: Record, now: datetime) -> bool:
    expiry = expiry_of(record)
    return expiry is not None and expiry <= now


def is_live(record: Record, now: datetime) -> bool:
    return not is_hidden(record) and not is_expired(record, now)


def stale_after(record: Record) -> datetime | None:
    """When the record is due for review. A time that cannot be read has passed."""
    stated = record.pack.get("stale_after")
    return parse_instant(stated) or _LONG_AGO if stated else None


def is_stale(record: Record, now: datetime) -> bool:
    limit = stale_after(record)
    return limit is not None and limit <= now


def annotate(record: Record, **info: Unpack[PackInfo]) -> Record:
    """Set keys of `metadata.pack`, and the fields by which HotMem hides the same records.

    An empty value removes its key. Changes `record`, which must have its `created_at` by now.
    """
    earlier = record.pack
    merged = {**earlier, "v": 1, **info} if earlier else {"v": 1, **info}
    if not earlier and "pack" in record.metadata:
        merged["displaced"] = record.metadata["pack"]
    if not all(merged.values()):
        merged = {key: value for key, value in merged.items() if value}
    record.metadata = {**record.metadata, "pack": merged}
    if merged.get("status") in HIDDEN_STATUSES or merged.get("role") == "revision":
        record.promotion_state = "ARCHIVED"
    elif "status" in info and record.promotion_state == "ARCHIVED":
        record.promotion_state = "HOT"
    if "expires_at" in info:
        record.ttl_seconds = _seconds_between(record.created_at, info["expires_at"])
    return record


def _seconds_between(created_at: str | None, expires_at: str) -> int | None:
    start, end = parse_instant(created_at), parse_instant(expires_at)
    if not expires_at:
        return None
    return max(0, ceil((end - start).total_seconds())) if start and end else 0
