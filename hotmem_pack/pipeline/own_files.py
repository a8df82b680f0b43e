"""Telling what hotmem-pack itself wrote, which is never read as part of a folder."""

import re
from codecs import BOM_UTF8
from collections.abc import Container
from pathlib import Path

from ..errors import InvalidRecord, RefusedError
from ..record import MAX_RECORD_BYTES, parse_line
from ..system.compression import GZIP_MAGIC, ZSTD_MAGIC, decompressed_chunks, split_lines
from ..system.signatures import ATTACHMENTS, DATABASE, MANIFEST, PREAMBLE, SWAP, is_package


def is_of_mount(name: str, neighbours: Container[str]) -> bool:
    is_part = name in (ATTACHMENTS, MANIFEST, SWAP) and DATABASE in neighbours
    return is_part or name.startswith(DATABASE)


def is_own_output(path: Path, head: bytes) -> bool:
    if head.startswith(PREAMBLE) or ".hmpack" in path.suffixes:
        return True
    is_canonical = re.match(rb'\{("byte_\w+":\d+,)*"content_hash":', head)
    return bool(is_canonical or head.startswith((GZIP_MAGIC, ZSTD_MAGIC))) and is_jsonl(path)


def is_jsonl(path: Path) -> bool:
    """Whether a file holds records, and so may be replaced by newer ones."""
    with path.open("rb") as file:
        try:
            first = next(split_lines(decompressed_chunks(file, str(path)), MAX_RECORD_BYTES), [b""])
        except RefusedError:
            return False
    return starts_with_record(first[0].removeprefix(BOM_UTF8)) and not is_package(path)


def starts_with_record(head: bytes) -> bool:
    try:
        record = parse_line(head.partition(b"\n")[0])
    except InvalidRecord:
        return False
    return bool(record.fact_text or record.identifier)
