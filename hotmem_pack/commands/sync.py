"""`sync`: local changes into a repository, and other machines' changes out of it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from ..errors import UsageError, explained
from ..registry import find_format
from ..repository.each_source import Listed, Places, access_in, for_each, found_here, listed
from ..repository.local_copy import move_state, remembered, state_files
from ..repository.recording import Recorder, Stamps
from ..repository.reports import SourceResult, SyncReport
from ..repository.repository import Repository
from ..repository.sources import LocalSource
from ..repository.syncing import Sync
from ..source import ReadOptions
from ..system.files import Place
from ..system.machine import place_token


@explained()
def sync(
    sources: Places = None,
    repo: Place | None = None,
    *,
    dry_run: bool = False,
    force: bool = False,
    stop: bool = False,
    projects: Sequence[Place] = (),
    sign: Place | None = None,
    encrypt_to: Sequence[str] = (),
    no_encrypt: bool = False,
    **options: Unpack[ReadOptions],
) -> SyncReport:
    """Merge folders, agents' homes or mounts with a repository, in both directions.

    With no source: those synced with it before or, the first time, every agent's memory here.
    With `stop`, this machine only drops what it remembers of the sources.
    """
    report, named = SyncReport(dry_run=dry_run), listed(sources)
    access = access_in(options, {"sign": sign, "encrypt_to": encrypt_to, "no_encrypt": no_encrypt})
    if repo is None:
        raise UsageError("name the repository with --repo; a new or empty folder becomes one")
    if options.get("select"):
        raise UsageError("`sync` keeps a whole source in step; use --exclude in place of --select")
    repository = Repository(
        repo, access, report, "add", force=force, dry_run=dry_run, may_renew=False
    )
    with repository:
        if stop:
            _stop(repository, named, report)
            return report
        if repository.settings.recipients and not repository.known.identity:
            raise UsageError(f"{repository.name} is encrypted; name your key with --identity FILE")
        if repository.settings.recipients and not repository.state_folder.exists():
            repository.check_keys()
        stamps, repository.progress = Stamps(), options.get("progress")

        def opened(place: Place, format: str | None) -> LocalSource:
            own: ReadOptions = {**options, "format": format or options.get("format")}
            return LocalSource(repository, place, own, joins=True, projects=projects)

        def work(source: LocalSource) -> Recorder:
            (run := Sync(source, stamps, report, force)).run()
            return run.recorder

        for_each(named or _usual(repository, options), report, opened, work, were_found=not named)
    return report


def _usual(repository: Repository, options: ReadOptions) -> Listed:
    earlier = [state for state in remembered(repository) if state.is_synced]
    present = {(state.name, state.format) for state in earlier if not state.is_gone}
    earlier = [one for one in earlier if not (one.is_gone and (one.name, one.format) in present)]
    places: Listed = sorted((Path(os.fsdecode(state.place)), state.format) for state in earlier)
    if repository.known.finds_sources or not places:
        repository.known.finds_sources = True
        found = [(place, format) for place, format in found_here(options) if format]
        places += [one for one in found if one[1] == "mount" or find_format(one[1]).layout]
    if not places:
        raise UsageError("no agent's memory was found on this machine; name a SOURCE")
    return places


def _stop(repository: Repository, named: Listed, report: SyncReport) -> None:
    if not named:
        raise UsageError("name the SOURCE that is no longer to be synced")
    for place, _ in named:
        if not (files := list(state_files(repository, place_token(Path(place).expanduser())))):
            raise UsageError(f"{place} has not been synced with {repository.name}")
        for file, state in files:
            report.sources.append(
                SourceResult(name=state.name, format=state.format, path=str(place))
            )
            if not repository.dry_run:
                repository.known.finds_sources = False
                move_state(file, None)
