"""The audience of a file that has no label: it is private if only private pages show it."""

from contextlib import suppress
from functools import cached_property
from posixpath import splitext

from hotmem_pack.folders import File, FileNames
from hotmem_pack.lifecycle import audience_of
from hotmem_pack.record import Record

from .. import is_markdown
from ..syntax.pages import read_bytes


class AssetAudiences:
    """`note` every page before calling `is_private`. `ids` has each record's id by its path."""

    def __init__(self, ids: dict[str, str]) -> None:
        self._paths = {name: path for path, name in ids.items() if not is_markdown(path)}
        self._shown: set[str] = set()
        self._shown_privately: set[str] = set()
        self._shared_pages: list[File] = []

    def note(self, record: Record, file: File) -> None:
        # An index or a log lists files without showing them.
        if not self._paths or record.pack.get("role") in ("index", "log"):
            return
        links = (link for link in record.pack.get("links", ()) if link.get("id") in self._paths)
        linked = [(self._paths[link["id"] or ""], link.get("target", "")) for link in links]
        if audience_of(record) == "private":
            self._shown_privately |= dict(linked).keys() | self._named_in(file, exact=False)
        else:
            # `[[plans]]` may mean a page that is not written yet, and not `plans.txt`.
            self._shown |= {
                path for path, name in linked if splitext(path)[1].lower() in name.lower()
            }
            self._shared_pages.append(file)

    def is_private(self, path: str) -> bool:
        if path not in self._shown_privately or path in self._shown:
            return False
        # This is rare, so the text of shared pages is not searched until now.
        while self._shared_pages:
            self._shown |= self._named_in(self._shared_pages.pop(), exact=True)
        return path not in self._shown

    def _named_in(self, file: File, *, exact: bool) -> set[str]:
        with suppress(OSError):
            text = read_bytes(file).decode(errors="replace")
            return self._names.referred_to(text, file.path, exact=exact)
        return set()

    @cached_property
    def _names(self) -> FileNames:
        return FileNames(self._paths.values())
