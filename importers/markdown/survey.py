"""A quick first look at a folder, for what must be known before its first link is resolved."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress

from hotmem_pack.errors import InvalidRecord
from hotmem_pack.folders import File, file_id

from . import frontmatter, is_markdown
from .carrying import carried_by
from .indexes import index_mark
from .meaning import as_tags, as_text
from .pages import NotAPage, parse_page, read_bytes, with_lf

_NAMING = re.compile(rb"\n(?:title|alias|aliases):.*+(?:\n[ \t-](?!--).*+)*+")


class Survey:
    def __init__(self, namespace: str, files: list[File]) -> None:
        # The id of each file's record, by path. A generated index has none.
        self.ids = {file.path: file_id(namespace, file.path) for file in files}
        self.attachments: dict[str, File] = {}  # By the path of the page that carries the record.
        self.attached: set[str] = set()
        self._naming: list[tuple[str, bytes]] = []
        claims: list[tuple[bool, str, str, str]] = []
        for file in files:
            if is_markdown(file.path):
                # The reading proper reports these.
                try:
                    data = read_bytes(file)
                except OSError:
                    continue
                self._note_names(file.path, data)
                if b"hotmem" in data:
                    with suppress(NotAPage, InvalidRecord):
                        claims += self._claims(file.path, data)
        if claims:
            self._settle(claims, {file.path: file for file in files})

    def _note_names(self, path: str, data: bytes) -> None:
        if b"---" in data[:16] and (lines := _NAMING.findall(data, 0, data.find(b"\n---", 8))):
            self._naming.append((path, b"".join(lines)[:4096]))

    def other_names(self) -> Iterator[tuple[str, list[str], str]]:
        """Each page's path, aliases and title."""
        for path, lines in self._naming:
            fields = frontmatter.read(with_lf(f"---{lines.decode(errors='ignore')}\n---")).fields
            aliases = as_tags(fields.get("aliases", fields.get("alias")))
            if path in self.ids:
                yield path, aliases, as_text(fields.get("title"))

    def _claims(self, path: str, data: bytes) -> Iterator[tuple[bool, str, str, str]]:
        page = parse_page(path, data)
        if carried := carried_by(page):
            if type(claimed := carried.record.get("id")) is str and claimed:
                yield carried.path != path, path, claimed, carried.file
        elif (mark := index_mark(page.body)) and not mark[0]:
            del self.ids[path]

    def _settle(self, claims: list[tuple[bool, str, str, str]], files: dict[str, File]) -> None:
        """A carried id goes to the page that has not moved. A copy keeps the id of its path."""
        carriers = {path for _, path, _, _ in claims}
        taken = {name for path, name in self.ids.items() if path not in carriers}
        for _, path, claimed, attachment in sorted(claims):
            if claimed not in taken:
                self.ids[path] = claimed
            elif self.ids[path] in taken:
                self.ids[path] = file_id(claimed, path)
            taken.add(self.ids[path])
            beside = posixpath.join(posixpath.dirname(path), attachment)
            if attachment and beside in files and not is_markdown(beside):
                self.attachments[path] = files[beside]
                self.attached.add(beside)
                self.ids[beside] = self.ids[path]
