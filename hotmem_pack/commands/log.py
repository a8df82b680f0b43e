"""`log`: the snapshots of a repository."""

import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from ..errors import PackError, explained
from ..report import Report
from ..repository.gaps import Gaps
from ..repository.local_copy import remembered
from ..repository.repository import Repository
from ..repository.snapshots import Snapshot, in_order
from ..repository.timeline import Timeline, timelines
from ..system.files import Place

_MAX_FETCHED_BYTES = 256 << 10  # For the name of one source.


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
    """The snapshots, newest first. It goes by the names of files, and so needs no key."""
    report = LogReport()
    with Repository(repo, {}, report) as repository:
        lines = {timeline.folder: timeline for timeline in timelines(repository)}
        names = _source_names(repository, lines.values())
        entries: dict[str, LogEntry] = {}
        for one in reversed(in_order(s for line in lines.values() for s in line.snapshots())):
            entry = entries.setdefault(one.id, LogEntry(one.id, one.time, one.machine))
            _add(entry, one, names.get(one.folder, one.source), repository.storage.sizes[one.file])
            entry.is_complete &= one.id in lines[one.folder].usable
        Gaps(repository).warn_of_newest()
    report.snapshots = list(entries.values())
    return report


def _source_names(repository: Repository, lines: Iterable[Timeline]) -> dict[str, str]:
    """By folder: those that this machine remembers, or that one file tells with no key."""
    names: dict[str, str] = {}
    with suppress(sqlite3.Error):
        names = {state.folder_in(repository): state.name for state in remembered(repository)}
    for line in () if repository.settings.recipients else lines:
        if line.folder not in names:
            smallest = min(line.snapshots(), key=line.size_of)
            if repository.storage.folder or line.size_of(smallest) <= _MAX_FETCHED_BYTES:
                with suppress(PackError):
                    names[line.folder] = line.header(smallest).source
    return names


def _add(entry: LogEntry, snapshot: Snapshot, source: str, size: int) -> None:
    entry.parents += [parent for parent in snapshot.parents if parent not in entry.parents]
    entry.sources = sorted([*entry.sources, source])
    entry.added += snapshot.added
    entry.changed += snapshot.changed
    entry.removed += snapshot.removed
    entry.size += size
