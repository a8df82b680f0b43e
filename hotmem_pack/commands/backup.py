"""`backup`: a snapshot of sources, or of all the agents' memory on this machine."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Unpack

from ..errors import EmptySource, PackError, RefusedError, UsageError, explained
from ..report import Notice
from ..repository.each_source import Places, access_in, for_each, found_here, listed
from ..repository.recording import Recorder, Stamps
from ..repository.reports import BackupReport, SourceResult
from ..repository.repository import Repository
from ..repository.sources import LocalSource, described
from ..repository.timeline import tips_of
from ..source import ReadOptions
from ..system.files import Place


@explained()
def backup(
    sources: Places = None,
    repo: Place | None = None,
    *,
    dry_run: bool = False,
    full: bool = False,
    force: bool = False,
    sign: Place | None = None,
    encrypt_to: Sequence[str] = (),
    no_encrypt: bool = False,
    **options: Unpack[ReadOptions],
) -> BackupReport:
    """Add a snapshot, or nothing if nothing has changed. `full` writes a whole package anyway."""
    report, named = BackupReport(dry_run=dry_run), listed(sources)
    access = access_in(options, {"sign": sign, "encrypt_to": encrypt_to, "no_encrypt": no_encrypt})
    if not (places := named or found_here(options)):
        raise UsageError("no agent's memory was found on this machine; name a SOURCE")
    if repo is None:
        if not dry_run:
            raise UsageError("name the repository with --repo; a new or empty folder becomes one")
        for place, format in places:
            state = described(place, options) if format is None else None
            name = state.name if state else os.path.basename(place)
            format = state.format if state else format
            report.sources.append(SourceResult(name=name, format=format or "", path=str(place)))
        return report
    with Repository(repo, access, report, "add", force=force, dry_run=dry_run) as repository:
        stamps = Stamps()

        def opened(place: Place, format: str | None) -> LocalSource:
            return LocalSource(
                repository, place, {**options, "format": format or options.get("format")}
            )

        def work(source: LocalSource) -> Recorder:
            recorder = back_up(source, stamps, full=full, force=force)
            if named and not (source.copy.state.base or recorder.findings.forgotten):
                which = " that its audience may see" if recorder.report.withheld else ""
                raise EmptySource(f"{source.name} holds no records{which}; check the path")
            return recorder

        for_each(places, report, opened, work, were_found=not named)
    return report


def back_up(source: LocalSource, stamps: Stamps, *, full: bool, force: bool) -> Recorder:
    recorder, state = Recorder(source, stamps, force=force), source.copy.state
    if state.base in source.timeline.files and not recorder.is_base_stored:
        with suppress(PackError):  # Another machine pruned its base while it was being written.
            source.timeline.use_kept(source.copy.kept)
            source.timeline.put_back(state.base)
    if full or not recorder.is_untouched():
        if not (state.base or force):
            source.refuse_namesake()
        _heed_others(source, recorder)
        recorder.record(whole=full or bool(state.base and not recorder.is_base_stored))
    source.copy.save()
    if held := recorder.findings.forgotten:
        message = f"it still holds what was forgotten, which is left out ({len(held):,})"
        recorder.report.warn(source.name, "forgotten", message)
    for key in sorted(recorder.findings.edited):
        message = "it was edited while another machine's version was waiting; `sync` merges them"
        recorder.report.fail(Notice(key, "not-backed-up", message))
    return recorder


def _heed_others(source: LocalSource, recorder: Recorder) -> None:
    """As far as their snapshots can be read, since a backup needs no secret key."""
    timeline, header, edited = source.timeline, None, []
    with suppress(PackError):
        if source.entry.is_home and not source.copy.state.base:
            header = timeline.newest_header()
    source.match_projects([header] if header else [])
    with suppress(PackError):
        tips = tips_of(timeline.usable.values())
        edited = recorder.edits_of_withdrawn(t for t in tips if t.id != source.copy.state.base)
    if edited:
        raise RefusedError(
            f"{edited[0]} has turned private elsewhere, and was edited here; run `sync`, which "
            "keeps the edit out of the repository"
        )
