"""Section 11 of the OKF 0.3 specification, for `check`."""

import re
from collections.abc import Iterator

from hotmem_pack.lifecycle import parse_instant
from hotmem_pack.source import Source

from ..markdown.syntax.fields import as_text, verifications
from ..markdown.syntax.links import without_code
from ..markdown.syntax.pages import Page

Fault = tuple[int, str, str, bool]  # Line, code, message, and whether it is an error.
_is_date = re.compile(r"\d{4}-\d\d-\d\d").fullmatch


def lint(source: Source, page: Page | None) -> None:
    """Check the file that was just read."""
    if not source.file.endswith(".md"):
        return
    if page is None:
        source.lint("okf-encoding", "a concept must be UTF-8 text", f"{source.file}:1", error=True)
        return
    check = {"index.md": _index, "log.md": _log}.get(page.path.rpartition("/")[2], _concept)
    for line, code, message, is_error in check(page):
        source.lint(code, message, f"{page.path}:{line}", error=is_error)


def _concept(page: Page) -> Iterator[Fault]:
    if unreadable := [problem for problem in page.problems if problem.is_unreadable]:
        yield unreadable[0].line, "okf-frontmatter", "its frontmatter must be valid YAML", True
    elif not page.head.lstrip().startswith("---"):
        yield 1, "okf-frontmatter", "it has no YAML frontmatter, so it is no concept", False
    elif not as_text(page.fields.get("type")):
        yield 1, "okf-type", "it has no type, so it is no concept", False
    stated = page.fields.get("verified") or []
    timed = [event for event in verifications(page.fields) if parse_instant(event.get("at"))]
    if len(timed) < (len(stated) if type(stated) is list else 1):
        yield 1, "okf-verified", "an entry of `verified` counts only with `by` and `at`", False


def _index(page: Page) -> Iterator[Fault]:
    if page.head and page.path != "index.md":
        yield 1, "okf-index", "only the index at the root may have frontmatter", True
    elif any(problem.is_unreadable for problem in page.problems):
        yield 1, "okf-frontmatter", "its frontmatter must be valid YAML", True
    if not re.search(r"^(#{1,6} |=+$|-+$)", page.body, re.MULTILINE):
        yield page.body_line, "okf-index", "an index must list its entries under a heading", True


def _log(page: Page) -> Iterator[Fault]:
    if page.head:
        yield 1, "okf-log", "log.md is not a concept, and has no frontmatter", True
    previous = None
    for line, text in enumerate(without_code(page.body).split("\n"), page.body_line):
        if text.startswith("## "):
            day = text[3:].strip()
            if not (_is_date(day) and parse_instant(day)):
                yield line, "okf-log", "a log's headings must be dates, as YYYY-MM-DD", True
                continue
            if previous and day > previous:
                yield line, "okf-log", "a log should have its newest entries first", False
            previous = day
