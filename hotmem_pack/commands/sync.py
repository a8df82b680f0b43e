"""`sync`: local changes into a repository, and other machines' changes out of it."""

import os
from collections.abc import Sequence
from typing import Unpack

from ..errors import UsageError, explained
from ..registry import find_format
from ..repository.each_source import Listed, Places, access_in, for_each, found_here, listed
from ..repository.local_copy import remembered
from ..repository.recording import Recorder, Stamps
from ..repository.reports import SyncReport
from ..repository.repository import Repository
from ..repository.sources import LocalSource
from ..repository.syncing import Sync
from ..source import ReadOptions
from ..system.files import Place


@explained()
def sync(
    sources: Places = None,
    repo: Place | None = None,
    *,
    dry_run: bool = False,
    force: bool = False,
    projects: Sequence[Place] = (),
    sign: Place | None = None,
    encrypt_to: Sequence[str] = (),
    no_encrypt: bool = False,
    **options: Unpack[ReadOptions],
) -> SyncReport:
    """Merge folders, agents' homes or mounts with a repository, in both directions.

    With no source: those synced with it before or, the first time, every agent's memory here.
    """
    report, named = SyncReport(dry_run=dry_run), listed(sources)
    access = access_in(options, {"sign": sign, "encrypt_to": encrypt_to, "no_encrypt": no_encrypt})
    if repo is None:
        raise UsageError("name the repository with --repo; a new or empty folder becomes one")
    if options.get("select"):
        raise UsageError("`sync` keeps a whole source in step; use --exclude in place of --select")
    with Repository(repo, access, report, "add", force=force, dry_run=dry_run) as repository:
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
    earlier = (state for state in remembered(repository) if state.is_synced)
    places: Listed = sorted((os.fsdecode(state.place), state.format) for state in earlier)
    if repository.known.finds_sources or not places:
        repository.known.finds_sources = True
        found = [(place, format) for place, format in found_here(options) if format]
        places += [one for one in found if one[1] == "mount" or find_format(one[1]).layout]
    if not places:
        raise UsageError("no agent's memory was found on this machine; name a SOURCE")
    return places
