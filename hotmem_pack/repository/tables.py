"""Sets of entries in SQLite, so that any number of them fits: with their text, or without."""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import starmap
from typing import NamedTuple

import msgspec

from ..record import to_json
from ..system.sets import Fingerprints, fingerprints_in, split
from .entries import REMOVED, Entry, decode_record

# `Row.is_behind` in SQL.
IS_BEHIND = "local_digest != iif(length(digest) = 32, digest, x'')"


class Row(NamedTuple):
    """An entry without its text."""

    key: str
    digest: bytes
    writes: str = ""
    fingerprints: bytes = b""
    ids: bytes | None = None  # As JSON, unless the key is the only id.
    attachment: str = ""  # One whose bytes the snapshot has.
    is_verbatim: bool = False
    # In a local copy: the digest that it last had there, and the fingerprints that it was read as.
    local_digest: bytes = REMOVED
    local_fingerprints: bytes | None = None

    @classmethod
    def of(
        cls, entry: Entry, local_digest: bytes = REMOVED, local_fingerprints: bytes | None = None
    ) -> "Row":
        key, records = entry.key, entry.records
        is_plain = len(records) == 1 and records[0].id == key
        ids = None if is_plain else to_json([record.id for record in records])
        attachment = "" if is_plain and not records[0].source_checksum else _attachment(entry)
        own = key, entry.digest, entry.writes, entry.fingerprints, ids, attachment
        return cls(*own, entry.verbatim is not False, local_digest, local_fingerprints)

    @property
    def is_there(self) -> bool:
        return len(self.digest) == 32

    @property
    def is_behind(self) -> bool:
        """Whether the local copy has yet to be given this version."""
        return self.local_digest != (self.digest if self.is_there else REMOVED)

    def records(self) -> Iterator[tuple[str, bytes]]:
        """The id and the fingerprint of each."""
        ids = (
            [self.key] * bool(self.fingerprints)
            if self.ids is None
            else msgspec.json.decode(self.ids)
        )
        return zip(ids, split(self.fingerprints), strict=True)


def _attachment(entry: Entry) -> str:
    return next(iter(entry.attachments), "")


class Index:
    """The rows of one state. `name` is that of the table, and never a user's text."""

    def __init__(self, database: sqlite3.Connection, name: str) -> None:
        self.database, self.name = database, name
        self.create()

    def create(self) -> None:
        columns = ", ".join(["key TEXT PRIMARY KEY", *Row._fields[1:]])
        self.database.execute(f"CREATE TABLE IF NOT EXISTS {self.name}({columns})")

    def __bool__(self) -> bool:
        return self.has()

    def count(self, condition: str = "1") -> int:
        query = f"SELECT count(*) FROM {self.name} WHERE {condition}"
        return int(self.database.execute(query).fetchone()[0])

    def has(self, condition: str = "1") -> bool:
        query = f"SELECT 1 FROM {self.name} WHERE {condition}"
        return bool(self.database.execute(query).fetchone())

    def get(self, key: str) -> Row | None:
        row = self.database.execute(f"SELECT * FROM {self.name} WHERE key = ?", (key,)).fetchone()
        return Row(*row) if row else None

    def put(self, rows: Iterable[Row]) -> None:
        self.database.executemany(f"REPLACE INTO {self.name} VALUES (?,?,?,?,?,?,?,?,?)", rows)

    def rows(self, condition: str = "1") -> Iterator[Row]:
        return starmap(
            Row,
            self.database.execute(f"SELECT * FROM {self.name} WHERE {condition} ORDER BY rowid"),
        )

    def clear(self) -> None:
        self.database.execute(f"DELETE FROM {self.name}")

    def fingerprints(self, column: str = "fingerprints", condition: str = "1") -> Fingerprints:
        return fingerprints_in(self.database, self.name, column, condition)

    def attachments(self) -> set[str]:
        query = f"SELECT attachment FROM {self.name} WHERE attachment != ''"
        return {checksum for (checksum,) in self.database.execute(query)}


class EntryTable:
    """Whole entries by their keys, in a scratch database of their own."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._execute = database.execute
        self._execute("CREATE TABLE entries(key TEXT PRIMARY KEY, digest, writes, lines, verbatim)")

    def put(self, entry: Entry) -> None:
        row = entry.key, entry.digest, entry.writes, b"\n".join(entry.lines), entry.verbatim
        self._execute("REPLACE INTO entries VALUES (?, ?, ?, ?, ?)", row)

    def get(self, key: str) -> Entry | None:
        row = self._execute("SELECT * FROM entries WHERE key = ?", (key,)).fetchone()
        return _entry(*row) if row else None

    def remove(self, key: str) -> None:
        self._execute("DELETE FROM entries WHERE key = ?", (key,))

    def __iter__(self) -> Iterator[Entry]:
        return starmap(_entry, self._execute("SELECT * FROM entries ORDER BY rowid"))


def _entry(key: str, digest: bytes, writes: str, joined: bytes, verbatim: str | int) -> Entry:
    lines = joined.split(b"\n") if joined else []
    text = verbatim if isinstance(verbatim, str) else bool(verbatim)
    return Entry(key, digest, writes, list(map(decode_record, lines)), lines, text)
