"""`history`: the versions that hydrating replaced or removed. They are never packed."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ..errors import explained
from ..record import Record
from ..source import Place
from .access import reading, writing
from .layout import ATTACHMENTS
from .schema import FULL_TEXT_TABLES, is_tracked

_decode = msgspec.json.Decoder(Record).decode


@dataclass(frozen=True)
class Version:
    """`reason` is `replaced`, `removed` or `duplicate`, and `at` is when that happened."""

    record: Record
    reason: str
    at: str


@dataclass(frozen=True)
class PurgeReport:
    purged: int
    attachments: int


def history(mount: Place, name: str | None = None) -> Iterator[Version]:
    """Old versions, the newest first: all, or those with this id, path or identifier."""
    with explained(), reading(Path(mount)) as connection:
        if is_tracked(connection):
            yield from (version for _, version in _versions(connection, name))


@explained()
def purge_history(mount: Place, name: str | None = None) -> PurgeReport:
    """Erase old versions for good: their rows, their words in the indexes and their files."""
    folder = Path(mount).expanduser()
    with writing(folder) as connection:
        doomed = [(seq, v.record.attachment) for seq, v in _versions(connection, name)]
        rows = ((seq,) for seq, _ in doomed)
        connection.executemany("DELETE FROM pack_history WHERE seq = ?", rows)
        unused = {checksum for _, checksum in doomed if checksum}
        unused -= {version.record.attachment for _, version in _versions(connection, None)}
        for (checksum,) in connection.execute("SELECT source_checksum FROM memories"):
            unused.discard(checksum)
        for table in FULL_TEXT_TABLES:
            connection.execute(f"INSERT INTO {table}({table}) VALUES ('optimize')")
        connection.execute("COMMIT")
        files = [path for checksum in unused if (path := folder / ATTACHMENTS / checksum).exists()]
        for path in files:
            path.unlink()
        # Deleted text stays in free pages and in the log until both are rewritten.
        connection.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
    return PurgeReport(len(doomed), len(files))


def _versions(connection: sqlite3.Connection, name: str | None) -> Iterator[tuple[int, Version]]:
    query = "SELECT seq, line, reason, at FROM pack_history ORDER BY seq DESC"
    for seq, line, reason, at in connection.execute(query):
        record = _decode(line)
        if name is None or name in (record.id, record.source_uri, record.identifier):
            yield seq, Version(record, reason, at)
