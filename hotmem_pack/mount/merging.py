"""Loading an input into a database that exists: read all of it, reconcile, and then write."""

import os
import sqlite3
from collections.abc import Container, Iterable, Iterator
from functools import cache, partial
from itertools import starmap
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ..coverage import Delta, hashed_name
from ..destination import Pair, Plan, Row, Spool
from ..lifecycle import audiences_within
from ..pipeline.batches import Batch
from ..pipeline.intake import Intake
from ..pipeline.plans import InputSummary, Rules
from ..pipeline.reconcile import reconcile
from ..record import Record, to_json
from ..system.machine import place_token
from ..system.threads import Worker
from . import deltas, states
from .checks import check_input, report_plan
from .history import erase_received
from .report import HydrateReport
from .schema import ensure_unique_hashes
from .selecting import selected_ids
from .tombstones import Barrier
from .transaction import Transaction

_decode = msgspec.json.Decoder(tuple[Record, bytes]).decode


class Merge:
    """One hydrate, inside the caller's transaction."""

    def __init__(self, transaction: Transaction, intake: Intake, rules: Rules) -> None:
        self.transaction = transaction
        self.connection: sqlite3.Connection = transaction.connection
        self.report: HydrateReport = transaction.report
        self.intake, self.rules = intake, rules
        self.origins = states.stored_origins(self.connection)
        self.barrier = Barrier(self.connection)
        known = {*self.origins, *(host for one in self.origins.values() for host in one.hosts)}
        self._has_origin = cache(lambda name: name in known or hashed_name(name) in known)

    def run(self) -> None:
        intake, report = self.intake, self.report
        with Spool() as waiting:
            with Worker() as worker:
                for batch in intake.batches():
                    check_input(intake, self.rules)
                    worker.submit(self._take, batch, waiting)
                check_input(intake, self.rules, is_whole=True)
                _ = intake.digest  # Sorted while the worker finishes.
            if intake.delta:
                self._apply_delta(intake.delta, waiting)
            else:
                self._apply_whole(waiting)
        keeps_duplicates = self.rules.mirror or intake.delta is not None
        reinstated, set_aside = self.transaction.finish(keeps_duplicates=keeps_duplicates)
        report.duplicates = sum(name in intake.ids for name in set_aside)
        report.loaded += sum(name in intake.ids for name in reinstated) - report.duplicates
        report.skipped = intake.count - report.loaded
        self.barrier.finish(intake)

    def _take(self, batch: Batch, waiting: Spool) -> None:
        """New records of origins that are new to the mount are added now. The rest wait."""
        records, fingerprints, new = batch.records, batch.fingerprints, []
        for position, is_known in self.transaction.differing(batch, exact=self.rules.mirror):
            record = records[position]
            if self.barrier.stops(record):
                continue
            if is_known or self.intake.delta or self._has_origin(record.pack.get("origin", "")):
                waiting.extend([to_json((record, fingerprints[position]))])
            else:
                new.append(position)
        self.transaction.add([records[p] for p in new], [fingerprints[p] for p in new])

    def _apply_whole(self, waiting: Spool) -> None:
        intake, summary = self.intake, self.intake.summary()
        if not any(origin.as_of for origin in summary.coverage.origins.values()):
            summary = replace(summary, was_left=states.has_left(self.connection, intake.digest))
        plan = self._plan(summary, self._pairs(waiting), self._removable_rows(summary))
        self._apply(plan, waiting, summary.private_ids, summary.audience)
        states.note_loaded(self.connection, intake, self.report, plan, self.rules)

    def _removable_rows(self, summary: InputSummary) -> Iterator[Row]:
        """A team's copy lacks the files that no shared page names, which their owner may keep."""
        wider = {
            name
            for name, read in summary.coverage.origins.items()
            if name in self.origins
            and self.origins[name].narrowest not in audiences_within(read.audience)
        }
        if self.rules.mirror or not wider - summary.coverage.direct.keys():
            return self.transaction.rows()
        query = "SELECT id FROM memories WHERE memory_type = 'file'"
        files = {name for (name,) in self.connection.execute(query)}
        rows = self.transaction.rows()
        return (row for row in rows if row[0] not in files or row[1] not in wider)

    def _apply_delta(self, delta: Delta, waiting: Spool) -> None:
        transaction, source = self.transaction, self.intake.sources[0]
        position = deltas.position_of(self.connection, delta, self.origins)
        if position == "applied":
            return
        summary = deltas.summary_of(self.intake, self.origins)
        if position == "reached":
            states.store_origins(self.connection, self._plan(summary, (), ()).origins)
            return
        records = partial(_records, waiting)
        clashes = deltas.clashes(transaction.writer, delta, records(), self.barrier.knows)
        deltas.refuse_unless_forced(source, position, clashes, self.rules.force)
        if delta.fingerprint:
            pairs = deltas.foreign_pairs(transaction, delta.fingerprint, records())
            plan = self._plan(summary, pairs, ())
        else:
            plan = self._plan(summary, self._pairs(waiting), transaction.rows(delta.removals))
        if plan.problems:  # A delta is applied whole or not at all.
            report_plan(plan, self.report, self.rules)
            return
        self.report.conflicts, self.report.warnings[:0] = len(clashes), clashes
        plan.actions = ["update" if action == "conflict" else action for action in plan.actions]
        self._apply(plan, waiting, delta.withdrawals, delta.audience)
        if delta.fingerprint:
            # A foreign delta names no removals: a new row displaces an old one that says the same.
            gone = [name for name in transaction.displaced() if name not in self.intake.ids]
            transaction.remove(gone, counts_conflicts=False)
            ensure_unique_hashes(self.connection)
        if position == "next":  # Forced over a gap, the mount is not in the delta's state.
            states.note_loaded(self.connection, self.intake, self.report, plan, self.rules)

    def _pairs(self, waiting: Spool) -> Iterator[Pair]:
        return starmap(self.transaction.pair, _records(waiting))

    def _plan(self, summary: InputSummary, pairs: Iterable[Pair], rows: Iterable[Row]) -> Plan:
        paths = {name: one.path for name, one in self.origins.items() if os.path.isdir(one.path)}
        local = {name: place_token(Path(path)) for name, path in paths.items()}
        matching = partial(selected_ids, self.connection)
        return reconcile(pairs, rows, summary, self.origins, self.rules, local, matching)

    def _apply(
        self, plan: Plan, waiting: Spool, private_ids: Container[str], audience: str
    ) -> None:
        delta = self.intake.delta
        report_plan(plan, self.report, self.rules)
        steps = zip(_records(waiting), plan.actions, strict=True)
        self.transaction.apply(steps, confirms=not (delta and delta.fingerprint))
        self.transaction.remove(plan.removals, private_ids, counts_conflicts=not delta)
        if private_ids:
            erase_received(self.connection, private_ids, audiences_within(audience))


def _records(waiting: Spool) -> Iterator[tuple[Record, bytes]]:
    return map(_decode, waiting.lines())
