"""What `restore` saves before it replaces anything: a repository in the user's state folder."""

import re
import shlex
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from ..errors import PackError, UsageError, explained
from ..layout import Layout, Project
from ..pipeline.forgotten import Forgotten
from ..registry import Format, find_format
from ..report import Report
from ..source import ReadOptions
from ..system.files import Place, is_url, is_within, without_secrets
from ..system.machine import place_token, private_folder, timestamp, user_folder
from ..system.signatures import DATABASE
from .caches import erase_undo
from .pruning import Policy, reasons_to_keep, remove_others
from .reader import UNDO
from .recording import Recorder, Stamps
from .reports import RestoreReport
from .repository import Repository
from .snapshots import Header
from .sources import MOUNT, LocalSource, is_blank

KEPT_SNAPSHOTS = 10


class Undo:
    """Use it in a `with` block, which also keeps a second restore of the same place waiting."""

    def __init__(
        self,
        place: Place,
        format: Format,
        include: Sequence[str],
        projects: Sequence[Place],
        forgets: Sequence[Forgotten],
        report: RestoreReport,
    ) -> None:
        """`forgets` are the source's. What they erased is not saved."""
        self._place, self._include, self._forgets = place, include, forgets
        # A tampered folder no longer fits its manifest, but its files can be saved as a wiki's.
        self._format = find_format("wiki") if format.is_sealed and format.layout else format
        self._report, self._projects = report, projects
        self.shown_place = without_secrets(str(place)) if is_url(place) else str(place)
        token = place_token(self.shown_place if is_url(place) else Path(place))
        if include:  # A repository remembers its patterns, and these are for one restore.
            token = place_token("\0".join([token, *include]))
        self._folder = user_folder("state") / UNDO / token
        self._cleanup = ExitStack()
        self._recorder: Recorder | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        with self._cleanup:
            # Only now, as the source of this restore may be the oldest of them.
            if self._recorder and failure[0] is None and not self._report.dry_run:
                timeline = self._recorder.timeline
                if len(timeline.files) > 2 * KEPT_SNAPSHOTS:
                    kept = reasons_to_keep(timeline, Policy(KEPT_SNAPSHOTS), force=True)
                    remove_others(timeline, set(kept))

    def is_its_source(self, source: Path) -> bool:
        """Whether this restore undoes an earlier one of the same place."""
        return is_within(source, self._folder)

    def save(self, projects: dict[str, Project] | None = None) -> None:
        """`projects` are those that the source has memory of."""
        if self._has_nothing():
            return
        dry_run = self._report.dry_run
        if not dry_run:
            private_folder("state", UNDO, must_write=True)
            erase_undo(self._folder, self._forgets, self._report)
        with explained():
            repository = Repository(self._folder, {}, Report(), "add", force=True, dry_run=dry_run)
            self._cleanup.enter_context(repository)
            options: ReadOptions = {"format": self._format.name, "include": self._include}
            source = LocalSource(repository, self._place, options, projects=self._projects)
            source.match_projects([Header("", "", {}, projects=projects or {})])
            source.timeline.forgets = list(self._forgets)
            recorder = Recorder(source, Stamps(), force=True)
            recorder.record(whole=not recorder.is_base_stored)
            _drop_unread(recorder)
        self._recorder = recorder
        if held := recorder.findings.forgotten:
            message = f"it holds what was forgotten, which no undo brings back ({len(held):,})"
            self._report.warn(self.shown_place, "forgotten", message)

    def _has_nothing(self) -> bool:
        if self._format.name == MOUNT:
            return not Path(self._place, DATABASE).exists()
        path = Path(self._place)
        return is_blank(self._place) or (path.is_file() and not path.stat().st_size)

    def save_or_copy_aside(self, *, may_copy: bool) -> None:
        """For a store. One that cannot be read may be any file at all, and not a damaged store."""
        try:
            self.save()
        except PackError as error:
            if is_url(self._place):
                raise
            if not may_copy:
                raise UsageError(
                    f"{self.shown_place} cannot be read as {self._format.name}: {error}. If it is "
                    "damaged, --force replaces it, and keeps a copy beside it"
                ) from None
            self.copy_aside(error)
        else:
            recorder = self._recorder
            if recorder and recorder.report.invalid and self._format.output == "file":
                self.copy_aside("it has invalid records")

    def copy_aside(self, reason: object) -> None:
        """Keep the very bytes of what no snapshot can hold."""
        path = Path(self._place)
        path = path / DATABASE if self._format.name == MOUNT else path
        copy = f"{path}.damaged-{re.sub('[-:]', '', timestamp())}"
        self._report.warn(self.shown_place, "damaged", f"{reason}; it is kept as {copy}")
        if not self._report.dry_run:
            (shutil.copytree if path.is_dir() else shutil.copy2)(path, copy)
            if (log := Path(f"{path}-wal")).is_file():
                shutil.copy2(log, f"{copy}-wal")

    @property
    def home_layout(self) -> Layout | None:
        """With the projects that the saved keys name."""
        return self._recorder.source.layout if self._recorder and self._format.is_home else None

    @property
    def has_records(self) -> bool:
        return bool(self._recorder and self._recorder.copy.state.records)

    def has(self, key: str) -> bool:
        row = self._recorder and self._recorder.copy.entries.get(key)
        return bool(row and row.is_there)

    def digests(self) -> dict[str, bytes]:
        """Of each file that has been saved, or that must not be."""
        if self._recorder is None:
            return {}
        saved = {row.key: row.digest for row in self._recorder.copy.entries.rows() if row.is_there}
        return saved | {rest.key: digest for rest, digest in self._recorder.findings.forgotten}

    def command(self) -> str | None:
        """For a shell. None if there is nothing to undo."""
        report = self._report
        if not self._recorder or report.dry_run:
            return None
        if not (report.added or report.updated or report.removed):
            return None
        saved = f"{self._folder}@{self._recorder.copy.state.base}"
        words = ["hotmem-pack", "restore", saved, self.shown_place, "--to", self._format.name]
        return shlex.join([*words, *(f"--include={pattern}" for pattern in self._include)])


def _drop_unread(recorder: Recorder) -> None:
    """A backup keeps the last version of what it cannot read now. An undo must not bring that."""
    copy, target = recorder.copy, recorder.source.target
    unread = set(recorder.findings.unread)
    forgotten = (rest.key for rest, _ in recorder.findings.forgotten if not rest.is_there)
    unread.update(filter(copy.entries.get, forgotten))
    if target and recorder.source.layout:
        keys = (row.key for row in copy.entries.rows() if row.is_there)
        unread.update(key for key in keys if not target.is_read(key))
    if unread:
        copy.database.executemany("DELETE FROM entries WHERE key = ?", zip(unread))
        recorder.record(whole=True)
