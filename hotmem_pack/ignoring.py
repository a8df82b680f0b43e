"""Patterns in the syntax of .gitignore, and ignore files as git applies them."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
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
        # A path can match only if it has a pattern's literal part, so most need no pathspec.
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
        if not self._literals:
            return False
        path = self._above + path
        return any(map(path.__contains__, self._literals)) and self._match(path)

    @cached_property
    def _match(self) -> Matcher:
        """As in git, the last pattern decides that matches the path itself, not a folder above."""
        from pathspec import GitIgnoreSpec

        rules = []
        for folder, line in reversed(self._patterns):
            pattern = line.removeprefix("!")
            is_anchored = "/" in pattern.rstrip("/")
            # No pattern is then taken for a comment or a negation, or matches by an outer folder.
            rooted = "/" + pattern.strip("/")
            try:
                matches = GitIgnoreSpec.from_lines([rooted]).match_file
            except ValueError:
                continue  # Git passes over it too.
            rules.append((folder, is_anchored, pattern[-1] == "/", line[0] != "!", rooted, matches))

        def match(path: str) -> bool:
            for folder, is_anchored, is_for_folders, ignores, rooted, matches in rules:
                own = path[len(folder) :].removesuffix("/")
                own = own if is_anchored else own.rpartition("/")[2]
                if (is_for_folders and path[-1] != "/") or not matches(own):
                    continue
                parent = own.rpartition("/")[0]
                if not (parent and matches(parent)) or _matches_at_any_depth(rooted, own, matches):
                    return ignores
            return False

        return match


def _matches_at_any_depth(pattern: str, path: str, matches: Matcher) -> bool:
    """Whether a pattern that matches a folder above the path also matches the path itself."""
    if pattern.endswith("/**"):
        return True
    last = pattern.rpartition("/")[2]
    return "**" in pattern and matcher([f"/{last}"])(path.rpartition("/")[2])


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


def _literal(pattern: str) -> str:
    return max(re.split(r"\[.*\]|[*?\\/]", pattern), key=len)


def _excludes(git: Path) -> Iterator[Path]:
    """`info/exclude`. In a worktree or a submodule, `.git` is a file that says where that is."""
    if os.path.isfile(git):
        git = git.parent / os.fsdecode(git.read_bytes()).removeprefix("gitdir:").strip()
    if os.path.isfile(git / "commondir"):
        git = git / os.fsdecode((git / "commondir").read_bytes()).strip()
    yield git / "info" / "exclude"
