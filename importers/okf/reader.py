"""An OKF bundle as records. Nothing is left out for breaking the specification."""

import re
from collections.abc import Iterator
from contextlib import suppress

from hotmem_pack.errors import UsageError
from hotmem_pack.folders import File
from hotmem_pack.record import Record
from hotmem_pack.source import Source

from ..markdown.reading.agent_homes import walk_pages
from ..markdown.reading.folder import INSTRUCTION_FILES, read_folder
from ..markdown.reading.implied import Dialect
from ..markdown.syntax.fields import as_text
from ..markdown.syntax.pages import NotAPage, parse_page, read_bytes
from .conformance import lint

_ROLES = {"index.md": "index", "log.md": "log"}


def read(source: Source) -> Iterator[Record]:
    if source.path.is_file():
        raise UsageError(f"{source.name} is a file; name the bundle's folder, or use --from wiki")
    files = walk_pages(source)
    source.saw_all_of(source.namespace)
    for record, page in read_folder(
        source, files, format="okf", role_of=role_of, dialect=_dialect(files), may_pass_over=True
    ):
        if source.is_checked:
            lint(source, page)
        yield record


def _dialect(files: list[File]) -> Dialect:
    """The rules of 0.3 on status, tags and links apply only to a bundle that declares it."""
    for index in (file for file in files if file.path == "index.md"):
        with suppress(OSError, NotAPage):
            stated = as_text(parse_page(index.path, read_bytes(index)).fields.get("okf_version"))
            if tuple(map(int, re.findall(r"[0-9]{1,9}", stated))) >= (0, 3):
                return "okf-0.3"
    return "okf"


def role_of(path: str) -> str:
    name = path.rpartition("/")[2]
    return _ROLES.get(name) or ("instructions" if name.lower() in INSTRUCTION_FILES else "page")
