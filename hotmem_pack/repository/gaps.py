"""Telling snapshots that are lost from those that `prune` has removed, which it lists."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from blake3 import blake3

from ..report import Notice
from .local_copy import remembered
from .repository import Repository
from .settings import Known, stored_settings
from .snapshots import Snapshot

_is_list = re.compile(r"pruned_[0-9a-f]{16}\.txt").fullmatch
# The time and id of a snapshot, or the id of a forget file.
_start_of = re.compile(r"[^/]*/([^_]*_[0-9a-f]+)?").match


def _list_name(text: bytes) -> str:
    return f"pruned_{blake3(text).hexdigest(8)}.txt"


class Gaps:
    """It goes by the names of files, and so needs no key."""

    def __init__(self, repository: Repository) -> None:
        self._repository, self._storage = repository, repository.storage
        self._lists = sorted(filter(_is_list, self._storage.sizes))

    def _listed(self, file: str) -> list[str] | None:
        names = self._storage.local(file).read_text("utf-8-sig", "replace").split()
        return names if _list_name(" ".join(names).encode()) == file else None

    def _pruned(self) -> set[str]:
        """Each as `FOLDER/ID`."""
        return {name for file in self._lists for name in self._listed(file) or ()}

    def note_pruned(self, names: set[str]) -> None:
        """Call it before their files go."""
        if not (names or any(self.damaged_lists())):
            return
        # With no line end, git has none to convert.
        text = " ".join(sorted(names | self._pruned())).encode()
        self._storage.publish_text(
            text, new := _list_name(text), private=self._repository.is_private
        )
        for old in set(self._lists) - {new}:
            self._storage.remove(old)
        self._lists = [new]

    def damaged_lists(self) -> Iterator[Notice]:
        for file in self._lists:
            if self._listed(file) is None:
                yield Notice(file, "damaged", "this list of pruned snapshots has been changed")

    def lost(self, *, newest_only: bool = False) -> dict[str, Notice]:
        """By `FOLDER/ID`. No file names the newest, so only a machine that had it can miss it."""
        snapshots = list(filter(None, map(Snapshot.named, self._storage.sizes)))
        children = {f"{one.folder}/{name}": one for one in snapshots for name in one.parents}
        present = {f"{one.folder}/{one.id}" for one in snapshots}
        absent = dict(self._last_here(but=present | children.keys()))
        earlier = () if newest_only else children.keys() - present
        if earlier and any(one.is_renewed for one in stored_settings(self._storage, Known())[0]):
            oldest = {one.folder: one for one in sorted(snapshots, key=lambda s: -s.generation)}
            earlier = {name for name in earlier if children[name] not in oldest.values()}
        for name in sorted(earlier):
            file, child = name.replace("/", "/*_") + "_*.hmpack", children[name].id
            message = f"it came before {child}, and is missing though `prune` does not list it"
            absent[name] = Notice(file, "missing", message)
        pruned = self._pruned() if absent else ()
        return {name: notice for name, notice in absent.items() if name not in pruned}

    def _last_here(self, but: set[str]) -> Iterator[tuple[str, Notice]]:
        with suppress(sqlite3.Error):  # A restore must not depend on this machine's state.
            for state in remembered(self._repository):
                name = f"{state.folder_in(self._repository)}/{state.base}"
                # A backup may have added it since the files were listed.
                if state.base and not (name in but or state.file in self._storage.present_sizes()):
                    message = f"this machine's last snapshot of {state.name!r} is missing"
                    yield name, Notice(state.file, "missing", message)

    def strays(self) -> dict[str, bool]:
        """Packages that nothing reads, each with whether it is named as a copy of one that is."""
        folders = self._repository.folders()
        starts = defaultdict(set)
        for file in self._storage.sizes:
            if ".hmpack" in file and (start := _start_of(file)):
                starts[start[0]].add(file)
        read = {file for own in folders.values() for file in own}
        return {
            file: not files.isdisjoint(read)
            for files in starts.values()
            for file in sorted(files - read)
            if not file.endswith(".partial")
        }

    def renamed(self) -> Iterator[Notice]:
        message = "its name is no snapshot's, so nothing reads it; rename it back, or delete it"
        return (
            Notice(f, "renamed", message) for f, is_copy in self.strays().items() if not is_copy
        )

    def warn_of_newest(self) -> None:
        """The latest snapshot that can be seen may not be the latest."""
        for one in (*self.lost(newest_only=True).values(), *self.renamed()):
            self._repository.report.warn(one.where, one.code, one.message)
