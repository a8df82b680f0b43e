"""The index pages that an export makes. Unless someone edits one, it is not a record."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hotmem_pack.carry import checksum

from .. import INDEX_MARK
from .names import link_to

_MARK = re.compile(re.escape(INDEX_MARK) + r"\w+: (\w+), (\w+) -->")
_MARKUP = re.compile(r"([\\\[\]`<*_])")


class Entry(NamedTuple):
    path: str
    title: str
    description: str
    is_private: bool


def index_mark(body: str) -> tuple[bool, bool] | None:
    """For a generated index: whether it was edited, and whether it names a private page."""
    if not (mark := _MARK.search(body)):
        return None
    rest = body[: mark.start()] + body[mark.end() :]
    return checksum(rest.strip().encode()) != mark[2], mark[1] == "private"


def index_per_folder(
    entries: Iterable[Entry], format: str, name: str = "index.md"
) -> Iterator[tuple[str, str]]:
    """The path and text of an index for each folder, which lists its pages and its folders."""
    pages = _by_folder(entries)
    below: dict[str, set[str]] = {"": set()}
    private: set[str] = set()
    for folder, listed in pages.items():
        has_private = any(entry.is_private for entry in listed)
        below.setdefault(folder, set())
        while True:
            private.update([folder] if has_private else [])
            if not folder:
                break
            parent, _, child = folder.rpartition("/")
            below.setdefault(parent, set()).add(child)
            folder = parent
    for folder, names in below.items():
        folders = [Entry(posixpath.join(folder, n, name), n, "", False) for n in sorted(names)]
        sections = {"Pages": pages.get(folder, []), "Folders": folders}
        yield posixpath.join(folder, name), _text(sections, folder, format, folder in private)


def single_index(entries: list[Entry], format: str) -> str:
    """The text of one index at the root, with a section for each folder."""
    sections = {f"{folder}/": listed for folder, listed in sorted(_by_folder(entries).items())}
    return _text(sections, "", format, any(entry.is_private for entry in entries))


def _by_folder(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    folders: dict[str, list[Entry]] = {}
    for entry in sorted(entries):
        folders.setdefault(posixpath.dirname(entry.path), []).append(entry)
    return folders


def _text(sections: dict[str, list[Entry]], folder: str, format: str, is_private: bool) -> str:
    parts = [
        f"# {escaped(heading)}\n\n" + "\n".join(_item(entry, folder) for entry in entries)
        for heading, entries in sections.items()
        if entries
    ]
    text = "\n\n".join(parts) or "# Pages"
    audience = "private" if is_private else "shared"
    return f"{text}\n\n{INDEX_MARK}{format}: {audience}, {checksum(text.strip().encode())} -->\n"


def _item(entry: Entry, folder: str) -> str:
    link = f"* [{escaped(entry.title)}]({link_to(entry.path, folder)})"
    return f"{link} - {escaped(entry.description)}" if entry.description else link


def escaped(text: str) -> str:
    """Text as one line of Markdown that shows just that text."""
    return _MARKUP.sub(r"\\\1", " ".join(text.split()))
