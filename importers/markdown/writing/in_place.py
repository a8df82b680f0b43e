"""How `restore` and `sync` write the files of a folder of Markdown."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from pathlib import Path

from hotmem_pack.folders import written_audience
from hotmem_pack.layout import Layout, Writable
from hotmem_pack.record import Record

from .. import HIDDEN_RAW, is_markdown, with_lf
from ..syntax.pages import LINE_END, NotAPage, Page, page_bytes, page_text, parse_page

_WRITTEN_LIST = ".hotmem-pack-written"
_is_list = re.compile(
    r"(?i)(memory|user|dreams|(claude|agents|gemini)(\.local|\.override)?|_?index|_?changelog"
    r"|_?log(-\d{4}(-\d\d)?)?|\d{4}[-_]\d\d[-_]\d\d)\.(md|markdown|mdx)"
).fullmatch
_LABEL = "visibility: private"
# By the line that opens frontmatter: our label, and a pattern for the one that it replaces.
_LABELS = {
    "---": (_LABEL, r"^(?P<old>visibility:.*(\n[ \t]+\S.*|\n- .*)*?)(?=\r?\n(?![ \t]+\S|- ))"),
    "+++": ('visibility = "private"', r'^(?P<old>visibility *= *"\w*")'),
    "{": ('"visibility": "private",', r'^[ \t]*(?P<old>"visibility" *: *"\w*")'),
}


class PageLayout(Layout):
    def __init__(self, format: str, root: Path, include: Sequence[str]) -> None:
        self.format, self.root = format, root
        self._is_writable = Writable(root, include, HIDDEN_RAW if format == "wiki" else ())
        self._is_home = self._is_writable.is_home()

    def takes(self, path: str) -> bool:
        # In an agent's home, any other file could be its settings or a hook.
        if self._is_home and not is_markdown(path):
            return False
        return path == _WRITTEN_LIST or self._is_writable(path)

    def content_of(self, record: Record) -> bytes | None:
        return None if record.memory_type == "file" else page_bytes(record)

    def is_list(self, path: str) -> bool:
        return bool(_is_list(path.rpartition("/")[2]))

    def as_private(self, path: str, content: bytes) -> bytes | None:
        try:
            text = page_text(content)
        except NotAPage:
            return None
        # A label would break a file that a program parses.
        if "\0" in text or not (is_markdown(path) or path.lower().endswith(".txt")):
            return None
        bom = BOM_UTF8 * content.startswith(BOM_UTF8)
        end = found[0] if (found := LINE_END.search(text)) else "\n"
        if not is_markdown(path):
            is_private = written_audience(with_lf(text), is_page=False) == "private"
            return content if is_private else bom + f"{_LABEL}{end}{text}".encode()
        old = parse_page(path, content)
        if old.audience == "private":
            return content
        labelled = (bom + one.encode() for one in _with_label(text, old, end))
        return next((one for one in labelled if _is_only_change(old, parse_page(path, one))), None)


def _with_label(text: str, page: Page, end: str) -> Iterator[str]:
    """Ways to label a page, from the tidiest."""
    lines = re.finditer(r"[^\r\n]*+(\r\n?|\n|\Z)", text)
    size = sum(len(next(lines)[0]) for _ in page.head.removesuffix("\n").split("\n") if page.head)
    opening = re.match(r"\s*+(---|\+\+\+|\{)[ \t]*+(\r\n?|\n)", text)
    if opening and (page.head or page.problems):
        label, pattern = _LABELS[opening[1]]
        if old := re.search(pattern, text[:size], re.MULTILINE):
            rest = text[old.end("old") :]
            yield text[: old.start("old")] + label.rstrip(",") + "\r" * old[0].endswith("\r") + rest
        yield opening[0] + label + end + text[opening.end() :]
    if not page.head:
        yield f"---{end}{_LABEL}{end}---{end}{text}"
    head = text[:size] + end * (text[:size][-1:] not in "\r\n")
    yield f"{head}<!-- {_LABEL} -->{end}{text[size:]}"


def _is_only_change(old: Page, new: Page) -> bool:
    """Whether it is private now, and its other fields are read as before."""
    unlabelled = {"visibility": None}
    return new.audience == "private" and old.fields | unlabelled == new.fields | unlabelled
