"""How `restore` and `sync` write the memory files of Hermes and OpenClaw."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from hotmem_pack.layout import is_plain_path
from hotmem_pack.record import Record, to_json

from ..markdown.writing.in_place import PageLayout
from .detection import HERMES_FILES, folder_name, is_openclaw_state, is_workspace, names_in
from .hermes_entries import SEPARATOR, entries, joined
from .homes import hermes_lock, mark, replace_file
from .openclaw_layout import LEDGER, PERSONA_FILES, WORKSPACE, is_memory, read_ledger

_MEMORIES = "memories/"


class HermesLayout(PageLayout):
    """A home, or its `memories`. Keys are the paths in a home."""

    def __init__(self, format: str, root: Path, include: Sequence[str]) -> None:
        self.format, self.root, names = format, root, names_in(root)
        is_inner = folder_name(root) == _MEMORIES[:-1] or not names.isdisjoint(HERMES_FILES)
        self._folder = "" if is_inner and _MEMORIES[:-1] not in names else _MEMORIES

    def takes(self, path: str) -> bool:
        return any(path == self._folder + name for name in HERMES_FILES)

    def as_private(self, path: str, content: bytes) -> bytes | None:
        return content

    def separator(self, path: str) -> str:
        return SEPARATOR

    def without(self, content: bytes, records: Sequence[Record]) -> bytes | None:
        if any(record.memory_type == "file" for record in records):
            return None
        gone, present = {record.fact_text for record in records}, entries(content.decode())
        kept = [entry for entry in present if entry not in gone]
        return content if kept == present else joined(kept).encode() or None

    @contextmanager
    def writing(self, paths: Sequence[str]) -> Iterator[None]:
        with ExitStack() as locks:
            for path in sorted(set(paths)):
                locks.enter_context(hermes_lock(self.root / path))
            yield

    def shared_name(self, namespace: str) -> str:
        return _name_of_home(self.root, namespace) if namespace == _MEMORIES[:-1] else namespace

    def key_of(self, path: str) -> str:
        return _MEMORIES + path.removeprefix(self._folder)

    def path_of(self, key: str, *, anywhere: bool = False) -> str | None:
        return self._folder + key.removeprefix(_MEMORIES) if key.startswith(_MEMORIES) else None


class OpenClawLayout(PageLayout):
    """A state folder, or a workspace. Keys are the paths in a workspace."""

    def __init__(self, format: str, root: Path, include: Sequence[str]) -> None:
        self.format, self.root = format, root
        self._prefix = WORKSPACE if is_openclaw_state(root) else ""
        self._asked_for = set(PERSONA_FILES).intersection(include)

    def takes(self, path: str) -> bool:
        inner = self.key_of(path)
        is_wanted = bool(is_memory(inner)) or inner in self._asked_for
        is_plain = is_plain_path(path) and "/node_modules/" not in path
        return path.startswith(self._prefix) and is_wanted and is_plain

    @contextmanager
    def writing(self, paths: Sequence[str]) -> Iterator[None]:
        if paths:
            self._count_as_edited(set(map(self.key_of, paths)))
            if not (self._prefix or is_workspace(self.root)):
                mark(self.root, self.format, "home")
        yield

    def _count_as_edited(self, paths: set[str]) -> None:
        """A page that the ledger vouches for is not private, but it may be where it comes from."""
        ledger = read_ledger(workspace := self.root / self._prefix)
        entries = [entry for entry in ledger.values() if not paths.isdisjoint(entry.files)]
        for entry in entries:
            entry.files |= dict.fromkeys(paths.intersection(entry.files), "")
        if entries:
            replace_file(workspace / LEDGER, to_json(ledger))

    def shared_name(self, namespace: str) -> str:
        parent = Path(os.path.abspath(self.root)).parent
        is_default = namespace == WORKSPACE[:-1] and is_openclaw_state(parent)
        return _name_of_home(self.root, namespace) if is_default else namespace

    def key_of(self, path: str) -> str:
        return path.removeprefix(self._prefix)

    def path_of(self, key: str, *, anywhere: bool = False) -> str | None:
        return self._prefix + key


def _name_of_home(folder: Path, namespace: str) -> str:
    """That of the folder above, which has the same files, unless the user chose the namespace."""
    path = Path(os.path.abspath(folder))
    return path.parent.name or namespace if path.name == namespace else namespace
