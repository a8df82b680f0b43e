"""Finding the files that a text refers to, in any syntax: Markdown, HTML, YAML, JSON or prose."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from unicodedata import normalize
from urllib.parse import unquote

_MAX_PATH_CHARS = 1000
_folders_reversed = re.compile(r"""[^\s"'()<>\[\]{}|=`,;]*""").match


class FileNames:
    """The files of one folder tree, by their relative paths."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = set(paths)
        self._by_name: dict[str, list[str]] = {}
        for path in self._paths:
            self._by_name.setdefault(posixpath.basename(path), []).append(path)
        self._may_look_escaped = any(re.search(r"%\w\w|&#?\w+;|\\", path) for path in self._paths)
        self._by_ending: dict[str, list[str]] = {}
        self._lengths = sorted(set(map(len, self._by_name)), reverse=True)
        endings = {posixpath.splitext(name)[1] or name for name in self._by_name if name}
        choice = "|".join(map(re.escape, sorted(endings, key=len, reverse=True))) or "(?!)"
        self._ends = re.compile(rf"(?:{choice})(?![A-Za-z0-9-]|[._][A-Za-z0-9])").finditer

    def referred_to(self, text: str, own_path: str, *, exact: bool = False) -> set[str]:
        """The files that the text of the file at `own_path` names. An unclear name gives none.

        With `exact`, a path must lead to its file from that file's folder or from the root.
        """
        import html  # Its tables take a millisecond, which most commands can save.

        plain = normalize("NFC", html.unescape(unquote(text)))
        plain = re.sub(r"\\([_/()\[\] ])", r"\1", plain).replace("\\", "/")
        folder = posixpath.dirname(own_path)
        spellings = {text, plain} if self._may_look_escaped else {plain}
        return {path for one in spellings for path in self._found(one, folder, exact)}

    def _found(self, text: str, folder: str, exact: bool) -> Iterator[str]:
        for match in self._ends(text):
            end = match.end()
            for start in (end - length for length in self._lengths if length <= end):
                if (name := text[start:end]) in self._by_name and _starts_name(text, start, name):
                    before = text[max(0, start - _MAX_PATH_CHARS) : start]
                    yield from self._meant(name, before, folder, exact)
                    break

    def _meant(self, name: str, before: str, folder: str, exact: bool) -> list[str]:
        run = _folders_reversed(before[::-1]) if before.endswith("/") else None
        written = (run[0][::-1] if run else "") + name
        if "://" in written:
            return []
        for base in (folder, ""):
            path = posixpath.normpath(posixpath.join(base, written)).lstrip("/")
            if path in self._paths:
                return [path]
        # As Obsidian has it, the end of a path will do, though not a bare name in a sentence. The
        # end is also all that is left of a path that has a space.
        if exact or not (run or before.rstrip().endswith(tuple("\"'([=:`"))):
            return []
        if (ending := written.lstrip("./") if run else written) not in self._by_ending:
            fits = (
                p for p in self._by_name[name] if f"/{p}".endswith((f"/{ending}", f" {ending}"))
            )
            self._by_ending[ending] = list(islice(fits, 2))
        return self._by_ending[ending] if len(self._by_ending[ending]) == 1 else []


def _starts_name(text: str, start: int, name: str) -> bool:
    before = text[max(0, start - 2) : start].rjust(2)
    if "." not in name:
        return before[1] in "/(\"'[="  # Such a name is also an ordinary word.
    if before[1] == "_":
        return not before[0].isalnum()
    # Chinese and its neighbours put no space before a name.
    return before[1] >= "\u2e80" or not (before[1].isalnum() or before[1] in "-.")
