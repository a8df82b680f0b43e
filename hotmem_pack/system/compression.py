"""Reading and writing files that may be compressed with gzip or zstd."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from ..errors import RefusedError
from .files import CHUNK_BYTES

GZIP_MAGIC = b"\x1f\x8b"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# A compressed file or an archive unpacks to at most this many times its size, plus an allowance.
MAX_EXPANSION = 200
_ALLOWANCE = 256 << 20
TOO_LONG = b"stands for a line over the limit"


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
            if total > _ALLOWANCE + MAX_EXPANSION * file.tell():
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


def split_lines(chunks: Iterator[bytes], limit: int) -> Iterator[list[bytes]]:
    """Lines, a chunk's worth at a time. One over the limit is never held whole."""
    pending: list[bytes] = []
    size = 0
    for chunk in chunks:
        *lines, rest = chunk.split(b"\n")
        if lines:
            fits = size + len(lines[0]) <= limit
            yield [b"".join([*pending, lines[0]]) if fits else TOO_LONG, *lines[1:]]
            pending, size = [], 0
        size += len(rest)
        if size <= limit:
            pending.append(rest)
    if size:
        yield [b"".join(pending) if size <= limit else TOO_LONG]
