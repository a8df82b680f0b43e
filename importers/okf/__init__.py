"""Google's Open Knowledge Format, 0.1 to 0.3: Markdown concepts with a `type`."""

import os
import re
from itertools import islice

from hotmem_pack.registry import Format, Match
from hotmem_pack.source import Source

from ..markdown import INDEX_MARKER
from ..markdown.reading.sampling import ends_of, some_pages

RESERVED = ("index.md", "log.md")
_SAMPLE = 40
_WIKI_FOLDERS = (".obsidian", ".raw", "raw", "wiki")


def detect(source: Source) -> Match:
    """A bundle states its version, or has typed pages, few wikilinks and no wiki folders."""
    if source.url or not source.path.is_dir():
        return Match.NO
    index = os.path.join(source.path, "index.md")
    if os.path.isfile(index) and not os.path.islink(index):
        start, end = ends_of(index)
        if _has_key(start, b"okf_version"):
            return Match.LIKELY
        if f"{INDEX_MARKER}wiki".encode() in end:
            return Match.NO
    if any(map(source.has, _WIKI_FOLDERS)):
        return Match.NO
    pages = (page for page in some_pages(source, 6, 200) if os.path.basename(page) not in RESERVED)
    starts = [ends_of(page)[0] for page in islice(pages, _SAMPLE)]
    typed = sum(_has_key(start, b"type") for start in starts)
    with_wikilinks = sum(re.search(rb"\[\[[^\[\]\n]+\]\]", start) is not None for start in starts)
    is_bundle = 2 * typed > len(starts) and 5 * with_wikilinks < len(starts)
    return Match.LIKELY if is_bundle else Match.NO


def _has_key(start: bytes, key: bytes) -> bool:
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip()
    return text.startswith(b"---") and b"\n" + key + b":" in text.partition(b"\n---")[0]


FORMAT = Format(
    name="okf",
    summary="Open Knowledge Format bundle, 0.1 to 0.3",
    carries="everything; its own files byte for byte",
    tested="real files",
    detect=detect,
    reader=f"{__name__}.reader:read",
    writer=f"{__name__}.writer:write",
    output="folder",
    layout="hotmem_pack.importers.markdown.writing.in_place:PageLayout",
    files=".*",
    marks_hidden=True,
    marks_expiry=True,
)
