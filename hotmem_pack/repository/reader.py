"""A repository as a source: each of its sources as it last was, or was at some time."""

import re
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import NamedTuple

from msgspec.structs import replace

from ..coverage import Coverage
from ..errors import UsageError
from ..lifecycle import parse_instant
from ..package.layout import Manifest
from ..pipeline.opened import OpenedSource
from ..pipeline.origins import combined
from ..pipeline.selection import Selection
from ..record import Record, derive_id
from ..report import Report
from ..system.files import is_within
from ..system.machine import timestamp, user_folder
from ..system.sets import Ids
from .entries import Entry
from .gaps import Gaps
from .repository import Repository
from .snapshots import Header, Snapshot
from .timeline import Timeline, timelines

UNDO = "undo"  # In the user's state folder: a repository for each place that `restore` changed.
_MIN_ID_CHARS = 4


class Chosen(NamedTuple):
    """One source in one snapshot."""

    timeline: Timeline
    snapshot: Snapshot
    unmerged: Sequence[Snapshot] = ()  # Other machines' latest, which it has not seen.

    @property
    def suffix(self) -> str:
        """After the repository's name, this names it and no other."""
        return f"@{self.snapshot.id}#{self.timeline.folder}"

    @property
    def chain(self) -> list[Snapshot]:
        return self.timeline.checked_chain(self.snapshot.id)

    @property
    def header(self) -> Header:
        return self.timeline.header(self.chain[-1])

    @property
    def manifest(self) -> Manifest:
        return self.timeline.package(self.chain[-1]).manifest

    def entries(self) -> Iterator[Entry]:
        return (entry for entry in self.timeline.entries(self.chain) if entry.is_there)

    def coverage(self) -> Coverage:
        """With its place in the ancestry, so that a mount need not trust the machines' clocks."""
        coverage, seen = Coverage.of_copy(self.manifest), self.header.vector
        coverage.origins = {name: replace(one, seen=seen) for name, one in coverage.origins.items()}
        return coverage

    def warn_if_unmerged(self, report: Report) -> None:
        if others := ", ".join(f"{one.id} of {one.machine}" for one in self.unmerged):
            message = f"it has not been merged with {others}; `sync` does that"
            report.warn(f"{self.timeline.repository.name}@{self.snapshot.id}", "unmerged", message)


def open_repository(source: OpenedSource) -> Repository:
    place, identity = source.url or source.path, source.options.get("identity", ())
    repository = source.keep_open(Repository(place, {"identity": identity}, source.report))
    repository.name = source.name.removesuffix(source.snapshot)
    # This machine's own record of what a restore replaced needs no signature.
    if source.signers is not None and not is_within(source.path, user_folder("state") / UNDO):
        repository.signers = source.signers
    return repository


def chosen_in(repository: Repository, wanted: str) -> list[Chosen]:
    """`wanted` is what follows the repository's name. The newest come first."""
    when, _, name = wanted.removeprefix("@").partition("#")
    lines = timelines(repository)
    if not lines:
        raise UsageError(f"{repository.name} has no snapshot yet")
    name_of_id, limit = _meant(when, lines, repository.name)
    if not name_of_id:
        Gaps(repository).warn_of_newest()
    if name:
        lines = [one for one in lines if one.folder == name] or _named(lines, name)
    found = []
    for timeline in lines:
        times = _times_in(timeline)
        own = [one for one in times if one.id == name_of_id]
        if heads := own or timeline.heads(one for one in times if times[one] <= limit):
            *others, newest = sorted(heads, key=times.__getitem__)
            found.append(Chosen(timeline, newest, others))
    if not found:
        raise UsageError(f"{repository.name} has no snapshot as early as {when}; see `log`")
    return sorted(found, key=lambda one: one.snapshot.time, reverse=True)


def _times_in(timeline: Timeline) -> dict[Snapshot, str]:
    """When each was made. None came before its parents, unless their time is yet to come."""
    times: dict[str, str] = {}
    now, snapshots = timestamp(), timeline.in_order()
    for one in snapshots:
        earlier = (times.get(parent, "") for parent in one.parents)
        times[one.id] = max([one.time, *(time for time in earlier if time <= now)])
    return {one: times[one.id] for one in snapshots}


def _named(lines: list[Timeline], name: str) -> list[Timeline]:
    """By its own name, or by the one that `log` prints where it cannot read that."""
    names = {one: header.source for one in lines if (header := one.newest_header())}
    found = [one for one in names if names[one] == name]
    if not (found := found or [one for one in names if one.snapshots()[0].source == name]):
        raise UsageError(f"no source is named {name!r}; there are {', '.join(names.values())}")
    return found


def _meant(when: str, lines: list[Timeline], repository: str) -> tuple[str, str]:
    """The id of the snapshot, if one is named, and the latest time that counts."""
    if when in ("", "latest"):
        return "", "~"
    times = {one.id: time for line in lines for one, time in _times_in(line).items()}
    ids = [name for name in times if name.startswith(when) and len(when) >= _MIN_ID_CHARS]
    if len(ids) == 1:
        return ids[0], times[ids[0]]
    if ids or "-" not in when or (instant := parse_instant(when)) is None:
        fault = "several snapshots" if ids else "no snapshot"
        raise UsageError(
            f"{when!r} names {fault} of {repository}; give an id from `log`, a date such as "
            "2026-03-01, or a time such as 2026-03-01T09:30Z"
        )
    # A day, a minute or a second counts to its end.
    unit = {0: 86400, 1: 60, 2: 1}[min(2, re.sub(r"[+-]\d\d:\d\d$", "", when).count(":"))]
    rest = timedelta() if "." in when else timedelta(seconds=unit, microseconds=-1)
    return "", timestamp((instant + rest).timestamp())


def read(source: OpenedSource) -> Iterator[Record]:
    chosen = chosen_in(open_repository(source), source.snapshot)
    chosen.sort(key=lambda one: not one.header.has_files)
    manifests = [one.manifest for one in chosen]
    source.declare(_coverage_of(chosen))
    source.is_screened = all(manifest.screened for manifest in manifests)
    for one in chosen:
        one.warn_if_unmerged(source.report)
        source.attachments |= one.timeline.attachments(one.chain)
    if len(chosen) == 1 and chosen[0].timeline.is_as_written(chosen[0].chain):
        delta = manifests[0].delta
        source.claimed_digest = delta.after if delta else manifests[0].digest
    source.total = sum(one.timeline.package(one.chain[0]).manifest.records for one in chosen)
    return _records(source, chosen)


def _coverage_of(chosen: list[Chosen]) -> Coverage:
    """An origin is as the first source to have it says, like its records."""
    parts = [one.coverage() for one in chosen]
    whole = combined(parts, "private", Selection())
    for part in reversed(parts):
        whole.origins |= part.origins
    return whole


def _records(source: OpenedSource, chosen: list[Chosen]) -> Iterator[Record]:
    """A mount may hold a folder's records too, or another mount's. The first to have one counts."""
    ids, origins = Ids(), set[str]()
    for one in chosen:
        is_last, is_first = one is chosen[-1], one is chosen[0]
        own_ids, has_projects = Ids(), bool(one.header.projects)
        for entry in one.entries():
            for record in entry.records:
                source.done += 1
                # An id comes from a path, at which two machines may have different projects.
                if has_projects and not own_ids.add(record.id):
                    record.id, source.is_altered = derive_id(record.id, entry.key), True
                if is_first or not (record.id in ids or record.pack.get("origin") in origins):
                    if not is_last:
                        ids.add(record.id)
                    yield record
        origins |= one.manifest.origins.keys() if one.header.has_files else set()
