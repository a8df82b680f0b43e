"""Who may see each file of a bundle, so that no shared file reveals a private page."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from hotmem_pack.lifecycle import narrowest
from hotmem_pack.record import AUDIENCES, Audience

from .layout import CONTEXT_RULE, HISTORY, is_page, is_summary, stem_of
from .mentions import Names

_breaks = re.compile(r"[\W_]").finditer


@dataclass(slots=True)
class FileInfo:
    """What a file and its sidecar state."""

    audience: Audience | None
    names: tuple[str, ...]  # Its titles and ids.
    is_carried: bool  # Whether it carries an exported record, whose label holds in any folder.


class Audiences:
    """With `has_unread`, part of the bundle was not read, and may be private."""

    def __init__(self, files: Mapping[str, FileInfo], has_unread: bool) -> None:
        self.files = files
        self._pages = {stem_of(path): path for path in files if is_page(path)}
        self.by_path: dict[str, Audience] = {
            path: self._stated(path, info)
            for path, info in files.items()
            if not self._follows_bundle(path, info)
        }
        self._restricted_names = {level: self._names_only_in(level) for level in AUDIENCES[:2]}
        strictest = "private" if has_unread else narrowest(*set(self.by_path.values())) or "private"
        for path in files.keys() - self.by_path.keys():
            self.by_path[path] = narrowest(strictest, files[path].audience) or strictest

    @staticmethod
    def _follows_bundle(path: str, info: FileInfo) -> bool:
        """Whether the file takes the narrowest audience in the bundle."""
        if info.is_carried or path.startswith(HISTORY):
            return False
        return is_summary(path) or (path == CONTEXT_RULE and not info.audience)

    def _stated(self, path: str, info: FileInfo) -> Audience:
        # A revision needs a label of its own: its page may have been private back then.
        audience = info.audience or "private"
        if path.startswith(HISTORY) and not info.is_carried:
            pages = [self.files[page].audience or "private" for page in self.pages_revised(path)]
            return narrowest(audience, *pages or ["private"]) or audience
        return audience

    def pages_revised(self, path: str) -> list[str]:
        """The pages that a path in the history may belong to, the likeliest last."""
        inner = path.removeprefix(HISTORY)
        # As `care/pruning/3.md` or `care/pruning.r3.md`, perhaps in a folder for the revision.
        starts = (
            rest[: end.start()]
            for rest in (inner.partition("/")[2], inner)
            for end in _breaks(rest)
        )
        return [self._pages[start] for start in starts if start in self._pages]

    def _names_only_in(self, level: Audience) -> Names:
        wider = AUDIENCES[AUDIENCES.index(level) + 1 :]
        own = [path for path, audience in self.by_path.items() if audience == level]
        others = [path for path, audience in self.by_path.items() if audience in wider]
        if not (own and others):
            return Names(())
        names = {name for path in own for name in self._names(path)}
        return Names(names.difference(name for path in others for name in self._names(path)))

    def _names(self, path: str) -> Iterator[str]:
        stem = stem_of(posixpath.basename(path))
        yield from (path, stem_of(path))
        yield from (name for name in self.files[path].names if name != stem)
        if not path.startswith(HISTORY):  # There a name is often just a number.
            yield stem

    def narrowed_for(self, text: str, audience: Audience) -> Audience:
        """`audience`, or a narrower one if the text names a page that only that one may see."""
        for level in AUDIENCES[: AUDIENCES.index(audience)]:
            if self._restricted_names[level].occur_in(text):
                return level
        return audience
