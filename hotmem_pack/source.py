"""A source as its reader sees it: where it is, and where to say what was found."""

import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, TypedDict
from unicodedata import normalize

import msgspec

from .coverage import Coverage, Origin, place_token, stamp
from .errors import RefusedError, UsageError
from .record import Audience, Record
from .report import Finding, Report, Signature
from .stores import SQLITE_MAGIC, open_store, table_columns

Place = str | os.PathLike[str]
CHUNK_BYTES = 1 << 20
MAX_FOLDER_DEPTH = 200


class ReadOptions(TypedDict, total=False):
    """Keyword arguments of every function that takes a source."""

    format: str | None
    namespace: str | None
    audience: Audience | None
    include: Sequence[str]
    exclude: Sequence[str]
    allow_secrets: Sequence[str]
    identity: Sequence[Place]
    trust: Place | None
    # Called with the records read so far, and the share of the source that is done, if known.
    progress: Callable[[int, float | None], None] | None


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


class File(NamedTuple):
    path: str  # Relative, POSIX and NFC: the record's `source_uri`.
    location: str  # Where it is on disk.

    def open(self) -> IO[bytes]:
        return open(self.location, "rb")


class State(msgspec.Struct):
    """Enough of a set of records to tell whether a mount holds it, among others."""

    records: int
    origins: dict[str, str]  # The state of each.
    sample: list[str]  # The starts of the lowest fingerprints.


class Delta(msgspec.Struct):
    """Makes a source's records changes to an earlier state, which are applied all or nothing."""

    # By id, the fingerprint that a changed or removed record had before. An added one is absent.
    expected: dict[str, bytes] = {}
    removals: list[str] = []
    # The digests of the whole states, and the origins in them ("" for plain records), if known.
    before: str | None = None
    after: str | None = None
    origins: list[str] = []
    audience: Audience = "private"
    # For a foreign delta, whose `expected` values are not our fingerprints.
    fingerprint: Callable[[Record], bytes] | None = None
    # From version 1.1 on: when it was made, its two states, and the removals that turned private.
    as_of: str | None = None
    states: tuple[State, State] | None = None
    withdrawals: set[str] = set()


@dataclass(eq=False)
class Source:
    """Given to a format's `detect` and reader. By now an archive is a folder and stdin a file."""

    name: str  # Safe to print: a URL's password is left out.
    path: Path
    options: ReadOptions
    report: Report
    # What is entered here stays open until the command ends, for attachments to be read from.
    cleanup: ExitStack
    url: str | None = None
    force: bool = False
    destination: Path | None = None  # Never read, should it lie inside the source.
    format: str = ""
    findings: list[Finding] | None = None  # A list only under `check`.
    signers: bytes | None = None  # An allowed-signers file that a package must satisfy.
    as_of: str = field(default_factory=stamp)  # Taken before anything is read.
    # What the user named, if `path` is a copy of it: an archive, or None for stdin.
    copy_of: Path | Literal[False] | None = False
    is_in_home: bool = False  # Whether it lies in an agent's home.

    # Set by the reader as it goes: the place of the record that it yields next, and its progress.
    file: str = ""
    line: int = 0
    done: int = 0
    total: int = 0
    # Each is added before the record that names it is yielded.
    attachments: dict[str, Attachment] = field(default_factory=dict)
    coverage: Coverage = field(default_factory=Coverage)
    walked: list[File] | None = None  # The files of a folder, once it has been walked.
    homes: tuple[str, ...] = ()  # The folders in it that are agents' homes, each ending in a slash.
    # The namespace and path of each file whose record was withheld for its audience.
    withheld_files: set[tuple[str, str]] = field(default_factory=set)
    # For a mount: the origins whose folders are gone, and the veiled ids that it no longer has.
    lost_origins: set[str] = field(default_factory=set)
    removed_ids: Callable[[], set[str]] = set
    is_altered: bool = False  # Whether any of a copy's records was excluded or changed on reading.
    is_screened: bool = False  # Whether it is a copy from which secrets were withheld.
    # The same records as canonical lines with no vectors, if the source holds them so.
    lines: Iterator[list[bytes]] | None = None
    claimed_digest: str | None = None
    signature: Signature | None = None
    delta: Delta | None = None

    @property
    def where(self) -> str:
        place = self.file or self.name
        return f"{place}:{self.line}" if self.line else place

    @cached_property
    def namespace(self) -> str:
        """`--namespace`, or else the name of the folder, or of the file up to its first dot."""
        path = Path(os.path.abspath(self.path))
        name = path.name if path.is_dir() else path.name.lstrip(".").partition(".")[0]
        name = os.fsencode(name).decode(errors="replace")
        return normalize("NFC", self.options.get("namespace") or name or "memory")

    @cached_property
    def head(self) -> bytes:
        """The first 64 KiB of a file, for `detect`. Empty for a folder or a URL."""
        if self.url or not self.path.is_file():
            return b""
        with self.path.open("rb") as file:
            return file.read(1 << 16)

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
        return self.cleanup.enter_context(open_store(path or self.path))

    @property
    def is_for_others(self) -> bool:
        """Whether it is read for a team or the public, who must learn nothing private."""
        return self.options.get("audience") in ("team", "public")

    @property
    def named_path(self) -> Path | None:
        """What the user named, which `path` may be a copy of. None for stdin."""
        return self.path if self.copy_of is False else self.copy_of

    def reject(
        self, code: str, message: str, where: str | None = None, *, id: str | None = None
    ) -> None:
        """Count an invalid record, by default at `file` and `line`. It is not taken for deleted.

        With no `id` it could be any record of this source, so none of them is.
        """
        if code == "invalid-record" and self.is_for_others:
            message = "it may be private, so the reason is shown only without --audience"
            where = self.name if id and where and id in where else where
        self.report.reject(where or self.where, code, message)
        if id:
            self.coverage.unread.add(id)
        else:
            self.coverage.partial = True
            for origin in self.coverage.origins.values():
                origin.partial = True

    def warn(self, code: str, message: str, where: str | None = None) -> None:
        self.report.warn(where or self.where, code, message)

    def lint(self, code: str, message: str, where: str | None = None, error: bool = False) -> None:
        """Note for `check` what only this format's reader can see. Otherwise it does nothing."""
        if self.findings is not None:
            severity: Literal["error", "warning"] = "error" if error else "warning"
            self.findings.append(Finding(where or self.where, code, message, severity))

    def saw_all_of(self, origin: str, *, lacks: str = "", group: str = "") -> None:
        """Declare that this read covers all of `origin`, so stored records not yielded get removed.

        `lacks` names what a fuller read has. With a `group`, the origins declared are all that this
        place holds of that group, so one that it held before is now empty.
        """
        place = self.named_path
        token = place_token(self.name if self.url else place) if place else None
        self.coverage.origins[origin] = Origin(
            as_of=self.as_of,
            read_from=token,
            partial=self.coverage.partial,
            lacks=lacks,
            group=group,
        )
        if not self.copy_of:
            is_folder = self.copy_of is False and self.path.is_dir()
            self.coverage.direct[origin] = os.path.realpath(self.path) if is_folder else ""


def is_text(head: bytes) -> bool:
    """Whether a file that starts so is text, in any encoding."""
    return head.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" not in head[:8192]


def is_within(path: Place, root: Place) -> bool:
    """Whether `path` is in `root`, with all links followed."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root))
