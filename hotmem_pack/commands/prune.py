"""`prune`: removing the snapshots that no rule keeps."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..errors import RefusedError, UsageError, explained
from ..report import Report
from ..repository.gaps import Gaps
from ..repository.pruning import Policy, reasons_to_keep, remove_others
from ..repository.repository import Progress, Repository, is_forget_file
from ..repository.rewriting import scrub
from ..repository.settings import Access
from ..repository.timeline import Timeline, forgotten_in, timelines
from ..system.files import Place


@dataclass(frozen=True)
class Pruned:
    """One source's snapshot. `reason` is why it stays, or None if it goes."""

    id: str
    time: str
    source: str
    reason: str | None


@dataclass(kw_only=True)
class PruneReport(Report):
    """`freed` is in bytes. It is negative if deltas had to become whole packages."""

    kept: int = 0
    removed: int = 0
    freed: int = 0
    snapshots: list[Pruned] = field(default_factory=list)
    dry_run: bool = False


@explained()
def prune(
    repo: Place,
    *,
    keep_last: int = 0,
    keep_daily: int = 0,
    keep_weekly: int = 0,
    keep_monthly: int = 0,
    dry_run: bool = False,
    force: bool = False,
    sign: Place | None = None,
    identity: Sequence[Place] = (),
    trust: Place | None = None,
    progress: Progress = None,
) -> PruneReport:
    """Keep, of each source, what any rule names, and every state that has not been merged.

    `force` also gives up whatever is damaged or lost. With no rule, that is all that it does.
    """
    policy = Policy(keep_last, keep_daily, keep_weekly, keep_monthly)
    for rule, number in policy._asdict().items():
        if number < 0:
            raise UsageError(f"--keep-{rule} takes a number above 0, not {number}")
    if not (any(policy) or force):
        raise UsageError(
            "say what stays: give --keep-last, --keep-daily, --keep-weekly or --keep-monthly a "
            "number above 0"
        )
    policy = policy if any(policy) else Policy(last=sys.maxsize)
    report = PruneReport(dry_run=dry_run)
    access: Access = {"sign": sign, "identity": identity, "trust": trust}
    with Repository(
        repo, access, report, "change", dry_run=dry_run, progress=progress
    ) as repository:
        before = sum(repository.storage.sizes.values())
        if force:
            _drop_unreadable_forgets(repository)
        for timeline in timelines(repository):
            reasons = reasons_to_keep(timeline, policy, force=force)
            _list(timeline, reasons, report)
            if not dry_run:
                remove_others(timeline, set(reasons))
                scrub(timeline, report, drops_lost=force)
        if force and not dry_run:
            (gaps := Gaps(repository)).note_pruned(set(gaps.lost()))
        report.freed = before - sum(repository.storage.sizes.values())
    report.kept = sum(one.reason is not None for one in report.snapshots)
    report.removed = len(report.snapshots) - report.kept
    return report


def _list(timeline: Timeline, reasons: dict[str, str], report: PruneReport) -> None:
    for one in reversed(timeline.in_order()):
        report.snapshots.append(Pruned(one.id, one.time, one.source, reasons.get(one.id)))
        if reasons.get(one.id) == "unreadable":
            message = f"it stays, though {timeline.obstacle(one.id)}; --force removes it"
            report.warn(one.file, "unreadable", message)


def _drop_unreadable_forgets(repository: Repository) -> None:
    for file in (file for own in repository.folders().values() for file in own):
        try:
            if is_forget_file(file):
                forgotten_in(repository, file)
        except RefusedError as error:
            message = f"it is given up, so what it erased could return; run `forget` again: {error}"
            repository.report.warn(file, "unreadable", message)
            if not repository.dry_run:
                repository.storage.remove(file)
