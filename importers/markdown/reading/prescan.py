"""A first pass over the start of each page, for the ids that links must be resolved to."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from hotmem_pack.errors import InvalidRecord
from hotmem_pack.folders import CREDENTIAL, File, file_id, is_private_key, leave_out, matcher
from hotmem_pack.lifecycle import parse_instant
from hotmem_pack.source import Source

from .. import is_markdown, with_lf
from ..syntax import frontmatter
from ..syntax.carried import carried_in
from ..syntax.fields import as_tags, as_text
from ..syntax.index_marker import is_unedited_index
from ..syntax.pages import NotAPage, page_text, read_bytes
from ..syntax.tags import properties
from ..syntax.yaml_values import FrontmatterError, load
from .notes import Carrier, Notes
from .records import name_of

_START_BYTES = 1024
_MAX_NAME_BYTES = 1 << 16
_NAME_LINES = re.compile(rb"\n(?:title|alias|aliases|name):.*+(?:\n[ \t-](?!--).*+)*+")
_has_other_fields = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:\+\+\+|\{|(?:- )?[\w-]+::)").match
_is_journal = re.compile(r"journals/\d{4}_\d\d_\d\d\.md$").search


class Prescan:
    """`expect_names` says that `other_names` is likely to be needed, and spares it a read.

    A file that has `notes` is not opened. The others get theirs.
    """

    def __init__(
        self, source: Source, files: list[File], notes: dict[str, Notes], *, expect_names: bool
    ) -> None:
        self.ids: dict[str, str] = {}  # Of each file's record, by path. A generated index has none.
        self.attachments: dict[str, File] = {}  # By the path of the page that carries the record.
        self._files, self._notes = files, notes
        carriers: list[Carrier] = []
        is_included = matcher(source.options.get("include", ()))
        for file in files:
            own = notes.get(path := file.path)
            if own is None or (not own.is_scanned and is_markdown(path)):
                own = notes[path] = Notes(file_id(source.namespace, path))
                # A fault is reported when the file is read in full.
                with suppress(OSError, NotAPage, InvalidRecord):
                    if is_markdown(path):
                        start = read_bytes(file, _START_BYTES)
                        if is_private_key(start) and not is_included(path):
                            leave_out(source, path, CREDENTIAL)
                            continue
                        _scan(file, start, own, expect_names)
            if own.carrier:
                carriers.append(own.carrier)
            if not own.is_generated:
                self.ids[path] = own.path_id
        if carriers:
            self._take_carried_ids(carriers, {file.path: file for file in files})

    def other_names(self) -> Iterator[tuple[str, list[str], str]]:
        """Each page's path, aliases and title."""
        for file in self._files:
            if (own := self._notes[file.path]).is_scanned and not own.is_generated:
                if own.names is None:
                    own.names, own.name_lines = _names(file, own.name_lines), None
                yield file.path, *own.names

    def _take_carried_ids(self, carriers: list[Carrier], files: dict[str, File]) -> None:
        """A carried id goes to the page that has not moved. A copy keeps the id of its path."""
        owners: dict[str, str] = {}
        for _, path, carried_id, attachment in sorted(carriers):
            owners.setdefault(carried_id, path)
            beside = posixpath.join(posixpath.dirname(path), attachment)
            if attachment and beside in files and not beside.lower().endswith((".md", ".markdown")):
                self.attachments[path] = files[beside]
        # In a folder named like the records' namespace, a path's own id may be a carried one.
        self.ids |= {path: file_id(id, path) for path, id in self.ids.items() if id in owners}
        self.ids |= {path: carried_id for carried_id, path in owners.items()}
        self.ids |= {file.path: self.ids[path] for path, file in self.attachments.items()}


def _scan(file: File, start: bytes, notes: Notes, expect_names: bool) -> None:
    head, data = _head(file, start)
    if b"hotmem" in head or file.path.endswith("index.md"):
        text = with_lf(page_text(data or read_bytes(file)))
        if carried := carried_in(frontmatter.carry_field(text)):
            if type(carried_id := carried.record.get("id")) is str and carried_id:
                notes.carrier = carried.path != file.path, file.path, carried_id, carried.file
        else:
            notes.is_generated = is_unedited_index(text)
    if expect_names and not _has_other_fields(start):
        notes.name_lines = _name_lines(head)
    notes.is_scanned = True


def _names(file: File, lines: bytes | None) -> tuple[list[str], str]:
    fields = _all_fields(file) if lines is None else _loaded(lines)
    names = (fields.get(key) for key in ("aliases", "alias"))
    aliases = [alias for given in names if given for alias in as_tags(given)]
    aliases += filter(None, [as_text(fields.get("name")), *_spelled_names(file.path)])
    return aliases, as_text(fields.get("title"))


def _head(file: File, start: bytes) -> tuple[bytes, bytes | None]:
    """The frontmatter, roughly. If the file had to be read for it, also what `_scan` needs."""
    opening = start.find(b"---", 0, 64)
    if opening < 0:
        return b"", None
    if (closing := start.find(b"\n---", opening)) >= 0:
        return start[:closing], None
    data = read_bytes(file)
    closing = data.find(b"\n---", opening)
    # Only an index has a marker in its body, so other bodies need not be decoded.
    if closing < 0 or file.path.endswith("index.md"):
        return data[:closing], data
    return data[:closing], data[: data.find(b"\n", closing + 1) + 1 or None]


def _name_lines(head: bytes) -> bytes:
    return b"".join(_NAME_LINES.findall(head))[:_MAX_NAME_BYTES]


def _loaded(lines: bytes) -> dict[str, Any]:
    if not lines:
        return {}
    try:
        fields = load(text := lines.decode(errors="ignore"))
    except FrontmatterError:
        fields = frontmatter.read(with_lf(f"---{text}\n---")).fields
    return fields if type(fields) is dict else {}


def _all_fields(file: File) -> dict[str, Any]:
    with suppress(OSError):
        text = with_lf(read_bytes(file, _MAX_NAME_BYTES).decode("utf-8-sig", "ignore"))
        head, fields, _ = frontmatter.read(text)
        return properties(text[len(head) :]) | fields
    return {}


def _spelled_names(path: str) -> Iterator[str]:
    """What Logseq and Notion call the page that they keep at this path."""
    if not path.endswith(f"{(name := name_of(path))}.md"):
        yield name
    if _is_journal(path) and (day := parse_instant(name.replace("_", "-"))):
        ending = "th" if 4 <= day.day <= 20 else {1: "st", 2: "nd", 3: "rd"}.get(day.day % 10, "th")
        yield f"{day.ctime()[4:7]} {day.day}{ending}, {day.year}"
