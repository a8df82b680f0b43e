"""Which of two readings of an origin is the newer, and what a copy or a store keeps of one."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import asdict, replace

from ..coverage import Coverage, Origin, StoredOrigin, hashed_name
from ..lifecycle import narrowest, widest
from ..record import AUDIENCES, Audience, to_json
from ..system.machine import source_date_epoch
from .plans import InputSummary, Rules
from .selection import Selection

MAX_LEFT_STATES = 5000
MAX_PLACES = 16
MAX_SELECTIONS = 256
# In a copy, for selections that name what they left out. No record fits it, so none is removed.
UNDISCLOSED = [["id="]]


def is_older(read: Origin, stored: StoredOrigin, was_left: bool, now: str) -> bool:
    """If the times cannot tell, a copy is older if the store once had its state and has changed."""
    if read.seen and stored.seen and _has_seen(read, stored) != _has_seen(stored, read):
        return _has_seen(stored, read)  # One snapshot comes from the other, whatever clocks say.
    theirs, ours = read.as_of, as_of_for(read, stored)
    if not (theirs and ours) or max(theirs, ours) > now:
        return was_left
    if is_elsewhere(read, stored):
        ours = max(ours, stored.confirmed_at)
    times = (theirs, read.edited_as_of or ""), (ours, stored.edited_as_of or "")
    return was_left if times[0] == times[1] else times[0] < times[1]


def _has_seen(later: Origin, earlier: Origin) -> bool:
    return all(later.seen.get(writer, 0) >= number for writer, number in earlier.seen.items())


def as_of_for(read: Origin, stored: StoredOrigin) -> str:
    """The time of the store's latest reading that `read` would replace, or "" if unknown."""
    times = [time for key, time in stored.selected_at.items() if _key(read) in (key, "[]")]
    return max([*times, "" if stored.selections else stored.as_of or ""])


def _key(read: Origin) -> str:
    return to_json(read.selections).decode()


def is_elsewhere(read: Origin, stored: StoredOrigin) -> bool:
    """Machines that sync through a repository are one place."""
    is_other = read.read_from and stored.read_from and read.read_from != stored.read_from
    return bool(is_other) and read.seen.keys().isdisjoint(stored.seen)


def is_from_ever_new_places(read: Origin, stored: StoredOrigin) -> bool:
    """Whether the store is fed by copies from ever new places, as from CI, and this is the next."""
    return stored.was_from_new_place and read.read_from not in stored.places


def after_reading(
    name: str,
    read: Origin,
    stored: StoredOrigin | None,
    summary: InputSummary,
    rules: Rules,
    has_changed: bool,
) -> StoredOrigin:
    """What to remember once `read` is loaded."""
    coverage, now, state = summary.coverage, summary.now, summary.states.get(name, NO_RECORDS)
    path = coverage.direct.get(name)  # None unless it was read directly.
    new = StoredOrigin(**asdict(read), state=state, narrowest=read.audience, path=path or "")
    new.trimmed |= coverage.is_trimmed
    new.unread = sorted(coverage.unread)
    # A time from a clock that is ahead would make every honest copy look older.
    new.as_of = read.as_of and min(read.as_of, now)
    new.edited_as_of = read.edited_as_of and min(read.edited_as_of, now)
    new.places = [read.read_from] if read.read_from else []
    if read.selections:
        earlier = list(stored.selected_at.items())[-MAX_SELECTIONS:] if stored else []
        new.selected_at = dict(earlier) | {_key(read): new.as_of or ""}
    if stored is None:
        return new
    new.narrowest = narrowest(stored.narrowest, read.audience) or "private"
    is_same_view = (stored.audience, stored.trimmed) == (new.audience, new.trimmed)
    if not (rules.rewind or rules.mirror):
        has_left = has_changed and stored.state and (is_same_view or read.as_of != stored.as_of)
        left = [*stored.left, stored.state] if has_left else stored.left
        new.left = [one for one in left if one != state][-MAX_LEFT_STATES:]
        new.as_of = new.as_of or stored.as_of
    if is_elsewhere(read, stored):
        is_routine_copy = path is None and not (rules.force or rules.mirror)
        new.was_from_new_place = is_routine_copy and read.read_from not in stored.places
        new.places = [*stored.places, *new.places][-MAX_PLACES:]
    else:
        new.read_from = read.read_from or stored.read_from
        new.was_from_new_place = stored.was_from_new_place and read.as_of in (stored.as_of, None)
        new.places, new.path = stored.places or new.places, new.path or stored.path
    if read.selections and not stored.selections:
        # The store still has all of the origin, and the rest of it is as old as it was.
        return replace(
            stored,
            selected_at=new.selected_at,
            narrowest=new.narrowest,
            state="" if has_changed else stored.state,
            left=new.left or stored.left,
            unread=sorted({*stored.unread, *new.unread}),
        )
    return new


def combined(parts: Iterable[Coverage], audience: Audience, selection: Selection) -> Coverage:
    """What several sources cover together, once filtered by `audience` and `selection`."""
    whole = Coverage(audience="public", selections=[*selection.groups])
    for part in parts:
        for name, origin in part.origins.items():
            origin = replace(origin, audience=widest(origin.audience, audience))
            origin.selections = _joined(origin.selections, selection.groups)
            other = whole.origins.get(name)
            # Two readings of one origin are together as old as the older.
            if other is None or (origin.as_of or "") < (other.as_of or ""):
                whole.origins[name] = origin
                whole.direct.pop(name, None)
                whole.direct |= {name: part.direct[name]} if name in part.direct else {}
            if other and other.selections != origin.selections:
                whole.origins[name].selections = _joined(other.selections, origin.selections)
            whole.origins[name].partial |= origin.partial or bool(other and other.partial)
        whole.selections = _joined(part.selections, whole.selections)
        whole.unread |= part.unread
        whole.partial |= part.partial
        whole.audience = min(whole.audience, widest(part.audience, audience), key=AUDIENCES.index)
    return whole


def _joined(first: list[list[str]], second: list[list[str]]) -> list[list[str]]:
    return first + [terms for terms in second if terms not in first]


def _disclosed(selections: list[list[str]]) -> list[list[str]]:
    is_positive = all(one.is_wanted for one in Selection(*selections).conditions)
    return selections if is_positive else UNDISCLOSED


def state_of(total: int) -> str:
    """The name of an origin's state, from the sum of its records' fingerprints as numbers."""
    return f"{total % (1 << 96):024x}"


NO_RECORDS = state_of(0)


def manifest_keys(coverage: Coverage, visible: set[str]) -> dict[str, Any]:
    """The keys of `Scope` for a copy whose records have the `visible` origins."""
    is_shared, epoch = coverage.audience != "private" or coverage.is_selected, source_date_epoch()
    readings = {}
    for name, origin in sorted(coverage.origins.items()):
        origin = replace(origin, trimmed=origin.trimmed or coverage.is_trimmed)
        origin.selections = _disclosed(origin.selections)
        if epoch:
            origin = replace(origin, as_of=epoch, read_from=None, edited_as_of=None)
        readings[hashed_name(name) if is_shared and name and name not in visible else name] = origin
    return {
        "origins": {
            name: one.audience
            for name, one in readings.items()
            if not (one.partial or one.selections)
        },
        "readings": readings,
        "unread": sorted(map(hashed_name, coverage.unread) if is_shared else coverage.unread),
        "audience": coverage.audience,
        "partial": coverage.partial,
    } | ({"selections": _disclosed(coverage.selections)} if coverage.selections else {})
