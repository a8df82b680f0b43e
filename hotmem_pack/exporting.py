"""`export`: the rules that hold for every writer, and what a writer is given to work with."""

import os
import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, Unpack

import msgspec

from .coverage import place_token, stamp
from .errors import UsageError, explained
from .held import HeldOrigin
from .intake import Intake, Places
from .lifecycle import audience_of, is_expired, is_hidden
from .locate import is_url, without_secrets
from .plans import Pair, Plan, Row, Rules
from .reconcile import reconcile
from .record import Record, canonical
from .registry import Format, find_format
from .report import ExportReport
from .source import Attachment, Place, ReadOptions
from .spool import Spool
from .staging import (
    WORKSPACE_PREFIX,
    Stage,
    check_destination,
    is_empty,
    stage,
    taking_turns,
    workspace,
)

# Bookkeeping and derived values: nothing is lost when a format has no place for them.
_NEVER_LOST = frozenset({"content_hash", "embedding_dim", "embedding_model", "pack.v"})


class Export:
    """Given to a format's writer, which writes `records()` to `path`.

    For a "file" or "folder" format, `path` is a staged place that is published if the writer
    returns; the folder exists. For a "store" it is the destination itself (or see `url`): the
    writer honours `dry_run` and `force`, and takes `spooled()` before it changes anything.
    """

    def __init__(
        self, intake: Intake, target: Format, report: ExportReport, output: Place, force: bool
    ) -> None:
        self.intake = intake
        self.target = target
        self.report = report
        self.url = os.fspath(output) if is_url(output) else None
        self.name = without_secrets(self.url) if self.url else os.fspath(output)
        self.destination = self.path = Path(self.name).expanduser()
        self.force = force
        self.dry_run = report.dry_run
        self.now = datetime.now(UTC)
        self.cleanup = ExitStack()
        self.since: Intake | None = None  # The earlier state, for a writer of deltas.
        self.settings: dict[str, str] = {}  # From `--set KEY=VALUE`.
        self.rewind = False
        self.began = stamp()
        # For a folder that has files already: what the records say of those that they came from.
        self.fills_folder = False
        self.namespaces: set[str] = set()
        self.checksums: set[str] = set()
        self.ids_without_bytes: set[str] = set()
        self._paths_there: Counter[str] = Counter()  # By origin, less those that are not.

    @property
    def is_private(self) -> bool:
        """Whether the output must be readable by its owner only. Known once all is read."""
        intakes = filter(None, (self.intake, self.since))
        return self.target.is_home or any(intake.has_private for intake in intakes)

    def records(self, chosen: Iterable[Record] | None = None) -> Iterator[Record]:
        """Those of all records, or of `chosen`, that the format may be given. Each is counted."""
        target = self.target
        guard_private = not target.marks_private and not self.intake.options.get("audience")
        for record in self.intake.records() if chosen is None else chosen:
            self.report.written += 1
            if self.fills_folder:
                self._note_file(record)
            if not target.marks_hidden and is_hidden(record):
                self.withhold("hidden")
            elif not target.marks_expiry and is_expired(record, self.now):
                self.withhold("expired")
            elif guard_private and audience_of(record) == "private":
                raise UsageError(
                    f"the source has private records, and readers of {target.name} would not know "
                    "it; use --audience team to leave them out, or --audience private to write them"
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

    def origin_of_folder(self) -> str | None:
        """The origin that the input read from the destination, if any. Known once all is read."""
        if not self.fills_folder or is_empty(self.destination):
            return None
        token, own_name = place_token(self.destination), self.destination.resolve().name
        lost = {name for source in self.intake.sources for name in source.lost_origins}
        for name, origin in self.intake.coverage.origins.items():
            # The folder may have been renamed since, and a copy of version 1 names no place.
            may_be = name in lost or (not origin.as_of and name == own_name)
            if origin.read_from == token or (may_be and self._paths_there[name] > 0):
                return name
        return None

    def reconcile(
        self,
        pairs: Iterable[Pair],
        rows: Iterable[Row],
        held: Mapping[str, HeldOrigin],
        *,
        keep: bool = False,
        mirror: bool = False,
        keep_hint: str = "export its JSONL",
    ) -> Plan:
        """For a store that is kept in step, once all records have been read. Reports problems."""
        rules = Rules(
            keep=keep, mirror=mirror, force=self.force, rewind=self.rewind, keep_hint=keep_hint
        )
        plan = reconcile(pairs, rows, self.intake.offer(), held, rules, now=stamp())
        plan.tell(self.report)
        return plan

    def staged(self, place: Path) -> AbstractContextManager[Stage]:
        """A stage for `place`, or in the temporary folder if nothing is to be published."""
        if self.dry_run or self.name == "-":
            return stage(self.cleanup.enter_context(workspace()) / "out")
        if not place.is_dir():
            return stage(place)
        self.cleanup.enter_context(taking_turns(place))
        # A folder that exists may be the only one that its owner can write to.
        return stage(place / WORKSPACE_PREFIX)

    def spooled(self) -> Spool:
        """`records()`, read to the end and kept on disk, to be gone through any number of times."""
        spool = self.cleanup.enter_context(Spool())
        spool.extend(map(canonical, self.records()))
        return spool

    def attachment(self, record: Record) -> Attachment | None:
        """The bytes beside a record, unless the source had only the reference."""
        return self.intake.attachments.get(record.attachment or "")

    def withhold(self, reason: str) -> None:
        """Count a record from `records()` as left out, not written."""
        self.report.written -= 1
        self.report.withheld += 1
        self.report.withheld_for[reason] = self.report.withheld_for.get(reason, 0) + 1

    def lose(self, field: str, count: int = 1) -> None:
        """Count a value that was dropped or changed."""
        self.report.losses[field] = self.report.losses.get(field, 0) + count

    def lose_all_but(self, record: Record, kept: Iterable[str]) -> None:
        """Count each value that the record has, but for the fields in `kept`.

        Keys of `metadata.pack` are named like `pack.title`; `metadata` is the rest of it.
        """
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


@lru_cache(maxsize=256)  # Many records have the same few sets of fields.
def _lost(fields: tuple[str, ...], pack_keys: tuple[str, ...], kept: frozenset[str]) -> list[str]:
    return sorted({*fields, *(f"pack.{key}" for key in pack_keys)} - kept - _NEVER_LOST)


@explained()
def export(
    source: Places,
    to: str,
    output: Place,
    *,
    dry_run: bool = False,
    force: bool = False,
    rewind: bool = False,
    since: Place | None = None,
    settings: dict[str, str] | None = None,
    **options: Unpack[ReadOptions],
) -> ExportReport:
    """Write any source in the format `to`, and report what was withheld or lost."""
    target = find_format(to)
    target.load_writer()
    if since is not None and not target.writes_changes:
        raise UsageError(f"{to} holds whole sets of records, so --since does not apply")
    if unknown := (settings or {}).keys() - set(target.settings):
        known = ", ".join(target.settings) or "none"
        raise UsageError(f"{to} has no setting {min(unknown)!r}; its settings: {known}")
    report = ExportReport(dry_run=dry_run)
    with Intake(source, options, report, force=force) as intake:
        job = Export(intake, target, report, output, force)
        job.settings, job.rewind = settings or {}, rewind
        with job.cleanup:
            if since is not None:
                job.since = job.cleanup.enter_context(intake.earlier(since))
            _run(job)
    if for_audience := report.withheld - sum(report.withheld_for.values()):
        report.withheld_for["audience"] = for_audience
    return report


def _run(job: Export) -> None:
    target = job.target
    sources = job.intake.paths + (job.since.paths if job.since else [])
    is_folder = target.output == "folder"
    if job.name == "-" and target.output != "file":
        raise UsageError(f"{target.name} is not a single file, so it cannot go to stdout; use -o")
    if target.output == "store":
        if not job.url:
            check_destination(job.path, sources, force=True, folder=not job.path.is_file())
        target.load_writer()(job)
    elif job.url:
        raise UsageError(f"{target.name} is written to a local path, not to a URL")
    else:
        if job.name != "-":
            check_destination(job.path, sources, force=job.force or is_folder, folder=is_folder)
        job.fills_folder = is_folder and job.path.is_dir()
        if job.fills_folder and not (job.force or is_empty(job.path)):
            raise UsageError(
                f"{job.name} is a folder that is not empty; name another place, or use --force to "
                f"replace or remove the files that reading it as {target.name} takes (with "
                "--dry-run, to list them). Dot-files and ignored files stay"
            )
        _run_staged(job, is_folder)


def _run_staged(job: Export, is_folder: bool) -> None:
    is_published = not job.dry_run and job.name != "-"
    with job.staged(job.destination) as staged:
        job.path = staged.path
        if is_folder:
            job.path.mkdir()
        job.target.load_writer()(job)
        if job.fills_folder:
            from .write_back import write_back

            write_back(job)
        elif is_published:
            staged.publish(private=job.is_private)
        elif not job.dry_run:
            with job.path.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
            sys.stdout.buffer.flush()
