"""What the commands of a repository report."""

from dataclasses import dataclass, field

from ..report import FileChange, Report

MAX_LISTED_CHANGES = 10_000


@dataclass(kw_only=True)
class SourceResult:
    """The counts are of files, or of a store's records. `size` is the bytes that were added."""

    name: str
    format: str
    path: str
    records: int = 0
    added: int = 0
    changed: int = 0
    removed: int = 0
    size: int = 0


@dataclass(kw_only=True)
class BackupReport(Report):
    """`snapshot` is the id of the new one, or None if nothing had changed."""

    snapshot: str | None = None
    sources: list[SourceResult] = field(default_factory=list)
    dry_run: bool = False


@dataclass(frozen=True)
class SyncChange:
    direction: str  # `sent` or `received`.
    action: str  # `added`, `updated`, `removed` or `merged`.
    source: str
    name: str


@dataclass(kw_only=True)
class SyncReport(BackupReport):
    """The counts are of files, or of a mount's records. `erased` were forgotten elsewhere."""

    sent: int = 0
    received: int = 0
    merged: int = 0
    conflicts: int = 0
    erased: int = 0
    changes: list[SyncChange] = field(default_factory=list)

    @property
    def room(self) -> int:
        return MAX_LISTED_CHANGES - len(self.changes)

    def note(self, direction: str, action: str, source: str, name: str) -> None:
        if self.room:
            self.changes.append(SyncChange(direction, action, source, name))


@dataclass(kw_only=True)
class RestoreReport(Report):
    """The counts are of files, or of a store's records. `undo` is a shell command."""

    format: str = ""
    added: int = 0
    updated: int = 0
    removed: int = 0
    files: list[FileChange] = field(default_factory=list)
    losses: dict[str, int] = field(default_factory=dict)  # As in an export.
    undo: str | None = None
    dry_run: bool = False

    def note(self, action: str, count: int = 1) -> None:
        setattr(self, action, getattr(self, action) + count)
