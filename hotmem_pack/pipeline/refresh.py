"""Telling that files have not changed, without reading them. It must stay quick to import."""

import marshal
import os
import shutil
import sys
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import blake3

from ..errors import UsageError
from ..system.files import is_within
from ..system.homes import lies_in_home
from ..system.ignoring import Ignores
from ..system.machine import user_folder
from ..system.signatures import ATTACHMENTS

READINGS = "readings"  # The folder of memos, in the user's cache.
# A file's times move in steps: of up to 16 ms on most systems, and of 2 s on the coarsest.
_TICK_NS, _COARSE_TICK_NS, _SECOND_NS = 25_000_000, 2_100_000_000, 1_000_000_000
_MAX_HIDDEN_ENTRIES = 20_000
_DATABASES = (".db", ".sqlite", ".sqlite3")
_STORES = (*_DATABASES, ".json", ".jsonl", ".hmpack", ".csv", ".gz", ".zst", ".zip")
_SETTINGS = ("CLAUDE_CONFIG_DIR", "CODEX_HOME")  # They tell which format a folder is in.
# An agent's folder of memory is told by what lies above it, and these say which project it is of.
_MEMORY_FOLDERS = ("memory", "memories", "memories_v2", "tmp")
_PROJECT_FILES = (".project_root", "projects.json")


def stamp_of(status: os.stat_result, now_ns: int) -> int | None:
    """A number that any change to the file changes. None if one within this clock tick may not."""
    modified, changed = status.st_mtime_ns, status.st_ctime_ns
    latest = changed if changed > modified else modified
    if now_ns - latest < (_TICK_NS if latest % _SECOND_NS else _COARSE_TICK_NS):
        return None
    return hash((status.st_size, modified, changed, status.st_ino))


def digest_of(value: object) -> bytes:
    """A hash of plain values, to compare with one that this same code made."""
    # Version 2 spells equal values alike, whichever of them are one object.
    return blake3.blake3(marshal.dumps(value, 2)).digest(16)  # type: ignore[arg-type]


@cache
def code_stamp() -> bytes:
    """Changes with our code, and when any package is installed beside it."""
    own = Path(__file__).parent.parent
    # In a checkout, the formats lie beside the package.
    waiting = [str(own), *map(str, own.parent.glob("importers"))]
    times = [os.stat(Path(blake3.__file__).parent.parent).st_mtime_ns]
    while waiting:
        for entry in os.scandir(waiting.pop()):
            if entry.name.endswith(".py"):
                times.append(entry.stat().st_mtime_ns)
            elif entry.name != "__pycache__" and entry.is_dir():
                waiting.append(entry.path)
    return digest_of([sys.version, str(own), sorted(times)])


def drop_readings() -> None:
    """Delete all memos. They hold no page's text, but its name, title and link targets."""
    if (folder := user_folder("cache") / READINGS).exists():
        shutil.rmtree(folder)


class _Unsure(Exception):
    """A reading may change while the signature does not."""


def signature_of(path: Path) -> str | None:
    """A hash of all that the records of a local folder, file or mount depend on, but for options.

    Take it before reading. It is None if equal signatures would not prove equal records.
    """
    now, path = time.time_ns(), Path(os.path.abspath(path.expanduser()))
    root = os.path.realpath(path)
    try:
        found: list[object] = [code_stamp(), str(path), root, lies_in_home(path)]
        found += map(os.environ.get, _SETTINGS)
        if path.is_dir():
            found += [_rules(Ignores.above(path)), *_surroundings(path, now), _tree(root, now)]
        else:
            found += _lone_file(root, now)
    except (_Unsure, OSError, UsageError):
        return None
    return digest_of(found).hex()


def _sure_stamp(location: str, now: int) -> int:
    if (stamp := stamp_of(os.stat(location), now)) is None:
        raise _Unsure
    return stamp


def _log_stamp(location: str, now: int) -> list[object]:
    """Of SQLite's log, which a reader may make, leave empty, or give to the database's owner."""
    if not (status := os.stat(location)).st_size:
        return []
    if now - status.st_mtime_ns < _COARSE_TICK_NS:  # A commit shows only once it is synced.
        raise _Unsure
    return [location, status.st_size, status.st_mtime_ns, status.st_ino]


def _lone_file(location: str, now: int) -> list[object]:
    # A page may be the copy of one beside it, and a database may have attachments.
    has_attachments = os.path.exists(os.path.join(os.path.dirname(location), ATTACHMENTS))
    if has_attachments or not (os.path.isfile(location) and location.endswith(_STORES)):
        raise _Unsure
    log = _log_stamp(f"{location}-wal", now) if os.path.exists(f"{location}-wal") else []
    return [_sure_stamp(location, now), *log]


def _surroundings(folder: Path, now: int) -> Iterator[object]:
    settings = folder / "settings.json"
    if settings.is_file() and b"autoMemoryDirectory" in settings.read_bytes():
        raise _Unsure
    if folder.name in _MEMORY_FOLDERS or folder.parent.name == "tmp":
        for marker in (above / name for above in folder.parents[:3] for name in _PROJECT_FILES):
            yield marker.exists() and _sure_stamp(str(marker), now)
    if folder.name in _MEMORY_FOLDERS:
        yield sorted(os.listdir(folder.parent))


def _tree(root: str, now: int) -> list[object]:
    """A folder's time shows a file that came and went, but opening a database changes it too."""
    found: list[object] = []
    waiting, hidden = [(root, False)], 0
    while waiting:
        folder, is_hidden = waiting.pop()
        entries = {entry.name: entry for entry in os.scandir(folder)}
        if (hidden := hidden + is_hidden * len(entries)) > _MAX_HIDDEN_ENTRIES:
            raise _Unsure
        has_database = any(name.endswith(_DATABASES) for name in entries)
        found += folder, has_database or _sure_stamp(folder, now)
        for name in sorted(entries):
            entry = entries[name]
            if name == ".git":
                found.append(_rules(Ignores().with_repository("", Path(entry.path))))
            elif entry.is_dir(follow_symlinks=False):
                waiting.append((entry.path, is_hidden or name[0] == "." or name == "node_modules"))
            elif entry.is_symlink():
                target = os.path.realpath(entry.path)
                if not is_within(target, root) or ".git" in Path(target).parts:
                    raise _Unsure
                found += name, target
            elif name.endswith(("-wal", "-shm")) and name[:-4] in entries:
                found += _log_stamp(entry.path, now) if name.endswith("-wal") else ()
            elif (stamp := stamp_of(entry.stat(), now)) is None:
                raise _Unsure
            else:
                found += name, stamp
    return found


def _rules(ignores: Ignores) -> str:
    return repr(vars(ignores))
