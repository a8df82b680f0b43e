"""A first pass over a store: which file a name means, and which files are superseded."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from hotmem_pack.folders import File, file_id, unreadable, walk
from hotmem_pack.record import MAX_RECORD_BYTES, derive_id
from hotmem_pack.source import Source

from . import FILE_NAME, SIZE_LIMITS
from .document import CARRY_KEY, Document, parse
from .edges import Edge, edges_of, is_correction, retired_end

# Files are kept in memory from the first pass up to this size in all. The rest are read again.
_MAX_CACHED_BYTES = 16 << 20


@dataclass(slots=True, eq=False)
class Entry:
    file: File
    id: str
    epoch: int | None
    is_carried: bool  # Whether the file stands for the record that its header carries.
    is_superseded: bool
    cached: Document | None
    # The id of the record whose edge supersedes this one, if it is one of pmem's own.
    superseded_by: str = ""

    @property
    def name(self) -> str:
        return self.file.path.rpartition("/")[2].removesuffix(".md")

    def load(self) -> Document:
        return self.cached or _load(self.file)


def tree_of(path: str) -> str:
    """The kb/ folder that a file lies in, with a final slash unless it is the source itself."""
    return "".join(f"{part}/" for part in path.split("/")[:-2])


class Catalog:
    def __init__(self, source: Source) -> None:
        self.entries: list[Entry] = []
        self.by_id: dict[str, Entry] = {}
        self._by_name: dict[str, list[Entry]] = {}
        corrections: list[tuple[Entry, Edge]] = []
        size = 0
        for file, document in _readable(source):
            size += len(document.data)
            carried = _carried_id(document)
            entry = Entry(
                file,
                carried or file_id(source.namespace, file.path),
                document.epoch,
                is_carried=bool(carried),
                is_superseded=document.is_marked_superseded,
                cached=document if size <= _MAX_CACHED_BYTES else None,
            )
            self._add(entry, document, source.namespace)
            corrections += [(entry, e) for e in edges_of(document) if is_correction(e.label)]
        for entry, edge in corrections:
            self._retire(entry, edge)

    def find(self, name: str, near: str) -> Entry | None:
        """The file with this name or header id: the one in the same tree as `near`, if any is."""
        found = self._by_name.get(name) or self._by_name.get(name.removesuffix(".md"))
        if found and len(found) > 1:
            tree = tree_of(near)
            return next((entry for entry in found if tree_of(entry.file.path) == tree), found[0])
        return found[0] if found else None

    def _add(self, entry: Entry, document: Document, namespace: str) -> None:
        self.entries.append(entry)
        self._by_name.setdefault(document.name, []).append(entry)
        alias = document.header.get("id")
        if type(alias) is str and alias != document.name:
            self._by_name.setdefault(alias, [entry])
        other = self.by_id.setdefault(entry.id, entry)
        if other is not entry:
            # A record that was exported again after a change: the newest file has its id.
            old, self.by_id[entry.id] = sorted((other, entry), key=lambda one: one.epoch or 0)
            old.id = derive_id(namespace, old.file.path, "replaced")
            old.is_carried, old.is_superseded = False, True

    def _retire(self, correction: Entry, edge: Edge) -> None:
        def at(end: str) -> Entry | None:
            return self.find(end, correction.file.path) if end else correction

        old = at(retired_end(edge, lambda end: found.epoch if (found := at(end)) else None))
        if old and (edge.start or edge.end):
            old.is_superseded = True
            if not correction.is_carried:
                old.superseded_by = correction.id


def _carried_id(document: Document) -> str:
    carried = document.header.get(CARRY_KEY)
    record = carried.get("record") if type(carried) is dict else None
    name = record.get("id") if type(record) is dict else None
    return name if type(name) is str else ""


def _readable(source: Source) -> Iterator[tuple[File, Document]]:
    if source.path.is_file():
        files = [File(os.fsencode(source.path.name).decode(errors="replace"), str(source.path))]
    else:
        files = walk(source, admit=partial(_admit, source))
    for file in files:
        try:
            if os.path.getsize(file.location) > MAX_RECORD_BYTES:
                limit = f"the file is over the limit of {MAX_RECORD_BYTES >> 20} MiB"
                unreadable(source, file.path, limit, "too-large")
            else:
                yield file, _load(file)
        except OSError as error:
            unreadable(source, file.path, error.strerror or "the file cannot be read")
        except UnicodeDecodeError:
            unreadable(source, file.path, "the file is not UTF-8; save it so", "not-utf8")


def _admit(source: Source, path: str) -> bool:
    """Of a project, only the Markdown in short/ and long/ is looked at."""
    *folders, name = path.removesuffix("/").split("/")
    if path.endswith("/"):
        return not name.startswith(".") and name != "node_modules"
    has_known_folder = bool(folders) and folders[-1] in SIZE_LIMITS
    is_in_tree = has_known_folder and (len(folders) == 1 or folders[-2] == "kb")
    is_well_named = (has_known_folder or not folders) and FILE_NAME.fullmatch(name)
    if is_well_named or (is_in_tree and name.endswith(".md")):
        return True
    source.leave_out()
    return False


def _load(file: File) -> Document:
    with open(file.location, "rb", buffering=0) as stream:
        return parse(file.path, stream.readall())
