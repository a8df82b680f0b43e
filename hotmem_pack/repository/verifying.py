"""Checking every file of a repository, and that each snapshot is what it says."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from ..errors import RefusedError
from ..pipeline.opened import OpenedSource
from ..report import Notice, PackageReport
from ..system.sets import Fingerprints
from ..system.signatures import REPOSITORY_SETTINGS
from .entries import entries_in
from .local_copy import remembered
from .reader import chosen_in, open_repository
from .repository import Repository
from .rewriting import Replay
from .snapshots import Snapshot, has_seen
from .tables import Row, split
from .timeline import FORGET_PREFIX, Timeline, layout_in, timelines


def verify_repository(source: OpenedSource, report: PackageReport) -> list[Notice]:
    """All of it, or just the files that a snapshot needs if one is named."""
    repository = open_repository(source)
    repository.progress = source.options.get("progress")
    lines, problems = timelines(repository), list[Notice]()
    if source.snapshot:
        files = {
            line: line.chain(one.id) or [one]
            for line, one, _ in chosen_in(repository, source.snapshot)
        }
    else:
        files = {line: [one for own in line.files.values() for one in own] for line in lines}
        problems += _missing_files(repository, lines)
        for file in _strange_files(repository):
            report.warn(file, "not-a-snapshot", "its name is no snapshot's, so nothing reads it")
    for timeline, snapshots in files.items():
        problems += _problems_of(timeline, snapshots)
    every = [one for snapshots in files.values() for one in snapshots]
    report.snapshots = len({one.id for one in every})
    report.size = sum(repository.storage.sizes[one.file] for one in every)
    report.encrypted = bool(repository.settings.recipients)
    return problems


def _problems_of(timeline: Timeline, snapshots: list[Snapshot]) -> Iterator[Notice]:
    """For these files of one source."""
    try:
        _ = timeline.forgets
    except RefusedError as error:
        yield Notice(timeline.folder, "damaged", str(error))
        return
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
    if not timeline.repository.signers and package.signature_text:
        package.check_signature(None)
    for attachment in package.attachments().values():
        attachment.copy_to(len)
    base = timeline.chain(snapshot.base)
    can_replay = (base or not snapshot.base) and timeline.is_as_written([*base, snapshot])
    replay.go_to(snapshot.base if can_replay else "")
    delta, own = package.manifest.delta, Fingerprints()
    is_based = not (delta and can_replay) or delta.before == replay.rows.fingerprints().digest()
    layout, files = layout_in(header, Path()), timeline.attachments([*base, snapshot])
    for entry in timeline.repository.counted(entries_in(package, header)):
        own.update(split(entry.fingerprints))
        replay.changes.put([Row.of(entry)])
        if layout and entry.is_there and can_replay:
            entry.content(layout, files)
    if own.digest() != package.manifest.digest:
        raise package.damaged("its records do not have its digest")
    replay.apply_changes(snapshot.id if can_replay else "")
    if (
        delta
        and can_replay
        and not (is_based and delta.after == replay.rows.fingerprints().digest())
    ):
        raise package.damaged("it does not lead from its base to the state that it names")


def _missing_files(repository: Repository, lines: list[Timeline]) -> Iterator[Notice]:
    """No file names the newest snapshot, so only the machine that had it can miss it."""
    if not any(file.startswith(REPOSITORY_SETTINGS) for file in repository.storage.sizes):
        yield Notice(repository.settings.file, "missing", "it is missing; `backup` writes it again")
    by_folder = {timeline.folder: timeline for timeline in lines}
    for state in remembered(repository):
        timeline = by_folder.get(folder := state.folder_in(repository))
        if not state.base or (timeline and state.base in timeline.files):
            continue
        headers = (
            map(timeline.readable_header, timeline.heads(timeline.in_order())) if timeline else ()
        )
        if not any(header and has_seen(header.vector, state.vector) for header in headers):
            message = f"this machine's last snapshot of {state.name!r} is missing; run `backup`"
            yield Notice(state.file or folder, "missing", message)


def _strange_files(repository: Repository) -> list[str]:
    files = (file for own in repository.folders().values() for file in own)
    return [f for f in files if not Snapshot.named(f) and f"/{FORGET_PREFIX}" not in f]
