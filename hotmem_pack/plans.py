"""What `reconcile` is given, and the plan that it gives back."""

from collections.abc import Container, Mapping
from typing import Literal

from msgspec import Struct

from .coverage import Coverage
from .errors import UsageError
from .held import HeldOrigin
from .lifecycle import audience_of
from .record import Audience, Record
from .report import Notice, Report

# `stale` is a skip that is reported, as the input is the older.
Action = Literal["add", "skip", "update", "conflict", "stale"]


class Version(Struct, gc=False):
    """A record, as far as deciding needs it. Equal fingerprints mean the same record."""

    fingerprint: bytes
    origin: str
    audience: str
    identifier: str = ""
    updated_at: object = None

    @classmethod
    def of(cls, record: Record, fingerprint: bytes) -> "Version":
        origin, audience = record.pack.get("origin", ""), audience_of(record)
        return cls(fingerprint, origin, audience, record.identifier, record.updated_at)


class Pair(Struct, gc=False):
    """A record of the input, beside what the store knows of its id."""

    offered: Version
    held: Version | None = None
    received: bytes | None = None  # The fingerprint that the store was last given.
    is_in_history: bool = False  # Whether the store had this version, and still keeps it.
    was_removed: bool = False  # Whether the store had the id, and has it no more.
    is_minor: bool = False  # Whether only a vector differs, which is no edit of the origin.


# A record that the store was given or made: its id, origin, audience, and whether it is there.
Row = tuple[str, str, str, bool]


class Rules(Struct, frozen=True, kw_only=True):
    keep: bool = False
    mirror: bool = False
    force: bool = False
    rewind: bool = False
    keep_hint: str = "--keep"  # How this command is told to remove nothing.

    def __post_init__(self) -> None:
        if self.keep and self.mirror:
            raise UsageError(
                f"{self.keep_hint} removes nothing and a mirror all the rest; pick one"
            )


class Offer(Struct, frozen=True, kw_only=True):
    """An input that has been read to its end."""

    name: str
    coverage: Coverage
    count: int
    ids: Container[str]
    states: Mapping[str, str]  # By origin.
    audience: Audience = "private"  # What this command filtered it for.
    private_ids: Container[str] = ()  # Withheld for their audience.
    screened_ids: Container[str] = ()  # Withheld for a secret, or as files that nothing refers to.
    is_delta: bool = False  # If so, the rows to remove are given, and no others.
    was_left: bool = False  # Whether the store has had all of this very input, and has moved on.


class Plan(Struct):
    actions: list[Action] = []  # One for each pair, in order.
    removals: list[str] = []
    kept: list[str] = []  # What only `keep` saves from removal.
    origins: dict[str, HeldOrigin] = {}  # For the store to remember.
    problems: list[Notice] = []
    warnings: list[Notice] = []

    def tell(self, report: Report) -> None:
        report.warnings += self.warnings
        for problem in self.problems:
            report.fail(problem)
