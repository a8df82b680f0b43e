"""`forget`: erasing records for good, from a mount or from every snapshot of a repository."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import UsageError, explained
from ..mount import forgetting as in_mount
from ..pipeline.choosing import Choice
from ..pipeline.selection import Selection, terms_of
from ..record import Select
from ..report import Report
from ..repository import forgetting as in_repository
from ..repository.caches import erase_from_caches, repositories_holding
from ..repository.local_copy import keep_copies
from ..repository.reports import MAX_LISTED_CHANGES
from ..repository.repository import Progress, Repository
from ..repository.rewriting import scrub
from ..repository.settings import Access
from ..repository.timeline import Timeline, timelines
from ..repository.writing import write_forgotten
from ..system.files import Place

# By the field of `Choice` that lists them, the warning for records that the user may want gone too.
_STAYING = (
    ("twins", "same-text", "it has the same text, but is not selected, so it stays"),
    ("alike", "similar-text", "its old versions have much of the text, and stay unless selected"),
    ("referrers", "links-to-it", "it links to what is selected, and stays as it is"),
)


@dataclass(kw_only=True)
class ForgetReport(Report):
    """`names` has the first of the `records`. `old_versions` are of records that stay."""

    records: int = 0
    old_versions: int = 0
    names: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # Indexes and sidecars that go with them.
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
        for line in lines:
            for kept in _kept_folders(line):
                line.use_kept(kept)
        by_source = {line: in_repository.choose_in(line, selection) for line in lines}
        of_mount = None if mount is None else in_mount.choose_in(Path(mount), selection)
        choices = list(filter(None, [*by_source.values(), of_mount]))
        _preview(report, choices)
        if dry_run or (choices and confirm and not confirm(report)):
            report.dry_run = True
            return report
        for timeline, choice in by_source.items():
            _erase_in_repository(timeline, choice, report)
        holders: list[str] = []
        if mount is not None and of_mount:
            in_mount.erase(Path(mount), of_mount.forgotten)
            holders += in_mount.sources_holding(Path(mount), of_mount.forgotten)
        elif mount is not None:
            in_mount.finish(Path(mount))
        for timeline, choice in by_source.items():
            for state in in_repository.local_sources(timeline) if choice else ():
                if in_repository.still_holds(state, [choice.forgotten]):
                    holders.append(os.fsdecode(state.place))
    forgets = [choice.forgotten for choice in choices]
    erase_from_caches(forgets, report)
    places = [
        *holders,
        *([os.path.abspath(Path(mount).expanduser())] if mount and of_mount else []),
    ]
    others = set(repositories_holding(places, forgets)) - {
        one.repository.known.place for one in lines
    }
    report.still_held_by = [*sorted(set(holders)), *sorted(others)]
    return report


def _preview(report: ForgetReport, choices: list[Choice]) -> None:
    by_id = dict(one for choice in choices for one in choice.records.values())
    report.records, report.names = len(by_id), sorted(by_id.values())[:MAX_LISTED_CHANGES]
    report.old_versions = sum(choice.old_versions for choice in choices)
    report.files = sorted({path for one in choices for path in one.files})[:MAX_LISTED_CHANGES]
    for field_name, code, message in _STAYING:
        for name in sorted({name for one in choices for name in getattr(one, field_name)}):
            report.warn(name, code, message)


def _kept_folders(timeline: Timeline) -> list[Path]:
    return list(timeline.repository.state_folder.glob(f"*_{timeline.folder}.kept"))


def _erase_in_repository(timeline: Timeline, choice: Choice, report: ForgetReport) -> None:
    """What was forgotten goes on record first, so that any later run finishes this one."""
    repository = timeline.repository
    if choice or timeline.forgets:
        repository.signer()  # A missing key is refused before anything has changed.
        # This machine's own copies are replaced, and its next merge may need a pruned one.
        bases = [state.base for state in in_repository.local_sources(timeline)]
        for base in bases:
            timeline.put_back(base)
        if choice:
            write_forgotten(repository, timeline.folder, choice.forgotten)
        timeline = Timeline(repository, timeline.folder)
        report.snapshots += scrub(timeline, report)
        for kept in _kept_folders(timeline):
            keep_copies(kept, timeline.worth_keeping(bases))
    repository.storage.clear_leftovers()
