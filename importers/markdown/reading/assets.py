"""The audience of a file that has no label: it is private if only private pages show it."""

from contextlib import suppress
from functools import cached_property
from posixpath import splitext

from hotmem_pack.folders import File, FileNames
from hotmem_pack.lifecycle import audience_of
from hotmem_pack.record import Record

from .. import is_markdown
from ..syntax.pages import read_bytes
from .notes import Shown


class AssetAudiences:
    """`note` every page before calling `is_private`. `ids` has each record's id by its path."""

    def __init__(self, ids: dict[str, str]) -> None:
        self.paths = {name: path for path, name in ids.items() if not is_markdown(path)}
        self._shown: set[str] = set()
        self._shown_privately: set[str] = set()
        self._shared_pages: list[tuple[File, Shown]] = []

    def shown_by(self, record: Record) -> Shown | None:
        # An index or a log lists files without showing them.
        if record.pack.get("role") in ("index", "log"):
            return None
        links = record.pack.get("links", ()) if self.paths else ()
        links = [link for link in links if link.get("id") in self.paths]
        linked = [(self.paths[link["id"] or ""], link.get("target", "")) for link in links]
        if audience_of(record) == "private":
            return Shown(True, [path for path, _ in linked])
        # `[[plans]]` may mean a page that is not written yet, and not `plans.txt`.
        return Shown(False, [p for p, name in linked if splitext(p)[1].lower() in name.lower()])

    def note(self, file: File, shown: Shown | None) -> None:
        if not (self.paths and shown):
            return
        if shown.is_private:
            self._shown_privately.update(shown.linked, self._named_in(file, shown))
        else:
            self._shown.update(shown.linked)
            self._shared_pages.append((file, shown))

    def is_private(self, path: str) -> bool:
        if path not in self._shown_privately or path in self._shown:
            return False
        # This is rare, so the text of shared pages is not searched until now.
        while self._shared_pages:
            self._shown.update(self._named_in(*self._shared_pages.pop()))
        return path not in self._shown

    def _named_in(self, file: File, shown: Shown) -> list[str]:
        if shown.named is None:
            with suppress(OSError):
                text, exact = read_bytes(file).decode(errors="replace"), not shown.is_private
                shown.named = sorted(self._names.referred_to(text, file.path, exact=exact))
        return shown.named or []

    @cached_property
    def _names(self) -> FileNames:
        return FileNames(self.paths.values())
