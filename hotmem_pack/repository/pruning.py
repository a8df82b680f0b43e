"""Which snapshots of a source stay, and removing the others."""

from collections.abc import Callable
from contextlib import ExitStack
from datetime import date
from itertools import combinations
from typing import NamedTuple

from .gaps import Gaps
from .rewriting import Rewriter, remove_files
from .snapshots import Snapshot, forgets_label, shared
from .timeline import Timeline

_MAX_CHAIN = 24


class Policy(NamedTuple):
    """How many snapshots to keep, and of how many days, weeks and months that have any the last."""

    last: int = 0
    daily: int = 0
    weekly: int = 0
    monthly: int = 0


def _week(snapshot: Snapshot) -> object:
    try:
        return date.fromisoformat(snapshot.time[:10]).isocalendar()[:2]
    except ValueError:  # The file has been renamed.
        return None


_PERIODS: tuple[Callable[[Snapshot], object], ...] = (
    lambda one: one.id,
    lambda one: one.time[:10],
    _week,
    lambda one: one.time[:7],
)


def _kept_by(policy: Policy, snapshots: list[Snapshot]) -> dict[str, str]:
    """By id, the first rule that keeps each. The snapshots come oldest first."""
    rules: dict[str, str] = {}
    for rule, count, period_of in zip(policy._fields, policy, _PERIODS, strict=True):
        latest: dict[object, str] = {}
        for snapshot in reversed(snapshots):
            latest.setdefault(period_of(snapshot), snapshot.id)
        rules = dict.fromkeys(list(latest.values())[:count], rule) | rules
    return rules


def reasons_to_keep(timeline: Timeline, policy: Policy, *, force: bool) -> dict[str, str]:
    """By id. With `force`, no snapshot stays that cannot be read."""
    for name in list(timeline.files):
        timeline.readable_chain(name)  # A damaged one must not stand for its day.
    every = timeline.in_order()
    usable = [one for one in every if one.id in timeline.usable]
    reasons = _kept_by(policy, usable)
    heads = timeline.heads(usable)
    vectors = [timeline.header(head).vector for head in heads]
    for head in heads:
        reasons.setdefault(head.id, "unmerged" if len(heads) > 1 else "latest")
    for first, second in combinations(vectors, 2):
        for snapshot in timeline.latest_within(shared(first, second)):
            reasons.setdefault(snapshot.id, "common")
    if force:
        return reasons
    # One that cannot be read may be arriving still, or need a key that this machine lacks.
    wanted = set(_kept_by(policy, every))
    for one in reversed(every):
        is_merged = any(vector.get(one.writer, 0) >= one.generation for vector in vectors)
        if one.id not in timeline.usable and (one.id in wanted or not is_merged):
            reasons[one.id] = "unreadable"
            wanted.update(bases := [file.base for file in timeline.files[one.id]])
            reasons = {base: "base" for base in bases if base in timeline.usable} | reasons
    return reasons


def remove_others(timeline: Timeline, kept: set[str]) -> None:
    """A delta whose base goes is written anew first, so a snapshot that stays is always whole."""
    readable = kept & timeline.usable.keys()
    _rebase(timeline, readable)
    gone = timeline.files.keys() - kept
    doomed = [one for name in gone for one in timeline.files[name]]
    label = forgets_label(timeline.forget_ids)
    for name in readable:
        # Every machine takes the same file for the best, so that two cannot remove both.
        files = _lasting_files(timeline, name, readable)
        best = max(files, key=lambda one: (one.forgets == label, not one.base, one.base))
        doomed += [one for one in timeline.files[name] if one != best]
    if gone:
        Gaps(timeline.repository).note_pruned({f"{timeline.folder}/{name}" for name in gone})
    remove_files(timeline, doomed)


def _lasting_files(timeline: Timeline, name: str, kept: set[str]) -> list[Snapshot]:
    """Those of a snapshot's files that give it even once the others have been pruned."""
    files = [one for one in timeline.files[name] if not one.base or one.base in kept]
    is_only_one = len(timeline.files[name]) == 1  # Then it has been checked.
    return [one for one in files if is_only_one or timeline.repository.is_intact(one.file)]


def _rebase(timeline: Timeline, kept: set[str]) -> None:
    """Each snapshot whose base goes becomes a delta to the one before it, or else whole."""
    snapshots = sorted(map(timeline.usable.__getitem__, kept), key=lambda s: (s.generation, s.id))
    # Two machines may prune at once, and each remove the base that the other has chosen.
    current = {one.id for head in timeline.heads(snapshots) for one in timeline.chain(head.id)}
    followers: dict[str, int] = {}  # By id, the longest run of deltas that build on it.
    for one in reversed(snapshots):
        followers[one.base] = max(followers.get(one.base, 0), followers.get(one.id, 0) + 1)
    with ExitStack() as cleanup:
        rewriter = Rewriter(timeline, cleanup)
        for earlier, one in zip([None, *snapshots], snapshots, strict=False):
            if not _lasting_files(timeline, one.id, kept):
                base = earlier.id if earlier and earlier.generation < one.generation else ""
                is_short = len(timeline.chain(base)) + followers.get(one.id, 0) < _MAX_CHAIN
                rewriter.rewrite(one.id, base if is_short and one.id not in current else "")
