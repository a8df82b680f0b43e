"""The core's side of `Export`: the migration rules that hold for every writer."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import UTC, datetime
from functools import cached_property, lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from ..coverage import Coverage, StoredOrigin
from ..destination import Changes, Export, Pair, Plan, Row, Watcher
from ..errors import RefusedError, UsageError
from ..lifecycle import audience_of, audiences_within, is_expired, is_hidden
from ..record import Record
from ..registry import Format
from ..report import ExportReport, Report
from ..source import Attachment, Source, Value
from ..system.files import Place, is_url, is_within, without_secrets
from ..system.folder_update import FolderUpdate
from ..system.machine import place_token, timestamp
from ..system.staging import (
    WORKSPACE_PREFIX,
    Stage,
    check_destination,
    folder_lock,
    is_empty,
    stage,
    workspace,
)
from .changes import compare
from .intake import Intake
from .opened import OpenedSource
from .plans import Rules
from .reconcile import reconcile
from .selection import Selection
from .written import write_list

# Bookkeeping and derived values: nothing is lost when a format has no place for them.
_NEVER_LOST = frozenset({"content_hash", "embedding_dim", "embedding_model", "pack.v"})


class ExportJob(Export):
    def __init__(
        self, intake: Intake, target: Format, report: ExportReport, output: Place, force: bool
    ) -> None:
        self.intake, self.target, self.report = intake, target, report
        self.url = os.fspath(output) if is_url(output) else None
        self.name = without_secrets(self.url) if self.url else os.fspath(output)
        self.destination = self.path = Path(self.name).expanduser()
        self.format, self.force, self.dry_run = target.name, force, report.dry_run
        self.now, self.began = datetime.now(UTC), timestamp()
        self.settings, self.changes = {}, report.changes
        self.cleanup = ExitStack()
        self.since: Intake | None = None  # The earlier state, for a writer of deltas.
        self.rewind = self.mirror = False
        # For a folder that has files already: what the records say of those that they came from.
        self.fills_folder = False
        self.namespaces: set[str] = set()
        self.checksums: set[str] = set()
        self.ids_without_bytes: set[str] = set()
        self._paths_there: Counter[str] = Counter()  # By origin, less those that are not.

    def records(self, chosen: Iterable[Record] | None = None) -> Iterator[Record]:
        target = self.target
        guard_private = not target.marks_private and not self.intake.options.get("audience")
        for record in self.intake.records() if chosen is None else chosen:
            self.report.written += 1
            if self.fills_folder:
                self._note_file(record)
            if not target.marks_hidden and is_hidden(record):
                self.withhold("hidden")
            elif not (target.marks_expiry or self.mirror) and is_expired(record, self.now):
                self.withhold("expired")
            elif guard_private and audience_of(record) == "private":
                raise UsageError(
                    f"the source has private records, and readers of {target.name} would not know "
                    "it; use --audience team to withhold them, or --audience private to write them"
                )
            else:
                yield record

    def _note_file(self, record: Record) -> None:
        self.namespaces.add(record.namespace)
        self.checksums.add(record.source_checksum)
        if record.source_uri and "\0" not in record.source_uri:
            is_there = os.path.lexists(f"{self.destination}/{record.source_uri}")
            self._paths_there[record.pack.get("origin", "")] += 1 if is_there else -1
        if record.attachment and not self.attachment(record):
            self.ids_without_bytes.add(record.id)

    def attachment(self, record: Record | str) -> Attachment | None:
        checksum = record if isinstance(record, str) else record.attachment
        return self.intake.attachments.get(checksum or "")

    def withhold(self, reason: str) -> None:
        self.report.written -= 1
        self.report.withheld += 1
        self.report.withheld_for[reason] = self.report.withheld_for.get(reason, 0) + 1

    def lose(self, field: str, count: int = 1) -> None:
        self.report.losses[field] = self.report.losses.get(field, 0) + count

    def lose_all_but(self, record: Record, kept: Iterable[str]) -> None:
        present: dict[str, Any] = msgspec.to_builtins(record, builtin_types=(bytes,))
        info = record.pack
        if info and len(record.metadata) == 1:
            del present["metadata"]
        if "embedding" in present and not record.has_foreign_vector:
            del present["embedding"]
        if record.source_checksum and self.attachment(record):
            present["attachment"] = True
        losses = self.report.losses
        for name in _lost(tuple(present), tuple(info), frozenset(kept)):
            losses[name] = losses.get(name, 0) + 1

    def warn(self, code: str, message: str, where: str | None = None) -> None:
        self.report.warn(where or self.name, code, message)

    def reject(self, code: str, message: str) -> None:
        self.report.reject(self.name, code, message)

    def keep_open(self, resource: AbstractContextManager[Value]) -> Value:
        return self.cleanup.enter_context(resource)

    @property
    def is_private(self) -> bool:
        intakes = filter(None, (self.intake, self.since))
        return self.target.is_home or any(intake.has_private for intake in intakes)

    def has(self, name: str) -> bool:
        return name in self.intake.ids

    def may_remove(self, record: Record) -> bool:
        coverage, selection = self._covered
        is_trimmed = coverage.is_trimmed or any(one.trimmed for one in coverage.origins.values())
        # An exported file may be a part of its records' origin, but is all of itself.
        origins = () if self.target.output == "file" else coverage.origins.values()
        is_partial = coverage.partial or any(one.partial for one in origins)
        return (
            not (is_trimmed or is_partial or self.has(record.id) or coverage.is_unread(record.id))
            and audience_of(record) in audiences_within(coverage.audience)
            and selection.matches(record)
        )

    @cached_property
    def _covered(self) -> tuple[Coverage, Selection]:
        coverage = self.intake.coverage
        return coverage, selection_of(coverage)

    def origins(self) -> set[str]:
        return self.intake.origins_met

    def scope(self) -> dict[str, Any]:
        return self.intake.scope()

    def origin_of_folder(self) -> str | None:
        if not self.fills_folder or is_empty(self.destination):
            return None
        token, own_name = place_token(self.destination), self.destination.resolve().name
        lost = {name for source in self.intake.sources for name in source.lost_origins}
        for name, origin in self.intake.coverage.origins.items():
            # The folder may have been renamed since, and a copy of version 1 names no place.
            may_be = name in lost or (not origin.as_of and name == own_name)
            # The origin of a single file ends in its name.
            file = self.destination / name.rpartition("/")[2].replace("\0", "")
            if origin.read_from in (token, origin.partial and place_token(file)):
                return name
            if may_be and self._paths_there[name] > 0:
                return name
        return None

    def note_written(self, ids: Iterable[str]) -> None:
        write_list(self.path, self.destination, self.origins(), ids)

    @contextmanager
    def compared(self, watch_old: Watcher, watch_new: Watcher) -> Iterator[Changes]:
        if self.since is None:
            raise UsageError("a delta needs the earlier state too; name it with --since")
        with compare(self.since, self.intake, watch_old, watch_new) as changes:
            changes.check_filters()
            yield changes

    def existing(self) -> Source:
        place = self.destination
        return OpenedSource(self.name, place, {}, Report(), self.cleanup, named_path=place)

    def check_place(self, path: Path, *, force: bool, folder: bool = False) -> None:
        sources = self.intake.paths + (self.since.paths if self.since else [])
        if self.target.is_home and "project" in self.settings:
            # A project's memory may be filed under another key of the home that it is read from.
            sources = [source for source in sources if not is_within(source, path)]
        check_destination(path, sources, force=force, folder=folder)

    def staged(self, place: Path) -> AbstractContextManager[Stage]:
        """A stage for `place`, or in the temporary folder if nothing is to be published."""
        if self.dry_run or self.name == "-":
            return stage(self.keep_open(workspace()) / "out")
        if not place.is_dir():
            return stage(place)
        self.keep_open(folder_lock(place))
        # A folder that exists may be the only one that its owner can write to.
        return stage(place / WORKSPACE_PREFIX)

    @contextmanager
    def adding_to(self, folder: Path, *, all_or_none: bool = False) -> Iterator[FolderUpdate]:
        is_new = not folder.exists()
        with self.staged(folder) as staged:
            staged.path.mkdir()
            yield (update := FolderUpdate(folder, staged.path))
            if is_new:
                if not self.dry_run:
                    staged.publish(private=self.is_private)
                return
            update.plan()
            for path, reason in update.blocked.items() if all_or_none else ():
                raise RefusedError(
                    f"{folder / path} cannot be written: {reason}; move it, or try again"
                )
            if not self.dry_run:
                update.apply(private=self.is_private)
            update.add_to(self.report)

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
        hint = "--set keep=true" if "keep" in self.target.settings else "export its JSONL"
        if self.mirror:
            audiences = audiences_within(self.intake.coverage.audience)
            rows = (row for row in rows if row[2] in audiences)
        rules = Rules(keep, mirror, self.force, self.rewind, keep_hint=hint)
        summary, matching = self.intake.summary(), records and partial(_matching, records)
        if summary.coverage.is_selected and stored and not (records or keep):
            self.warn("not-removed", "the input was read with --select, so no record is removed")
        plan = reconcile(pairs, rows, summary, stored, rules, matching=matching)
        plan.add_to(self.report)
        return plan


def selection_of(coverage: Coverage) -> Selection:
    """All the selections that the input has passed through."""
    groups = chain(coverage.selections, *(one.selections for one in coverage.origins.values()))
    return Selection(*set(map(tuple, groups)))


def _matching(records: Callable[[], Iterable[Record]], selection: Selection) -> set[str]:
    return {record.id for record in records() if selection.matches(record)}


@lru_cache(maxsize=256)  # Many records have the same few sets of fields.
def _lost(fields: tuple[str, ...], pack_keys: tuple[str, ...], kept: frozenset[str]) -> list[str]:
    return sorted({*fields, *(f"pack.{key}" for key in pack_keys)} - kept - _NEVER_LOST)
