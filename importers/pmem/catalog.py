"""A first pass over a store: which file a name means, and which files are superseded."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from hotmem_pack.folders import File, file_id, unreadable, walk
from hotmem_pack.record import MAX_RECORD_BYTES, derive_id
from hotmem_pack.source import Source

from . import NAME, SHELVES
from .edges import Edge, edges_of, is_correction, retired_end
from .envelope import CARRY_KEY, Envelope, parse

# So many bytes of files are kept from the first pass; the rest are read again.
KEPT_BYTES = 16 << 20


@dataclass(slots=True, eq=False)
class Entry:
    file: File
    id: str
    epoch: int | None
    is_carried: bool  # Whether the file stands for the record that its header carries.
    is_superseded: bool
    kept: tuple[Envelope, bytes] | None
    # The id of the record whose edge supersedes this one, if it is one of pmem's own.
    superseded_by: str = ""

    def load(self) -> tuple[Envelope, bytes]:
        return self.kept or _load(self.file)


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
        for file, envelope, data in _readable(source):
            size += len(data)
            carried = _carried_id(envelope)
            entry = Entry(
                file,
                carried or file_id(source.namespace, file.path),
                envelope.epoch,
                is_carried=bool(carried),
                is_superseded=envelope.is_marked_superseded,
                kept=(envelope, data) if size <= KEPT_BYTES else None,
            )
            self._add(entry, envelope, source.namespace)
            corrections += [(entry, e) for e in edges_of(envelope) if is_correction(e.label)]
        for holder, edge in corrections:
            self._retire(holder, edge)

    def find(self, name: str, near: str) -> Entry | None:
        """The file with this name or header id: the one in the same tree as `near`, if any is."""
        found = self._by_name.get(name) or self._by_name.get(name.removesuffix(".md"))
        if found and len(found) > 1:
            tree = tree_of(near)
            return next((entry for entry in found if tree_of(entry.file.path) == tree), found[0])
        return found[0] if found else None

    def _add(self, entry: Entry, envelope: Envelope, namespace: str) -> None:
        self.entries.append(entry)
        self._by_name.setdefault(envelope.name, []).append(entry)
        alias = envelope.header.get("id")
        if type(alias) is str and alias != envelope.name:
            self._by_name.setdefault(alias, [entry])
        rival = self.by_id.setdefault(entry.id, entry)
        if rival is not entry:
            # A record that was exported again after a change: the newest file has its id.
            old, self.by_id[entry.id] = sorted((rival, entry), key=lambda one: one.epoch or 0)
            old.id = derive_id(namespace, old.file.path, "replaced")
            old.is_carried, old.is_superseded = False, True

    def _retire(self, holder: Entry, edge: Edge) -> None:
        def at(end: str) -> Entry | None:
            return self.find(end, holder.file.path) if end else holder

        old = at(retired_end(edge, lambda end: found.epoch if (found := at(end)) else None))
        if old and (edge.start or edge.end):
            old.is_superseded = True
            if not holder.is_carried:
                old.superseded_by = holder.id


def _carried_id(envelope: Envelope) -> str:
    carried = envelope.header.get(CARRY_KEY)
    record = carried.get("record") if type(carried) is dict else None
    name = record.get("id") if type(record) is dict else None
    return name if type(name) is str else ""


def _readable(source: Source) -> Iterator[tuple[File, Envelope, bytes]]:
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
                yield file, *_load(file)
        except OSError as error:
            unreadable(source, file.path, error.strerror or "the file cannot be read")
        except UnicodeDecodeError:
            unreadable(source, file.path, "the file is not UTF-8; save it so", "not-utf8")


def _admit(source: Source, path: str) -> bool:
    """Of a project, only the Markdown in short/ and long/ is looked at."""
    *folders, name = path.removesuffix("/").split("/")
    if path.endswith("/"):
        return not name.startswith(".") and name != "node_modules"
    is_shelved = folders[-1] in SHELVES if folders else False
    is_in_tree = is_shelved and (len(folders) == 1 or folders[-2] == "kb")
    if (is_in_tree and name.endswith(".md")) or (
        (is_shelved or not folders) and NAME.fullmatch(name)
    ):
        return True
    source.leave_out()
    return False


def _load(file: File) -> tuple[Envelope, bytes]:
    with open(file.location, "rb", buffering=0) as stream:
        data = stream.readall()
    return parse(file.path, data), data
