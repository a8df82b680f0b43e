"""Checking every file of a repository, and that each snapshot is what it says."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from ..errors import RefusedError
from ..pipeline.opened import OpenedSource
from ..report import Notice, PackageReport
from ..system.sets import Fingerprints, split
from ..system.signatures import REPOSITORY_SETTINGS
from .entries import Entry, entries_in
from .gaps import Gaps
from .reader import chosen_in, open_repository
from .repository import Repository, is_forget_file
from .rewriting import Replay
from .settings import settings_files, stored_settings
from .snapshots import Snapshot
from .tables import Row
from .timeline import FORGET_PREFIX, Timeline, forgotten_in, layout_in, timelines


def verify_repository(source: OpenedSource, report: PackageReport) -> list[Notice]:
    """All of it, or just the files that a snapshot needs if one is named."""
    repository = open_repository(source)
    repository.progress = source.options.get("progress")
    repository.check_keys()
    lines, problems = timelines(repository), list[Notice]()
    if source.snapshot:
        files = {
            line: line.chain(one.id) or [one]
            for line, one, _ in chosen_in(repository, source.snapshot)
        }
    else:
        files = {line: [one for own in line.files.values() for one in own] for line in lines}
        problems += _problems_beside_snapshots(repository)
    for timeline, snapshots in files.items():
        problems += _problems_of(timeline, snapshots)
    every = [one for snapshots in files.values() for one in snapshots]
    report.snapshots = len({one.id for one in every})
    report.size = sum(repository.storage.sizes[one.file] for one in every)
    report.encrypted = bool(repository.settings.recipients)
    return problems


def _problems_of(timeline: Timeline, snapshots: list[Snapshot]) -> Iterator[Notice]:
    """For these files of one source."""
    for name in {one.id for one in snapshots}:
        timeline.readable_chain(name)
    heard: set[str] = set()
    with ExitStack() as cleanup:
        replay = Replay(timeline, cleanup)
        for snapshot in sorted(snapshots, key=lambda one: one.generation):
            try:
                _check(timeline, snapshot, replay)
            except RefusedError as error:
                yield Notice(snapshot.file, "damaged", str(error))
                continue
            heard.update(own := timeline.header(snapshot).forgets)
            if snapshot.id not in timeline.usable:
                message = f"it cannot be restored: {timeline.obstacle(snapshot.id)}"
                yield Notice(snapshot.file, "missing", message)
            elif not set(own).issuperset(timeline.forget_ids):
                message = "it may still hold what was forgotten; `sync` or `forget` erases that"
                timeline.repository.report.warn(snapshot.file, "not-erased", message)
    for name in sorted(heard.difference(timeline.forget_ids)):
        file = f"{timeline.folder}/{FORGET_PREFIX}{name}.hmpack"
        yield Notice(file, "missing", "it is missing, so what was forgotten could return")


def _check(timeline: Timeline, snapshot: Snapshot, replay: Replay) -> None:
    header, package = timeline.header(snapshot), timeline.package(snapshot)
    package.check_frames()
    if timeline.repository.signers is None and package.signature_text:
        package.check_signature(None)
    for attachment in package.attachments().values():
        attachment.copy_to(len)
    chain = [*timeline.chain(snapshot.base), snapshot]
    can_replay = not chain[0].base and timeline.is_as_written(chain)
    replay.go_to(snapshot.base if can_replay else "")
    layout, files = layout_in(header, Path()), timeline.attachments(chain)
    delta, own = package.manifest.delta if can_replay else None, Fingerprints()
    if delta and delta.before != replay.rows.fingerprints().digest():
        raise package.damaged("it does not start from the state of its base")

    def checked(entry: Entry) -> Row:
        own.update(split(entry.fingerprints))
        if layout and entry.is_there and can_replay:
            entry.content(layout, files)
        return Row.of(entry)

    replay.changes.put(map(checked, timeline.repository.counted(entries_in(package, header))))
    if own.digest() != package.manifest.digest:
        raise package.damaged("its records do not have its digest")
    replay.apply_changes(snapshot.id if can_replay else "")
    if delta and delta.after != replay.rows.fingerprints().digest():
        raise package.damaged("it does not lead to the state that it names")


def _problems_beside_snapshots(repository: Repository) -> Iterator[Notice]:
    storage, gaps = repository.storage, Gaps(repository)
    if not settings_files(storage):
        file = (
            repository.settings.file
            if repository.known.settings
            else f"{REPOSITORY_SETTINGS}*.json"
        )
        yield Notice(file, "missing", "it is missing; `backup` writes it again")
    yield from stored_settings(storage, repository.known)[1]
    for file in filter(is_forget_file, storage.sizes):
        try:
            forgotten_in(repository, file)
        except RefusedError as error:
            yield Notice(file, "damaged", str(error))
    yield from (*gaps.damaged_lists(), *gaps.lost().values(), *gaps.renamed())
    for file in (file for file, is_copy in gaps.strays().items() if is_copy):
        repository.report.warn(file, "copy", "nothing reads this copy; it can be deleted")
