"""What a hydrate reports."""

from dataclasses import dataclass, field
from typing import Literal

from ..report import Report, Signature

MAX_LISTED_CHANGES = 10_000  # Of each action.


@dataclass
class VectorCounts:
    """Hash vectors that came with the input or were made; other models' vectors stored as is."""

    reused: int = 0
    computed: int = 0
    kept: int = 0


@dataclass(frozen=True)
class RecordChange:
    """`name` is the record's path, or else its identifier."""

    action: Literal["added", "updated", "removed"]
    id: str
    name: str


@dataclass(kw_only=True)
class HydrateReport(Report):
    """`loaded + skipped + invalid` is the number of records read. `digest` is the mount's."""

    loaded: int = 0
    skipped: int = 0
    updated: int = 0
    removed: int = 0
    conflicts: int = 0
    duplicates: int = 0
    vectors: VectorCounts = field(default_factory=VectorCounts)
    digest: str = ""
    signature: Signature | None = None
    dry_run: bool = False
    changes: list[RecordChange] = field(default_factory=list)  # Of a dry run only.
