"""The Universal Memory Protocol's files, and the dialect that AMH exports under that name."""

import re
from codecs import BOM_UTF8

from hotmem_pack.registry import Format, Match
from hotmem_pack.source import Source

SUFFIXES = (".ump.json", ".ump.md")
RECORD_FOLDER = "memory.d"
_JSON_START = re.compile(rb'\s*(?:\[\s*)?\{\s*"(ump|id|kind|body|scope|consent|integrity)"')
has_record_line = re.compile(rb'(?m)^\{"ump"\s*:.*\}\s*(?:\{|\Z)').search
_JSON_ID = re.compile(rb'"id"\s*:\s*"urn:ump:')
_MARKDOWN = re.compile(rb'\s*---\s*\n(?:\s*\{\s*"ump"|(?:.*\n){0,40}?ump: )')


def detect(source: Source) -> Match:
    if source.url:
        return Match.NO
    if source.path.is_dir():
        return _detect_folder(source)
    head = source.head.removeprefix(BOM_UTF8)
    if (start := _JSON_START.match(head)) and _JSON_ID.search(head) and b'"body"' in head:
        return Match.CERTAIN if start[1] == b"ump" else Match.LIKELY
    is_named = source.path.name.lower().endswith(SUFFIXES)
    if source.path.suffix.lower() in (".jsonl", ".ndjson") and has_record_line(head):
        return Match.LIKELY  # Its first line is damaged.
    return Match.LIKELY if is_named or _MARKDOWN.match(head) else Match.NO


def _detect_folder(source: Source) -> Match:
    try:
        files = [*source.path.iterdir(), *source.path.glob(f"{RECORD_FOLDER}/*.ump.md")]
    except OSError:
        return Match.NO
    names = [file.name.lower() for file in files]
    # A wiki that happens to hold an export is still a wiki.
    if any(name.endswith(".md") and not name.endswith(SUFFIXES) for name in names):
        return Match.NO
    is_store = any(name == "memory.ump.json" or name.endswith(".ump.md") for name in names)
    return Match.LIKELY if is_store else Match.NO


FORMAT = Format(
    name="ump",
    summary="Universal Memory Protocol 1.0: JSON, lines or Markdown; AMH's dialect",
    carries="every field; no attachments; consent is applied on reading",
    tested="description",
    detect=detect,
    reader=f"{__name__}.reader:read",
    writer=f"{__name__}.writer:write",
    marks_private=True,
    marks_hidden=True,
    marks_expiry=True,
    settings=("owner",),
)
