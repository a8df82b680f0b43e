"""The paths in a folder that may be written in place: those that a walk of it would take."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from unicodedata import normalize

from .credentials import is_credential
from .files import MAX_FOLDER_DEPTH
from .homes import is_home
from .ignoring import IGNORE_FILES, Ignores, matcher
from .signatures import ATTACHMENTS, DATABASE, MANIFEST, SWAP
from .staging import WORKSPACE_PREFIX

# With the spellings that macOS and Windows take for the same name.
_is_git = re.compile(r"(?i)(\.git|git~1)[. ]*(:.*)?").fullmatch
_UNSEEN = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_is_illegal = re.compile("[\0\ud800-\udfff" + r"\\:" * (os.name == "nt") + "]").search


def is_plain_path(path: str) -> bool:
    """Whether a reader could give a file this name. No file of git's, or of a staging folder."""
    parts = _UNSEEN.sub("", path).split("/")
    return (
        not _is_illegal(path)
        and normalize("NFC", path) == path
        and len(parts) <= MAX_FOLDER_DEPTH + 1
        and not any(
            part in ("", ".", "..") or _is_git(part) or part.startswith(WORKSPACE_PREFIX)
            for part in parts
        )
    )


class Writable:
    """`include` has the user's patterns, and `own` the format's, for dot-files that it reads."""

    def __init__(self, root: Path, include: Sequence[str], own: Sequence[str] = ()) -> None:
        self._root, self._is_included, self._is_own = root, matcher(include), matcher(own)
        self._folders: dict[str, Ignores | None] = {}

    def __call__(self, path: str) -> bool:
        if not is_plain_path(path):
            return False
        if self._is_included(path):
            return True
        name = path.rpartition("/")[2]
        if is_credential(name, b"") and not self._is_own(path):
            return False
        return self._takes(path.removesuffix(name), name)

    def is_home(self, folder: str = "") -> bool:
        place = os.path.abspath(self._root / folder)
        return is_home(os.path.basename(place), lambda name: os.path.lexists(f"{place}/{name}"))

    def _takes(self, folder: str, name: str) -> bool:
        """The name of a folder ends in a slash."""
        ignores, bare = self._ignores(folder), name.rstrip("/")
        is_unwanted = bare[0] == "." or bare == "node_modules"
        return not (
            ignores is None
            or (is_unwanted and not self._is_own(folder + name))
            or ignores.match(folder + name)
            or bare.startswith(DATABASE)
            or (bare in (ATTACHMENTS, MANIFEST, SWAP) and (self._root / folder / DATABASE).exists())
        )

    def _ignores(self, folder: str) -> Ignores | None:
        """The rules that apply in a folder. None if nothing in it is taken."""
        if folder not in self._folders:
            above = folder[: folder.rfind("/", 0, -1) + 1]
            place = self._root / folder
            if not folder:
                rules: Ignores | None = Ignores.above(self._root)
            elif not self._takes(above, folder.removeprefix(above)) or self.is_home(folder):
                rules = None
            elif (rules := self._ignores(above)) and os.path.lexists(place / ".git"):
                rules = rules.with_repository(folder, place / ".git")
            files = (place / name for name in IGNORE_FILES)
            self._folders[folder] = rules and rules.with_files(folder, files)
        return self._folders[folder]
