"""What a source covered, when and where it was read. Nothing outside that is ever removed."""

from collections.abc import Callable, Mapping
from typing import Protocol, Self

import msgspec
from blake3 import blake3

from .errors import RefusedError
from .lifecycle import narrowest
from .record import Audience, Record


class Origin(msgspec.Struct, omit_defaults=True):
    """One reading of the whole of an origin."""

    audience: Audience = "private"  # The narrowest that was read.
    as_of: str | None = None
    read_from: str | None = None
    edited_as_of: str | None = None  # When a mount was read that had changed it since.
    # If it was read from a repository: by writer, the latest change that its snapshot has seen.
    seen: dict[str, int] = {}
    partial: bool = False  # Something could not be read, and it could be any record.
    trimmed: bool = False  # `--exclude` was given.
    selections: list[list[str]] = []  # The terms of each `--select` that it has passed through.
    lacks: str = ""  # What a fuller reading of the same records has.
    # Origins of one group that were read from one place are all that the place holds.
    group: str = ""
    # For a folder that an export wrote: its records' origins and the deleted ones' ids, hashed.
    hosts: list[str] = []
    deleted: list[str] = []
    dropped: list[str] = []  # Those that a later export into it left out.


class StoredOrigin(Origin):
    """The last reading that the store was given. A copy of the store gets no paths."""

    state: str = ""
    left: list[str] = msgspec.field(default_factory=list)  # The states that it has had before.
    narrowest: Audience = "private"  # Of all the readings that it was given.
    places: list[str] = msgspec.field(default_factory=list)  # Of the latest readings.
    # Whether the last one was a copy from yet another place.
    was_from_new_place: bool = msgspec.field(default=False, name="has_roamed")
    confirmed_at: str = ""  # When a copy from elsewhere last had the same state.
    # By their selections as JSON, the times of the selected readings since the last whole one.
    selected_at: dict[str, str] = msgspec.field(default_factory=dict)
    path: str = ""  # The local folder that feeds the store.
    unread: list[str] = msgspec.field(default_factory=list)

    def as_read(self) -> Origin:
        return Origin(**{name: getattr(self, name) for name in Origin.__struct_fields__})


def origin_from_json(text: str | bytes | None, audience: Audience = "private") -> StoredOrigin:
    """Version 1 of each store kept only the audience."""
    if not text:
        return StoredOrigin(audience, narrowest=audience)
    try:
        return msgspec.json.decode(text, type=StoredOrigin)
    except (ValueError, TypeError) as error:
        raise RefusedError("the store's table of origins is damaged; restore a copy") from error


class Scope(Protocol):
    """The keys under which a manifest holds a coverage. Version 1.0 has no `readings`."""

    origins: dict[str, Audience]
    readings: dict[str, Origin]
    unread: list[str]
    audience: Audience
    partial: bool
    selections: list[list[str]]


class Coverage(msgspec.Struct):
    origins: dict[str, Origin] = {}
    # The origins that were read directly, each with its local folder, or else "".
    direct: dict[str, str] = {}
    # The ids, plain or hashed, of records that are there but could not be read.
    unread: set[str] = set()
    partial: bool = False  # Whether anything with no id could not be read.
    audience: Audience = "private"  # What a copy was filtered for.
    selections: list[list[str]] = []  # Those of all its origins, and of its plain records.
    is_trimmed: bool = False  # Whether this very command was given `--exclude`.

    @classmethod
    def of_copy(cls, scope: Scope) -> Self:
        """What the manifest of a copy says."""
        origins = {name: Origin(label) for name, label in scope.origins.items()} | scope.readings
        return cls(origins, {}, set(scope.unread), scope.partial, scope.audience, scope.selections)

    @classmethod
    def of_store(cls, origins: Mapping[str, StoredOrigin]) -> Self:
        """What a store covers when it is read as a source."""
        return cls(
            origins={name: one.as_read() for name, one in origins.items()},
            unread={name for one in origins.values() for name in one.unread},
            audience=narrowest(*(one.narrowest for one in origins.values())) or "private",
        )

    @property
    def is_selected(self) -> bool:
        return bool(self.selections or any(one.selections for one in self.origins.values()))

    def selections_of(self, origin: str) -> list[list[str]]:
        read = self.origins.get(origin) or self.origins.get(hashed_name(origin))
        return read.selections if read else self.selections

    def is_unread(self, name: str) -> bool:
        return bool(self.unread) and (name in self.unread or hashed_name(name) in self.unread)


class State(msgspec.Struct):
    """Enough of a set of records to tell whether a mount holds it, among others."""

    records: int
    origins: dict[str, str]  # The state of each.
    sample: list[str]  # The starts of the lowest fingerprints.


class Delta(msgspec.Struct):
    """Makes a source's records changes to an earlier state, which are applied all or nothing."""

    # By id, the fingerprint that a changed or removed record had before. An added one is absent.
    expected: dict[str, bytes] = {}
    removals: list[str] = []
    # The digests of the whole states, and the origins in them ("" for plain records), if known.
    before: str | None = None
    after: str | None = None
    origins: list[str] = []
    audience: Audience = "private"
    # For a foreign delta, whose `expected` values are not our fingerprints.
    fingerprint: Callable[[Record], bytes] | None = None
    # From version 1.1 on: when it was made, its two states, and the removals that turned private.
    as_of: str | None = None
    states: tuple[State, State] | None = None
    withdrawals: set[str] = set()


def hashed_name(name: str) -> str:
    """A short hash in place of an id or an origin, for readers who may not learn the name."""
    is_hashed = len(name) == 17 and name[0] == "?"
    return name if is_hashed else f"?{blake3(name.encode(errors='replace')).hexdigest(8)}"
