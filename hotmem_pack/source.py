"""What a format's reader is given, and helpers for reading files."""

import os
import re
import sqlite3
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from hashlib import sha256
from itertools import compress, count
from pathlib import Path
from typing import IO, Any, Literal, Protocol, TypedDict, TypeVar
from unicodedata import normalize

import msgspec

from .coverage import Coverage, Delta
from .errors import InvalidRecord, PackError, RefusedError, UsageError
from .record import MAX_RECORD_BYTES, Audience, Record, Select, parse_line
from .system.compression import (
    GZIP_MAGIC,
    TOO_LONG,
    ZSTD_MAGIC,
    decompressed_chunks as decompressed_chunks,
    split_lines,
)
from .system.files import (
    CHUNK_BYTES as CHUNK_BYTES,
    Place,
    is_within as is_within,
    without_secrets as without_secrets,
)
from .system.json_stream import json_items as json_items
from .system.sets import Ids as Ids, Occurrences as Occurrences
from .system.sqlite import (
    SQLITE_MAGIC as SQLITE_MAGIC,
    open_store as open_store,
    scratch_database as scratch_database,
    table_columns as table_columns,
)
from .system.times import UnclearTime as UnclearTime, iso_time as iso_time

MAX_DOCUMENT_BYTES = 256 << 20
Value = TypeVar("Value")


class ReadOptions(TypedDict, total=False):
    """Keyword arguments of every function that takes a source."""

    format: str | None
    namespace: str | None
    audience: Audience | None
    select: Select
    include: Sequence[str]
    exclude: Sequence[str]
    allow_secrets: Sequence[str]
    # For tables: the column of each field, or terms as on the command line; how to read 01/02/2026.
    map: Mapping[str, str] | Sequence[str] | None
    dates: Literal["day-first", "month-first"] | None
    identity: Sequence[Place]
    trust: Place | None
    # Called with the records read so far, and the share of the source that is done, if known.
    progress: Callable[[int, float | None], None] | None


def mapped_columns(options: ReadOptions) -> dict[str, str]:
    given = options.get("map") or ()
    if isinstance(given, Mapping):
        given = [f"{field}={column or ''}" for field, column in given.items()]
    columns: dict[str, str] = {}
    for term in [given] if isinstance(given, str) else given:
        field, sign, column = (part.strip() for part in str(term).partition("="))
        if not (field and sign):
            raise UsageError(f"--map takes FIELD=COLUMN, not {term!r}")
        if columns.setdefault(field.lower(), column) != column:
            raise UsageError(f"--map names two columns for {field!r}; give one")
    return columns


class Attachment(msgspec.Struct, frozen=True):
    """Bytes that travel beside records, named by their SHA-256."""

    checksum: str
    size: int
    open: Callable[[], IO[bytes]]
    where: str

    def copy_to(self, write: Callable[[bytes], Any]) -> None:
        """Stream the bytes out, and fail if they are no longer the ones that the record names."""
        hasher = sha256()
        with self.open() as file:
            while chunk := file.read(CHUNK_BYTES):
                hasher.update(chunk)
                write(chunk)
        if hasher.hexdigest() != self.checksum:
            raise RefusedError(f"{self.where} does not match its checksum: changed or damaged")


class Source(Protocol):
    """Given to a format's `detect` and reader. By now an archive is a folder and stdin a file."""

    # A reader may set these two, to the place of the record that it yields next.
    file: str = ""
    line: int = 0

    name: str  # Safe to print: a URL's password is left out.
    path: Path
    url: str | None
    options: ReadOptions
    format: str = ""
    force: bool = False
    is_checked: bool = False  # Whether the command is `check`.
    # How often `reject`, `warn` and `leave_out` have been called.
    invalid: int = 0
    warned: int = 0
    left_out: int = 0

    @property
    def where(self) -> str:
        place = self.file or self.name
        return f"{place}:{self.line}" if self.line else place

    @property
    def is_for_others(self) -> bool:
        """Whether it is read for a team or the public, who must learn nothing private."""
        return self.options.get("audience") in ("team", "public")

    @cached_property
    def namespace(self) -> str:
        """`--namespace`, or else the name of the folder, or of the file up to its first dot."""
        path = Path(os.path.abspath(self.path))
        name = path.name if path.is_dir() else path.name.lstrip(".").partition(".")[0]
        name = os.fsencode(name).decode(errors="replace")
        return normalize("NFC", self.options.get("namespace") or name or "memory")

    @cached_property
    def mapped_columns(self) -> dict[str, str]:
        """By field, the column that `--map` names."""
        return mapped_columns(self.options)

    @cached_property
    def head(self) -> bytes:
        """The first 64 KiB of a file, for `detect`. Empty for a folder or a URL."""
        if self.url or not self.path.is_file():
            return b""
        with self.path.open("rb") as file:
            return file.read(1 << 16)

    @property
    def is_compressed(self) -> bool:
        return self.head.startswith((GZIP_MAGIC, ZSTD_MAGIC))

    @cached_property
    def plain_head(self) -> bytes:
        """`head`, but of what a gzip or zstd file holds. Empty if that cannot be read."""
        if not self.is_compressed:
            return self.head
        with suppress(PackError), self.path.open("rb") as file:
            return next(decompressed_chunks(file, self.name), b"")[: 1 << 16]
        return b""

    @cached_property
    def tables(self) -> dict[str, list[str]]:
        """The tables and columns of an SQLite file, for `detect`. Empty for anything else."""
        if not self.head.startswith(SQLITE_MAGIC):
            return {}
        with open_store(self.path) as connection:
            return table_columns(connection)

    def has(self, relative: str) -> bool:
        """Whether the source is a folder with this entry."""
        return not self.url and os.path.exists(self.path / relative)

    def inside(self, relative: str) -> Path:
        """The path of an entry of the source folder. One that leads out of it is refused."""
        path = self.path / relative
        if "\0" in relative or not is_within(path, self.path):
            raise UsageError(f"{relative} leads outside {self.name}, so it is not read")
        return path

    def open_store(self, path: Path | None = None) -> sqlite3.Connection:
        """A read-only view of the source, or of a database in it, until the command ends."""
        return self.keep_open(open_store(path or self.path))

    def keep_open(self, resource: AbstractContextManager[Value]) -> Value:
        """Enter a context until the command ends, so that attachments can be read from it."""

    def unpack(self, path: Path) -> Path:
        """A zip file in the source folder, as a scratch folder, until the command ends."""

    def preview(self, path: Path | None = None) -> "Source":
        """The source, or a folder in it, for a first look. What is reported to it is dropped."""

    def progress(self, done: int, total: int = 0) -> None:
        """Say how far the read is, in any unit. `total` need only be given once."""

    def attach(self, attachment: Attachment) -> None:
        """Give the bytes of a file, before the record that names their checksum is yielded."""

    def reject(
        self,
        code: str,
        reason: str | InvalidRecord,
        where: str | None = None,
        *,
        id: str | None = None,
    ) -> None:
        """Count an invalid record, by default at `file` and `line`. It is not taken for deleted.

        With no `id` it could be any record of this source, so none of them is.
        """

    def warn(self, code: str, message: str, where: str | None = None) -> None: ...

    def lint(self, code: str, message: str, where: str | None = None, error: bool = False) -> None:
        """Note for `check` what only this format's reader can see. Otherwise it does nothing."""

    def leave_out(self, *, withheld: bool = False) -> None:
        """Count something that is no memory or, as `withheld`, a record that may not leave."""

    def saw_all_of(
        self,
        origin: str,
        *,
        lacks: str = "",
        group: str = "",
        partial: bool = False,
        saved_at: float = 0,
    ) -> None:
        """Declare that this read covers all of `origin`, so stored records not yielded get removed.

        `lacks` names what a fuller read has. With a `group`, the origins declared are all that this
        place holds of that group, so one that it held before is now empty. A `partial` read is
        dated, but removes nothing. For a download from a service, `saved_at` is the Unix time at
        which it was made: it never replaces a later one, wherever that was read.
        """

    def declare(self, contents: Coverage | Delta) -> None:
        """For a copy of other sources: say what its manifest covers, or that it is a delta."""


def read_json(data: Path | bytes, shape: Any = Any) -> Any:
    """One JSON document, with or without a byte order mark, as a type that msgspec can check.

    Raises `InvalidRecord`, whose message follows the name of the file.
    """
    if isinstance(data, Path) and data.stat().st_size > MAX_DOCUMENT_BYTES:
        raise InvalidRecord(f"is over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB")
    data = data.read_bytes() if isinstance(data, Path) else data
    if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise InvalidRecord("is UTF-16, not UTF-8")
    try:
        return msgspec.json.decode(data.decode("utf-8-sig"), type=shape)
    except UnicodeDecodeError:
        raise InvalidRecord("is not UTF-8") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidRecord(f"cannot be read ({error})") from None


def parse_lines(source: Source, lines: Iterable[bytes]) -> Iterator[Record]:
    """Lines of JSONL as records. Those that are not records are reported to `source`."""
    for line in lines:
        try:
            yield parse_line(line)
        except InvalidRecord as error:
            if len(parts := _objects_in(line)) > 1:
                yield from parse_lines(source, parts)
            else:
                source.reject("invalid-record", error)


def numbered_lines(source: Source, path: Path, *, splits: bool = True) -> Iterator[bytes]:
    """The lines of a file, plain or compressed, that are not blank. Keeps `source.line` in step.

    JSON objects that share a line, as `cat` leaves them if a file has no last line end, come apart.
    For `parse_lines`, which does that itself where a line fails, it is quicker without `splits`.
    """
    name = source.file or source.name
    with path.open("rb") as file:
        before = os.fstat(file.fileno())
        source.line = 0
        for lines in split_lines(decompressed_chunks(file, name), MAX_RECORD_BYTES):
            source.progress(file.tell(), before.st_size)
            last = source.line + len(lines)
            for number, line in compress(zip(count(source.line + 1), lines), lines):
                source.line = number
                if line is TOO_LONG:
                    limit = f"the line is over the limit of {MAX_RECORD_BYTES >> 20} MiB"
                    source.reject("too-large", limit)
                elif line[:1] == b"{" and not (splits and _SEAM.search(line)):
                    yield line
                elif line.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) and source.line == 1:
                    raise UsageError(f"{source.name} is UTF-16; save it as UTF-8")
                # Files joined with `cat` have a byte order mark at the start of each.
                elif line := line.removeprefix(BOM_UTF8).strip():
                    yield from _objects_in(line)
            source.line = last
        if os.fstat(file.fileno()).st_mtime_ns != before.st_mtime_ns:
            raise UsageError(f"{name} changed while it was read; try again")
    source.line = 0


# Valid JSON never has this: inside a string the quote would end it, and no letter may follow that.
_SEAM = re.compile(rb'\}[ \t\r]*(?:\xef\xbb\xbf)?(?=\{[ \t]*"\w)')


def _objects_in(line: bytes) -> list[bytes]:
    *first, last = _SEAM.split(line)
    parts = [*(part + b"}" for part in first), last]
    # If neither end is whole, the seams may lie inside one record, whose parts are no records.
    for end in (parts[0], last) if first else ():
        with suppress(InvalidRecord):
            read_json(end)
            return parts
    return [line]
