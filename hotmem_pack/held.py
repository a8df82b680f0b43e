"""What a store remembers of each origin that it was given whole, to tell which copy is newer."""

from collections.abc import Mapping

import msgspec
from msgspec.structs import asdict

from .coverage import Coverage, Origin
from .labels import narrowest
from .record import Audience

MAX_LEFT_STATES = 5000
MAX_PLACES = 16


class HeldOrigin(Origin):
    """The last reading that the store was given. A copy of the store gets no paths."""

    state: str = ""
    left: list[str] = msgspec.field(default_factory=list)  # The states that it has had before.
    narrowest: Audience = "private"  # Of all the readings that it was given.
    places: list[str] = msgspec.field(default_factory=list)  # Of the latest readings.
    has_roamed: bool = False  # Whether the last one was a copy from yet another place.
    confirmed_at: str = ""  # When a copy from elsewhere last had the same state.
    path: str = ""  # The local folder that feeds the store.
    unread: list[str] = msgspec.field(default_factory=list)

    def as_read(self) -> Origin:
        return Origin(**{name: getattr(self, name) for name in Origin.__struct_fields__})


def coverage_of(origins: Mapping[str, HeldOrigin]) -> Coverage:
    """What a store covers when it is read as a source."""
    return Coverage(
        origins={name: one.as_read() for name, one in origins.items()},
        unread={name for one in origins.values() for name in one.unread},
        audience=narrowest(*(one.narrowest for one in origins.values())) or "private",
    )


def held_from_json(text: str | bytes | None, audience: Audience = "private") -> HeldOrigin:
    """Version 1 of each store kept only the audience."""
    if not text:
        return HeldOrigin(audience, narrowest=audience)
    return msgspec.json.decode(text, type=HeldOrigin)


def is_older(read: Origin, held: HeldOrigin, *, was_left: bool, now: str) -> bool:
    """Where the times cannot tell, a copy is the older if the store has had its state and left."""
    theirs, ours = read.as_of, held.as_of
    if not (theirs and ours) or max(theirs, ours) > now:
        return was_left
    if is_elsewhere(read, held):
        ours = max(ours, held.confirmed_at)
    times = (theirs, read.edited_as_of or ""), (ours, held.edited_as_of or "")
    return was_left if times[0] == times[1] else times[0] < times[1]


def is_elsewhere(read: Origin, held: HeldOrigin) -> bool:
    return bool(read.read_from and held.read_from and read.read_from != held.read_from)


def is_roaming(read: Origin, held: HeldOrigin) -> bool:
    """Whether the store is fed by copies from ever new places, as from CI, and this is the next."""
    return held.has_roamed and read.read_from not in held.places


def after_reading(
    held: HeldOrigin | None,
    read: Origin,
    *,
    state: str,
    path: str | None,
    coverage: Coverage,
    has_changed: bool,
    goes_back: bool,
    is_forced: bool,
    now: str,
) -> HeldOrigin:
    """What to remember once `read` is loaded. `path` is None unless it was read directly."""
    new = HeldOrigin(**asdict(read), state=state, narrowest=read.audience, path=path or "")
    new.trimmed |= coverage.is_trimmed
    new.unread = sorted(coverage.unread)
    # A time from a clock that is ahead would make every honest copy look older.
    new.as_of = read.as_of and min(read.as_of, now)
    new.edited_as_of = read.edited_as_of and min(read.edited_as_of, now)
    new.places = [read.read_from] if read.read_from else []
    if held is None:
        return new
    new.narrowest = narrowest(held.narrowest, read.audience) or "private"
    is_same_view = (held.audience, held.trimmed) == (new.audience, new.trimmed)
    if not goes_back:
        has_left = has_changed and held.state and (is_same_view or read.as_of != held.as_of)
        left = [*held.left, held.state] if has_left else held.left
        new.left = [one for one in left if one != state][-MAX_LEFT_STATES:]
        new.as_of = new.as_of or held.as_of
    if is_elsewhere(read, held):
        new.has_roamed = path is None and not is_forced and read.read_from not in held.places
        new.places = [*held.places, *new.places][-MAX_PLACES:]
    else:
        new.read_from = read.read_from or held.read_from
        new.has_roamed = held.has_roamed and read.as_of in (held.as_of, None)
        new.places, new.path = held.places or new.places, new.path or held.path
    return new
