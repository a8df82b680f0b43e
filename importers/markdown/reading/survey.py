"""A quick first look at a folder, for what must be known before its first link is resolved."""

import posixpath
import re
from collections.abc import Iterator

from hotmem_pack.errors import InvalidRecord
from hotmem_pack.folders import CREDENTIAL, File, file_id, is_private_key, leave_out, matcher
from hotmem_pack.source import Source

from .. import is_markdown, with_lf
from ..syntax import frontmatter
from ..syntax.indexes import index_mark
from ..syntax.pages import NotAPage, page_text, read_bytes
from ..syntax.yaml_values import YamlError, load
from .carrying import carried_in
from .meaning import as_tags, as_text

_GLANCE_BYTES = 1024
_SMALL_BYTES = 640
_MAX_NAMING_BYTES = 1 << 16
_NAMING = re.compile(rb"\n(?:title|alias|aliases):.*+(?:\n[ \t-](?!--).*+)*+")


class Survey:
    def __init__(self, source: Source, files: list[File]) -> None:
        # The id of each file's record, by path. A generated index has none.
        self.ids = {file.path: file_id(source.namespace, file.path) for file in files}
        self.attachments: dict[str, File] = {}  # By the path of the page that carries the record.
        self.attached: set[str] = set()
        self._tops: list[tuple[str, bytes]] = []
        claims: list[tuple[bool, str, str, str]] = []
        is_included = matcher(source.options.get("include", ()))
        for file in files:
            if not is_markdown(file.path):
                continue
            try:
                start = read_bytes(file, _GLANCE_BYTES)
                if is_private_key(start) and not is_included(file.path):
                    leave_out(source, file.path, CREDENTIAL)
                    del self.ids[file.path]
                    continue
                top, whole = _top(file, start)
                if b"hotmem" in top or file.path.endswith("index.md"):
                    claims += self._claims(file.path, whole or read_bytes(file))
            except (OSError, NotAPage, InvalidRecord):
                continue  # Reported when the file's turn comes.
            # Small frontmatter is kept whole, as picking its lines takes longer.
            self._tops.append((file.path, top if len(top) <= _SMALL_BYTES else _naming(top)))
        if claims:
            self._settle(claims, {file.path: file for file in files})

    def other_names(self) -> Iterator[tuple[str, list[str], str]]:
        """Each page's path, aliases and title."""
        for path, top in self._tops:
            if path in self.ids and (lines := _naming(top)):
                try:
                    fields = load(text := lines.decode(errors="ignore"))
                except YamlError:
                    fields = frontmatter.read(with_lf(f"---{text}\n---")).fields
                if type(fields) is dict:
                    aliases = fields.get("aliases") or fields.get("alias")
                    yield path, as_tags(aliases) if aliases else [], as_text(fields.get("title"))

    def _claims(self, path: str, data: bytes) -> Iterator[tuple[bool, str, str, str]]:
        text = with_lf(page_text(data))
        if carried := carried_in(frontmatter.carry_field(text)):
            if type(claimed := carried.record.get("id")) is str and claimed:
                yield carried.path != path, path, claimed, carried.file
        elif (mark := index_mark(text[len(frontmatter.read(text).head) :])) and not mark[0]:
            del self.ids[path]

    def _settle(self, claims: list[tuple[bool, str, str, str]], files: dict[str, File]) -> None:
        """A carried id goes to the page that has not moved. A copy keeps the id of its path."""
        owners: dict[str, str] = {}
        for _, path, claimed, attachment in sorted(claims):
            owners.setdefault(claimed, path)
            beside = posixpath.join(posixpath.dirname(path), attachment)
            if attachment and beside in files and not is_markdown(beside):
                self.attachments[path] = files[beside]
                self.attached.add(beside)
        # In a folder named like the records' namespace, a path's own id may be a carried one.
        self.ids |= {path: file_id(name, path) for path, name in self.ids.items() if name in owners}
        self.ids |= {path: claimed for claimed, path in owners.items()}
        self.ids |= {file.path: self.ids[path] for path, file in self.attachments.items()}


def _top(file: File, data: bytes) -> tuple[bytes, bytes | None]:
    """The frontmatter, roughly, and all that claims need of the file if it had to be read."""
    opening = data.find(b"---", 0, 64)
    if opening < 0:
        return b"", None
    if (closing := data.find(b"\n---", opening)) >= 0:
        return data[:closing], None
    data = read_bytes(file)
    closing = data.find(b"\n---", opening)
    # Only an index has a mark in its body, so other bodies need not be decoded.
    end = data.find(b"\n", closing + 1) + 1 if not file.path.endswith("index.md") else 0
    return data[:closing], data[: end or None] if closing >= 0 else data


def _naming(top: bytes) -> bytes:
    return b"".join(_NAMING.findall(top))[:_MAX_NAMING_BYTES]
