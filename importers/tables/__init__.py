"""Tables with a memory in each row: CSV, JSON and Parquet."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable

from hotmem_pack.registry import Format, Match
from hotmem_pack.source import Source

from .columns import CARRY_COLUMN, Layout

LINE_SUFFIXES = (".jsonl", ".ndjson")
_CSV_SUFFIXES = (".csv", ".tsv", ".tab")
_PARQUET_START = b"PAR1\x15"
_starts_as_json = re.compile(rb'\s*(\{\s*"|\[\s*[]{"])').match
_has_record_line = re.compile(rb'(?m)^\{[^[{\n]*"(fact_text|fact_summary|content_hash)"').search


def suffix_of(name: str) -> str:
    """That of the table, whether or not the file is compressed."""
    found = re.search(r"(\.[^./]+?)(\.gz|\.zst)?$", name.lower())
    return found[1] if found else ""


def _head(source: Source) -> bytes:
    return source.plain_head.removeprefix(BOM_UTF8)


def _detect_csv(source: Source) -> Match:
    suffix = suffix_of(source.path.name)
    if suffix in _CSV_SUFFIXES and source.head:
        return Match.GENERIC
    head = _head(source) if suffix in ("", ".txt") else b""
    if not head or _starts_as_json(head) or head.startswith(_PARQUET_START):
        return Match.NO
    # Excel's text files have tabs. Prose has commas too, so those count only in a stream.
    separators = "\t" if suffix else "[\t,;]"
    # The usual names are ASCII, which this finds in UTF-16 too.
    lines = head[:4096].replace(b"\0", b"").decode("ascii", "ignore").splitlines()[:10]
    may_be_prose = suffix and not head.startswith((BOM_UTF16_LE, BOM_UTF16_BE))
    for names in (tuple(re.split(separators, line)) for line in lines):
        layout = Layout(names, ())
        has_text = layout.text or CARRY_COLUMN in names
        if has_text and (layout.known if may_be_prose else len(names)) > 1:
            return Match.GENERIC
    return Match.GENERIC if source.options.get("map") else Match.NO


def _detect_json(source: Source) -> Match:
    suffix, head = suffix_of(source.path.name), _head(source).lstrip()
    if not head or suffix in (".md", ".parquet", *_CSV_SUFFIXES):
        return Match.NO
    # Lines of records are JSONL's, even if the first is damaged.
    if not head.startswith(b"[") and _has_record_line(head):
        return Match.NO
    is_named = suffix == ".json" and not head.startswith(_PARQUET_START)
    is_named |= suffix in LINE_SUFFIXES and b'\n{"' in head
    return Match.GENERIC if is_named or _starts_as_json(head) else Match.NO


def _detect_parquet(source: Source) -> Match:
    is_named = source.head and suffix_of(source.path.name) == ".parquet"
    return Match.GENERIC if is_named or source.head.startswith(_PARQUET_START) else Match.NO


def _format(name: str, summary: str, detect: Callable[[Source], Match]) -> Format:
    return Format(
        name=name,
        summary=summary,
        carries="every field; attachments by reference only",
        tested="real program",
        detect=detect,
        reader=f"{__name__}.{name}_file:read",
        writer=f"{__name__}.{name}_file:write",
        marks_private=True,
        marks_hidden=True,
        marks_expiry=True,
        has_columns=True,
        settings=("carry",),
    )


CSV = _format("csv", "A table as a spreadsheet saves it, a memory in each row", _detect_csv)
JSON = _format("json", "A JSON array of objects or strings, or an object a line", _detect_json)
PARQUET = _format("parquet", "A Parquet table, a memory in each row", _detect_parquet)
