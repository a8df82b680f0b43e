"""What `restore` saves before it replaces anything: a repository in the user's state folder."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from ..errors import PackError, UsageError, explained
from ..layout import Layout
from ..report import Report
from ..system.files import Place, is_url, without_secrets
from ..system.machine import place_token, private_folder, user_folder
from .pruning import Policy, reasons_to_keep, remove_others
from .reader import UNDO
from .recording import Recorder, Stamps
from .reports import RestoreReport
from .repository import Repository
from .snapshots import Header
from .sources import LocalSource

KEPT_SNAPSHOTS = 10


class Undo:
    """Use it in a `with` block, which also keeps a second restore of the same place waiting."""

    def __init__(
        self,
        place: Place,
        format: str,
        include: Sequence[str],
        report: RestoreReport,
        projects: Sequence[Place],
    ) -> None:
        self._place, self._format, self._include = place, format, include
        self._report, self._projects = report, projects
        self.shown_place = without_secrets(str(place)) if is_url(place) else str(place)
        token = place_token(self.shown_place if is_url(place) else Path(place))
        self._folder = user_folder("state") / UNDO / token
        self._cleanup = ExitStack()
        self._recorder: Recorder | None = None
        self.has_failed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        with self._cleanup:
            # Only now, as the source of this restore may be the oldest of them.
            if self._recorder and failure[0] is None and not self._report.dry_run:
                timeline = self._recorder.timeline
                if len(timeline.files) > 2 * KEPT_SNAPSHOTS:
                    remove_others(
                        timeline, set(reasons_to_keep(timeline, Policy(KEPT_SNAPSHOTS), force=True))
                    )

    def save(self, headers: list[Header], *, may_fail: bool) -> None:
        """`headers` tell of the projects that the source has."""
        dry_run = self._report.dry_run
        if not dry_run:
            private_folder("state", UNDO)
        try:
            with explained():
                repository = Repository(self._folder, {}, Report(), "add", dry_run=dry_run)
                self._cleanup.enter_context(repository)
                options: Any = {"format": self._format, "include": self._include}
                source = LocalSource(repository, self._place, options, projects=self._projects)
                source.match_projects(headers)
                recorder = Recorder(source, Stamps(), force=True)
                recorder.record(whole=not recorder.is_base_stored)
        except PackError as error:
            if not may_fail:
                hint = "" if self._format != "mount" else "; --force restores it with no way back"
                raise UsageError(
                    f"what {self.shown_place} has cannot be saved: {error}{hint}"
                ) from None
            self._report.warn(self.shown_place, "not-saved", f"it cannot be undone: {error}")
            self.has_failed = True
        else:
            self._recorder = recorder

    @property
    def layout(self) -> Layout | None:
        return self._recorder.source.layout if self._recorder else None

    @property
    def snapshot(self) -> str | None:
        """As a source."""
        if self._recorder is None or self._report.dry_run:
            return None
        return f"{self._folder}@{self._recorder.copy.state.base}"

    def digests(self) -> dict[str, bytes]:
        """Of each file that has been saved."""
        if self._recorder is None:
            return {}
        rows, unread = self._recorder.copy.entries.rows(), self._recorder.findings.unread
        return {row.key: row.digest for row in rows if row.is_there and row.key not in unread}
