"""Erasing forgotten records from what this machine keeps for its own use."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from ..errors import PackError
from ..pipeline.forgotten import Forgotten
from ..pipeline.refresh import drop_readings
from ..report import Report
from ..system.machine import user_folder
from .entries import without_forgotten
from .reader import UNDO
from .repository import Repository
from .timeline import timelines


def erase_from_caches(forgets: Sequence[Forgotten], report: Report) -> None:
    drop_readings()
    for folder in (user_folder("state") / UNDO).glob("*"):
        if _may_hold(folder, forgets):
            shutil.rmtree(folder)
            message = "what `restore` had saved there held forgotten records, so it is deleted"
            report.warn(str(folder), "undo-erased", message)


def _may_hold(folder: Path, forgets: Sequence[Forgotten]) -> bool:
    flagged = [(one, True) for one in forgets]
    try:
        with Repository(folder, {}, Report()) as repository:
            repository.storage.clear_leftovers()
            return any(
                without_forgotten(entry, flagged, lambda: None) is not entry
                for timeline in timelines(repository)
                for files in timeline.files.values()
                for entry in timeline.own_entries(files[0])
            )
    except PackError:
        return True
