"""Records as a wiki, which Obsidian opens as a vault."""

from hotmem_pack.exporting import Export

from ..markdown.indexes import Entry, single_index
from ..markdown.writing import Style, write_folder


def write(export: Export) -> None:
    write_folder(export, Style(wikilinks=True, indexes=_indexes))


def _indexes(entries: list[Entry]) -> list[tuple[str, str]]:
    return [("index.md", single_index(entries, "wiki"))]
