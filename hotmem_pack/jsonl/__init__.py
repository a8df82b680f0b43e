"""JSONL in any of HotMem's dialects, plain or compressed, in; canonical JSONL out."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator

from ..destination import Export
from ..errors import UsageError
from ..pipeline.own_files import starts_with_record
from ..record import Record, canonical
from ..registry import Format, Match
from ..source import Source, numbered_lines, parse_lines
from ..system.compression import GZIP_MAGIC, ZSTD_MAGIC, compressed


def detect(source: Source) -> Match:
    head = source.head.removeprefix(BOM_UTF8).lstrip()
    if head.startswith((GZIP_MAGIC, ZSTD_MAGIC)):
        return Match.FALLBACK
    if starts_with_record(head):
        return Match.CERTAIN
    is_named = bool(head) and source.path.suffix.lower() in (".jsonl", ".ndjson")
    return Match.FALLBACK if is_named or head.startswith(b"{") else Match.NO


def read(source: Source) -> Iterator[Record]:
    if source.path.is_dir():
        raise UsageError(f"{source.name} is a folder, not a JSONL file")
    if re.match(rb"(\xef\xbb\xbf)?\s*\[\s*\{", source.head):
        raise UsageError(f"{source.name} is a JSON array; read it with --from json")
    return parse_lines(source, numbered_lines(source, source.path, splits=False))


def write(export: Export) -> None:
    with export.path.open("wb") as file, compressed(file, export.name) as stream:
        for record in export.records():
            stream.write(canonical(record) + b"\n")
            if export.attachment(record):
                export.lose("attachment")


FORMAT = Format(
    name="jsonl",
    summary="HotMem records, a line each: plain, .gz or .zst",
    carries="every field; attachments by reference only",
    tested="real program",
    detect=detect,
    reader=f"{__name__}:read",
    writer=f"{__name__}:write",
    marks_private=True,
    marks_hidden=True,
    marks_expiry=True,
)
