"""Finding the files that a text refers to, in any syntax: Markdown, HTML, YAML, JSON or prose."""

import html
import posixpath
import re
from collections.abc import Iterable, Iterator
from unicodedata import normalize
from urllib.parse import unquote

_MAX_PATH_CHARS = 1000
_folders_reversed = re.compile(r"""[^\s"'()<>\[\]|=`,;]*""").match


class FileNames:
    """The files of one folder tree, by their relative paths."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = set(paths)
        self._by_name: dict[str, list[str]] = {}
        for path in self._paths:
            self._by_name.setdefault(posixpath.basename(path), []).append(path)
        self._may_look_escaped = any(re.search(r"%\w\w|&#?\w+;|\\", path) for path in self._paths)
        self._lengths = sorted(set(map(len, self._by_name)), reverse=True)
        endings = {posixpath.splitext(name)[1] or name for name in self._by_name if name}
        choice = "|".join(map(re.escape, sorted(endings, key=len, reverse=True))) or "(?!)"
        self._ends = re.compile(rf"(?:{choice})(?![\w-]|\.\w)").finditer

    def referred_to(self, text: str, own_path: str) -> set[str]:
        """The files that the text of the file at `own_path` names. Doubt names none."""
        plain = normalize("NFC", html.unescape(unquote(text)))
        plain = re.sub(r"\\([_/()\[\] ])", r"\1", plain).replace("\\", "/")
        folder = posixpath.dirname(own_path)
        spellings = {text, plain} if self._may_look_escaped else {plain}
        return {path for one in spellings for path in self._found(one, folder)}

    def _found(self, text: str, folder: str) -> Iterator[str]:
        for match in self._ends(text):
            end = match.end()
            for start in (end - length for length in self._lengths if length <= end):
                if (name := text[start:end]) in self._by_name and _starts_name(text, start, name):
                    before = text[max(0, start - _MAX_PATH_CHARS) : start]
                    yield from self._meant(name, before, folder)
                    break

    def _meant(self, name: str, before: str, folder: str) -> list[str]:
        run = _folders_reversed(before[::-1]) if before.endswith("/") else None
        written = (run[0][::-1] if run else "") + name
        if "://" in written:
            return []
        for base in (folder, ""):
            if (
                path := posixpath.normpath(posixpath.join(base, written)).lstrip("/")
            ) in self._paths:
                return [path]
        # As Obsidian has it, the end of a path will do. It is also all that is left of a path
        # that has a space.
        ending = written.lstrip("./") if run else written
        fits = [p for p in self._by_name[name] if re.search(rf"(^|[/ ]){re.escape(ending)}$", p)]
        return fits if len(fits) == 1 else []


def _starts_name(text: str, start: int, name: str) -> bool:
    before = text[start - 1] if start else " "
    if "." not in name:
        return before in "/(\"'[="  # Such a name is also an ordinary word.
    return not (before.isalnum() or before in "_-.")
