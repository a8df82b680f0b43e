"""How `restore` and `sync` write the files of a folder of Markdown."""

from collections.abc import Sequence
from pathlib import Path

from hotmem_pack.folders import matcher
from hotmem_pack.layout import Layout
from hotmem_pack.record import Record

from ..syntax.pages import page_bytes


class PageLayout(Layout):
    def __init__(self, format: str, root: Path, include: Sequence[str]) -> None:
        self.format, self.root = format, root
        self._is_included = matcher(include)

    def takes(self, path: str) -> bool:
        is_hidden = path.startswith(".") or "/." in path
        return not is_hidden or self._is_included(path)

    def content_of(self, record: Record) -> bytes | None:
        return None if record.memory_type == "file" else page_bytes(record)

    def as_private(self, path: str, content: bytes) -> bytes | None:
        return b"---\nvisibility: private\n---\n" + content
