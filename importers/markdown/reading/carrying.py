"""Any record as a page that people can read and edit, and from which the record comes back.

The page shows the text, and frontmatter that is valid OKF. One more key, `hotmem`, holds the rest.
"""

from collections.abc import Iterable
from typing import Any

import msgspec

from hotmem_pack.carry import Replacement, carry, checksum, restore, unwrap
from hotmem_pack.errors import InvalidRecord
from hotmem_pack.lifecycle import (
    TRUST_TIERS,
    annotate,
    audience_of,
    expiry_of,
    format_instant,
    parse_instant,
    stated_audience,
    status_of,
    trust_of,
)
from hotmem_pack.record import AUDIENCE_KEYS, Record, to_json

from ..syntax import frontmatter
from ..syntax.frontmatter import CARRY_KEY
from ..syntax.labels import claimed_trust, stated_status, stated_trust
from ..syntax.pages import LINE_END, Page
from .meaning import as_tags, as_text, first_instant, updated_at

_MAX_SHOWN_CHARS = 2000
_MAX_SHOWN_TAGS = 200
_MAX_SHOWN_BYTES = 1 << 17
_APPLIED_KEYS = {"type", "title", "description", "tags", "status", "stale_after", "expires_at"}


class Carried(msgspec.Struct, omit_defaults=True):
    """The value of the `hotmem` key: the envelope, and what is particular to a page."""

    record: dict[str, Any]
    path: str  # Where the page was written: the same record at another path is a copy.
    body: str  # Checksums of what the page showed, to tell whether it was edited.
    fields: str
    undo: list[Replacement] = []  # The changes that turn the body back into the record's text.
    padded: bool = False  # Whether a final line break was added.
    expired: bool = False
    file: str = ""  # The name of the record's attachment, in the same folder.


_decode = msgspec.json.Decoder(Carried).decode


def carried_page(
    record: Record,
    path: str,
    *,
    links: Iterable[Replacement] = (),
    is_expired: bool = False,
    attachment: str = "",
) -> bytes:
    """The page to write at `path`. `links` are changes to the text that the format calls for."""
    text, changes = record.fact_text, list(links)
    if "\r" in text:
        changes += [(*end.span(), "\n") for end in LINE_END.finditer(text) if end[0] != "\n"]
    body, undo = _replaced(text, sorted(changes))
    fields = shown_fields(record, is_expired)
    carried = Carried(
        **carry(record, body, undo),
        path=path,
        fields=checksum(to_json(fields)),
        padded=bool(body) and not body.endswith("\n"),
        expired=is_expired,
        file=attachment,
    )
    head = frontmatter.write(fields, to_json(carried).decode())
    return (head + body + ("\n" if carried.padded else "")).encode()


def _replaced(text: str, changes: Iterable[Replacement]) -> tuple[str, list[Replacement]]:
    """The changed text, and the changes that undo it. One that overlaps another is left out."""
    parts, undo, done, growth = [], [], 0, 0
    for start, end, new in changes:
        if done <= start <= end:
            parts += [text[done:start], new]
            undo.append((start + growth, start + growth + len(new), text[start:end]))
            done, growth = end, growth + len(new) - (end - start)
    return "".join([*parts, text[done:]]), undo


def shown_title(record: Record) -> str:
    return _line(record.pack.get("title") or record.identifier or record.id)


def _line(text: str) -> str:
    return text[:_MAX_SHOWN_CHARS].strip()


def shown_fields(record: Record, is_expired: bool = False) -> dict[str, Any]:
    """The frontmatter that says, to any reader, what the record now says."""
    info, status, expiry = record.pack, status_of(record), expiry_of(record)
    own = record.metadata.get("frontmatter") if info else None
    own = own if type(own) is dict and len(to_json(own)) <= _MAX_SHOWN_BYTES else {}
    role = info.get("role", "file" if record.memory_type == "file" else "memory")
    stale = [limit for limit in (parse_instant(info.get("stale_after")), expiry) if limit]
    if status != "active" or is_expired:
        label = "draft" if status == "draft" and not is_expired else "deprecated"
    else:
        label = own.get("status", "") if stated_status(own) == "active" else ""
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


def carried_in(value: Any) -> Carried | None:
    """What a page's `hotmem` key carries, if it is ours. Raises `InvalidRecord`."""
    if type(value) is not str or not value.startswith("{"):
        return None
    try:
        return _decode(value)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidRecord(str(error)) from None


def restored(page: Page, carried: Carried) -> tuple[Record, bool]:
    """The record with the page's edits, and whether its text was edited. Raises `InvalidRecord`."""
    body = page.body.removesuffix("\n") if carried.padded else page.body
    envelope = {"record": carried.record, "body": carried.body, "undo": carried.undo}
    if not body and carried.body != checksum(b"") and not carried.record.get("fact_summary"):
        summary = as_text(page.fields.get("title")) or page.path
        envelope["record"] = carried.record | {"fact_summary": summary}
    record, is_rewritten = unwrap(envelope, body)
    fields = {key: value for key, value in page.fields.items() if key != CARRY_KEY}
    if has_new_fields := checksum(to_json(fields)) != carried.fields or bool(page.problems):
        # Editing the text drops the trust tier, so compare with the record as it was exported.
        written = restore({"record": envelope["record"]}, body) if is_rewritten else record
        before = frontmatter.read(frontmatter.write(shown_fields(written, carried.expired))).fields
        # A key that could not be read must not count as deleted.
        is_damaged = any(problem.is_unreadable for problem in page.problems)
        _apply_edits(record, before, before | fields if is_damaged else fields)
    # An edit may have added a private label outside the frontmatter's own keys.
    if (is_rewritten or has_new_fields) and page.audience == "private" != audience_of(record):
        annotate(record, audience="private")
    return record, is_rewritten


def _apply_edits(record: Record, before: dict[str, Any], after: dict[str, Any]) -> None:
    edited = {key for key in before.keys() | after.keys() if before.get(key) != after.get(key)}
    if "description" in edited:
        summary = as_text(after.get("description")) or None
        record.fact_summary = summary if summary or record.fact_text else record.fact_summary
    if "tags" in edited:
        record.tags = as_tags(after.get("tags"))
    if updated_at(before) != updated_at(after):
        record.updated_at = updated_at(after) or record.updated_at
    if "title" in edited:
        annotate(record, title=as_text(after.get("title")))
    if "type" in edited:
        annotate(record, kind=as_text(after.get("type")))
    if "status" in edited:
        annotate(record, status=stated_status(after))
    if "stale_after" in edited:
        annotate(record, stale_after=first_instant(after, ("stale_after",)) or "")
    if "expires_at" in edited:
        annotate(record, expires_at=first_instant(after, ("expires_at",)) or "")
    if edited & {"verified", "generated"} and record.pack.get("role") != "source":
        ceiling = "human" if "verified" in edited else trust_of(record)
        annotate(record, trust=min(stated_trust(after), ceiling, key=TRUST_TIERS.index))
    # Only a stated label changes the audience: a missing one widens nothing.
    if edited & AUDIENCE_KEYS and (audience := stated_audience(after)[0]):
        annotate(record, audience=audience)
    own = record.metadata.get("frontmatter")
    if kept := edited if type(own) is dict else edited - _APPLIED_KEYS:
        own = own if type(own) is dict else {} if own is None else {"frontmatter": own}
        own = {key: value for key, value in own.items() if key not in kept}
        annotate(record).metadata["frontmatter"] = own | {k: after[k] for k in kept if k in after}
