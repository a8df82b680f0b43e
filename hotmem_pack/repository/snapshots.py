"""What a snapshot's file name and manifest say of it, and which snapshot has seen which."""

import re
from collections.abc import Iterable, Mapping
from typing import Self

from blake3 import blake3
from msgspec import Struct

from ..layout import Project

# By writer, the generation of its latest change that a state has seen.
Vector = dict[str, int]
_ID = "[0-9a-f]{10}"
_FILE = re.compile(
    rf"([\w-]+)/(\d{{8}}T\d{{12}})Z_({_ID})_(\d{{1,12}})_([a-z0-9-]+)_([0-9a-f]{{8}})"
    rf"_(whole|{_ID})_(first|{_ID}(?:-{_ID})?)_(\d{{1,12}})-(\d{{1,12}})-(\d{{1,12}})"
    r"(?:_([0-9a-f]{8}))?\.hmpack",
    re.ASCII,
)
is_snapshot_file = _FILE.fullmatch


class Snapshot(Struct, frozen=True, gc=False):
    """One source's file of a snapshot. All of this is in its name, so listing needs no key."""

    folder: str
    time: str
    id: str
    generation: int  # One more than that of its parents.
    machine: str
    writer: str  # Stands for one folder or store on that machine.
    base: str  # The id of the snapshot that it is a delta to, if it is one.
    parents: tuple[str, ...]
    added: int = 0
    changed: int = 0
    removed: int = 0
    forgets: str = ""  # See `forgets_label`.

    @classmethod
    def named(cls, file: str) -> Self | None:
        if not (found := _FILE.fullmatch(file)):
            return None
        folder, t, name, generation, machine, writer, base, parents, *counts, label = found.groups()
        time = f"{t[:4]}-{t[4:6]}-{t[6:11]}:{t[11:13]}:{t[13:15]}.{t[15:]}Z"
        earlier = () if parents == "first" else tuple(parents.split("-"))
        added, changed, removed = map(int, counts)
        who = folder, time, name, int(generation), machine, writer
        return cls(*who, base.replace("whole", ""), earlier, added, changed, removed, label or "")

    @property
    def source(self) -> str:
        """As far as the name of its folder tells."""
        return self.folder.rpartition("-")[0] or self.folder

    @property
    def file(self) -> str:
        time = self.time.replace("-", "").replace(":", "").replace(".", "")
        who = time, self.id, str(self.generation), self.machine, self.writer
        past = self.base or "whole", "-".join(self.parents) or "first"
        parts = *who, *past, f"{self.added}-{self.changed}-{self.removed}", self.forgets
        return f"{self.folder}/{'_'.join(filter(None, parts))}.hmpack"


class Header(Struct, omit_defaults=True):
    """The key `snapshot` of the manifest."""

    source: str
    format: str
    vector: Vector
    has_files: bool = False  # Whether its entries are files, and not records.
    projects: dict[str, Project] = {}
    forgets: list[str] = []  # The ids of those whose records it lacks.
    file: str = ""  # So that the signature covers the name.
    index: str = ""  # The checksum of the attachment that lists the entries.


def in_order(snapshots: Iterable[Snapshot]) -> list[Snapshot]:
    """Oldest first, by the clock, but never before a parent or its writer's earlier ones."""
    times: dict[tuple[str, str], str] = {}
    listed = sorted(snapshots, key=lambda one: one.generation)
    for one in listed:
        earlier = (times.get((one.folder, parent), "") for parent in (*one.parents, one.writer))
        times[one.folder, one.id] = times[one.folder, one.writer] = max([one.time, *earlier])
    return sorted(listed, key=lambda one: (times[one.folder, one.id], one.generation, one.id))


def family_of(format: str) -> str:
    """A folder of pages is the same source, whichever of these it is read as."""
    return "wiki" if format == "okf" else format


def folder_for(name: str, format: str, has_files: bool, *, is_secret: bool) -> str:
    kind = "files" if has_files else "records"
    key = blake3(f"{family_of(format)}\0{kind}\0{name}".encode(errors="replace")).hexdigest(6)
    return f"{'' if is_secret else slug(name)}-{key}".lstrip("-")


def slug(name: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", name.lower()))[:32].strip("-")


def forgets_label(ids: Iterable[str]) -> str:
    joined = " ".join(sorted(ids))
    return blake3(joined.encode()).hexdigest(4) if joined else ""


def has_seen(vector: Mapping[str, int], other: Mapping[str, int]) -> bool:
    return all(vector.get(writer, 0) >= generation for writer, generation in other.items())


def joined(first: Vector, second: Vector) -> Vector:
    return {name: max(first.get(name, 0), second.get(name, 0)) for name in first | second}


def shared(first: Vector, second: Vector) -> Vector:
    return {name: min(first[name], second[name]) for name in first if name in second}


def unseen(writes: str, vector: Vector) -> list[str]:
    """Those of an entry's writes, each `WRITER:GENERATION`, that a state has not seen."""
    parts = ((write, *write.split(":")) for write in writes.split())
    return [write for write, writer, number in parts if vector.get(writer, 0) < int(number)]
