"""An OKF bundle as records. Nothing is left out for breaking the specification."""

from collections.abc import Iterator

from hotmem_pack.record import Record
from hotmem_pack.source import Source

from ..markdown.reading.agent_homes import walk_pages
from ..markdown.reading.folder import INSTRUCTION_FILES, read_folder
from .conformance import lint

_ROLES = {"index.md": "index", "log.md": "log"}


def read(source: Source) -> Iterator[Record]:
    files = walk_pages(source)
    source.saw_all_of(source.namespace)
    for record, page in read_folder(source, files, format="okf", role_of=role_of, by_name=False):
        if source.is_checked:
            lint(source, page)
        yield record


def role_of(path: str) -> str:
    name = path.rpartition("/")[2]
    return _ROLES.get(name) or ("instructions" if name.lower() in INSTRUCTION_FILES else "page")
