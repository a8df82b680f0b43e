"""What `reconcile` is told of the command and of its input."""

from collections.abc import Callable, Container, Mapping
from typing import Literal

from msgspec import Struct

from ..coverage import Coverage
from ..errors import UsageError
from ..record import Audience
from .selection import Selection


class Rules(Struct, frozen=True):
    keep: bool = False
    mirror: bool = False
    force: bool = False
    rewind: bool = False
    strict: bool = False
    re_embed: bool = False
    # What a mirror removes if the input lacks it: all that fits its selections, only what also
    # fits its audience, or, for a copy of a whole mount, all that fits the copy's own selection.
    mirrors: Literal["selection", "audience", "mount"] = "selection"
    keep_hint: str = "--keep"  # How this command is told to remove nothing.

    def __post_init__(self) -> None:
        if self.keep and self.mirror:
            raise UsageError(f"{self.keep_hint} removes nothing, a mirror all the rest; pick one")


class InputSummary(Struct, frozen=True, kw_only=True):
    """An input that has been read to its end."""

    name: str
    coverage: Coverage
    now: str
    count: int
    ids: Container[str]
    states: Mapping[str, str]  # By origin.
    is_deleted: Callable[[str, Selection], bool]  # See `Intake.is_deleted`.
    audience: Audience = "private"  # What this command filtered it for.
    private_ids: Container[str] = ()  # Withheld for their audience.
    screened_ids: Container[str] = ()  # Withheld for a secret, or as files that nothing refers to.
    is_delta: bool = False  # If so, the rows to remove are given, and no others.
    was_left: bool = False  # Whether the store has had all of this very input, and has moved on.
