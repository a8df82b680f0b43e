"""The record that an exported page carries, with the edits made to the page since."""

from collections.abc import Callable
from typing import Any

from hotmem_pack.carry import checksum, restore, unwrap
from hotmem_pack.lifecycle import TRUST_TIERS, annotate, audience_of, stated_audience, trust_of
from hotmem_pack.record import AUDIENCE_KEYS, Record, to_json

from ..syntax import frontmatter
from ..syntax.carried import Carried, shown_fields
from ..syntax.fields import as_tags, as_text, stated_limit, stated_status, stated_trust, updated_at
from ..syntax.frontmatter import CARRY_KEY
from ..syntax.links import with_paths
from ..syntax.pages import Page

_APPLIED_KEYS = {"type", "title", "description", "tags", "status", "stale_after", "expires_at"}


def restored(
    page: Page, carried: Carried, implied: Callable[[dict[str, Any]], dict[str, Any]]
) -> tuple[Record, bool]:
    """The record with the page's edits, and whether its text was edited. Raises `InvalidRecord`.

    `implied` gives what edited fields mean beyond their plain values.
    """
    body = page.body.removesuffix("\n") if carried.padded else page.body
    envelope = {"record": carried.record, "body": carried.body, "undo": carried.undo}
    if not body and carried.body != checksum(b"") and not carried.record.get("fact_summary"):
        summary = as_text(page.fields.get("title")) or page.path
        envelope["record"] = carried.record | {"fact_summary": summary}
    record, is_rewritten = unwrap(envelope, body)
    if is_retyped := has_new_fields(page, carried):
        fields = _typed(page)
        # Editing the text drops the trust tier, so compare with the record as it was exported.
        written = restore({"record": envelope["record"]}, body) if is_rewritten else record
        shown = with_paths(shown_fields(written, carried.expired, carried.okf), carried.paths)
        before = frontmatter.read(frontmatter.write(shown)).fields
        # A key that could not be read must not count as deleted.
        is_damaged = any(problem.is_unreadable for problem in page.problems)
        after = before | fields if is_damaged else fields
        edits = {key: value for key, value in after.items() if before.get(key) != value}
        _apply_edits(record, before, after | implied(edits), after)
    # An edit may have added a private label outside the frontmatter's own keys.
    if (is_rewritten or is_retyped) and page.audience == "private" != audience_of(record):
        annotate(record, audience="private")
    return record, is_rewritten


def has_new_fields(page: Page, carried: Carried) -> bool:
    return checksum(to_json(_typed(page))) != carried.fields or bool(page.problems)


def _typed(page: Page) -> dict[str, Any]:
    return {key: value for key, value in page.fields.items() if key != CARRY_KEY}


def _apply_edits(
    record: Record, before: dict[str, Any], after: dict[str, Any], typed: dict[str, Any]
) -> None:
    """`after` is what the fields that are now `typed` mean."""
    edited = {key for key in before.keys() | typed.keys() if before.get(key) != typed.get(key)}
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
        annotate(record, stale_after=stated_limit(after, "stale_after"))
    if "expires_at" in edited:
        annotate(record, expires_at=stated_limit(after, "expires_at"))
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
        annotate(record).metadata["frontmatter"] = own | {k: typed[k] for k in kept if k in typed}
