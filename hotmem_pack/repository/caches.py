"""Forgotten records in what this machine keeps for its own use, and in its other repositories."""

import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from ..errors import PackError
from ..pipeline.forgotten import Forgotten
from ..pipeline.refresh import drop_readings
from ..report import Report
from ..source import read_json
from ..system.files import Place, is_url
from ..system.machine import place_token, user_folder
from .entries import Entry, without_forgotten
from .reader import UNDO
from .repository import Repository
from .settings import Known
from .timeline import timelines


def any_forgotten(entries: Iterable[Entry], forgets: Sequence[Forgotten]) -> bool:
    flagged = [(one, True) for one in forgets]
    return any(without_forgotten(entry, flagged, lambda: None) is not entry for entry in entries)


def erase_from_caches(forgets: Sequence[Forgotten], report: Report) -> None:
    drop_readings()
    for folder in (user_folder("state") / UNDO).glob("*") if forgets else ():
        erase_undo(folder, forgets, report)


def erase_undo(folder: Path, forgets: Sequence[Forgotten], report: Report) -> None:
    """All that `restore` has saved of one place, if any of it is forgotten."""
    if forgets and folder.exists() and _may_hold(folder, forgets):
        for known, state_folder in _known_repositories():
            if known.place == str(folder):
                shutil.rmtree(state_folder, ignore_errors=True)  # It has the files' paths.
        shutil.rmtree(folder)
        message = "what `restore` had saved there held forgotten records, so it is deleted"
        report.warn(str(folder), "undo-erased", message)


def repositories_holding(places: Collection[str], forgets: Sequence[Forgotten]) -> list[str]:
    """Those that this machine keeps any of these places in. One at a URL is not asked."""
    tokens = [place_token(one if is_url(one) else Path(one)) for one in places]
    return [
        known.place
        for known, state_folder in _known_repositories()
        if any(any(state_folder.glob(f"{token}_*.sqlite")) for token in tokens)
        and (
            is_url(known.place) or (os.path.isdir(known.place) and _may_hold(known.place, forgets))
        )
    ]


def _known_repositories() -> Iterator[tuple[Known, Path]]:
    """Each with the folder of what this machine last sent to it and received."""
    for path in (user_folder("state") / "places").glob("*.json"):
        if (known := read_json(path, Known)).settings:
            yield known, user_folder("state") / "repositories" / known.settings.id


def _may_hold(place: Place, forgets: Sequence[Forgotten]) -> bool:
    try:
        with Repository(place, {}, Report()) as repository:
            repository.storage.clear_leftovers()
            snapshots = (
                (one, files[0]) for one in timelines(repository) for files in one.files.values()
            )
            return any(any_forgotten(line.own_entries(one), forgets) for line, one in snapshots)
    except PackError:
        return True
