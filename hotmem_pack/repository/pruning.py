"""Which snapshots of a source stay, and removing the others."""

from collections.abc import Callable
from contextlib import ExitStack
from datetime import date
from itertools import combinations
from typing import NamedTuple

from .rewriting import Rewriter
from .snapshots import Snapshot, forgets_label, shared
from .timeline import Timeline

_MAX_CHAIN = 24


class Policy(NamedTuple):
    """How many snapshots to keep, and of how many days, weeks and months that have any the last."""

    last: int = 0
    daily: int = 0
    weekly: int = 0
    monthly: int = 0


_PERIODS: tuple[Callable[[Snapshot], object], ...] = (
    lambda one: one.id,
    lambda one: one.time[:10],
    lambda one: date.fromisoformat(one.time[:10]).isocalendar()[:2],
    lambda one: one.time[:7],
)


def reasons_to_keep(timeline: Timeline, policy: Policy, *, force: bool) -> dict[str, str]:
    """By id. With `force`, a snapshot that cannot be read goes even if it has not been merged."""
    for name in list(timeline.files):
        timeline.readable_chain(name)  # A damaged one must not stand for its day.
    usable = [one for one in timeline.in_order() if one.id in timeline.usable]
    reasons: dict[str, str] = {}
    for rule, count, period_of in zip(policy._fields, policy, _PERIODS, strict=True):
        latest: dict[object, str] = {}
        for snapshot in reversed(usable):
            latest.setdefault(period_of(snapshot), snapshot.id)
        for name in list(latest.values())[:count]:
            reasons.setdefault(name, rule)
    heads = timeline.heads(usable)
    vectors = [timeline.header(head).vector for head in heads]
    for head in heads:
        reasons.setdefault(head.id, "unmerged" if len(heads) > 1 else "latest")
    for first, second in combinations(vectors, 2):
        for snapshot in timeline.latest_within(shared(first, second)):
            reasons.setdefault(snapshot.id, "common")
    for name, (snapshot, *_) in () if force else timeline.files.items():
        is_merged = any(one.get(snapshot.writer, 0) >= snapshot.generation for one in vectors)
        if name not in timeline.usable and not is_merged:
            reasons[name] = "unreadable"
            if snapshot.base in timeline.files:  # It may only be arriving still.
                reasons.setdefault(snapshot.base, "common")
    return reasons


def remove_others(timeline: Timeline, kept: set[str]) -> None:
    """A delta whose base goes is written anew first, so a snapshot that stays is always whole."""
    usable = sorted(timeline.usable.values(), key=lambda one: one.generation)
    # Two machines may prune at once, and each remove the base that the other has chosen.
    needed = {one.id for head in timeline.heads(usable) for one in timeline.chain(head.id)}

    def stands(snapshot: Snapshot) -> bool:
        return snapshot.file not in timeline.faults and (not snapshot.base or snapshot.base in kept)

    with ExitStack() as cleanup:
        rewriter, earlier = Rewriter(timeline, cleanup), None
        for one in (one for one in usable if one.id in kept):
            if not any(map(stands, timeline.files[one.id])):
                is_near = earlier and earlier.generation < one.generation and one.id not in needed
                base = earlier.id if earlier and is_near else ""
                rewriter.rewrite(one.id, base if len(timeline.chain(base)) < _MAX_CHAIN else "")
            earlier = one
    label, doomed = forgets_label(timeline.forget_ids), []
    for name, files in timeline.files.items():
        if name not in kept:
            doomed += files
        elif name in timeline.usable:
            best = max(
                filter(stands, files), key=lambda f: (f.forgets == label, not f.base, f.base)
            )
            doomed += [one for one in files if one != best]
    # The newest first, so that no file is ever left without its base.
    for one in sorted(doomed, key=lambda one: -one.generation):
        timeline.remove(one)
