"""Which records are appended to a store, and under which names. No file is ever changed."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from hotmem_pack.destination import Export
from hotmem_pack.errors import InvalidRecord
from hotmem_pack.lifecycle import is_hidden, parse_instant
from hotmem_pack.record import Record, canonical, fingerprint_of

from . import FILE_NAME, SIZE_LIMITS
from .catalog import Catalog, Entry, tree_of
from .composing import is_unchanged, original_file, superseded_by
from .document import LAST_EPOCH, Document
from .reader import carried_record

PREFIX = "hotmem"
_PRESENT = ("copy", "compose", "keep")  # The actions after which the record has a file.
_KEYS = {
    "short": ("IDEA", "TASK", "PROBLEM", "ACTION", "RESULT", "LESSON"),
    "long": ("SYNTHESIS", "CLUSTER", "META", "ECHO", "CONSENSUS"),
}


@dataclass(slots=True)
class Step:
    """What to do for a record. `copy` writes its original file; `keep` leaves a stored one."""

    action: Literal["copy", "compose", "keep", "withdraw", "withhold"]
    tree: str = ""
    folder: str = ""
    name: str = ""
    epoch: int = 0
    replaces: str = ""
    reason: str = ""


class Plan:
    """`own_tree` is the destination's own kb/ tree, if it has one."""

    def __init__(self, export: Export, existing: Catalog | None, own_tree: str | None) -> None:
        self.export = export
        self.existing = existing
        self.own_tree = own_tree
        self.steps: list[Step] = []
        self.names: dict[str, str] = {}  # File names by record id.
        self.moved: set[str] = set()  # Ids of pmem's own records whose names were taken.
        entries = existing.entries if existing else []
        self._taken_names = {(tree_of(e.file.path), e.name.casefold()) for e in entries}
        # From each taken epoch to a later one that may be free.
        self._next_epoch = {e.epoch: e.epoch + 1 for e in entries if e.epoch is not None}
        # The ids and steps of records that only another record's edge says are superseded.
        self._by_successor: dict[str, list[tuple[str, Step]]] = {}

    def make(self, records: Iterable[Record]) -> None:
        ids = []
        for record in records:
            ids.append(record.id)
            self.steps.append(self._step(record))
        self._withhold_uncorrected(ids)
        for name, step in zip(ids, self.steps, strict=True):
            if step.action != "withhold" and step.name.endswith("."):
                step.name += str(self._free_epoch(step.epoch))
            if step.action in _PRESENT:
                self.names[name] = step.name

    def _step(self, record: Record) -> Step:
        original = original_file(self.export, record)
        is_copy = original is not None and is_unchanged(record, original)
        tree = self._tree(original)
        if earlier := self._stored_entry(record, original, tree):
            if original and earlier.name != original.name:
                self.moved.add(record.id)
            return self._update(record, earlier, original, is_copy)
        if record.memory_type == "file" and self.export.attachment(record):
            return Step("withhold", reason="attachment")
        is_superseded = original and (original.is_marked_superseded or superseded_by(record))
        if is_hidden(record) and not is_superseded:
            return Step("withhold", reason="hidden")
        step = _new_step(record, original, tree)
        if original and (tree, original.name.casefold()) not in self._taken_names:
            if is_copy or FILE_NAME.fullmatch(f"{original.name}.md"):
                self._keep_name(step, original, is_copy)
        elif original:
            self.moved.add(record.id)
        if original and is_hidden(record) and not original.is_marked_superseded:
            successor = superseded_by(record)
            if successor != record.id:
                self._by_successor.setdefault(successor, []).append((record.id, step))
        return step

    def _keep_name(self, step: Step, original: Document, is_copy: bool) -> None:
        """Give a record that came from pmem the name that it had."""
        self._taken_names.add((step.tree, original.name.casefold()))
        step.name = original.name
        if original.epoch is not None:
            self._next_epoch.setdefault(original.epoch, original.epoch + 1)
        if is_copy:
            step.action = "copy"
            step.folder = original.folder if original.folder in SIZE_LIMITS else step.folder

    def _tree(self, original: Document | None) -> str:
        tree = tree_of(original.path) if original and "/" in original.path else "kb/"
        is_usual = tree in ("", "kb/") or self.own_tree == ""
        return self.own_tree if self.own_tree is not None and is_usual else tree

    def _stored_entry(self, record: Record, original: Document | None, tree: str) -> Entry | None:
        """The file that stands for this record in the destination, if there is one."""
        if self.existing is None:
            return None
        if (entry := self.existing.by_id.get(record.id)) and entry.is_carried:
            return entry
        if original and (entry := self.existing.find(original.name, f"{tree}short/")):
            stored = entry.load()
            if original.header:
                is_same = stored.header == original.header
            else:
                is_same = stored.body == original.body
            if is_same and tree_of(entry.file.path) == tree:
                return entry
        return None

    def _update(
        self, record: Record, entry: Entry, original: Document | None, is_copy: bool
    ) -> Step:
        """The step for a record of which the destination has a version."""
        stored = entry.load()
        if entry.is_carried:
            is_same = _carries(stored, record)
        else:
            is_same = is_copy and stored.body == record.fact_text
        step = _new_step(record, original, tree_of(entry.file.path))
        step.replaces, step.epoch = stored.name, max(step.epoch, (entry.epoch or 0) + 1)
        if is_same and entry.is_superseded and not is_hidden(record):
            return Step("withhold", reason="superseded in the destination")
        if is_same:
            return Step("keep", name=stored.name)
        if is_hidden(record):
            if entry.is_superseded:
                return Step("withhold", reason="hidden")
            step.action, step.folder, step.name = "withdraw", "short", f"{PREFIX}.ACTION."
        return step

    def _withhold_uncorrected(self, ids: list[str]) -> None:
        """Withhold superseded records whose successor is not written: they would look live."""
        waiting = {name for group in self._by_successor.values() for name, _ in group}
        written = [
            name
            for name, step in zip(ids, self.steps, strict=True)
            if name in self._by_successor and name not in waiting
            if step.action in _PRESENT
        ]
        while written:
            written += [name for name, _ in self._by_successor.pop(written.pop(), ())]
        for group in self._by_successor.values():
            for _, step in group:
                step.action, step.reason = "withhold", "hidden"

    def _free_epoch(self, wanted: int) -> int:
        passed = []
        while wanted in self._next_epoch:
            passed.append(wanted)
            wanted = self._next_epoch[wanted]
        self._next_epoch.update(dict.fromkeys([*passed, wanted], wanted + 1))
        return wanted


def _new_step(record: Record, original: Document | None, tree: str) -> Step:
    """A step whose name still lacks its epoch."""
    # Indentation and edges make a file longer than its record.
    links = record.pack.get("links", [])
    size = len(canonical(record)) + 300 * len(links) + 4096
    folder = "short" if size <= SIZE_LIMITS["short"] else "long"
    kind = record.pack.get("kind", "").upper()
    if kind in _KEYS["long"] or (original and "/long/" in f"/{original.path}"):
        folder = "long"
    named = FILE_NAME.fullmatch(f"{original.name}.md") if original else None
    key = kind if kind in _KEYS[folder] else _KEYS[folder][0]
    stem = f"{named['prefix']}.{named['key']}." if named else f"{PREFIX}.{key}."
    made = parse_instant(record.created_at) or parse_instant(record.updated_at)
    epoch = min(max(int(made.timestamp()), 1), LAST_EPOCH // 2) if made else 1
    return Step("compose", tree, folder, stem, epoch)


def _carries(document: Document, record: Record) -> bool:
    try:
        return fingerprint_of(carried_record(document, False)) == fingerprint_of(record)
    except InvalidRecord:
        return False
