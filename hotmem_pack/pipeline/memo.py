"""What the last reading of a folder found, by which the next passes over unchanged files.

It is only a cache. One that is missing, damaged or from other code means a full read.
"""

import os
import tempfile
import time
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from blake3 import blake3
from msgspec import Raw, Struct, msgpack

from ..folders import File, Notes, Recall
from ..record import Record
from ..system.machine import private_folder, user_folder
from .refresh import READINGS, code_stamp, digest_of, stamp_of

# A folder below both limits is read about as quickly as its memo.
_MIN_FILES, _MIN_BYTES = 32, 1 << 20
_UNUSED_SECONDS = 30 * 86_400
_HEAD_BYTES = 8192
_Finder = Callable[[Record], list[str]]
Fate = Literal["taken", "private", "unselected"]


class Outcome(Struct, array_like=True, omit_defaults=True, gc=False):
    """What became of a file's record."""

    id: str
    fate: Fate
    fingerprint: bytes = b""
    origin: str = ""
    is_private: bool = False
    attachment: tuple[str, int] | None = None  # Its checksum and size.
    outline: Record | None = None  # As much of the record as the filters ask for.
    refers_to: list[str] | None = None  # The ids of the files that it shares, once they are known.


class _Saved(Struct):
    setting: bytes = b""
    stamps: dict[str, int | None] = {}
    outcomes: dict[str, Outcome] = {}
    marks: dict[str, bytes] = {}
    notes: Raw = Raw(b"\x80")  # An empty map.


class Memo:
    """`key` is all that the records depend on outside the folder. `replay` counts an outcome."""

    def __init__(self, folder: Path, key: object, replay: Callable[[str, Outcome], bool]) -> None:
        self._now = time.time_ns()
        self._folder = os.fsencode(os.path.realpath(folder))
        self._name = digest_of([self._folder, key]).hex()
        self._replay = replay
        self._data, self._old = self._load()
        self._new = _Saved()
        self._bytes = 0
        self._recall: _Recall | None = None
        self.passed: dict[str, Outcome] = {}  # By path.
        self.read_again: Callable[[str], Record]

    @property
    def is_noting(self) -> bool:
        return self._recall is not None

    @property
    def is_first(self) -> bool:
        return not self._old.outcomes

    def _load(self) -> tuple[bytes, _Saved]:
        with suppress(OSError, RuntimeError):  # The user may have no home.
            data = (user_folder("cache") / READINGS / self._name).read_bytes()
            head, body = self._head(), memoryview(data)[data.find(b"\0") + 33 :]
            if data.startswith(head + self._checksum(body)):
                return data, msgpack.decode(body, type=_Saved)
        return b"", _Saved()

    def _head(self) -> bytes:
        return self._folder + b"\0"

    def _checksum(self, body: bytes | memoryview) -> bytes:
        return blake3(code_stamp()).update(body).digest()

    def is_unchanged(self, path: str, location: str) -> bool:
        """Whether the file was among those of the last reading, and is as it was."""
        try:
            status = os.stat(location)
        except OSError:
            return False
        self._bytes += status.st_size
        self._new.stamps[path] = stamp = stamp_of(status, self._now)
        return stamp is not None and stamp == self._old.stamps.get(path)

    def recall(self, files: Sequence[File], shape: type[Notes], setting: object) -> Recall[Notes]:
        old, new = self._old, self._new
        new.setting, new.stamps, self._bytes = digest_of(setting), {}, 0
        if new.setting != old.setting:
            old = self._old = _Saved()
        notes = msgpack.decode(old.notes, type=dict[str, shape])  # type: ignore[valid-type]
        is_unchanged = self.is_unchanged
        kept = {
            path: notes[path]
            for path, place in files
            if is_unchanged(path, place) and path in notes
        }
        self._recall = _Recall(self, kept)
        return self._recall

    def has_changed(self, name: str, value: object) -> bool:
        self._new.marks[name] = mark = digest_of(value)
        return mark != self._old.marks.get(name)

    def note(self, path: str, outcome: Outcome) -> None:
        if self._recall and path not in self._recall.troubled:
            self._new.outcomes[path] = outcome

    def passed_outlines(self) -> list[tuple[Record, bytes]]:
        """Those of the records that were passed over and taken, with their fingerprints."""
        taken = (one for one in self.passed.values() if one.fate == "taken")
        return [(one.outline, one.fingerprint) for one in taken if one.outline]

    def remembering(self, find: _Finder, files: object) -> _Finder:
        """`find`, for outlines too. It gives the ids of those `files` that a record refers to."""
        if self.has_changed("referred files", files):
            for outcome in self.passed.values():
                outcome.refers_to = None
        paths = {one.id: path for path, one in self._new.outcomes.items() if one.fate == "taken"}

        def recalled(record: Record) -> list[str]:
            if (path := paths.get(record.id)) is None:
                return find(record)
            if (outcome := self._new.outcomes[path]).refers_to is None:
                outcome.refers_to = find(self.read_again(path) if path in self.passed else record)
            return outcome.refers_to

        return recalled

    def save(self, screened_out: Container[bytes]) -> None:
        new = self._new
        if not self._recall or (len(new.stamps) < _MIN_FILES and self._bytes < _MIN_BYTES):
            return
        if screened_out:
            outcomes = new.outcomes.items()
            new.outcomes = {p: one for p, one in outcomes if one.fingerprint not in screened_out}
        with suppress(OSError, RuntimeError, UnicodeEncodeError):
            new.notes = Raw(msgpack.encode(self._recall.notes))
            body = msgpack.encode(new)
            if not self._data.endswith(body):
                self._write(private_folder("cache", READINGS), body)

    def _write(self, folder: Path, body: bytes) -> None:
        if not self._data:
            _clear_unused(folder)
        # No sync, since the checksum shows what a crash has left.
        descriptor, unfinished = tempfile.mkstemp(dir=folder)
        try:
            with open(descriptor, "wb") as file:
                file.writelines([self._head(), self._checksum(body), body])
            os.replace(unfinished, folder / self._name)
        finally:
            Path(unfinished).unlink(missing_ok=True)


class _Recall:
    """The reader's side of a memo. `Recall` says what each part is for."""

    def __init__(self, memo: Memo, notes: dict[str, Any]) -> None:
        self._memo, self.notes = memo, notes
        self._unchanged = set(notes)
        self.troubled: set[str] = set()
        self.has_changed = memo.has_changed

    def was_marked(self, name: str) -> bool:
        return name in self._memo._old.marks

    def pass_over(self, path: str, id: str) -> bool:
        memo = self._memo
        outcome = memo._old.outcomes.get(path) if path in self._unchanged else None
        if not (outcome and outcome.id == id and memo._replay(path, outcome)):
            return False
        memo._new.outcomes[path] = memo.passed[path] = outcome
        return True

    def finish(self, read_again: Callable[[str], Record]) -> None:
        self._memo.read_again = read_again


def _clear_unused(folder: Path) -> None:
    """Delete the memos of folders that are gone, and any that has long been unused."""
    for path in folder.iterdir():
        with suppress(OSError), path.open("rb") as file:
            status = path.stat()
            is_old = time.time() - max(status.st_atime, status.st_mtime) > _UNUSED_SECONDS
            source = file.read(_HEAD_BYTES).partition(b"\0")[0]
            file.close()
            if is_old or (source and not os.path.isdir(source)):
                path.unlink()
