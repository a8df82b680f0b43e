"""What several commands report. `--json` prints these objects, key for key."""

from dataclasses import dataclass, field
from typing import Literal

MAX_NOTICES = 1000


@dataclass(frozen=True)
class Notice:
    """A problem or a warning. `where` is a file, with `:line` if one is known."""

    where: str
    code: str
    message: str

    @property
    def file(self) -> str:
        """`where` without its line."""
        file, colon, line = self.where.rpartition(":")
        return file if colon and line.isdigit() else self.where


@dataclass(frozen=True)
class Finding(Notice):
    """What `check` lists. Only an error makes it fail."""

    severity: Literal["error", "warning"] = "warning"


@dataclass(kw_only=True)
class Report:
    """What reading a source found, whatever was then done with it."""

    invalid: int = 0
    left_out: int = 0
    withheld: int = 0
    problems: list[Notice] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)

    def reject(self, where: str, code: str, message: str) -> None:
        """Count one invalid record."""
        self.invalid += 1
        _append(self.problems, Notice(where, code, message))

    def fail(self, notice: Notice) -> None:
        """Note a problem that is no invalid record. The command goes on, and exits with 1."""
        _append(self.problems, notice)

    def take(self, other: "Report") -> None:
        """Add what another reading found."""
        self.invalid += other.invalid
        self.left_out += other.left_out
        self.withheld += other.withheld
        self.problems += other.problems
        self.warnings += other.warnings

    def warn(self, where: str, code: str, message: str) -> None:
        _append(self.warnings, Notice(where, code, message))


def _append(notices: list[Notice], notice: Notice) -> None:
    if len(notices) < MAX_NOTICES:
        notices.append(notice)
    elif len(notices) == MAX_NOTICES:
        notices.append(Notice("", "more", f"only the first {MAX_NOTICES} are listed"))


@dataclass(kw_only=True)
class RecordsReport(Report):
    records: int = 0
    digest: str = ""


@dataclass(kw_only=True)
class PackageReport(RecordsReport):
    """From `pack` and `verify`. `removals` is for a delta, and `snapshots` for a repository."""

    attachments: int = 0
    size: int = 0
    removals: int | None = None
    snapshots: int | None = None
    encrypted: bool = False
    signature: "Signature | None" = None


@dataclass(frozen=True)
class Signature:
    """A signature that fits the manifest. `trusted_as` is set only under `--trust`."""

    key: str
    trusted_as: str | None = None


@dataclass(frozen=True)
class FileChange:
    path: str
    action: Literal["added", "updated", "removed"]


@dataclass(kw_only=True)
class ExportReport(Report):
    """`losses` counts dropped values by field; `withheld_for` counts records by reason."""

    written: int = 0
    withheld_for: dict[str, int] = field(default_factory=dict)
    changes: dict[str, int] = field(default_factory=dict)  # In a store: added, updated, removed.
    files: list[FileChange] = field(default_factory=list)  # In a folder that exists.
    losses: dict[str, int] = field(default_factory=dict)
    dry_run: bool = False
