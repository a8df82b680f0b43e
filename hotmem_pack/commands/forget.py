"""`forget`: erasing records for good, from a mount or from every snapshot of a repository."""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import UsageError, explained
from ..mount import forgetting as in_mount
from ..pipeline.forgotten import Choice
from ..pipeline.selection import Selection, terms_of
from ..record import Select
from ..report import Report
from ..repository import forgetting as in_repository
from ..repository.caches import erase_from_caches
from ..repository.local_copy import remembered
from ..repository.reports import MAX_LISTED_CHANGES
from ..repository.repository import Progress, Repository
from ..repository.rewriting import scrub
from ..repository.settings import Access
from ..repository.timeline import Timeline, timelines
from ..repository.writing import write_forgotten
from ..system.files import Place


@dataclass(kw_only=True)
class ForgetReport(Report):
    """`names` has the first of the `records`. `old_versions` are of records that stay."""

    records: int = 0
    old_versions: int = 0
    names: list[str] = field(default_factory=list)
    snapshots: int = 0  # How many were written anew.
    still_held_by: list[str] = field(default_factory=list)
    dry_run: bool = False


@explained()
def forget(
    select: Select,
    *,
    mount: Place | None = None,
    repo: Place | None = None,
    dry_run: bool = False,
    confirm: Callable[[ForgetReport], bool] | None = None,
    sign: Place | None = None,
    identity: Sequence[Place] = (),
    trust: Place | None = None,
    progress: Progress = None,
) -> ForgetReport:
    """Erase what `select` chooses. `confirm` is shown the preview, and may decline."""
    report, selection = ForgetReport(dry_run=dry_run), Selection(terms_of(select))
    if not selection:
        raise UsageError("say what to forget with --select KEY=VALUE")
    if mount is None and repo is None:
        raise UsageError("say where to forget it: --mount DIR, --repo REPOSITORY or both")
    access: Access = {"sign": sign, "identity": identity, "trust": trust}
    with ExitStack() as stack:
        lines: list[Timeline] = []
        if repo is not None:
            lines = timelines(
                stack.enter_context(
                    Repository(repo, access, report, "change", dry_run=dry_run, progress=progress)
                )
            )
        by_source = {line: in_repository.choose_in(line, selection) for line in lines}
        of_mount = None if mount is None else in_mount.choose_in(Path(mount), selection)
        choices = [one for one in (*by_source.values(), of_mount) if one and _has_any(one)]
        _preview(report, choices)
        if dry_run or (choices and confirm and not confirm(report)):
            report.dry_run = True
            return report
        for timeline, choice in by_source.items():
            _erase_in_repository(timeline, choice, report)
        if mount is not None and of_mount:
            _erase_in_mount(Path(mount), of_mount, report)
    erase_from_caches([choice.forgotten for choice in choices], report)
    report.still_held_by = sorted(set(report.still_held_by))
    return report


def _has_any(choice: Choice) -> bool:
    return bool(choice.records or choice.old_versions)


def _preview(report: ForgetReport, choices: list[Choice]) -> None:
    names = {name: shown for choice in choices for name, shown in choice.records.items()}
    report.records, report.names = len(names), sorted(names.values())[:MAX_LISTED_CHANGES]
    report.old_versions = sum(choice.old_versions for choice in choices)
    for twin in sorted({twin for choice in choices for twin in choice.twins}):
        report.warn(twin, "same-text", "it has the same text, but is not selected, so it stays")


def _erase_in_repository(timeline: Timeline, choice: Choice, report: ForgetReport) -> None:
    """What was forgotten goes on record first, so that any later run finishes this one."""
    repository = timeline.repository
    if _has_any(choice):
        repository.signer()  # A missing key is refused before anything has changed.
        write_forgotten(repository, timeline.folder, choice.forgotten)
        timeline = Timeline(repository, timeline.folder)
    for kept in (
        repository.state_folder.glob(f"*_{timeline.folder}.kept") if timeline.forgets else ()
    ):
        shutil.rmtree(kept)
    report.snapshots += scrub(timeline, report)
    repository.storage.clear_leftovers()
    for state in remembered(repository) if _has_any(choice) else ():
        is_its_source = state.folder_in(repository) == timeline.folder
        if is_its_source and in_repository.still_holds(state, choice.forgotten):
            report.still_held_by.append(os.fsdecode(state.place))


def _erase_in_mount(mount: Path, choice: Choice, report: ForgetReport) -> None:
    if _has_any(choice):
        in_mount.erase(mount, choice.forgotten)
        report.still_held_by = [
            one for one in report.still_held_by if one != os.path.abspath(mount)
        ]
        report.still_held_by += in_mount.sources_holding(mount, choice.forgotten)
    else:
        in_mount.finish(mount)
