"""The record of a page, from its frontmatter and body."""

import re
from typing import Any

from hotmem_pack.folders import file_record
from hotmem_pack.lifecycle import annotate
from hotmem_pack.record import Audience, Record

from ..syntax.fields import (
    as_tags,
    as_text,
    first_instant,
    stated_status,
    stated_trust,
    updated_at,
    verifications,
)
from ..syntax.links import without_code
from ..syntax.pages import Page

_CREATED_KEYS = ("created", "created_at", "date")
_PROVENANCE_KEYS = ("generated", "sources", "usage_window")
_heading = re.compile(r"#(?<![^\n]#) +\S.*").search  # Starting from `#` is faster than from `^`.


def page_record(
    page: Page,
    namespace: str,
    *,
    format: str,
    origin: str,
    role: str = "page",
    audience: Audience | None = None,
    id: str = "",
) -> Record:
    """The page's record, without links. `audience` applies unless the page states one."""
    fields = page.fields
    record = file_record(namespace, page.path, page.checksum, id)
    record.fact_text, record.source = page.body, format
    title = as_text(fields.get("title")) or _implied_title(page)
    is_blank = not page.body or page.body.isspace()
    record.fact_summary = as_text(fields.get("description")) or (title if is_blank else None)
    if fields:
        record.metadata = {"frontmatter": fields}
        record.tags = as_tags(fields.get("tags"))
        record.created_at = first_instant(fields, _CREATED_KEYS)
        record.updated_at = updated_at(fields)
        record.provenance = _provenance(fields)
    annotate(
        record,
        format=format,
        origin=origin,
        role=role,
        title=title,
        kind=as_text(fields.get("type")),
        status=stated_status(fields),
        # Raw material was collected, not confirmed, whatever its frontmatter says.
        trust="unverified" if role == "source" else stated_trust(fields),
        native=page.native,
    )
    if audience := page.audience or audience:
        annotate(record, audience=audience)
    if "stale_after" in fields and (limit := first_instant(fields, ("stale_after",))):
        annotate(record, stale_after=limit)
    if "expires_at" in fields and (expiry := first_instant(fields, ("expires_at",))):
        annotate(record, expires_at=expiry)
    return record


def _provenance(fields: dict[str, Any]) -> dict[str, Any] | None:
    provenance = {key: fields[key] for key in _PROVENANCE_KEYS if fields.get(key)}
    if "verified" in fields and (events := verifications(fields)):
        provenance["verified"] = events
    return provenance or None


def _implied_title(page: Page) -> str:
    heading = _heading(page.body)
    if heading and ("```" in (before := page.body[: heading.start()]) or "~~~" in before):
        heading = _heading(without_code(page.body))
    if heading:
        return page.body[heading.start() : heading.end()][2:300].strip()
    name = page.path.rpartition("/")[2]
    return name.rpartition(".")[0] or name
