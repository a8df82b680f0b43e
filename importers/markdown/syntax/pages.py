"""A Markdown file as a `Page`, and a page's record as the same bytes again."""

import os
import re
import sys
from codecs import BOM_UTF8
from collections.abc import Callable
from hashlib import sha256
from typing import Any

from msgspec import Struct

from hotmem_pack.folders import File, written_audience
from hotmem_pack.lifecycle import narrowest, stated_audience
from hotmem_pack.record import MAX_RECORD_BYTES, Audience, Record, to_json
from hotmem_pack.source import Source

from .. import with_lf
from . import frontmatter

LINE_END = re.compile(r"\r\n?|\n")
_LETTERS = {"\n": "n", "\r\n": "w", "\r": "r"}
_ENDS = {letter: end for end, letter in _LETTERS.items()}
_CHUNK_BYTES = 1 << 16
_READING = os.O_RDONLY | getattr(os, "O_BINARY", 0)
# Leaves room in the record for what is derived from the text.
MAX_PAGE_BYTES = MAX_RECORD_BYTES - (8 << 20)


class NotAPage(ValueError):
    """The file can only travel as an asset."""


class Page(Struct):
    path: str
    checksum: str
    head: str  # The frontmatter as written, with LF line ends; empty if there is none.
    fields: dict[str, Any]
    problems: list[frontmatter.Problem]
    body: str
    native: dict[str, Any]  # What `page_bytes` needs beside the body.
    audience: Audience | None  # The narrowest that any label in it states.

    @property
    def body_line(self) -> int:
        return self.head.count("\n") + 1


def read_bytes(file: File, limit: int = MAX_RECORD_BYTES) -> bytes:
    """The file, or its first `limit` bytes: by default, more than a page may have."""
    chunks: list[bytes] = []
    read_into(chunks.append, file.location, limit)
    return b"".join(chunks)


def read_into(take: Callable[[bytes], object], location: str, limit: int = sys.maxsize) -> None:
    # Half the time of `open`, which counts when a bundle has thousands of small pages.
    descriptor = os.open(location, _READING)
    try:
        while limit > 0 and (
            chunk := os.read(descriptor, limit if limit < _CHUNK_BYTES else _CHUNK_BYTES)
        ):
            take(chunk)
            limit -= len(chunk)
    finally:
        os.close(descriptor)


def page_text(data: bytes) -> str:
    """Raises `NotAPage`."""
    if len(data) > MAX_PAGE_BYTES:
        raise NotAPage(f"too large for a record of {MAX_RECORD_BYTES >> 20} MiB")
    try:
        text = data.removeprefix(BOM_UTF8).decode()
    except UnicodeDecodeError:
        raise NotAPage("not UTF-8 (save it so to have it searched)") from None
    # Escapes can make JSON six times as long as the text.
    if len(data) > MAX_PAGE_BYTES // 6 and len(to_json(text)) > MAX_PAGE_BYTES:
        raise NotAPage(f"too large for a record of {MAX_RECORD_BYTES >> 20} MiB")
    return text


def lf_text(data: bytes) -> tuple[str, dict[str, Any]]:
    """The text with LF line ends, and what `page_bytes` needs to undo that. Raises `NotAPage`."""
    text = page_text(data)
    native: dict[str, Any] = {}
    if data.startswith(BOM_UTF8):
        native["bom"] = True
    if "\r" in text:
        # A letter for each line, or one for all.
        letters = "".join(map(_LETTERS.__getitem__, LINE_END.findall(text)))
        native["line_ends"] = letters if letters.strip(letters[0]) else letters[0]
        text = with_lf(text)
    return text, native


def parse_page(path: str, data: bytes) -> Page:
    """Raises `NotAPage`."""
    text, native = lf_text(data)
    head, fields, problems = frontmatter.read(text)
    if head:
        native["head"] = head
    audience = stated_audience(fields)[0]
    body = text[len(head) :]
    if frontmatter.CARRY_KEY in fields and (opening := frontmatter.CARRY_OPENING.search(text)):
        # Labels on that line belong to the carried record.
        text = text[: opening.start()] + text[text.find("\n", opening.end()) :]
    # A label that the parser missed can only narrow the audience.
    written = written_audience(text)
    if written and (audience or written == "private"):
        audience = narrowest(audience, written)
    checksum = sha256(data).hexdigest()
    return Page(path, checksum, head, fields, problems, body, native, audience)


def load_page(source: Source, file: File) -> Page | None:
    """The page, or None if it must be an asset. Warns of its faults. Raises `OSError`."""
    try:
        page = parse_page(file.path, read_bytes(file))
    except NotAPage as reason:
        source.warn("not-a-page", f"{reason}, so it travels as an asset", file.path)
        return None
    for problem in page.problems:
        source.warn("bad-frontmatter", problem.message, f"{file.path}:{problem.line}")
    return page


def page_bytes(record: Record) -> bytes:
    """The file that a page's record was read from, with the text as it now stands."""
    head, native = record.head, record.pack.get("native", {})
    letters = native.get("line_ends")
    if head and record.fact_text and not head.endswith("\n"):
        head += "\n"
    text = head + record.fact_text
    if type(letters) is str and set(letters) <= _ENDS.keys():
        lines = with_lf(text).split("\n")
        if len(letters) == 1:
            text = _ENDS[letters].join(lines)
        elif len(letters) == len(lines) - 1:
            ends = [*map(_ENDS.__getitem__, letters), ""]
            text = "".join(line + end for line, end in zip(lines, ends, strict=True))
    return text.encode("utf-8-sig" if native.get("bom") else "utf-8")
