"""Replacing and removing the files of a folder or an agent's home, by their keys."""

import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from unicodedata import normalize

from ..folders import File, file_checksum, matcher, written_audience
from ..layout import Layout
from ..lifecycle import audience_of
from ..pipeline.conflict_copies import copy_stem, original_of
from ..record import MAX_RECORD_BYTES
from ..source import Attachment
from ..system import folder_update
from ..system.files import is_within
from ..system.folder_update import FolderUpdate
from ..system.staging import Stage, workspace
from .entries import REMOVED, Entry
from .late_writes import keeping_late_writes
from .targets import CHANGED, NOT_READ_HERE, NOT_TAKEN, UNSAFE, Attachments, Target

NO_PROJECT = "its project is not on this machine; run this in its checkout, or give --project"
EXCLUDED = "it is excluded"
# Other files, such as JSON or code, may be broken by a merge of their lines.
_MERGED_SUFFIXES = (".md", ".markdown", ".mdx", ".txt")
_MAX_STEM_BYTES = 200
_is_unsafe = re.compile(r"(^|/)(\.{0,2}|\.git|\.hotmem-pack-tmp-[^/]*)(/|\Z)|\0", re.I).search


class FolderTarget(Target):
    """With `anywhere`, the memory of a project that is not here goes where it was elsewhere."""

    def __init__(
        self,
        layout: Layout,
        exclude: Sequence[str] = (),
        *,
        is_home: bool,
        is_private: bool,
        anywhere: bool = False,
        dry_run: bool = False,
    ) -> None:
        self.layout, self._is_excluded = layout, matcher(exclude)
        self._is_home, self._is_private = is_home, is_private
        self._anywhere, self._dry_run = anywhere, dry_run
        self.path_of = lru_cache(16)(self._path_of)  # Each key is asked for several times in a row.

    def _path_of(self, key: str) -> str | None:
        if _is_unsafe(key) or (os.sep != "/" and re.search(r"[\\:]", key)):
            return None
        path = self.layout.path_of(key, anywhere=self._anywhere)
        is_own = (
            path and not _is_unsafe(path) and (self._anywhere or self.layout.key_of(path) == key)
        )
        return path if is_own else None

    def name_of(self, entry: Entry) -> str:
        return self.path_of(entry.key) or entry.key

    def _location(self, key: str) -> str | None:
        if (path := self.path_of(key)) is None:
            return None
        return _spelled(*self.layout.locate(path))

    def digest_of(self, key: str) -> bytes:
        return _digest_at(location) if (location := self._location(key)) else REMOVED

    def has(self, key: str) -> bool:
        if (location := self._location(key)) is None:
            # If it has a path or is one, its project has got another key.
            return self.layout.path_of(key) is None and self.layout.key_of(key) == key
        return os.path.lexists(location) and not os.path.isdir(location)

    def obstacle(self, key: str, *, is_new: bool = False) -> str | None:
        if (path := self.path_of(key)) is None:
            return UNSAFE if _is_unsafe(key) else NO_PROJECT
        if not (self.layout.takes(path) or self.layout.takes(original_of(path))):
            return NOT_TAKEN
        return EXCLUDED if self._is_excluded(path) else super().obstacle(key, is_new=is_new)

    def is_read(self, key: str) -> bool:
        return self.layout.takes(self.path_of(key) or key)

    def present(self, key: str) -> tuple[Entry, Attachments]:
        file = File(key, self._location(key) or "")
        checksum, size = file_checksum(file.location), os.path.getsize(file.location)
        attachment = Attachment(checksum, size, file.open, key)
        return Entry(key, bytes.fromhex(checksum), verbatim=True), {checksum: attachment}

    def _text(self, entry: Entry, files: Attachments) -> bytes | None:
        """The file, if it is one that can be merged."""
        content = entry.content(self.layout, files)
        if isinstance(content, Attachment):
            if content.size > MAX_RECORD_BYTES or not entry.key.lower().endswith(_MERGED_SUFFIXES):
                return None
            chunks: list[bytes] = []
            content.copy_to(chunks.append)
            content = b"".join(chunks)
        try:
            content.decode()
        except UnicodeDecodeError:
            return None
        return content

    def merged(
        self, base: Entry | None, first: Entry, second: Entry, files: Attachments
    ) -> Entry | None:
        from .text_merge import merged_text

        one, other = self._text(first, files), self._text(second, files)
        if one is None or other is None or not first.key.lower().endswith(_MERGED_SUFFIXES):
            return None
        path = self.path_of(first.key) or first.key
        common = self._text(base, files) if base else None
        is_list, separator = self.layout.is_list(path), self.layout.separator(path)
        text = merged_text(common, one, other, is_list=is_list, separator=separator)
        return None if text is None else Entry.of_file(first.key, text)

    def copy_of(self, entry: Entry, winner: Entry, files: Attachments) -> Entry | None:
        folder, name = posixpath.split(entry.key)
        if name.startswith("."):
            return None  # Our own list of what an export wrote.
        stem, suffix = posixpath.splitext(name)
        stem = stem.encode()[:_MAX_STEM_BYTES].decode(errors="ignore")
        key = posixpath.join(folder, copy_stem(stem, entry.digest) + suffix)
        if (text := self._text(entry, files)) is None:
            return Entry(key, entry.digest, verbatim=True)
        # It may have been private by the word of another file.
        is_private = any(audience_of(record) == "private" for record in entry.records)
        if is_private and not self._is_home and written_audience(text.decode()) != "private":
            text = self.layout.as_private(key, text) or text
        return Entry.of_file(key, text)

    def make_private(self, key: str) -> bool:
        entry, files = self.present(key)
        text = self._text(entry, files)
        if text is None or (labelled := self.layout.as_private(key, text)) is None:
            return False
        return not self.write([(Entry.of_file(key, labelled), entry.digest)], {})

    def write(self, changes: Iterable[tuple[Entry, bytes]], files: Attachments) -> dict[str, str]:
        links: list[tuple[Entry, bytes]] = []
        blocked = self._write(changes, files, links)
        # Most often the file that a link leads to has just been given the same content.
        for change in links:
            blocked |= self._write([change], files, None)
        return blocked

    def _write(
        self,
        changes: Iterable[tuple[Entry, bytes]],
        files: Attachments,
        links: list[tuple[Entry, bytes]] | None,
    ) -> dict[str, str]:
        """With `links`, the entries that are symlinks here are only added to that."""
        blocked: dict[str, str] = {}
        with ExitStack() as stack:
            batches: dict[Path, _Batch] = {}
            paths = []
            for entry, expected in changes:
                if reason := self.obstacle(entry.key):
                    blocked[entry.key] = reason
                elif path := self.path_of(entry.key):
                    root, inner = self.layout.locate(path)
                    if root not in batches:
                        batches[root] = _Batch(root, stack, self._dry_run)
                    is_link = batches[root].has_files and os.path.islink(f"{root}/{inner}")
                    if is_link and entry.is_there and links is not None:
                        links.append((entry, expected))
                    elif reason := self._stage(batches[root], inner, entry, expected, files):
                        blocked[entry.key] = reason
                    paths.append(path)
            if paths and not self._dry_run:
                with self.layout.writing(paths):
                    for batch in batches.values():
                        blocked |= batch.apply(private=self._is_private or self._is_home)
        return blocked

    def _stage(
        self, batch: "_Batch", inner: str, entry: Entry, expected: bytes, files: Attachments
    ) -> str | None:
        if batch.has_files:
            location = self._location(entry.key) or ""
            if not is_within(os.path.dirname(location), batch.root):
                if not is_within(location, batch.root):
                    return "it lies behind a link that leads out of the folder"
            elif os.path.islink(location) and entry.is_there and os.path.isfile(location):
                if not is_within(location, batch.root):
                    return NOT_READ_HERE
                if _digest_at(location) == expected and not self._anywhere:
                    location = os.path.realpath(location)  # As an editor writes through it.
                    inner = os.path.relpath(location, batch.root)
                elif expected:  # What it leads to has another version now, so it becomes a file.
                    expected = _digest_at(location)
            batch.update.allow(inner, location)
            if (now := _digest_at(location)) == (entry.digest if entry.is_there else REMOVED):
                return None
            if now not in (expected, REMOVED):
                return CHANGED if expected and self.is_read(entry.key) else NOT_READ_HERE
        batch.keys[inner] = entry.key
        if not entry.is_there:
            batch.update.removals.append(inner)
        elif not self._dry_run:
            return batch.put(inner, entry.content(self.layout, files))
        return None


class _Batch:
    """The changes to one real folder. One that is new appears whole."""

    def __init__(self, root: Path, stack: ExitStack, dry_run: bool) -> None:
        self.root, self.has_files = root.resolve(), root.exists()
        nearest = next(one for one in (self.root, *self.root.parents) if one.exists())
        staged = stack.enter_context(workspace(None if dry_run else nearest)) / "new"
        staged.mkdir()
        self.update = FolderUpdate(root, staged)
        self.keys: dict[str, str] = {}
        self._prefix, self._folders = f"{staged}/", {""}

    def put(self, inner: str, content: bytes | Attachment) -> str | None:
        try:
            if (folder := inner.rpartition("/")[0]) not in self._folders:
                os.makedirs(self._prefix + folder, exist_ok=True)
                self._folders.add(folder)
            with open(self._prefix + inner, "xb", buffering=len(inner) + (1 << 13)) as file:
                file.write(content) if isinstance(content, bytes) else content.copy_to(file.write)
        except (FileExistsError, NotADirectoryError, IsADirectoryError):
            return "another file of the snapshot has its place on this file system"
        return None

    def apply(self, *, private: bool) -> dict[str, str]:
        update = self.update
        if not self.root.exists():
            if private:
                update.staged.chmod(0o700)
            Stage(update.staged.parent, self.root).publish(private=False)
            return {}
        update.plan()
        old = (self.root / one.path for one in update.changes if one.action != "added")
        with keeping_late_writes(old):
            update.apply(private=private)
        reasons = update.blocked.items()
        return {self.keys[p]: CHANGED if r == folder_update.CHANGED else r for p, r in reasons}


def _spelled(root: Path, inner: str) -> str:
    """A path is in NFC, and its file's name may not be."""
    location = f"{root}/{inner}"
    if inner.isascii() or os.path.lexists(location):
        return location
    place = str(root)
    for part in inner.split("/"):
        with suppress(OSError):
            part = next((n for n in os.listdir(place) if normalize("NFC", n) == part), part)
        place = f"{place}/{part}"
    return place


def _digest_at(location: str) -> bytes:
    if not os.path.isfile(location):
        return REMOVED
    try:
        return bytes.fromhex(file_checksum(location))
    except PermissionError:
        return sha256(os.urandom(8)).digest()  # Equal to none, so that the file is left alone.
