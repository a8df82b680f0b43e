"""Changing a folder that exists, a file at a time. Only files that were named may be lost."""

import filecmp
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..report import ExportReport, FileChange, Notice
from .staging import sync, sync_tree

_Status = tuple[int, int, int, int]
CHANGED = "it has changed since it was read"


class FolderUpdate:
    """`allow` files as they are read, `plan` from the new ones in `staged`, and `apply` that."""

    def __init__(self, root: Path, staged: Path) -> None:
        self.root, self.staged = root.resolve(), staged
        # Allowed files to take out, in order, unless they are staged.
        self.removals: list[str] = []
        self.changes: list[FileChange] = []
        self.blocked: dict[str, str] = {}  # By path, why a file is not written or removed.
        self._allowed: dict[str, tuple[str, _Status | None]] = {}

    def allow(self, path: str, location: str | None = None) -> None:
        """Let a file be replaced or removed, for as long as it stays as it is now."""
        location = location or str(self.root / path)
        self._allowed[path] = location, _status(location)

    def plan(self) -> None:
        paths = sorted(_files_below(str(self.staged)))
        gone = dict.fromkeys(self.removals)
        for path in paths:
            gone.pop(path, None)
        # Removals come first, as one may be in the way, or differ from a new name only in case.
        self.changes = [FileChange(path, "removed") for path in gone]
        leaving = {self._location(path).casefold() for path in gone}
        for path in paths:
            location = self._location(path)
            if obstacle := self._obstacle(path, leaving):
                self.blocked[path] = f"{obstacle} is in its way"
            elif not os.path.lexists(location) or _is_leaving(location, leaving):
                self.changes.append(FileChange(path, "added"))
            elif _is_same(f"{self.staged}/{path}", location, leaving):
                continue
            elif path in self._allowed:
                self.changes.append(FileChange(path, "updated"))
            else:
                self.blocked[path] = "the file that is there is not this export's to replace"

    def apply(self, *, private: bool) -> None:
        """Each step is atomic, and none depends on an earlier run, so a rerun finishes this one."""
        if not self.changes:
            return
        sync_tree(self.staged)
        folders: set[Path] = set()
        for change in self.changes:
            if change.path in self.blocked:
                continue
            place = Path(self._location(change.path))
            was = None if change.action == "added" else self._allowed[change.path][1]
            if (now := _status(str(place))) != was and (now or change.action != "removed"):
                self.blocked[change.path] = CHANGED
            elif change.action == "removed":
                place.unlink(missing_ok=True)
                folders.add(self._pruned(place.parent))
            else:
                folders.update(_made(place.parent, private))
                _move(self.staged / change.path, place, private)
        for folder in folders:
            with suppress(FileNotFoundError):
                sync(folder)

    def identities(self) -> set[tuple[int, int, int]]:
        """Those of the files that may be replaced and of their successors, which a move keeps."""
        new = (_status(f"{self.staged}/{change.path}") for change in self.changes)
        return {one[:3] for one in (*new, *(old for _, old in self._allowed.values())) if one}

    def add_to(self, report: ExportReport) -> None:
        report.files += [change for change in self.changes if change.path not in self.blocked]
        for path, reason in self.blocked.items():
            report.fail(Notice(path, "kept", f"it is left as it is: {reason}"))

    def _location(self, path: str) -> str:
        return self._allowed[path][0] if path in self._allowed else f"{self.root}/{path}"

    def _obstacle(self, path: str, leaving: set[str]) -> str | None:
        """A file or a link where the path needs a folder. Nothing is written through a link."""
        while path := path.rpartition("/")[0]:
            place = f"{self.root}/{path}"
            if (os.path.islink(place) or os.path.isfile(place)) and place.casefold() not in leaving:
                return path
        return None

    def _pruned(self, folder: Path) -> Path:
        """Take out the folders that a removal has emptied, and return the first that stays."""
        with suppress(OSError):
            while folder != self.root:
                folder.rmdir()
                folder = folder.parent
        return folder


def _files_below(folder: str) -> Iterator[str]:
    for parent, _, names in os.walk(folder):
        prefix = parent[len(folder) + 1 :].replace(os.sep, "/")
        yield from (f"{prefix}/{name}" if prefix else name for name in names)


def _is_leaving(location: str, leaving: set[str]) -> bool:
    """Whether the removals clear this place."""
    if not os.path.isdir(location) or os.path.islink(location):
        return location.casefold() in leaving
    inside = [f"{location}/{path}".casefold() for path in _files_below(location)]
    return bool(inside) and leaving.issuperset(inside)


def _is_same(new: str, location: str, leaving: set[str]) -> bool:
    if os.path.islink(location) and os.path.realpath(location).casefold() in leaving:
        return False
    with suppress(OSError):
        return filecmp.cmp(new, location, shallow=False)
    return False


def identity_of(location: str) -> tuple[int, int, int] | None:
    status = _status(location)
    return status and status[:3]


def _status(location: str) -> _Status | None:
    try:
        status = os.lstat(location)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _made(folder: Path, private: bool) -> list[Path]:
    """The folder and those above it whose entries change, with the missing ones now made."""
    changed = [folder]
    while not changed[-1].exists():
        changed.append(changed[-1].parent)
    for missing in reversed(changed[:-1]):
        missing.mkdir(0o700 if private else 0o777, exist_ok=True)
    return changed


def _move(new: Path, place: Path, private: bool) -> None:
    mode = stat.S_IMODE((place if place.exists() else new).stat().st_mode)
    new.chmod(mode & 0o700 if private else mode)
    os.replace(new, place)
