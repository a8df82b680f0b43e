"""Which records are appended to a store, and under which names. No file is ever changed."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from hotmem_pack.destination import Export
from hotmem_pack.errors import InvalidRecord
from hotmem_pack.lifecycle import is_hidden, parse_instant
from hotmem_pack.record import Record, canonical, fingerprint_of

from . import NAME, SHELVES
from .catalog import Catalog, Entry, tree_of
from .composing import first_form, is_unchanged, superseded_by
from .envelope import LAST_EPOCH, Envelope
from .reader import carried_record

PREFIX = "hotmem"
_KEYS = {
    "short": ("IDEA", "TASK", "PROBLEM", "ACTION", "RESULT", "LESSON"),
    "long": ("SYNTHESIS", "CLUSTER", "META", "ECHO", "CONSENSUS"),
}


@dataclass(slots=True)
class Step:
    """`copy` gives a file back as it was read; `keep` leaves one that is there already."""

    action: Literal["copy", "compose", "keep", "withdraw", "withhold"]
    tree: str = ""
    shelf: str = ""
    name: str = ""
    epoch: int = 0
    replaces: str = ""
    reason: str = ""


class Plan:
    """`home` is the destination's own kb/ tree, if it has one."""

    def __init__(self, export: Export, there: Catalog | None, home: str | None) -> None:
        self.export = export
        self.there = there
        self.home = home
        self.steps: list[Step] = []
        self.names: dict[str, str] = {}
        self.moved: set[str] = set()  # Ids of pmem's own records whose names were taken.
        entries = there.entries if there else []
        self._claimed = {(tree_of(e.file.path), _name(e).casefold()) for e in entries}
        # From each taken epoch to a later one that may be free.
        self._next = {e.epoch: e.epoch + 1 for e in entries if e.epoch is not None}
        self._awaiting: dict[str, list[tuple[str, Step]]] = {}

    def make(self, records: Iterable[Record]) -> None:
        ids = []
        for record in records:
            ids.append(record.id)
            self.steps.append(self._step(record))
        self._withhold_uncorrected(ids)
        for name, step in zip(ids, self.steps, strict=True):
            if step.action != "withhold" and step.name.endswith("."):
                step.name += str(self._free_epoch(step.epoch))
            if step.action in ("copy", "compose", "keep"):
                self.names[name] = step.name

    def _step(self, record: Record) -> Step:
        first, data = first_form(self.export, record) or (None, b"")
        is_copy = first is not None and is_unchanged(record, first, data)
        tree = self._tree(first)
        if earlier := self._earlier(record, first, tree):
            if first and _name(earlier) != first.name:
                self.moved.add(record.id)
            return self._follow(record, earlier, first, is_copy)
        if record.memory_type == "file" and self.export.attachment(record):
            return Step("withhold", reason="attachment")
        if is_hidden(record) and not (
            first and (first.is_marked_superseded or superseded_by(record))
        ):
            return Step("withhold", reason="hidden")
        step = _new_step(record, first, tree)
        if first and (tree, first.name.casefold()) not in self._claimed:
            if is_copy or NAME.fullmatch(f"{first.name}.md"):
                self._claim(step, first, is_copy)
        elif first:
            self.moved.add(record.id)
        if first and is_hidden(record) and not first.is_marked_superseded:
            holder = superseded_by(record)
            if holder != record.id:
                self._awaiting.setdefault(holder, []).append((record.id, step))
        return step

    def _claim(self, step: Step, first: Envelope, is_copy: bool) -> None:
        """One of pmem's own records keeps its name."""
        self._claimed.add((step.tree, first.name.casefold()))
        step.name = first.name
        if first.epoch is not None:
            self._next.setdefault(first.epoch, first.epoch + 1)
        if is_copy:
            step.action = "copy"
            folder = first.path.rpartition("/")[0].rpartition("/")[2]
            step.shelf = folder if folder in SHELVES else step.shelf

    def _tree(self, first: Envelope | None) -> str:
        tree = tree_of(first.path) if first and "/" in first.path else "kb/"
        is_usual = tree in ("", "kb/") or self.home == ""
        return self.home if self.home is not None and is_usual else tree

    def _earlier(self, record: Record, first: Envelope | None, tree: str) -> Entry | None:
        """The file that stands for this record in the destination, if there is one."""
        if self.there is None:
            return None
        if (entry := self.there.by_id.get(record.id)) and entry.is_carried:
            return entry
        if first and (entry := self.there.find(first.name, f"{tree}short/")):
            stored = entry.load()[0]
            is_same = stored.header == first.header if first.header else stored.body == first.body
            if is_same and tree_of(entry.file.path) == tree:
                return entry
        return None

    def _follow(self, record: Record, entry: Entry, first: Envelope | None, is_copy: bool) -> Step:
        """What becomes of a record that the destination has a version of."""
        stored = entry.load()[0]
        if entry.is_carried:
            is_same = _carries(stored, record)
        else:
            is_same = is_copy and stored.body == record.fact_text
        step = _new_step(record, first, tree_of(entry.file.path))
        step.replaces, step.epoch = stored.name, max(step.epoch, (entry.epoch or 0) + 1)
        if not is_hidden(record):
            if not is_same:
                return step
            if entry.is_superseded:
                return Step("withhold", reason="superseded in the destination")
        elif not is_same and not entry.is_superseded:
            step.action, step.shelf, step.name = "withdraw", "short", f"{PREFIX}.ACTION."
            return step
        elif not is_same:
            return Step("withhold", reason="hidden")
        return Step("keep", name=stored.name)

    def _withhold_uncorrected(self, ids: list[str]) -> None:
        """A record that only another's edge marks as superseded would be live without it."""
        waiting = {name for group in self._awaiting.values() for name, _ in group}
        written = [
            name
            for name, step in zip(ids, self.steps, strict=True)
            if name in self._awaiting and name not in waiting
            if step.action in ("copy", "compose", "keep")
        ]
        while written:
            written += [name for name, _ in self._awaiting.pop(written.pop(), ())]
        for group in self._awaiting.values():
            for _, step in group:
                step.action, step.reason = "withhold", "hidden"

    def _free_epoch(self, wanted: int) -> int:
        passed = []
        while wanted in self._next:
            passed.append(wanted)
            wanted = self._next[wanted]
        self._next.update(dict.fromkeys([*passed, wanted], wanted + 1))
        return wanted


def _new_step(record: Record, first: Envelope | None, tree: str) -> Step:
    """A step whose name still lacks its epoch."""
    # Indentation and edges make a file longer than its record.
    links = record.pack.get("links", [])
    size = len(canonical(record)) + 300 * len(links) + 4096
    shelf = "short" if size <= SHELVES["short"] else "long"
    kind = record.pack.get("kind", "").upper()
    if kind in _KEYS["long"] or (first and "/long/" in f"/{first.path}"):
        shelf = "long"
    named = NAME.fullmatch(f"{first.name}.md") if first else None
    key = kind if kind in _KEYS[shelf] else _KEYS[shelf][0]
    stem = f"{named['prefix']}.{named['key']}." if named else f"{PREFIX}.{key}."
    made = parse_instant(record.created_at) or parse_instant(record.updated_at)
    epoch = min(max(int(made.timestamp()), 1), LAST_EPOCH // 2) if made else 1
    return Step("compose", tree, shelf, stem, epoch)


def _carries(envelope: Envelope, record: Record) -> bool:
    try:
        return fingerprint_of(carried_record(envelope, False)) == fingerprint_of(record)
    except InvalidRecord:
        return False


def _name(entry: Entry) -> str:
    return entry.file.path.rpartition("/")[2].removesuffix(".md")
