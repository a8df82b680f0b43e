"""Replacing and removing the rows of a mount, which HotMem may be serving."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from sqlite3 import Connection

from msgspec.structs import replace

from ..destination import Action
from ..lifecycle import COPY_OF, annotate, audience_of, audiences_within, narrowest
from ..mount.access import reading, writing
from ..mount.duplicates import remove_saved_twice
from ..mount.folder import create_mount, store_attachments
from ..mount.history import erase_received, finish_erasing
from ..mount.report import HydrateReport
from ..mount.rows import select_list, stored_record
from ..mount.tombstones import Barrier
from ..mount.transaction import Transaction
from ..pipeline.forgotten import Forgotten
from ..pipeline.intake import Intake
from ..pipeline.plans import Rules
from ..record import AUDIENCES, Link, Record, derive_id
from ..source import Attachment
from ..system.homes import lies_in_home
from ..system.signatures import DATABASE
from .entries import REMOVED, Entry
from .targets import CHANGED, NOT_READ_HERE, Attachments, Target


class MountTarget(Target):
    def __init__(self, folder: Path, *, dry_run: bool) -> None:
        self.folder = folder.parent if folder.name == DATABASE else folder
        self._dry_run = dry_run
        self._is_in_home = lies_in_home(folder)
        self._view: tuple[Connection, str] | None = None  # With the query for a row.

    def name_of(self, entry: Entry) -> str:
        record = entry.records[0] if entry.records else self._record(entry.key)
        return f"{record.identifier} (id {entry.key})" if record else entry.key

    @contextmanager
    def viewing(self) -> Iterator[None]:
        is_wanted = not self._view and (self.folder / DATABASE).is_file()
        with self._looking_at(reading(self.folder)) if is_wanted else nullcontext():
            yield

    @contextmanager
    def _looking_at(self, opening: AbstractContextManager[Connection]) -> Iterator[Connection]:
        with opening as connection:
            self._view = connection, f"SELECT {select_list(connection)} FROM memories WHERE id = ?"
            try:
                yield connection
            finally:
                self._view = None

    def _record(self, key: str) -> Record | None:
        with self.viewing():
            row = self._view and self._view[0].execute(self._view[1], (key,)).fetchone()
        return stored_record(row) if row else None

    def digest_of(self, key: str) -> bytes:
        return Entry.of_record(record).digest if (record := self._record(key)) else REMOVED

    def has(self, key: str) -> bool:
        return self._record(key) is not None

    def present(self, key: str) -> tuple[Entry, Attachments]:
        record = self._record(key)
        return Entry.of_record(record) if record else Entry(key, REMOVED), {}

    def merged(
        self, base: Entry | None, first: Entry, second: Entry, files: Attachments
    ) -> Entry | None:
        from .record_merge import merged_record

        common = base.records[0] if base else None
        record = merged_record(common, first.records[0], second.records[0])
        return Entry.of_record(record) if record else None

    def copy_of(self, entry: Entry, winner: Entry, files: Attachments) -> Entry | None:
        record, audiences = entry.records[0], [audience_of(e.records[0]) for e in (entry, winner)]
        copy = replace(record, id=derive_id(record.id, entry.digest.hex()))
        links = [
            *record.pack.get("links", []),
            Link(target=record.id, id=record.id, rel=COPY_OF),
        ]
        # With its origin, the next hydrate of that would remove it.
        annotate(copy, role="copy", origin="", links=links, audience=narrowest(*audiences) or "")
        return Entry.of_record(copy)

    def make_private(self, key: str) -> bool:
        from .record_merge import narrowed

        entry, _ = self.present(key)
        labelled = [Entry.of_record(narrowed(record, "private")) for record in entry.records]
        return not self.write([(one, entry.digest) for one in labelled], {})

    def erase(self, forgotten: Forgotten) -> None:
        from ..mount.forgetting import erase

        if (self.folder / DATABASE).is_file():
            erase(self.folder, forgotten)

    def write(self, changes: Iterable[tuple[Entry, bytes]], files: Attachments) -> dict[str, str]:
        blocked: dict[str, str] = {}
        if self._dry_run:
            return blocked
        if not os.path.lexists(self.folder / DATABASE):
            self._create((record for entry, _ in changes for record in entry.records), files)
            return blocked
        removals: list[str] = []
        withdrawals: set[str] = set()
        wanted: dict[str, Attachment] = {}
        has_private = False

        def steps() -> Iterator[tuple[tuple[Record, bytes], Action]]:
            nonlocal has_private
            for entry, expected in changes:
                present = self._digests(self._record(entry.key))
                if present and expected not in present and entry.digest not in present:
                    blocked[entry.key] = CHANGED if expected else NOT_READ_HERE
                elif not entry.is_there:
                    removals.append(entry.key)
                    withdrawals.update([entry.key] * (entry.digest != REMOVED))
                elif barrier.knows(entry.key) and barrier.stops(entry.records[0]):
                    blocked[entry.key] = "it was erased from this mount with `forget`"
                elif entry.digest not in present:
                    wanted.update(
                        {name: files[name] for name in entry.attachments if name in files}
                    )
                    has_private |= audience_of(entry.records[0]) == "private"
                    yield (entry.records[0], entry.fingerprints), "update"

        with self._looking_at(writing(self.folder)) as connection:
            barrier = Barrier(connection)
            transaction = Transaction(connection, HydrateReport(), AUDIENCES, False)
            transaction.apply(steps())
            transaction.remove(removals, withdrawals)
            if withdrawals:
                erase_received(connection, withdrawals, audiences_within("team"))
            remove_saved_twice(transaction.writer, self._as_read)
            transaction.finish(keeps_duplicates=True)
            store_attachments(self.folder, wanted, private=has_private)
            connection.execute("COMMIT")
            finish_erasing(connection, self.folder)
        return blocked

    def _create(self, records: Iterator[Record], files: Attachments) -> None:
        if first := next(records, None):
            with Intake(chain([first], records), {}, report := HydrateReport()) as intake:
                intake.sources[0].attachments = dict(files)
                create_mount(self.folder, intake, Rules(mirror=True, strict=True), report)

    def _as_read(self, record: Record) -> Record:
        """In an agent's home, a row is read with a private label that it may lack."""
        return annotate(replace(record), audience="private") if self._is_in_home else record

    def _digests(self, record: Record | None) -> list[bytes]:
        versions = (record, self._as_read(record)) if record else ()
        return [Entry.of_record(one).digest for one in versions]
