"""What a format's writer is given, and the types for keeping a store in step with its input."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Protocol

import msgspec
from msgspec import Struct

from .coverage import StoredOrigin
from .lifecycle import audience_of
from .record import Record, canonical
from .report import Notice, Report
from .source import Attachment, Source, Value
from .system.compression import compressed as compressed
from .system.folder_update import FolderUpdate as FolderUpdate
from .system.scripts import UNSPACED as UNSPACED
from .system.sets import LogicalId as LogicalId
from .system.spool import LineSpool

# `stale` is a skip that is reported, as the input is the older.
Action = Literal["add", "skip", "update", "conflict", "stale"]
# A record that the store was given or made: its id, origin, audience, and whether it is there.
Row = tuple[str, str, str, bool]
Watcher = Callable[[list[Record]], object]
_decode = msgspec.json.Decoder(Record).decode


class Spool(LineSpool):
    """Records set aside on disk as canonical lines, to be gone through any number of times."""

    def __iter__(self) -> Iterator[Record]:
        return map(_decode, self.lines())


class Version(Struct, gc=False):
    """A record, as far as deciding needs it. Equal fingerprints mean the same record."""

    fingerprint: bytes
    origin: str
    audience: str
    identifier: str = ""
    updated_at: object = None

    @classmethod
    def of(cls, record: Record, fingerprint: bytes) -> "Version":
        origin, audience = record.pack.get("origin", ""), audience_of(record)
        return cls(fingerprint, origin, audience, record.identifier, record.updated_at)


class Pair(Struct, gc=False):
    """A record of the input, beside what the store knows of its id."""

    incoming: Version
    stored: Version | None = None
    received: bytes | None = None  # The fingerprint that the store was last given.
    is_in_history: bool = False  # Whether the store had this version, and still keeps it.
    was_removed: bool = False  # Whether the store had the id, and has it no more.
    is_minor: bool = False  # Whether only a vector differs, which is no edit of the origin.
    id: str = ""


class Plan(Struct):
    actions: list[Action] = []  # One for each pair, in order.
    removals: list[str] = []
    kept: list[str] = []  # What only `keep` saves from removal.
    origins: dict[str, StoredOrigin] = {}  # For the store to remember.
    problems: list[Notice] = []
    warnings: list[Notice] = []

    def add_to(self, report: Report) -> None:
        report.warnings += self.warnings
        for problem in self.problems:
            report.fail(problem)


class Changes(Protocol):
    """What differs between two states, in the order of the ids."""

    def upserts(self) -> Iterator[tuple[Record | None, Record]]:
        """Each added or changed record, after the version that it replaces."""

    def certain_removals(self) -> Iterator[Record]:
        """The removed records. Refused if one may only have been invalid."""

    def has_turned_private(self, name: str) -> bool: ...


class Export(Protocol):
    """Given to a format's writer, which writes `records()` to `path`.

    For a "file" or "folder" format, `path` is a staged place that is published if the writer
    returns; the folder exists. For a "store" it is the destination itself (or see `url`): the
    writer honours `dry_run` and `force`, and takes `spooled()` before it changes anything.
    """

    name: str  # Of the destination. Safe to print.
    path: Path
    url: str | None
    format: str
    force: bool
    dry_run: bool
    mirror: bool  # For `restore`: the store is to equal the input, whatever its program did since.
    now: datetime
    settings: dict[str, str]  # From `--set KEY=VALUE`.
    changes: dict[str, int]  # For a store's writer to fill: how many were added, updated, removed.

    def records(self, chosen: Iterable[Record] | None = None) -> Iterator[Record]:
        """Those of all records, or of `chosen`, that the format may be given. Each is counted."""

    def spooled(self) -> Spool:
        """`records()`, read to the end and kept on disk, to be gone through any number of times."""
        spool = self.keep_open(Spool())
        spool.extend(map(canonical, self.records()))
        return spool

    def attachment(self, record: Record | str) -> Attachment | None:
        """The bytes beside a record, or with a checksum, unless the source had only their name."""

    def withhold(self, reason: str) -> None:
        """Count a record from `records()` as left out, not written."""

    def lose(self, field: str, count: int = 1) -> None:
        """Count a value that was dropped or changed."""

    def lose_all_but(self, record: Record, kept: Iterable[str]) -> None:
        """Count each value that the record has, but for the fields in `kept`.

        Keys of `metadata.pack` are named like `pack.title`; `metadata` is the rest of it.
        """

    def warn(self, code: str, message: str, where: str | None = None) -> None: ...

    def reject(self, code: str, message: str) -> None:
        """Count a record that the store would not take. The command goes on, and exits with 1."""

    def keep_open(self, resource: AbstractContextManager[Value]) -> Value:
        """Enter a context until the command ends."""

    # These are known once all records have been read.

    @property
    def is_private(self) -> bool:
        """Whether the output must be readable by its owner only."""

    def has(self, name: str) -> bool:
        """Whether the input has this id, though `records()` may have passed over it as hidden."""

    def may_remove(self, record: Record) -> bool:
        """Whether the input lacks this stored record, and would have it if its source had."""

    def origins(self) -> set[str]:
        """Those of the records, with "" if any has none."""

    def scope(self) -> dict[str, Any]:
        """The keys of `coverage.Scope`, for a manifest by which deletions travel."""

    # For a folder of pages.

    def origin_of_folder(self) -> str | None:
        """The origin that the input read from the very folder that is written to, if any."""

    def note_written(self, ids: Iterable[str]) -> None:
        """Leave the list of pages that `folders.saw_exported` compares with."""

    # For a delta.

    def compared(self, watch_old: Watcher, watch_new: Watcher) -> AbstractContextManager[Changes]:
        """Read `--since` and the input. The watchers are given all records of each, in batches."""

    # For a store.

    def existing(self) -> Source:
        """The store as it is, for the format's own reader."""

    def check_place(self, path: Path, *, force: bool, folder: bool = False) -> None:
        """Refuse a place that is a source and, without `force`, one that is not empty."""

    def adding_to(
        self, folder: Path, *, all_or_none: bool = False
    ) -> AbstractContextManager[FolderUpdate]:
        """The files put into the update's `staged` go into `folder` when the block ends.

        One that is there already is replaced only if the update was told to `allow` it.
        """

    def reconcile(
        self,
        pairs: Iterable[Pair],
        rows: Iterable[Row],
        stored: Mapping[str, StoredOrigin],
        *,
        keep: bool = False,
        mirror: bool = False,
        records: Callable[[], Iterable[Record]] | None = None,
    ) -> Plan:
        """What to add, update and remove, once all records have been read. Reports problems.

        `records` gives the stored ones. Without it, an input that was selected removes none.
        """
