"""`log`: the snapshots of a repository."""

from dataclasses import dataclass, field

from ..errors import explained
from ..report import Report
from ..repository.gaps import Gaps
from ..repository.repository import Repository
from ..repository.snapshots import Snapshot, in_order
from ..repository.timeline import timelines
from ..system.files import Place


@dataclass
class LogEntry:
    """The counts are of files, or of a store's records. `size` is in bytes."""

    id: str
    time: str
    machine: str
    parents: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    added: int = 0
    changed: int = 0
    removed: int = 0
    size: int = 0
    is_complete: bool = True  # Whether every file that it needs is there.


@dataclass(kw_only=True)
class LogReport(Report):
    snapshots: list[LogEntry] = field(default_factory=list)


@explained()
def log(repo: Place) -> LogReport:
    """The snapshots, newest first. It reads only the names of files, and so needs no key."""
    report = LogReport()
    with Repository(repo, {}, report) as repository:
        lines = {timeline.folder: timeline for timeline in timelines(repository)}
        entries: dict[str, LogEntry] = {}
        for one in reversed(in_order(s for line in lines.values() for s in line.snapshots())):
            entry = entries.setdefault(one.id, LogEntry(one.id, one.time, one.machine))
            _add(entry, one, repository.storage.sizes[one.file])
            entry.is_complete &= one.id in lines[one.folder].usable
        Gaps(repository).warn_of_newest()
    report.snapshots = list(entries.values())
    return report


def _add(entry: LogEntry, snapshot: Snapshot, size: int) -> None:
    entry.parents += [parent for parent in snapshot.parents if parent not in entry.parents]
    entry.sources = sorted([*entry.sources, snapshot.source])
    entry.added += snapshot.added
    entry.changed += snapshot.changed
    entry.removed += snapshot.removed
    entry.size += size
