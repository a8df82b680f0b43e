"""Where the projects lie that Claude Code has folders for. Their names cannot be reversed."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from unicodedata import normalize

import msgspec

from hotmem_pack.errors import InvalidRecord
from hotmem_pack.source import read_json

from .coding_layout import CLAUDE
from .coding_projects import MAX_KEY_CHARS, claude_key, project_root
from .detection import names_in

_TRANSCRIPTS = 3
_TRANSCRIPT_BYTES = 1 << 16
_cwd = re.compile(rb'"cwd":\s*("(?:[^"\\]|\\.)++")').search


class _State(msgspec.Struct):
    projects: dict[str, msgspec.Raw] = {}


class ClaudePaths:
    def __init__(self, home: Path) -> None:
        self._home, self._subfolders = home, cache(_subfolders)

    def listed(self) -> Iterator[str]:
        """The root of each project that the program's own state names."""
        for folder in (self._home.parent, self._home):
            with suppress(OSError, InvalidRecord):
                paths = read_json((folder / ".claude.json").read_bytes(), _State).projects
                yield from filter(None, map(_root_of, paths))

    def find(self, key: str) -> str:
        """From a transcript, or else the only folder on this machine that has this key."""
        transcripts = (n for n in names_in(self._home / "projects" / key) if n.endswith(".jsonl"))
        for name in sorted(transcripts)[:_TRANSCRIPTS]:
            with suppress(OSError, InvalidRecord):
                with (self._home / "projects" / key / name).open("rb") as file:
                    found = _cwd(file.read(_TRANSCRIPT_BYTES))
                if found and claude_key(root := _root_of(read_json(found[1], str))) == key:
                    return root
        top = f"{key[0]}:\\" if os.name == "nt" else "/"
        roots = {root for root in map(_root_of, self._below(top, key)) if claude_key(root) == key}
        return roots.pop() if len(roots) == 1 else ""

    def _below(self, folder: str, key: str) -> Iterator[str]:
        for path, own in self._subfolders(folder):
            if own == key:
                yield path
            elif f"{key}-"[:MAX_KEY_CHARS].startswith(f"{own}-"[:MAX_KEY_CHARS]):
                yield from () if os.path.islink(path) else self._below(path, key)


def _subfolders(folder: str) -> list[tuple[str, str]]:
    """Each entry with its key. One that is a file turns out to have no entries."""
    paths = (os.path.join(folder, name) for name in names_in(Path(folder)))
    return [(path, claude_key(normalize("NFC", path))) for path in paths]


def _root_of(path: str) -> str:
    return project_root(CLAUDE, Path(path)) if os.path.isabs(path) and os.path.isdir(path) else ""
