"""Merging an input into a database that exists: what is loaded, skipped, updated or in conflict."""

import json
import sqlite3
from dataclasses import dataclass, field

from ..errors import RefusedError
from ..intake import Batch, Intake
from ..lifecycle import parse_instant
from ..record import Record, to_json
from ..report import HydrateReport, Report
from ..source import Delta
from ..threads import Worker
from .duplicates import reinstate_duplicates, take_back_duplicates
from .removal import remove_absent
from .rules import Rules
from .schema import UNIQUE_HASH_INDEX, create_triggers, ensure_unique_hashes
from .states import place_in_chain, record_arrival
from .writer import DUPLICATE, MountWriter, Replacement, Stored

# One statement sets aside all that the mount already has, which is most of a usual refresh.
_DIFFERING = """
    SELECT json_group_array(json_array(given.key, known.id IS NOT NULL))
    FROM json_each(:ids) AS given LEFT JOIN pack_rows AS known ON known.id = given.value
    WHERE known.received IS NOT substr(:marks, 32 * given.key + 1, 32)
        OR (:exact AND known.fingerprint IS NOT known.received)
"""


_DISPLACED = """
    SELECT DISTINCT old.id FROM memories AS new JOIN memories AS old USING (content_hash, namespace)
    WHERE new.rowid >= ? AND old.rowid < ?
"""


@dataclass
class _Writes:
    records: list[Record] = field(default_factory=list)
    marks: list[bytes] = field(default_factory=list)

    def add(self, record: Record, mark: bytes) -> None:
        self.records.append(record)
        self.marks.append(mark)


class Merge:
    """One hydrate, inside the caller's transaction."""

    def __init__(
        self, connection: sqlite3.Connection, intake: Intake, rules: Rules, report: HydrateReport
    ) -> None:
        self.connection = connection
        self.intake = intake
        self.rules = rules
        self.report = report
        self.writer = MountWriter(connection, report.vectors)
        self.writer.re_embed = rules.re_embed
        self._place: str | None = None
        self._clashes = Report()

    def run(self) -> None:
        intake, report = self.intake, self.report
        self.writer.catch_up()
        with Worker() as worker:
            for batch in intake.batches():
                self.rules.check(intake)
                worker.submit(self._take, batch)
            self.rules.check(intake, finished=True)
            _ = intake.digest  # Sorted while the worker finishes.
        if delta := intake.delta:
            self._finish_delta(delta)
            if delta.fingerprint:
                self._remove_displaced()
        else:
            remove_absent(self.writer, intake, self.rules, report)
        self._settle_duplicates()
        create_triggers(self.connection)
        report.skipped = intake.count - report.loaded
        if self._place != "applied":
            record_arrival(self.connection, intake, report, mirror=self.rules.mirror)
        report.digest = self.writer.digest()

    def _settle_duplicates(self) -> None:
        ids, report = self.intake.ids, self.report
        report.loaded += sum(name in ids for name in reinstate_duplicates(self.writer))
        if not (self.rules.mirror or self.intake.delta or self._has_unique_hashes()):
            report.duplicates = sum(name in ids for name in take_back_duplicates(self.writer))
            report.loaded -= report.duplicates

    def _has_unique_hashes(self) -> bool:
        query = "SELECT 1 FROM sqlite_master WHERE name = ?"
        return bool(self.connection.execute(query, (UNIQUE_HASH_INDEX,)).fetchone())

    def _place_of(self, delta: Delta) -> str:
        self._place = self._place or place_in_chain(self.connection, delta)
        return self._place

    def _take(self, batch: Batch) -> None:
        delta = self.intake.delta
        if delta and self._place_of(delta) == "applied":
            return
        added, confirmed = _Writes(), _Writes()
        replaced: list[Replacement] = []
        for position, is_known in self._to_look_at(batch):
            record, mark = batch.records[position], batch.fingerprints[position]
            if not is_known and not delta:
                added.add(record, mark)
                continue
            stored = self.writer.stored(record.id)
            if self._is_stored(record, mark, stored):
                confirmed.add(record, mark)
            elif not self._admit(record, mark, stored):
                continue
            elif stored.record and stored.rowid is not None:
                self.writer.remember(stored.record, "replaced")
                replaced.append(Replacement(stored.rowid, stored.record, record, mark))
            else:
                added.add(record, mark)
        if confirmed.records and not (delta and delta.fingerprint):
            self.writer.note_received(confirmed.records, confirmed.marks)
        if replaced:
            self.writer.update(replaced)
        if added.records:
            self.writer.add(added.records, added.marks)
        self.report.loaded += len(added.records) + len(replaced)
        self.report.updated += len(replaced)

    def _to_look_at(self, batch: Batch) -> list[tuple[int, bool]]:
        """The positions that may need writing, each with whether the mount may know its id."""
        ids = to_json([record.id for record in batch.records]).decode()
        # SQLite's JSON ends a string at a NUL.
        if self.rules.re_embed or "\\u0000" in ids:
            return [(position, True) for position in range(len(batch.records))]
        values = {"ids": ids, "marks": b"".join(batch.fingerprints), "exact": self.rules.mirror}
        found = dict(json.loads(self.connection.execute(_DIFFERING, values).fetchone()[0]))
        # A fingerprint does not cover the vector.
        for position, record in enumerate(batch.records):
            if record.embedding and record.has_foreign_vector:
                found.setdefault(position, True)
        return sorted(found.items())

    def _is_stored(self, record: Record, mark: bytes, stored: Stored) -> bool:
        delta, old = self.intake.delta, stored.record
        if old is None:
            return False
        if delta and delta.fingerprint:
            return delta.fingerprint(old) == delta.fingerprint(record)
        if stored.fingerprint != mark:
            return False
        if self.rules.re_embed:
            return not old.has_foreign_vector
        return not record.has_foreign_vector or _vector(record) == _vector(old)

    def _admit(self, record: Record, mark: bytes, stored: Stored) -> bool:
        """Whether a record that differs from the stored one is loaded. Counts a conflict."""
        rules = self.rules
        if mark == stored.received and mark != stored.fingerprint and not rules.mirror:
            return False
        if delta := self.intake.delta:
            return self._is_as_expected(delta, record.id, stored)
        is_authority = rules.mirror or record.pack.get("origin") in self._whole_origins()
        if stored.record and _is_older(record, stored.record) and not (is_authority or rules.force):
            return False
        if stored.changed_locally:
            self.report.conflicts += 1
            message = "it had also changed in the mount; " + (
                "`history` has that version" if stored.record else "it had been deleted there"
            )
            self.report.warn(record.source_uri or record.id, "conflict", message)
        if stored.record and stored.record.namespace != record.namespace:
            message = f"it replaces a record of namespace {stored.record.namespace!r} with this id"
            self.report.warn(record.id, "namespace-changed", f"{message}; `history` has that one")
        return True

    def _whole_origins(self) -> set[str]:
        return {origin for source in self.intake.sources for origin in source.origins}

    def _is_as_expected(self, delta: Delta, name: str, stored: Stored) -> bool:
        """Whether the delta may change this record. If not, that is noted for the refusal."""
        actual = stored.received if stored.fingerprint == DUPLICATE else stored.fingerprint
        if delta.fingerprint:
            actual = delta.fingerprint(stored.record) if stored.record else None
        if actual == delta.expected.get(name):
            return True
        self.report.conflicts += 1
        where = f"{name} ({stored.record.identifier})" if stored.record else name
        if stored.changed_locally or (stored.record and stored.received is None):
            self._clashes.warn(where, "conflict", "it has changed in the mount")
        else:
            self._clashes.warn(where, "conflict", "it is not the version that the delta expects")
        return self.rules.force

    def _remove_displaced(self) -> None:
        """A foreign delta names no removals: a new row displaces an old one that says the same."""
        if self._has_unique_hashes():
            return
        for (name,) in self.connection.execute(
            _DISPLACED, [self.writer.first_new_rowid] * 2
        ).fetchall():
            stored = self.writer.stored(name)
            if stored.record and not stored.record.pack and name not in self.intake.ids:
                self.writer.remove(name, stored)
                self.report.removed += 1
        ensure_unique_hashes(self.connection)

    def _finish_delta(self, delta: Delta) -> None:
        place = self._place_of(delta)
        for name in delta.removals if place != "applied" else ():
            stored = self.writer.stored(name)
            if not stored.record or self._is_as_expected(delta, name, stored):
                self.writer.remove(name, stored)
                self.report.removed += bool(stored.record)
        clashes, source = self._clashes.warnings, self.intake.sources[0]
        if self.rules.force:
            self.report.warnings += clashes
            if place == "gap":
                source.warn("gap", "the mount lacks earlier changes; hydrate a full package")
                self._place = "applied"  # The mount is not in the delta's state: do not say so.
        elif place == "gap":
            raise RefusedError(
                f"{source.name} follows state {delta.before:.12}, which the mount is not in; "
                "apply the earlier deltas first, hydrate a full package, or use --force",
                clashes,
            )
        elif clashes:
            raise RefusedError(
                f"{self.report.conflicts} of the records that {source.name} changes differ in the "
                "mount; --force lets the delta win, and keeps the mount's versions in history",
                clashes,
            )


def _vector(record: Record) -> tuple[bytes | None, str, int]:
    return record.embedding, record.embedding_model, record.embedding_dim


def _is_older(record: Record, stored: Record) -> bool:
    incoming, current = parse_instant(record.updated_at), parse_instant(stored.updated_at)
    return incoming is not None and current is not None and incoming < current
