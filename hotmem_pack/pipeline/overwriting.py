"""Whether an export's input has seen a file of the folder as it now is."""

import os
import time
from pathlib import Path

from ..coverage import Coverage, hashed_name
from ..folders import File
from ..system.files import file_checksum
from ..system.folder_update import CHANGED
from ..system.machine import timestamp
from .exporting import ExportJob

_SECOND = 10**9


class OverwriteCheck:
    """An input that was made from the folder may replace only what it has seen there."""

    def __init__(self, export: ExportJob, coverage: Coverage) -> None:
        self.export = export
        name = None if export.rewind else export.origin_of_folder()
        self.origin = None if name is None else coverage.origins[name]
        sources = export.intake.sources if self.origin else ()
        self.removed = {key for source in sources for key in source.removed_ids()}

    def reason_to_keep(self, file: File, record_id: str | None, action: str) -> str | None:
        """Why the file must stay, if it must."""
        if (origin := self.origin) is None:
            has_changed = _changed_since(file, self.export.began)
            return CHANGED if has_changed and not _is_as_exported(file.location) else None
        is_all_read = not (origin.trimmed or origin.partial)
        is_known = is_all_read and origin.as_of and not _changed_since(file, origin.as_of)
        is_known = is_known or _is_as_exported(file.location)
        if action == "updated":
            is_known = is_known or file_checksum(file.location) in self.export.checksums
        elif record_id and not self.export.target.has_checksums:
            # Unless the mount has removed its record, the input never had it.
            has_moved = record_id in self.export.intake.ids
            is_known = is_known and (has_moved or hashed_name(record_id) in self.removed)
        advice = "hydrate it first, or go back with --rewind"
        return None if is_known else f"the source has not read it as it is now; {advice}"


def mark_as_exported(path: Path) -> None:
    """Put a part of its checksum in the fraction of a file's time, which any later edit resets.

    The next export then knows the file for an export's own, with no list of them in the folder.
    """
    instant = (time.time_ns() // _SECOND - 1) * _SECOND + _time_fraction(str(path))
    os.utime(path, ns=(instant, instant))


def _is_as_exported(location: str) -> bool:
    return os.stat(location).st_mtime_ns % _SECOND == _time_fraction(location)


def _time_fraction(location: str) -> int:
    return int(file_checksum(location), 16) % 10**7 * 100  # Windows keeps steps of 100 ns.


def _changed_since(file: File, instant: str) -> bool:
    status, now = os.lstat(file.location), timestamp()
    return any(instant < timestamp(one) <= now for one in (status.st_mtime, status.st_ctime))
