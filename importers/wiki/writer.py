"""Records as a wiki, which Obsidian opens as a vault."""

from hotmem_pack.destination import Export

from ..markdown.writing.folder import Style, write_folder
from ..markdown.writing.indexes import Entry, single_index


def write(export: Export) -> None:
    write_folder(export, export.spooled(), Style(wikilinks=True, indexes=_indexes))


def _indexes(entries: list[Entry]) -> list[tuple[str, str]]:
    return [("index.md", single_index(entries, "wiki"))]
