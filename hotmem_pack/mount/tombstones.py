"""What a mount remembers of each `forget`, by which a hydrate keeps those records out."""

import sqlite3

import msgspec

from ..pipeline.forgotten import Forgotten
from ..pipeline.intake import Intake
from ..record import Record, to_json
from ..report import Report
from .schema import get_meta, set_meta

_PREFIX = "forgotten:"


class Tombstone(msgspec.Struct, omit_defaults=True):
    """Ids and origins are hashed as in `forgotten`."""

    forgotten: Forgotten
    origins: dict[str, str] = {}  # By id, of the records that were erased or kept out.
    # The ids that their origin has let go of, so that a similar page there is a new one.
    released: set[str] = set()

    def has(self, record: Record) -> bool:
        is_released = self.released and self.forgotten.hashed(record.id) in self.released
        return self.forgotten.has(record.id, record, or_edited=not is_released)

    def note(self, record: Record) -> str:
        key = self.forgotten.hashed(record.id)
        self.origins[key] = self.forgotten.hashed(record.pack.get("origin", ""))
        return key

    def store(self, connection: sqlite3.Connection) -> None:
        set_meta(connection, _PREFIX + self.forgotten.id, to_json(self))


_decode = msgspec.json.Decoder(Tombstone).decode


def has_tombstone(connection: sqlite3.Connection, forgotten: Forgotten) -> bool:
    query = "SELECT 1 FROM pack_meta WHERE key = ?"
    return bool(connection.execute(query, (_PREFIX + forgotten.id,)).fetchone())


def tombstone_of(connection: sqlite3.Connection, forgotten: Forgotten) -> Tombstone:
    """The stored one, or else a new one with its own copy of `forgotten`."""
    stored = get_meta(connection, _PREFIX + forgotten.id)
    return _decode(stored if isinstance(stored, bytes) else to_json(Tombstone(forgotten)))


def tombstones_in(connection: sqlite3.Connection) -> list[Tombstone]:
    rows = connection.execute(f"SELECT value FROM pack_meta WHERE key GLOB '{_PREFIX}*'")
    return [_decode(value) for (value,) in rows]


def warn_of_forgotten(report: Report, where: str, count: int) -> None:
    if count:
        message = f"{count:,} of its records were erased with `forget`, and stay out"
        report.warn(where, "forgotten", message)


class Barrier:
    """For one hydrate, inside its transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self._tombstones = tombstones_in(connection)
        self._sizes = [(len(one.origins), len(one.released)) for one in self._tombstones]
        self._count = 0
        self._stopped: set[str] = set()
        self._files: set[str] = set()

    def stops(self, record: Record) -> bool:
        is_stopped = False
        for one in self._tombstones:
            if one.has(record):
                is_stopped = True
                self._stopped.add(one.note(record))
            elif one.forgotten.hashed(record.id) in one.forgotten.sketches:
                one.note(record)
        if is_stopped:
            self._count += 1
            self._files.add(record.source_checksum)
        return is_stopped

    def knows(self, name: str) -> bool:
        return any(one.forgotten.hashed(name) in one.origins for one in self._tombstones)

    def finish(self, intake: Intake) -> None:
        """Once the records are written, and before their files are."""
        warn_of_forgotten(intake.report, intake.sources[0].name, self._count)
        if unused := self._files & intake.attachments.keys():
            for (checksum,) in self.connection.execute("SELECT source_checksum FROM memories"):
                unused.discard(checksum)
            for checksum in unused:
                del intake.attachments[checksum]
        for one, sizes in zip(self._tombstones, self._sizes, strict=True):
            whole = set(map(one.forgotten.hashed, _read_whole(intake)))
            one.released |= {
                k for k, origin in one.origins.items() if origin in whole
            } - self._stopped
            if sizes != (len(one.origins), len(one.released)):
                one.store(self.connection)


def _read_whole(intake: Intake) -> list[str]:
    """The origins that were read directly, with nothing passed over."""
    coverage = intake.coverage
    if coverage.unread or coverage.is_selected or intake.report.withheld:
        return []
    direct = ((name, one) for name, one in coverage.origins.items() if name in coverage.direct)
    return [name for name, one in direct if not (one.partial or one.trimmed)]
