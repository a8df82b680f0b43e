"""Tables with a memory in each row: CSV, JSON and Parquet."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable

from hotmem_pack.registry import Format, Match
from hotmem_pack.source import Source

from .columns import CARRY_COLUMN, USUAL_NAMES, plain_name

_TEXT_NAMES = frozenset((*USUAL_NAMES["text"], CARRY_COLUMN))


def suffix_of(name: str) -> str:
    """That of the table, whether or not the file is compressed."""
    found = re.search(r"(\.[^./]+?)(\.gz|\.zst)?$", name.lower())
    return found[1] if found else ""


def _detect_csv(source: Source) -> Match:
    suffix, head = suffix_of(source.path.name), source.head
    if head and suffix in (".csv", ".tsv", ".tab"):
        return Match.GENERIC
    if suffix not in ("", ".txt") or not head or _starts_as_json(head):
        return Match.NO
    # Excel's text files have tabs. Prose has commas too, so those count only in a stream.
    separators = "\t" if suffix else "[\t,;]"
    # The usual names are ASCII, which this finds in UTF-16 too.
    lines = head[:4096].replace(b"\0", b"").decode("ascii", "ignore").splitlines()[:10]
    rows = (re.split(separators, line) for line in lines)
    is_mapped = bool(source.options.get("map"))
    has_header = any(
        len(row) > 1 and row[0] and not _TEXT_NAMES.isdisjoint(map(plain_name, row)) for row in rows
    )
    return Match.GENERIC if is_mapped or has_header else Match.NO


def _starts_as_json(head: bytes) -> bool:
    return bool(re.match(rb'\s*(\{\s*"|\[\s*[\[\]{"])', head.removeprefix(BOM_UTF8)))


def _detect_json(source: Source) -> Match:
    suffix, head = suffix_of(source.path.name), source.head.removeprefix(BOM_UTF8).lstrip()
    if suffix in (".md", ".csv", ".tsv", ".tab") or not head:
        return Match.NO
    if not _starts_as_json(head):
        is_compressed = source.path.suffix.lower() != suffix
        is_table = is_compressed and source.options.get("map")
        return Match.GENERIC if suffix == ".json" or is_table else Match.NO
    # Lines of records are JSONL's, even if the first is damaged.
    has_records = re.search(rb'(?m)^\{[^\[{\n]*"(fact_text|fact_summary|content_hash)"', head)
    return Match.NO if has_records and head.startswith(b"{") else Match.GENERIC


def _detect_parquet(source: Source) -> Match:
    is_named = source.head and source.path.suffix.lower() == ".parquet"
    return Match.GENERIC if is_named or source.head.startswith(b"PAR1\x15") else Match.NO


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
