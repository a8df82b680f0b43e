"""Patterns in the syntax of .gitignore, and ignore files as git applies them."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from unicodedata import normalize

from .errors import UsageError

IGNORE_FILES = (".gitignore", ".hotmemignore")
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


class Ignores:
    """The ignore files that apply in one folder. Paths are relative to the folder being read."""

    def __init__(self, above: str = "", patterns: Sequence[tuple[str, str]] = ()) -> None:
        self._above = above  # The way down to the folder being read.
        self._patterns = patterns  # Each after the folder whose file has it.
        # A path can match only if it has a pattern's literal part, and most have none.
        self._literals = {_literal(line) for _, line in patterns if line[0] != "!"}

    @classmethod
    def above(cls, root: Path) -> "Ignores":
        """Those of the parents up to the repository's top, unless they ignore `root` itself."""
        chain = [real := Path(os.path.realpath(root)), *real.parents]
        tops = (count for count, one in enumerate(chain, 1) if os.path.lexists(one / ".git"))
        top, *below = reversed(chain[: next(tops, None)])
        found, way, parent = cls().with_files("", _excludes(top / ".git")), "", top
        for folder in below:
            found = found.with_files(way, (parent / name for name in IGNORE_FILES))
            way, parent = f"{way}{normalize('NFC', folder.name)}/", folder
            if found.match(way):
                return cls()
        return cls(way, found._patterns)

    def with_files(self, folder: str, files: Iterable[Path]) -> "Ignores":
        added = [(self._above + folder, line) for file in files for line in _lines(file)]
        return Ignores(self._above, [*self._patterns, *added]) if added else self

    def match(self, path: str) -> bool:
        """The last pattern decides that matches the path itself, and not just a folder above it."""
        if not self._literals:
            return False
        path = self._above + path
        if not any(map(path.__contains__, self._literals)):
            return False
        for folder, line in reversed(self._patterns):
            pattern, names = line.removeprefix("!"), path[len(folder) :].rstrip("/").split("/")
            if pattern[-1] == "/" and path[-1] != "/":
                continue
            is_anchored = "/" in pattern.rstrip("/")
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
    try:
        return matcher([f"/{part}"])
    except UsageError:
        return lambda name: False  # Git passes over a bad pattern too.


def _lines(file: Path) -> Iterator[str]:
    if not os.path.isfile(file):
        return
    try:
        text = normalize("NFC", file.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8; save it so") from None
    for line in text.split("\n"):
        line = re.sub(r"(?<!\\) +$", "", line)
        if line.strip("!/") and line[0] != "#":
            yield line


@lru_cache(maxsize=4096)
def _literal(pattern: str) -> str:
    return max(re.split(r"\[.*\]|[*?\\/]", pattern), key=len)


def _excludes(git: Path) -> Iterator[Path]:
    """`info/exclude`. In a worktree or a submodule, `.git` is a file that says where that is."""
    if os.path.isfile(git):
        git = git.parent / os.fsdecode(git.read_bytes()).removeprefix("gitdir:").strip()
    if os.path.isfile(git / "commondir"):
        git = git / os.fsdecode((git / "commondir").read_bytes()).strip()
    yield git / "info" / "exclude"
