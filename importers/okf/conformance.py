"""The three rules of section 11 of the OKF 0.2 specification, for `check`."""

import re
from collections.abc import Iterator

from hotmem_pack.lifecycle import parse_instant
from hotmem_pack.source import Source

from ..markdown.syntax.fields import as_text
from ..markdown.syntax.links import without_code
from ..markdown.syntax.pages import Page

Fault = tuple[int, str, str]  # Line, code and message.
_is_date = re.compile(r"\d{4}-\d\d-\d\d").fullmatch


def lint(source: Source, page: Page | None) -> None:
    """Check the file that was just read."""
    if not source.file.endswith(".md"):
        return
    if page is None:
        source.lint("okf-encoding", "a concept must be UTF-8 text", f"{source.file}:1", error=True)
        return
    check = {"index.md": _index, "log.md": _log}.get(page.path.rpartition("/")[2], _concept)
    for line, code, message in check(page):
        source.lint(code, message, f"{page.path}:{line}", error=True)


def _concept(page: Page) -> Iterator[Fault]:
    if unreadable := [problem for problem in page.problems if problem.is_unreadable]:
        yield unreadable[0].line, "okf-frontmatter", "a concept's frontmatter must be valid YAML"
    elif not page.head:
        yield 1, "okf-frontmatter", "a concept must begin with frontmatter that has a type"
    elif not as_text(page.fields.get("type")):
        yield 1, "okf-type", "a concept's frontmatter must have a type that is not empty"


def _index(page: Page) -> Iterator[Fault]:
    allowed = {"okf_version"} if page.path == "index.md" else set()
    if page.head and (not allowed or page.fields.keys() - allowed):
        yield 1, "okf-index", "an index has no frontmatter, except okf_version at the root"
    if not re.search(r"^(#{1,6} |=+$|-+$)", page.body, re.MULTILINE):
        yield page.body_line, "okf-index", "an index must list its entries under a heading"


def _log(page: Page) -> Iterator[Fault]:
    if page.head:
        yield 1, "okf-log", "log.md is not a concept, and has no frontmatter"
    previous = None
    for line, text in enumerate(without_code(page.body).split("\n"), page.body_line):
        if text.startswith("## "):
            day = text[3:].strip()
            if not (_is_date(day) and parse_instant(day)):
                yield line, "okf-log", "a log's headings must be dates, as YYYY-MM-DD"
                continue
            if previous and day > previous:
                yield line, "okf-log", "a log must have its newest entries first"
            previous = day
