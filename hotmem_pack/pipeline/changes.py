"""What differs between two states of a set of records. `diff` and deltas both start here."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import msgspec
from blake3 import blake3

from ..destination import Watcher
from ..errors import UsageError
from ..lifecycle import audiences_within
from ..record import Record
from ..system.sets import Fingerprints
from ..system.spool import LineSpool
from ..system.sqlite import scratch_database
from .batches import Batch
from .intake import Intake
from .selection import Selection

_decode = msgspec.json.Decoder(Record).decode


class Comparison:
    """Kept on disk, so that any number of changes fits. All come in the order of their ids."""

    def __init__(self, database: sqlite3.Connection, old: Intake, new: Intake) -> None:
        self._old = old
        self._new = new
        self._database = database

    def check_filters(self) -> None:
        """A delta goes where its base went, so it must not hold more private records by mistake."""
        base, new = self._old.coverage.audience, self._new
        if not new.options.get("audience") and new.scope()["audience"] not in audiences_within(
            base
        ):
            raise UsageError(
                f"{self._old.sources[0].name} was made for the audience {base}; give --audience "
                f"{base} again, or --audience private to ship everything"
            )
        if self._old.coverage.is_selected and not new.coverage.is_selected:
            raise UsageError(
                f"{self._old.sources[0].name} was made with --select; give that again, or pack "
                "everything without --since"
            )

    def upserts(self) -> Iterator[tuple[Record | None, Record]]:
        """Each added or changed record, after the version that it replaces."""
        for old, new in self._database.execute(
            "SELECT old.line, new.line FROM new LEFT JOIN old USING (id) ORDER BY new.id"
        ):
            yield _decode(old) if old else None, _decode(new)

    def has_turned_private(self, name: str) -> bool:
        return name in self._new.withheld.private_ids

    def removals(self) -> Iterator[Record]:
        for (line,) in self._database.execute(
            "SELECT line FROM old WHERE id NOT IN (SELECT id FROM new) ORDER BY id"
        ):
            yield _decode(line)

    def certain_removals(self) -> Iterator[Record]:
        """`removals`, for a delta, which must not take an invalid record for a removed one."""
        old, new = self._old.coverage, self._new.coverage

        @cache
        def covered(origin: str) -> Selection:
            selections = new.selections_of(origin)
            return Selection(*(selections if selections != old.selections_of(origin) else ()))

        for record in self.removals():
            if not covered(record.pack.get("origin", "")).matches(record):
                raise UsageError(
                    "the source was made with --select, so a delta would remove all other "
                    "records; give the same --select here"
                )
            if new.partial:
                raise UsageError(
                    "the source has or had invalid records, which a delta would take for removed "
                    "ones; mend them first",
                    self._new.report.problems,
                )
            yield record


@contextmanager
def compare(
    old: Intake, new: Intake, watch_old: Watcher | None = None, watch_new: Watcher | None = None
) -> Iterator[Comparison]:
    """Read both sides. A record that is there but unreadable in `new` counts as unchanged."""
    with scratch_database() as database, LineSpool() as earlier, LineSpool() as packed:
        database.executescript(
            "PRAGMA cache_size=-16000;"
            "CREATE TABLE old(id TEXT PRIMARY KEY, line BLOB);"
            "CREATE TABLE new(id TEXT PRIMARY KEY, line BLOB)"
        )
        # Fingerprints leave vectors out, so lines that have one are compared as well.
        vector_lines, revectored = Fingerprints(), Fingerprints()
        for batch in old.batches() if watch_old else old.lines_only():
            earlier.extend(batch.lines)
            packed.extend([b"".join(batch.fingerprints).hex().encode()])
            vector_lines.update(blake3(line).digest() for _, line, _ in _with_vectors(batch))
            if watch_old:
                watch_old(batch.records)
        for problem in old.report.problems:
            new.report.warn(problem.where, problem.code, f"in the older source: {problem.message}")
        for batch in new.batches():
            rows = zip(batch.records, batch.lines, batch.fingerprints, strict=True)
            changed = [(r.id, line) for r, line, own in rows if own not in old.fingerprints]
            for record, line, fingerprint in _with_vectors(batch):
                if fingerprint in old.fingerprints and blake3(line).digest() not in vector_lines:
                    changed.append((record.id, line))
                    revectored.update([fingerprint])
            database.executemany("INSERT INTO new VALUES (?, ?)", changed)
            if watch_new:
                watch_new(batch.records)
        coverage, any_revectored = new.coverage, len(revectored) > 0
        for line, fingerprint in zip(earlier.lines(), _unpacked(packed), strict=True):
            has_new_vector = any_revectored and fingerprint in revectored
            if fingerprint in new.fingerprints and not has_new_vector:
                continue
            record = _decode(line)
            if coverage.is_unread(record.id) and record.id not in new.ids:
                new.fingerprints.update([fingerprint])
                if origin := record.pack.get("origin"):
                    new.sums[origin] += int.from_bytes(fingerprint)
            else:
                database.execute("INSERT INTO old VALUES (?, ?)", (record.id, line))
        yield Comparison(database, old, new)


def _with_vectors(batch: Batch) -> list[tuple[Record, bytes, bytes]]:
    rows = zip(batch.records, batch.lines, batch.fingerprints, strict=False)
    return [row for row in rows if row[0].embedding and row[0].has_foreign_vector]


def _unpacked(spool: LineSpool) -> Iterator[bytes]:
    for line in spool.lines():
        packed = bytes.fromhex(line.decode())
        yield from (packed[start : start + 32] for start in range(0, len(packed), 32))
