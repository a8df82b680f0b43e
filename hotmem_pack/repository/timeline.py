"""The snapshots of one source: their order, which can be restored, and what each holds."""

import shutil
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import IO

import msgspec

from ..errors import RefusedError, UsageError
from ..layout import Layout
from ..package.reader import Package
from ..pipeline.forgotten import Forgotten
from ..registry import find_format
from ..source import Attachment
from ..system.sqlite import scratch_database
from .entries import Entry, entries_in, without_forgotten
from .repository import Repository
from .snapshots import Header, Snapshot, Vector, forgets_label, has_seen, in_order
from .tables import EntryTable

FORGET_PREFIX = "forget_"
_KEPT_SNAPSHOTS = 48


class Timeline:
    def __init__(self, repository: Repository, folder: str) -> None:
        self.repository, self.folder = repository, folder
        files = repository.folders().get(folder, [])
        self._forget_files = [f for f in files if f.startswith(f"{folder}/{FORGET_PREFIX}")]
        # A snapshot has several files for as long as it is being written anew.
        self.files: dict[str, list[Snapshot]] = {}
        self.faults: dict[str, str] = {}  # By file, why it has proved unusable.
        self.stored = self  # Without this machine's own copies.
        self._kept: dict[str, Path] = {}
        self._headers: dict[str, Header] = {}
        self._checked: set[str] = set()
        self._usable: dict[str, Snapshot] | None = None
        for snapshot in filter(None, map(Snapshot.named, files)):
            self._list(snapshot)

    def use_kept(self, folder: Path) -> None:
        """Count this machine's own copies of files too, which may have been pruned since."""
        self.stored = Timeline(self.repository, self.folder)
        self.stored.faults = self.faults
        for path in folder.glob("*"):
            if snapshot := Snapshot.named(f"{self.folder}/{path.name}"):
                self._kept[snapshot.file] = path
                self._list(snapshot)

    def _list(self, snapshot: Snapshot) -> None:
        if snapshot not in (files := self.files.setdefault(snapshot.id, [])):
            files.append(snapshot)
        self._usable = None

    def _unlist(self, snapshot: Snapshot) -> None:
        if rest := [one for one in self.files.pop(snapshot.id, ()) if one != snapshot]:
            self.files[snapshot.id] = rest
        self._usable = None

    def add(self, snapshot: Snapshot, kept: Path | None = None) -> None:
        """`kept` is the file of a dry run, which the repository does not have."""
        self._list(snapshot)
        if kept:
            self._kept[snapshot.file] = kept
        else:
            self.stored._list(snapshot)

    def remove(self, snapshot: Snapshot) -> None:
        self.repository.storage.remove(snapshot.file)
        self.stored._unlist(snapshot)
        if snapshot.file not in self._kept:
            self._unlist(snapshot)

    def can_put_back(self, name: str) -> bool:
        """Whether the repository has a snapshot, or this machine has the files that it lacks."""
        if name in self.stored.usable:
            return True
        return bool(self._kept) and self.is_as_written(self.readable_chain(name))

    def put_back(self, name: str) -> None:
        """Return the pruned files of a snapshot that is built on, so that all can merge from it."""
        is_lacking = name not in self.stored.usable and not self.repository.dry_run
        for snapshot in self.chain(name) if is_lacking and self.can_put_back(name) else ():
            if snapshot.id not in self.stored.usable:
                shutil.copyfile(self.local_file(snapshot), new := self.repository.new_file())
                self.repository.publish(new, snapshot.file)
                self.faults.pop(snapshot.file, None)
                self.stored._list(snapshot)

    def worth_keeping(self, names: Iterable[str]) -> dict[str, Path]:
        """The files of these snapshots, and of the latest that are kept already.

        A late snapshot may start from any of those, after a prune has removed it.
        """
        kept = [one for one in self.usable.values() if one.file in self._kept]
        latest = sorted(kept, key=lambda one: one.generation)[-_KEPT_SNAPSHOTS:]
        chains = filter(self.is_as_written, map(self.chain, {*names, *(one.id for one in latest)}))
        return {
            one.file: self.local_file(one) for one in {one for files in chains for one in files}
        }

    def _distrust(self, snapshot: Snapshot, error: RefusedError) -> None:
        if (kept := self._kept.pop(snapshot.file, None)) is None:
            self.faults[snapshot.file] = str(error)
        elif not self.repository.dry_run:
            kept.unlink()
        if kept and snapshot.file not in self.repository.storage.sizes:
            self._unlist(snapshot)
        self._usable = self.stored._usable = None

    @property
    def usable(self) -> dict[str, Snapshot]:
        """By id, the best file of each snapshot for which all the files that it needs are there."""
        if self._usable is None:
            self._usable, label = {}, forgets_label(self.forget_ids)
            ranked = sorted(
                (one for files in self.files.values() for one in files),
                key=lambda one: (one.generation, one.forgets == label, not one.base),
            )
            for one in ranked:
                base = self._usable.get(one.base)
                has_base = not one.base or (base and base.generation < one.generation)
                if has_base and not (self.faults and one.file in self.faults):
                    self._usable[one.id] = one
        return self._usable

    def snapshots(self) -> list[Snapshot]:
        return [self.usable.get(name, files[0]) for name, files in self.files.items()]

    def in_order(self) -> list[Snapshot]:
        return in_order(self.snapshots())

    def heads(self, among: Iterable[Snapshot]) -> list[Snapshot]:
        """Those that no other has seen, in the order given. One that cannot be read may be one."""
        tips, vectors = tips_of(among), dict[Snapshot, Vector]()
        for tip in sorted(tips, key=lambda one: -one.generation) if len(tips) > 1 else ():
            # After a prune there are many, and this saves fetching them.
            if any(seen.get(tip.writer, 0) > tip.generation for seen in vectors.values()):
                tips.remove(tip)
            elif header := self.readable_header(tip):
                vectors[tip] = header.vector
        return [
            tip
            for tip in tips
            if tip not in vectors
            or not any(
                is_later(vector, other, vectors[tip], tip) for other, vector in vectors.items()
            )
        ]

    def latest_within(self, limit: Vector) -> list[Snapshot]:
        """The latest snapshots that have seen no more than `limit`."""
        found: dict[Snapshot, Vector] = {}
        covered: set[str] = set()
        for one in sorted(self.usable.values(), key=lambda one: -one.generation) if limit else ():
            if one.id not in covered:
                header = self.readable_header(one)
                if not (header and has_seen(limit, header.vector)):
                    continue
                if header.vector == limit:
                    return [one]
                if not any(has_seen(vector, header.vector) for vector in found.values()):
                    found[one] = header.vector
            covered.update(one.parents)
        return list(found)

    def chain(self, name: str) -> list[Snapshot]:
        """The files that give a snapshot, from the whole package on. Empty if one is missing."""
        chain = []
        while snapshot := self.usable.get(name):
            chain.append(snapshot)
            name = snapshot.base
        return chain[::-1]

    def readable_chain(self, name: str) -> list[Snapshot]:
        """As `chain`, with every byte checked."""
        while chain := self.chain(name):
            try:
                for snapshot in (one for one in chain if one.file not in self._checked):
                    self.header(snapshot)
                    self.package(snapshot).check_frames()
                    self._checked.add(snapshot.file)
                break
            except RefusedError as error:
                self._distrust(snapshot, error)
        return chain

    def checked_chain(self, name: str) -> list[Snapshot]:
        if chain := self.readable_chain(name):
            return chain
        raise RefusedError(f"the snapshot {name} cannot be read: {self.obstacle(name)}")

    def obstacle(self, name: str) -> str:
        """Why a snapshot is not usable."""
        passed, needs = set(), ""
        while name in self.files and name not in passed:
            passed.add(name)
            snapshot = self.files[name][-1]
            if reason := self.faults.get(snapshot.file):
                return reason
            name, needs = snapshot.base, f", which {snapshot.file} needs,"
        return f"the file {self.folder}/*_{name}_*.hmpack{needs} is missing or has not arrived yet"

    def package(self, snapshot: Snapshot) -> Package:
        return self.repository.package(snapshot.file, self._kept.get(snapshot.file))

    def size_of(self, snapshot: Snapshot) -> int:
        stored = self.repository.storage.sizes.get(snapshot.file)
        return self.local_file(snapshot).stat().st_size if stored is None else stored

    def local_file(self, snapshot: Snapshot) -> Path:
        return self._kept.get(snapshot.file) or self.repository.storage.local(snapshot.file)

    def header(self, snapshot: Snapshot) -> Header:
        if (file := snapshot.file) not in self._headers:
            package = self.package(snapshot)
            try:
                header = msgspec.convert(package.manifest.snapshot, Header)
            except msgspec.ValidationError as error:
                raise package.damaged(f"it is no snapshot ({error})") from None
            if header.file != file or bool(package.manifest.delta) != bool(snapshot.base):
                raise package.damaged(f"it was written as {header.file}, and renamed")
            self._headers[file] = header
        return self._headers[file]

    def readable_header(self, snapshot: Snapshot) -> Header | None:
        try:
            return self.header(snapshot)
        except RefusedError as error:
            self._distrust(snapshot, error)
            return None

    def newest_header(self) -> Header | None:
        return next(filter(None, map(self.readable_header, reversed(self.in_order()))), None)

    @property
    def forget_ids(self) -> list[str]:
        start = len(self.folder) + 1 + len(FORGET_PREFIX)
        return [file[start:].removesuffix(".hmpack") for file in self._forget_files]

    @cached_property
    def forgets(self) -> list[Forgotten]:
        """One that cannot be read stops all work that might bring its records back."""
        return [forgotten_in(self.repository, file) for file in self._forget_files]

    def is_as_written(self, chain: list[Snapshot]) -> bool:
        """Whether the files' digests fit their entries, as no `forget` is half done."""
        return {snapshot.forgets for snapshot in chain} == {forgets_label(self.forget_ids)}

    def own_entries(self, snapshot: Snapshot) -> Iterator[Entry]:
        """Those in one file, less what has been forgotten since it was written."""
        header = self.header(snapshot)
        entries = entries_in(self.package(snapshot), header)
        if self.repository.progress:
            entries = self.repository.counted(entries)
        if set(self.forget_ids).issubset(header.forgets):
            return entries
        later = [(one, True) for one in self.forgets if one.id not in header.forgets]
        layout = partial(layout_in, header, Path())
        return (without_forgotten(entry, later, layout) for entry in entries)

    def entries(self, chain: list[Snapshot]) -> Iterator[Entry]:
        """Each key's last entry in these files. For a whole chain, that is a snapshot's state."""
        with scratch_database() as database:
            later, keys = EntryTable(database), set()
            for snapshot in chain[1:]:
                for entry in self.own_entries(snapshot):
                    later.put(entry)
                    keys.add(hash(entry.key))
            for entry in self.own_entries(chain[0]) if chain else ():
                if hash(entry.key) in keys and (newer := later.get(entry.key)):
                    later.remove(entry.key)
                    entry = newer
                yield entry
            yield from later

    def find(self, chain: list[Snapshot], keys: Collection[str]) -> dict[str, Entry]:
        found: dict[str, Entry] = {}
        for snapshot in reversed(chain):
            for entry in self.own_entries(snapshot) if len(found) < len(keys) else ():
                if entry.key in keys and entry.key not in found:
                    found[entry.key] = entry
                    if len(found) == len(keys):
                        break
        return found

    def attachments(self, chain: Iterable[Snapshot]) -> dict[str, Attachment]:
        """Each opens its package again, so that no great number of those stays open."""
        return {
            checksum: msgspec.structs.replace(one, open=partial(self._open, snapshot, checksum))
            for snapshot in chain
            for checksum, one in self.package(snapshot).attachments().items()
        }

    def _open(self, snapshot: Snapshot, checksum: str) -> IO[bytes]:
        return self.package(snapshot).attachments()[checksum].open()


def forgotten_in(repository: Repository, file: str) -> Forgotten:
    package = repository.package(file)
    package.check_frames()
    stated = package.manifest.snapshot or {}
    try:
        forgotten = msgspec.convert(stated.get("forgotten"), Forgotten)
    except msgspec.ValidationError as error:
        raise package.damaged(f"it does not say what was forgotten ({error})") from None
    if stated.get("file") != file or forgotten.id not in file:
        raise package.damaged("it was renamed")
    return forgotten


def tips_of(snapshots: Iterable[Snapshot]) -> list[Snapshot]:
    """Those that none of the others names as a parent. Past a pruned one, that says too little."""
    listed = list(snapshots)
    parents = {parent for snapshot in listed for parent in snapshot.parents}
    return [snapshot for snapshot in listed if snapshot.id not in parents]


def is_later(vector: Vector, snapshot: Snapshot, other_vector: Vector, other: Snapshot) -> bool:
    """Two machines may merge the same changes, and all must then take the same one's result."""
    if vector == other_vector:
        return (snapshot.generation, snapshot.id) > (other.generation, other.id)
    return has_seen(vector, other_vector)


def layout_in(header: Header, root: Path) -> Layout | None:
    layout = find_format(header.format).layout_of(root) if header.has_files else None
    if header.has_files and not layout:
        raise UsageError(f"the files of {header.format} cannot be written in place")
    return layout


def timelines(repository: Repository) -> list[Timeline]:
    found = (Timeline(repository, folder) for folder in repository.folders())
    return [timeline for timeline in found if timeline.files]
