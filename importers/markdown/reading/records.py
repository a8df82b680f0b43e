"""The record of a page, from its frontmatter and body."""

import re
from hashlib import sha256
from typing import Any
from urllib.parse import unquote

from hotmem_pack.folders import file_record
from hotmem_pack.lifecycle import annotate
from hotmem_pack.record import Audience, Record

from ..syntax.fields import (
    CREATED_KEYS,
    as_tags,
    as_text,
    first_instant,
    stated_status,
    stated_trust,
    updated_at,
    verifications,
)
from ..syntax.links import without_code
from ..syntax.pages import NotAPage, Page, lf_text

_PROVENANCE_KEYS = ("generated", "sources", "usage_window")
_heading = re.compile(r"#(?<![^\n]#) +\S.*").search  # Starting from `#` is faster than from `^`.
_underlined = re.compile(r"(?:\A\n?|\n\n) {0,3}(\S.*)\n {0,3}=+[ \t]*(?:\n|\Z)").search
_may_hide_heading = re.compile(r"```|~~~|<!--|%%|\$\$|\{/\*|\\\[").search
_NOTION_ID = re.compile(r" [0-9a-f]{32}$")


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
    implied = page.native.get("implied", {})
    fields = page.fields | implied if implied else page.fields
    record = file_record(namespace, page.path, page.checksum, id)
    record.fact_text, record.source = page.body, format
    title = as_text(fields.get("title")) or _implied_title(page)
    is_blank = not page.body or page.body.isspace()
    record.fact_summary = as_text(fields.get("description")) or (title if is_blank else None)
    if fields:
        record.metadata = {"frontmatter": page.fields} if page.fields else {}
        record.tags = as_tags(fields.get("tags"))
        record.created_at = first_instant(fields, CREATED_KEYS)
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
    if audience := "private" if implied.get("private") else page.audience or audience:
        annotate(record, audience=audience)
    if "stale_after" in fields and (limit := _limit(fields, implied, "stale_after")):
        annotate(record, stale_after=limit)
    if "expires_at" in fields and (expiry := _limit(fields, implied, "expires_at")):
        annotate(record, expires_at=expiry)
    return record


def make_text(asset: Record, data: bytes, role: str) -> None:
    """Turn the record of a text file into one that holds the text. Raises `NotAPage`."""
    text, native = lf_text(data)
    if "\0" in text:
        raise NotAPage("not UTF-8 (save it so to have it searched)")
    if text.strip() and sha256(data).hexdigest() == asset.source_checksum:
        asset.fact_text, asset.fact_summary, asset.memory_type = text, None, "fact"
        asset.byte_offset = asset.byte_length = None
        annotate(asset, role=role, title=name_of(asset.source_uri), native=native)


def _limit(fields: dict[str, Any], implied: dict[str, Any], key: str) -> str | None:
    return as_text(implied.get(key)) or first_instant(fields, (key,))


def _provenance(fields: dict[str, Any]) -> dict[str, Any] | None:
    provenance = {key: fields[key] for key in _PROVENANCE_KEYS if fields.get(key)}
    if "verified" in fields and (events := verifications(fields)):
        provenance["verified"] = events
    return provenance or None


def _implied_title(page: Page) -> str:
    """The first top-level heading, or else the file's name."""
    start = _title_start(page.body)
    if start is not None and _may_hide_heading(page.body, 0, start):
        start = _title_start(without_code(page.body))
    if start is None:
        return name_of(page.path)
    return page.body[start : start + 298].partition("\n")[0].strip()


def _title_start(text: str) -> int | None:
    heading = _heading(text)
    end = heading.start() if heading else len(text)
    if text.find("=", 0, end) >= 0 and (underlined := _underlined(text, 0, end)):
        return underlined.start(1)
    return heading.start() + 2 if heading else None


def name_of(path: str) -> str:
    """A file's name without its suffix, as Logseq or Notion had it before they made it one."""
    name = path.rpartition("/")[2]
    name = name.rpartition(".")[0] or name
    if "%" in name or "___" in name:
        name = unquote(re.sub(r"(?<=[^_])___(?=[^_])", "/", name))
    return _NOTION_ID.sub("", name) if len(name) > 33 else name
