"""Which file a link leads to. A look-up is no slower in a folder with many files."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import filterfalse
from unicodedata import normalize
from urllib.parse import unquote

from msgspec import Struct, field

from .. import folders_of, is_markdown, upwards

_FOLDER_PAGES = ("index.md", "index.mdx", "_index.md", "README.md")
_MAX_LOOSE_PARTS = 16
_PUNCTUATION = re.compile(r"[^\w/]+")


class Candidates:
    """The files that one name could mean."""

    __slots__ = ("_nearest", "paths")

    def __init__(self, paths: list[str]) -> None:
        self.paths = paths
        self._nearest: dict[str, tuple[str, bool]] = {}

    def nearest(self, folder: str) -> tuple[str, bool]:
        """The one closest to a folder, and whether another is as close."""
        if len(self.paths) == 1:
            return self.paths[0], False
        if not self._nearest:
            for path in sorted(self.paths, key=lambda path: (path.count("/"), path)):
                for above in upwards(posixpath.dirname(path)):
                    first = self._nearest.setdefault(above, (path, False))[0]
                    if first != path and posixpath.dirname(first) != above:
                        self._nearest[above] = first, True
        return next(self._nearest[above] for above in upwards(folder) if above in self._nearest)


class _Endings:
    """The paths by each ending of their stems: `a/b.md` is under `a/b` and `b`."""

    def __init__(
        self, paths: Collection[str], stems: list[str], spell: Callable[[str], str]
    ) -> None:
        self._spell = spell
        self.by_last_part: dict[str, list[str]] = {}
        # Most links give only the last part, so the longer endings wait until they are asked for.
        self._longer: dict[str, dict[str, list[str]]] = {}
        names = spell("/".join([stem.rpartition("/")[2] for stem in stems])).split("/")
        for path, name in zip(paths, names, strict=False):
            self.by_last_part.setdefault(name, []).append(path)

    def get(self, ending: str) -> list[str] | None:
        if "/" not in ending:
            return self.by_last_part.get(ending) if ending else None
        if (name := ending.rpartition("/")[2]) not in self._longer:
            endings = self._longer[name] = dict[str, list[str]]()
            for path in self.by_last_part.get(name, ()):
                own = self._spell(_stem(path))
                while "/" in own:
                    endings.setdefault(own, []).append(path)
                    own = own.partition("/")[2]
        return self._longer[name].get(ending)


class Resolver(Struct, dict=True):
    paths: Collection[str]
    root_name: str
    is_source: Callable[[str], bool]
    # Gives each page's path, aliases and title. It is called only when needed.
    other_names: Callable[[], Iterable[tuple[str, list[str], str]]]
    # By the `id` of a list of paths, which is kept here so that no other list gets that id.
    _preferred: dict[tuple[int, bool], tuple[Candidates, list[str]]] = field(default_factory=dict)

    def by_path(self, target: str, folder: str, *, is_strict: bool = False) -> str | None:
        """The file of a Markdown link. "" for a folder that has no page of its own.

        If `is_strict`, a path starts at the page's folder or, with a slash, at the root.
        """
        if target[0] == "/" and target[1:] in self.paths:
            return target[1:]
        if (beside := f"{folder}/{target}") in self.paths:
            return beside
        if target in self.paths and not is_strict and f"{beside}.md" not in self.paths:
            return target
        bare = target.partition("#")[0].partition("?")[0]
        for spelling in dict.fromkeys((unquote(bare), bare, target)):
            spelling = normalize("NFC", spelling)
            own = posixpath.join(folder, spelling).lstrip("/")
            for place in [own] if is_strict else self._places(spelling, folder):
                if (found := self._at(posixpath.normpath(place))) is not None:
                    return found
        return None

    def _places(self, path: str, folder: str) -> Iterator[str]:
        """Where to look: in the page's folder, then in each folder from the root down to it."""
        if not path.startswith("/"):
            yield posixpath.join(folder, path)
        if not path.startswith(("./", "../")):
            for above in reversed(list(upwards(folder))):
                yield posixpath.join(above, path.lstrip("/"))
        if below_root := f"/{path}".partition(f"/{self.root_name}/")[2]:
            yield below_root

    def _at(self, path: str) -> str | None:
        for candidate in (path, f"{path}.md", f"{path}.mdx"):
            if candidate in self.paths:
                return candidate
        folder = "" if path == "." else path
        if folder not in self._folders:
            return None
        pages = (posixpath.join(folder, name) for name in _FOLDER_PAGES)
        return next((page for page in pages if page in self.paths), "")

    def by_name(self, name: str, *, prefer_source: bool = False) -> Candidates | None:
        """The files of a wikilink: by the first rule that finds any, and pages before sources."""
        name = normalize("NFC", name).strip("/")
        paths = self._exact.get(name) or self._exact.get(stem := _stem(name))
        if not paths:
            folded = stem.casefold()
            paths = (
                self._folded.get(folded)
                or self._aliases_and_titles.get(folded)
                or self._loosely(folded)
            )
        if not paths:
            return None
        if len(paths) == 1:
            return Candidates(paths)
        # Any number of spellings may lead to one long list, which is gone through once.
        key = id(paths), prefer_source
        if key not in self._preferred:
            preferred = [path for path in paths if self.is_source(path) == prefer_source]
            self._preferred[key] = Candidates(preferred or paths), paths
        return self._preferred[key][0]

    def has_name(self, name: str) -> bool:
        return bool(self._exact.get(name))

    def by_ending(self, path: str, *, prefer_source: bool = False) -> Candidates | None:
        """Like `by_name`, but only for files whose paths end so, ignoring case."""
        is_known = self._folded.get(_stem(normalize("NFC", path)).casefold())
        return self.by_name(path, prefer_source=prefer_source) if is_known else None

    def _loosely(self, name: str) -> list[str] | None:
        """By the last part alone, ignoring punctuation. The parts before it narrow the choice."""
        parts = _letters_only(name).split("/")[-_MAX_LOOSE_PARTS:]
        for start in range(len(parts)) if parts[-1] else ():
            if paths := self._loose.get("/".join(parts[start:])):
                if start and len(paths) <= 64:  # `en/oak` for `wiki-en/oak`, not `wiki-ru/oak`.
                    ending = "/".join(parts[start - 1 :])
                    return [p for p in paths if _letters_only(_stem(p)).endswith(ending)] or paths
                return paths
        return None

    @cached_property
    def _folders(self) -> set[str]:
        return folders_of(self.paths)

    @cached_property
    def _stems(self) -> list[str]:
        return list(map(_stem, self.paths))

    @cached_property
    def _exact(self) -> _Endings:
        return _Endings(self.paths, self._stems, str)

    @cached_property
    def _folded(self) -> _Endings:
        is_folded = (stems := "/".join(self._stems)) == stems.casefold()
        return self._exact if is_folded else _Endings(self.paths, self._stems, str.casefold)

    @cached_property
    def _loose(self) -> _Endings:
        endings = _Endings(self.paths, self._stems, _letters_only)
        # `[[map]]` for `map.canvas`, if nothing else has that name.
        for path in filterfalse(is_markdown, self.paths):
            name = _letters_only(posixpath.splitext(path)[0]).rpartition("/")[2]
            endings.by_last_part.setdefault(name, [path])
        return endings

    @cached_property
    def _aliases_and_titles(self) -> dict[str, list[str]]:
        by_alias: dict[str, list[str]] = {}
        by_title: dict[str, list[str]] = {}
        for path, aliases, title in self.other_names():
            for alias in {normalize("NFC", alias).casefold() for alias in aliases}:
                by_alias.setdefault(alias, []).append(path)
            if title:
                by_title.setdefault(normalize("NFC", title).casefold(), []).append(path)
        return by_title | by_alias


def _stem(path: str) -> str:
    return path.rpartition(".")[0] if is_markdown(path) else path


def _letters_only(path: str) -> str:
    return _PUNCTUATION.sub("", path.casefold().replace("_", ""))
