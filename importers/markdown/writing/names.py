"""File names that are safe on Linux, macOS and Windows, and never collide."""

import os
import posixpath
import re
from collections.abc import Iterable
from unicodedata import normalize

from .. import MARKDOWN_SUFFIXES

_ILLEGAL = re.compile(r'[\x00-\x1f\x7f<>:"\\|?*]')
_is_device = re.compile(r"(con|prn|aux|nul|com[0-9¹²³]|lpt[0-9¹²³]) *(\.|$)", re.IGNORECASE).match
_NOT_IN_LINK = re.compile(r"[\s%#?()<>\[\]&`|]")
_MAX_NAME_BYTES = 180
_MAX_FOLDER_BYTES = 500


class Names:
    """Hands out relative paths, each as close to the wanted one as is safe.

    `reserved` names are never given to a file, in any folder.
    """

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._reserved = {_folded(name) for name in reserved}
        self._taken: set[str] = set()
        self._folders: dict[tuple[str, str], str] = {}
        self._next: dict[str, int] = {}

    def claim(self, wanted: str) -> str:
        *parents, name = [part for part in wanted.split("/") if part.strip(".")] or ["untitled"]
        folder = ""
        for part in parents:
            if len(folder.encode()) > _MAX_FOLDER_BYTES:
                break
            if (folder, part) not in self._folders:
                self._folders[folder, part] = self._free(folder, portable(part), "") + "/"
            folder = self._folders[folder, part]
        return self._free(folder, *posixpath.splitext(portable(name)))

    def claim_beside(self, path: str, suffix: str) -> str:
        """A name in the folder of a claimed path: that of the path, with a suffix added."""
        folder, slash, name = path.rpartition("/")
        return self._free(folder + slash, name, suffix)

    def _free(self, folder: str, stem: str, suffix: str) -> str:
        name = stem + suffix
        key = _folded(folder + name)
        while _folded(folder + name) in self._taken or _folded(name) in self._reserved:
            self._next[key] = self._next.get(key, 1) + 1
            name = f"{stem}-{self._next[key]}{suffix}"
        self._taken.add(_folded(folder + name))
        return folder + name


def _folded(name: str) -> str:
    return name.lower() if name.isascii() else normalize("NFD", name.upper().casefold())


def portable(name: str) -> str:
    """One part of a path that every system allows, and that a reader does not leave out."""
    name = _ILLEGAL.sub("-", normalize("NFC", name)).rstrip(". ").lstrip() or "untitled"
    if len(name.encode()) > _MAX_NAME_BYTES:
        suffix = posixpath.splitext(name)[1][:12]
        stem = name.encode()[: _MAX_NAME_BYTES - len(suffix.encode())].decode(errors="ignore")
        name = (stem + suffix).rstrip(". ") or "untitled"
    if name.startswith("."):
        return f"_{name}" if name.lower() in MARKDOWN_SUFFIXES else f"_{name[1:]}"
    return f"_{name}" if _is_device(name) or name == "node_modules" else name


def slug(text: str) -> str:
    """A short file name, without a suffix, for a title."""
    words = re.findall(r"[^\W_]+", normalize("NFC", text[:300]).lower())
    return "-".join(words)[:60].rstrip("-") or "untitled"


def stays_inside(path: str) -> bool:
    """Whether a record's own path may be written as it is below a destination."""
    # A backslash or a drive is part of a name on POSIX, and a way out on Windows.
    if os.path.splitdrive(path)[0] or (os.sep != "/" and os.sep in path):
        return False
    for part in path.split("/"):
        if part in ("", ".", "..") or part.lower().rstrip(". ") == ".git":
            return False
        if len(part.encode()) > 255:
            return False
    return len(path) < 1000 and "\0" not in path


def link_to(path: str, folder: str) -> str:
    """The destination of a Markdown link from a page in `folder` to `path`."""
    here, there = folder.split("/") if folder else [], path.split("/")
    while here and len(there) > 1 and here[0] == there[0]:
        del here[0], there[0]
    return quoted("../" * len(here) + "/".join(there))


def quoted(path: str) -> str:
    return _NOT_IN_LINK.sub(lambda match: "".join(f"%{b:02X}" for b in match[0].encode()), path)
