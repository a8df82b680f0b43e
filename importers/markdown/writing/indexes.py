"""The index pages that an export makes. Unless someone edits one, it is not a record."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .. import folders_of
from ..syntax.index_marker import with_marker
from .names import link_to

_MARKUP = re.compile(r"([\\\[\]`<*_])")


class Entry(NamedTuple):
    path: str
    title: str
    description: str
    is_private: bool


def index_per_folder(
    entries: list[Entry], format: str, name: str = "index.md", root_head: str = ""
) -> Iterator[tuple[str, str]]:
    """The path and text of an index for each folder, which lists its pages and its folders."""
    pages = _by_folder(entries)
    private = folders_of(entry.path for entry in entries if entry.is_private)
    folders = sorted(folders_of(entry.path for entry in entries) - {""})
    children: dict[str, list[Entry]] = {folder: [] for folder in ["", *folders]}
    for folder in folders:
        parent, _, child = folder.rpartition("/")
        children[parent].append(Entry(f"{folder}/{name}", child, "", False))
    for folder, listed in children.items():
        sections = {"Pages": pages.get(folder, []), "Folders": listed}
        text = ("" if folder else root_head) + _text(sections, folder)
        yield posixpath.join(folder, name), with_marker(text, format, folder in private)


def single_index(entries: list[Entry], format: str) -> str:
    """The text of one index at the root, with a section for each folder."""
    sections = {f"{folder}/": listed for folder, listed in sorted(_by_folder(entries).items())}
    return with_marker(_text(sections, ""), format, any(entry.is_private for entry in entries))


def _by_folder(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    folders: dict[str, list[Entry]] = {}
    for entry in sorted(entries):
        folders.setdefault(posixpath.dirname(entry.path), []).append(entry)
    return folders


def _text(sections: dict[str, list[Entry]], folder: str) -> str:
    parts = [
        f"# {_escaped(heading)}\n\n" + "\n".join(_item(entry, folder) for entry in entries)
        for heading, entries in sections.items()
        if entries
    ]
    return "\n\n".join(parts) or "# Pages"


def _item(entry: Entry, folder: str) -> str:
    link = f"* [{_escaped(entry.title)}]({link_to(entry.path, folder)})"
    return f"{link} - {_escaped(entry.description)}" if entry.description else link


def _escaped(text: str) -> str:
    """Text as one line of Markdown that shows just that text."""
    return _MARKUP.sub(r"\\\1", " ".join(text.split()))
