"""Where each record goes in an exported folder."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from hotmem_pack.record import Record

from .. import folders_of, is_markdown
from ..reading.folder import INSTRUCTION_FILES
from ..syntax.carried import shown_title
from .names import Names, portable, slug, stays_inside

# Names that make agents obey a file, or take a folder for their home. No title may become one.
_SPECIAL_NAMES = frozenset({*INSTRUCTION_FILES, "index.md", "log.md", "memory.md", "user.md"})
_HOME_FOLDERS = ("memory", "memories")
_FOLDER_FORMATS = ("okf", "wiki")


class Place(NamedTuple):
    page: str
    attachment: str = ""


@dataclass
class Contents:
    """Where a set of records came from, and whether each is a file with a path of its own."""

    sources: set[tuple[str, str]] = field(default_factory=set)  # Formats and namespaces.
    are_all_files: bool = True
    paths: set[str] = field(default_factory=set)  # Whole only if they are.

    @classmethod
    def of(cls, records: Iterable[Record]) -> "Contents":
        contents = cls()
        paths = contents.paths
        for record in records:
            contents.sources.add((record.pack.get("format", ""), record.namespace))
            if contents.are_all_files:
                path = record.source_uri
                contents.are_all_files = (
                    is_file(record) and stays_inside(path) and path not in paths
                )
                paths.add(path)
        contents.are_all_files &= folders_of(paths).isdisjoint(paths)
        return contents

    @property
    def only_format(self) -> str | None:
        """The format, if all the records come from one source."""
        return next(iter(self.sources))[0] if len(self.sources) == 1 else None


def is_file(record: Record) -> bool:
    """Whether the record stands for a whole file of a folder."""
    return bool(record.pack) and record.identifier == f"{record.namespace}/{record.source_uri}"


def _folder(namespace: str) -> str:
    name = portable(namespace.replace("/", "-") or "records")
    return f"{name}-records/" if name.lower() in _HOME_FOLDERS else f"{name}/"


class Placer:
    """Gives out places. `reserved` are the names, and `taken` the paths, that no page may have."""

    def __init__(self, contents: Contents, reserved: Iterable[str], taken: Iterable[str]) -> None:
        self.reserved = frozenset(reserved)
        self.taken = frozenset(taken)
        self.names = Names(self.reserved)
        for path in self.taken:
            self.names.claim(path)
        # Other records go a folder down, so that the export is not detected as their format.
        self.is_at_root = contents.only_format in _FOLDER_FORMATS

    def place(self, record: Record, has_attachment: bool) -> Place:
        folder = "" if self.is_at_root else _folder(record.namespace)
        is_asset = record.memory_type == "file"
        if is_file(record):
            wanted = folder + record.source_uri
        elif is_asset:
            wanted = folder + posixpath.basename(record.source_uri.replace("\\", "/"))
        else:
            name = slug(shown_title(record))
            wanted = folder + name + ("-page.md" if f"{name}.md" in _SPECIAL_NAMES else ".md")
        if is_asset and has_attachment:
            # Bytes under a page's name would be read as a page.
            is_page_name = is_markdown(wanted.rstrip(". /"))
            file = self.names.claim(f"{wanted}.bin" if is_page_name else wanted)
            return Place(self.names.claim_beside(file, ".md"), file)
        stem = posixpath.splitext(wanted)[0] if is_markdown(wanted) else wanted
        name = f"{stem}.md".lower()
        is_reserved = name in self.taken or posixpath.basename(name) in self.reserved
        page = self.names.claim(f"{stem}-page.md" if is_reserved else f"{stem}.md")
        return Place(page, self.names.claim_beside(page, ".original") if has_attachment else "")
