"""JSONL in any of HotMem's dialects, plain or compressed, in; canonical JSONL out."""

import gzip
import io
import os
import re
import zlib
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import compress, count
from pathlib import Path
from typing import IO, TYPE_CHECKING, cast

from .archives import MAX_EXPANSION
from .dialects import parse_line
from .errors import InvalidRecord, RefusedError, UsageError
from .package import is_package
from .package.layout import EXPANSION_ALLOWANCE
from .record import MAX_RECORD_BYTES, Record, canonical
from .registry import Format, Match
from .source import CHUNK_BYTES, Source

if TYPE_CHECKING:
    from .exporting import Export

GZIP_MAGIC = b"\x1f\x8b"
_TOO_LONG = b"stands for a line over the limit"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def detect(source: Source) -> Match:
    head = source.head.removeprefix(BOM_UTF8).lstrip()
    if head.startswith((GZIP_MAGIC, ZSTD_MAGIC)):
        return Match.FALLBACK
    if _starts_with_record(head):
        return Match.CERTAIN
    is_named = bool(head) and source.path.suffix.lower() in (".jsonl", ".ndjson")
    return Match.FALLBACK if is_named or head.startswith(b"{") else Match.NO


def _starts_with_record(head: bytes) -> bool:
    try:
        record = parse_line(head.partition(b"\n")[0])
    except InvalidRecord:
        return False
    return bool(record.fact_text or record.identifier)


def is_jsonl(path: Path) -> bool:
    """Whether a file holds records, and so may be replaced by newer ones."""
    with path.open("rb") as file:
        try:
            first = next(_split(decompressed_chunks(file, str(path))), [b""])[0]
        except RefusedError:
            return False
    return _starts_with_record(first.removeprefix(BOM_UTF8)) and not is_package(path)


def read(source: Source) -> Iterator[Record]:
    if source.path.is_dir():
        raise UsageError(f"{source.name} is a folder, not a JSONL file")
    if re.match(rb"(\xef\xbb\xbf)?\s*\[\s*\{", source.head):
        raise UsageError(f"{source.name} is a JSON array; make it a record a line: jq -c '.[]'")
    return read_file(source, source.path)


def read_file(source: Source, path: Path) -> Iterator[Record]:
    """The records of a JSONL file. Lines that are not records are reported to `source`."""
    return parse_lines(source, numbered_lines(source, path))


def parse_lines(source: Source, lines: Iterable[bytes]) -> Iterator[Record]:
    for line in lines:
        try:
            yield parse_line(line)
        except InvalidRecord as error:
            source.reject("invalid-record", str(error))


def numbered_lines(source: Source, path: Path) -> Iterator[bytes]:
    """The lines of a file, plain or compressed, that are not blank. Keeps `source.line` in step."""
    name = source.file or source.name
    with path.open("rb") as file:
        before = os.fstat(file.fileno())
        source.line, source.total = 0, before.st_size
        for lines in _split(decompressed_chunks(file, name)):
            source.done = file.tell()
            last = source.line + len(lines)
            for number, line in compress(zip(count(source.line + 1), lines), lines):
                source.line = number
                if line is _TOO_LONG:
                    limit = f"the line is over the limit of {MAX_RECORD_BYTES >> 20} MiB"
                    source.reject("too-large", limit)
                elif line[:1] == b"{":
                    yield line
                elif line.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) and source.line == 1:
                    raise UsageError(f"{source.name} is UTF-16; save it as UTF-8")
                # Files joined with `cat` have a byte order mark at the start of each.
                elif line := line.removeprefix(BOM_UTF8).strip():
                    yield line
            source.line = last
        if os.fstat(file.fileno()).st_mtime_ns != before.st_mtime_ns:
            raise UsageError(f"{name} changed while it was read; try again")
    source.line = 0


def _split(chunks: Iterator[bytes]) -> Iterator[list[bytes]]:
    """Lines, a chunk's worth at a time. One over the limit is never held whole."""
    pending: list[bytes] = []
    size = 0
    for chunk in chunks:
        *lines, rest = chunk.split(b"\n")
        if lines:
            fits = size + len(lines[0]) <= MAX_RECORD_BYTES
            yield [b"".join([*pending, lines[0]]) if fits else _TOO_LONG, *lines[1:]]
            pending, size = [], 0
        size += len(rest)
        if size <= MAX_RECORD_BYTES:
            pending.append(rest)
    if size:
        yield [b"".join(pending) if size <= MAX_RECORD_BYTES else _TOO_LONG]


def decompressed_chunks(file: io.BufferedReader, name: str) -> Iterator[bytes]:
    magic = file.peek(4)
    if magic.startswith(ZSTD_MAGIC):
        chunks = _zstd_chunks(file, name)
    else:
        stream = gzip.GzipFile(fileobj=file) if magic.startswith(GZIP_MAGIC) else file
        chunks = iter(lambda: stream.read(CHUNK_BYTES), b"")
    total = 0
    try:
        for chunk in chunks:
            total += len(chunk)
            if total > EXPANSION_ALLOWANCE + MAX_EXPANSION * file.tell():
                raise RefusedError(
                    f"{name} expands to over {MAX_EXPANSION} times its size; "
                    "if you trust it, decompress it yourself"
                )
            yield chunk
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise RefusedError(f"{name} is damaged or cut short ({error}); get a new copy") from error


def _zstd_chunks(file: IO[bytes], name: str) -> Iterator[bytes]:
    """Frame by frame, since zstandard's stream reader takes a cut file for a whole one."""
    import zstandard

    decompressor = zstandard.ZstdDecompressor()
    frame, data = None, b""
    try:
        # Small reads bound what one call can expand to.
        while data := data or file.read(2048):
            frame = frame or decompressor.decompressobj()
            content = frame.decompress(data)
            yield from (
                content[at : at + CHUNK_BYTES] for at in range(0, len(content), CHUNK_BYTES)
            )
            frame, data = (None, frame.unused_data) if frame.eof else (frame, b"")
    except zstandard.ZstdError as error:
        raise RefusedError(f"{name} is damaged ({error}); get a new copy") from error
    if frame:
        raise EOFError("it ends inside a frame")


@contextmanager
def compressed(file: IO[bytes], name: str) -> Iterator[IO[bytes]]:
    """`file`, compressing as the suffix of `name` asks. The same input gives the same bytes."""
    suffix = Path(name).suffix.lower()
    if suffix == ".gz":
        with gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0) as stream:
            yield cast(IO[bytes], stream)
    elif suffix == ".zst":
        import zstandard

        compressor = zstandard.ZstdCompressor(write_checksum=True)
        with compressor.stream_writer(file, closefd=False) as writer:
            yield writer
    else:
        yield file


def write(export: "Export") -> None:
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
