"""The table of formats."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from .destination import Export
from .errors import UsageError
from .record import Record
from .source import Source

if TYPE_CHECKING:
    from .layout import Layout

ENTRY_POINT_GROUP = "hotmem_pack.formats"
# Named like plug-ins, but not entry points, since looking those up would slow every command.
_BUILT_IN = (
    "hotmem_pack.jsonl:FORMAT",
    "hotmem_pack.package:PACKAGE",
    "hotmem_pack.mount:FORMAT",
    "hotmem_pack.repository:FORMAT",
)


class Match(IntEnum):
    """How sure `detect` is. The surest format reads the source."""

    NO = 0
    FALLBACK = 1  # Could be, if nothing else is: any folder of Markdown, any JSON lines.
    GENERIC = 2  # A container that more specific formats use too: any JSON array, any table.
    LIKELY = 3
    CERTAIN = 4  # A marker that only this format has.


class PostgresTable(NamedTuple):
    """A table that a format's own program keeps in PostgreSQL."""

    name: str
    columns: tuple[str, ...]  # Enough to tell it from another program's table of the same name.
    order_by: str  # SQL for the order in which its rows are read.


@dataclass(frozen=True, kw_only=True, eq=False)
class Format:
    """One row of the table. Its module is imported for every detection, so it must stay light."""

    name: str
    summary: str
    carries: str
    tested: Literal["real program", "real files", "description"]
    detect: Callable[[Source], Match]
    # Functions as "module:name", imported when they are used.
    reader: str | None = None
    writer: str | None = None
    written_by: str = ""  # The command to use, if `export` is not the one.
    # A new file or folder is staged for the writer; a store is written where it is.
    output: Literal["file", "folder", "store"] = "file"
    # Whether the format's own readers know that a record is private, or hidden, or expires.
    marks_private: bool = False
    marks_hidden: bool = False
    marks_expiry: bool = False
    # Whether it is an agent's own home, which only its owner may read whatever it holds.
    is_home: bool = False
    knows_homes: bool = False  # Whether its reader itself labels what lies in an agent's home.
    is_signed: bool = False  # Whether its reader checks a signature.
    has_checksums: bool = False  # Whether reading it proves that it is whole.
    has_columns: bool = False  # Whether it is a table, whose reader takes `--map` and `--dates`.
    # For a folder: a regular expression for the paths that reading takes, which an export may
    # replace or remove. With none, those are the files that the reader's records come from.
    files: str | None = None
    # For a file: what its program adds to its name for a lock file. SQLite's logs always count.
    lock_suffixes: tuple[str, ...] = ()
    is_sealed: bool = False  # Whether a manifest ties a folder's files together.
    # For a folder whose files `restore` and `sync` write in place: its `Layout`, as "module:name".
    layout: str | None = None
    # For a program's own store: a function that gives the usual places of it on this machine.
    finder: str | None = None
    # Whether the writer takes `--since`, and the keys that it takes from `--set`.
    writes_changes: bool = False
    settings: tuple[str, ...] = ()
    # For a store in PostgreSQL: its tables, of which only the first must exist, and the function
    # that `read_postgres` calls. A URL that ends in `#NAME` chooses this format's tables.
    postgres_tables: tuple[PostgresTable, ...] = ()
    postgres_reader: str = ""

    def read(self, source: Source) -> Iterator[Record]:
        if self.reader is None:
            raise UsageError(f"{self.name} can be written but not read")
        records: Iterator[Record] = _load(self.reader)(source)
        return records

    def read_postgres(
        self, source: Source, tables: Mapping[str, Iterable[dict[str, Any]]], *, is_whole: bool
    ) -> Iterator[Record]:
        """Each table's rows as records. `is_whole` is false if row security may hide some rows."""
        records: Iterator[Record] = _load(self.postgres_reader)(source, tables, is_whole=is_whole)
        return records

    def load_writer(self) -> Callable[[Export], None]:
        if self.written_by:
            raise UsageError(f"`export` does not write {self.name}; use `{self.written_by}`")
        if self.writer is None:
            raise UsageError(f"{self.name} can be read but not written; see `hotmem-pack formats`")
        writer: Callable[[Export], None] = _load(self.writer)
        return writer

    def layout_of(self, root: Path, include: Sequence[str] = ()) -> "Layout | None":
        return _load(self.layout)(self.name, root, include) if self.layout else None

    def usual_places(self) -> list[Path]:
        return list(_load(self.finder)()) if self.finder else []

    def match(self, source: Source) -> Match:
        """`detect`, but a failure is no match: one bad plug-in must not stop the others."""
        try:
            return Match(self.detect(source))
        except Exception as error:
            message = (
                f"{self.name} failed to look at it ({type(error).__name__}), and is passed over"
            )
            source.warn("plug-in-failed", message, source.name)
            return Match.NO


def _load(name: str) -> Any:
    module, _, function = name.partition(":")
    return getattr(import_module(module), function)


def built_in() -> list[Format]:
    return list(map(_load, _BUILT_IN))


@cache
def _plugged_in() -> tuple[list[Format], dict[str, str]]:
    """The formats of the entry-point group, and why any of them failed to load."""
    from importlib.metadata import entry_points

    loaded, broken = [], {}
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        try:
            loaded.append(entry.load())
        except Exception as error:  # One bad plug-in must not stop the other formats.
            broken[entry.name] = f"{type(error).__name__}: {error}"
    return loaded, broken


def formats() -> list[Format]:
    """Every installed format."""
    return [*built_in(), *_plugged_in()[0]]


def find_format(name: str) -> Format:
    named = [entry for entry in formats() if entry.name == name]
    if len(named) > 1:
        raise UsageError(f"two plug-ins provide the format {name}; uninstall one")
    if named:
        return named[0]
    if reason := _plugged_in()[1].get(name):
        raise UsageError(f"the plug-in for {name} failed to load: {reason}")
    known = ", ".join(entry.name for entry in formats())
    raise UsageError(f"unknown format {name!r}; the formats are {known}")
