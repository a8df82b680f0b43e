"""Records as an OKF 0.2 bundle."""

from collections.abc import Iterator

from hotmem_pack.destination import Export

from ..markdown.writing.folder import Style, write_folder
from ..markdown.writing.indexes import Entry, index_per_folder
from . import RESERVED

_VERSION = '---\nokf_version: "0.2"\n---\n\n'


def write(export: Export) -> None:
    write_folder(export, Style(wikilinks=False, reserved=RESERVED, indexes=_indexes))


def _indexes(entries: list[Entry]) -> Iterator[tuple[str, str]]:
    for path, text in index_per_folder(entries, "okf"):
        yield path, _VERSION + text if path == "index.md" else text
