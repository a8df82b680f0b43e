"""Patterns in the syntax of .gitignore, and ignore files as git applies them."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from ..errors import UsageError

IGNORE_FILES = (".gitignore", ".hotmemignore")
# pathspec lacks these.
_CLASSES = {"alpha": "a-zA-Z", "alnum": "a-zA-Z0-9", "digit": "0-9", "lower": "a-z", "upper": "A-Z"}
Matcher = Callable[[str], bool]


def matcher(patterns: Sequence[str]) -> Matcher:
    """A test of relative paths. That of a folder ends in a slash."""
    if not patterns:
        return lambda path: False
    from pathspec import GitIgnoreSpec

    lines = [patterns] if isinstance(patterns, str) else patterns
    try:
        return GitIgnoreSpec.from_lines(normalize("NFC", line) for line in lines).match_file
    except ValueError as error:
        raise UsageError(f"bad pattern in an option: {error}") from None


class _Pattern(NamedTuple):
    is_ours: bool
    folder: str  # That of the file which has it.
    line: str
    literal: str  # A part that any path must have to match, which most have not.


class Ignores:
    """The ignore files that apply in one folder. Paths are relative to the folder being read."""

    def __init__(
        self, above: str = "", patterns: Sequence[_Pattern] = (), folds_case: bool = False
    ) -> None:
        self._above = above  # The way down to the folder being read.
        self._patterns = patterns  # The last one that matches decides.
        self._folds_case = folds_case

    @classmethod
    def above(cls, root: Path) -> "Ignores":
        """Those of the parents up to the repository's top, unless they ignore `root` itself."""
        chain = [real := Path(os.path.realpath(root)), *real.parents]
        tops = (count for count, one in enumerate(chain, 1) if os.path.lexists(one / ".git"))
        top, *below = reversed(chain[: next(tops, None)])
        found, way, parent = cls().with_repository("", top / ".git"), "", top
        for folder in below:
            found = found.with_files(way, (parent / name for name in IGNORE_FILES))
            way, parent = f"{way}{normalize('NFC', folder.name)}/", folder
            if found.match(way):
                return cls(folds_case=found._folds_case)
        return cls(way, found._patterns, found._folds_case)

    def with_repository(self, folder: str, git: Path) -> "Ignores":
        """With `info/exclude`, and with `core.ignoreCase`, which git sets on macOS and Windows."""
        git = _common_folder(git)
        config = (git / "config").read_bytes() if os.path.isfile(git / "config") else b""
        folds_case = self._folds_case or b"ignorecase=true" in config.lower().replace(b" ", b"")
        own = Ignores(self._above, self._patterns, folds_case)
        return own.with_files(folder, [git / "info" / "exclude"])

    def with_files(self, folder: str, files: Iterable[Path]) -> "Ignores":
        added = [
            _Pattern(
                file.name == IGNORE_FILES[1],
                self._above + folder,
                line,
                _literal(line.lstrip("!")).lower(),
            )
            for file in files
            for line in _lines(file)
        ]
        # Our own files come last, so that no .gitignore can undo them.
        patterns = sorted([*self._patterns, *added], key=attrgetter("is_ours")) if added else ()
        return Ignores(self._above, patterns, self._folds_case) if added else self

    def match(self, path: str) -> bool:
        """A pattern must match the path itself, and not just a folder above it."""
        if not self._patterns:
            return False
        path = self._above + path
        lowered = path.lower()
        for _, folder, line, literal in reversed(self._patterns):
            if literal not in lowered or (line[-1] == "/" and path[-1] != "/"):
                continue
            pattern, own = line.removeprefix("!"), path[len(folder) :]
            if self._folds_case:
                pattern, own = pattern.lower(), own.lower()
            names, is_anchored = own.rstrip("/").split("/"), "/" in pattern.rstrip("/")
            if _fits(pattern.strip("/").split("/"), names if is_anchored else names[-1:]):
                return line[0] != "!"
        return False


def _fits(parts: list[str], names: list[str]) -> bool:
    """A name at a time, since pathspec also takes the match of a folder for one of all below it."""
    reached = {0}  # How many of the names the parts so far can stand for.
    for number, part in enumerate(parts, 1):
        if part == "**":
            reached = set(range(min(reached) + (number == len(parts)), len(names) + 1))
        else:
            reached = {n + 1 for n in reached if n < len(names) and _fits_name(part, names[n])}
        if not reached:
            return False
    return len(names) in reached


def _fits_name(part: str, name: str) -> bool:
    return _literal(part) in name and _name_matcher(part)(name)


@lru_cache(maxsize=4096)
def _name_matcher(part: str) -> Matcher:
    if _literal(part) == part:
        return part.__eq__
    for name, members in _CLASSES.items():
        part = part.replace(f"[:{name}:]", members)
    try:
        return matcher([f"/{part}"])
    except UsageError:
        return lambda name: False  # Git passes over a bad pattern too.


def _lines(file: Path) -> Iterator[str]:
    if not os.path.isfile(file):
        return
    text = normalize("NFC", file.read_text("utf-8-sig", "surrogateescape"))
    if "\0" in text:  # Git would silently ignore nothing.
        raise UsageError(f"{file} is not UTF-8; save it so")
    for line in text.split("\n"):
        line = re.sub(r"(?<!\\) +$", "", line)
        if line.strip("!/") and line[0] != "#":
            yield line


@lru_cache(maxsize=4096)
def _literal(pattern: str) -> str:
    return max(re.split(r"\[.*\]|[*?\\/]", pattern), key=len)


def _common_folder(git: Path) -> Path:
    """In a worktree or a submodule, `.git` is a file that says where that is."""
    if os.path.isfile(git):
        git = git.parent / os.fsdecode(git.read_bytes()).removeprefix("gitdir:").strip()
    if os.path.isfile(git / "commondir"):
        git = git / os.fsdecode((git / "commondir").read_bytes()).strip()
    return git
