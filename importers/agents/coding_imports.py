"""Other memory as a coding agent loads it: lines in a file that is in every prompt, and pages."""

import posixpath
import re
from collections.abc import Iterable
from hashlib import sha256
from heapq import nsmallest

from hotmem_pack.destination import Export
from hotmem_pack.record import Record

from ..markdown import with_lf
from ..markdown.syntax import frontmatter
from ..markdown.syntax.carried import shown_title
from ..markdown.writing.names import slug
from .coding_layout import AGENTS, memory_folder_of

_KINDS = ("user", "feedback", "project", "reference")
_SHOWN_CHARS = 300  # A text that is no longer stands whole in its line.
_HINT_CHARS = 120
_MIN_LINE_CHARS = 25
_LIST_HEADING = "### Notes"
# Before an `@` that is neither escaped nor inside a word. Claude Code imports `*@a*` and `\\@a`.
_BEFORE_IMPORT = re.compile(r"(?<!\\)((?:\\\\)++|(?<![^\W_]))(?=@\S)")
_LINK_TARGET = re.compile(r"(?<=\]\()[^()\s]++(?=\))")
_index_entry = re.compile(r"- \[[^]]*+\]\(([^()\s]++)\)").match


def without_imports(text: str) -> str:
    """The text with each `@file` escaped, which would pull that file into the prompt."""
    return _BEFORE_IMPORT.sub(r"\1\\", text) if "@" in text else text


def path_in_home(record: Record) -> str:
    """Of a record that was read from a coding agent's home."""
    folder = record.pack.get("native", {}).get("folder", "")
    return f"{folder}{record.source_uri}"


def is_in_prompts(record: Record) -> bool:
    """Whether the coding agent that it comes from loads it at each start."""
    info, fields = record.pack, record.metadata.get("frontmatter")
    is_for_some_files = type(fields) is dict and "paths" in fields
    is_loaded = info.get("format") in AGENTS and info.get("role") in ("index", "instructions")
    return is_loaded and not is_for_some_files


def text_of(record: Record) -> str:
    if record.fact_text.strip():
        return record.fact_text
    # An empty file has its title for a summary.
    return "" if record.fact_summary == record.pack.get("title") else record.fact_summary or ""


class Index:
    """The text of a file that is in every prompt, as it grows, and the pages that it now lists.

    `folder` leads from that file to the pages. `heading` goes before the first line that is added.
    """

    def __init__(
        self,
        export: Export,
        text: str,
        chars: int,
        lines: int | None = None,
        *,
        folder: str = "",
        heading: str = "",
    ) -> None:
        self.export, self.text, self.folder, self.heading = export, text, folder, heading
        self.max_chars, self.max_lines = chars, lines
        self.pages: dict[str, bytes] = {}
        self.overflow = 0
        self.project = ""  # What the records are about, if they do not say so themselves.
        self._end = "\r\n" if "\r\n" in text else "\n"
        self._known: set[str] = set()  # Its lines.
        self._listed: set[str] = set()  # The targets of its links.
        self._section = ""  # Its last heading.
        self._note(with_lf(text.removeprefix("\ufeff")))
        self._added: list[str] = []
        self._chars, self._count = _size(text) + 2, text.count("\n") + (text[-1:] not in "\n")

    def grown(self) -> str:
        """The old text as it was, and the new lines after it."""
        gap = self._end if self._added and self.text[-1:] not in "\n" else ""
        return self.text + gap + "".join(line + self._end for line in self._added)

    def add(self, records: Iterable[Record], total: int) -> None:
        """The most important of the records, as far as they fit. The rest are counted."""
        chosen = nsmallest(self.max_chars // _MIN_LINE_CHARS, records, key=_rank)
        self._withhold(total - len(chosen))
        links = {_place(one): self._link(one) for one in chosen if not is_in_prompts(one)}
        for record in chosen:
            text, link = text_of(record), self._link(record)
            if is_in_prompts(record) and link not in self._listed:
                self._add_text(record, link, links)
            elif self._list(record, link, text if len(text) <= _SHOWN_CHARS else None):
                self.export.lose_all_but(record, _kept(record))

    def _add_text(self, record: Record, link: str, links: dict[tuple[str, str], str]) -> None:
        origin, path = _place(record)

        def relinked(target: re.Match[str]) -> str:
            old = posixpath.normpath(posixpath.join(posixpath.dirname(path), target[0]))
            return links.get((origin, old), target[0])

        text = with_lf(text_of(record)).strip("\n")
        shown = without_imports(_LINK_TARGET.sub(relinked, text))
        listed = self._listed.intersection(links.values())
        lines = [line for line in shown.split("\n") if _page_of(line) not in listed]
        if self._known.issuperset(filter(None, lines)):
            lines = []
        # An item that is there is not repeated. Other lines may give meaning to those below them.
        lines = [line for line in lines if not (line.startswith("- ") and line in self._known)]
        if lines and self.heading:
            name = _one_line(posixpath.basename(path), 80)
            lines = [without_imports(f"### From {name}{self._remark(record)}"), "", *lines]
        if self._append(lines):
            self.export.lose_all_but(record, ["fact_text"] * (shown == text))
        elif self._list(record, link, "too long to show in full; it begins below"):
            self.export.lose_all_but(record, _kept(record))
            self.export.warn("not-loaded", "only its start fits in the prompt", record.source_uri)
            for line in lines:
                if not self._append([line]):
                    break

    def _list(self, record: Record, link: str, about: str | None) -> bool:
        """Give the record a page, and a line that leads to it unless there is one."""
        if link not in self._listed:
            title = _one_line(shown_title(record), 60).replace("[", "(").replace("]", ")")
            line = f"- [{title}]({link}){self._remark(record)}"
            about = about or _one_line(record.fact_summary or text_of(record), _HINT_CHARS)
            line += f" - {_one_line(about, _SHOWN_CHARS)}"
            lines = [without_imports(line)]
            if self.heading and self._section != _LIST_HEADING:
                lines = [_LIST_HEADING, "", *lines]
            if not self._append(lines):
                self._withhold(1)
                return False
        self.pages[link] = _page(record)
        return True

    def _append(self, lines: list[str]) -> bool:
        """All of the lines, or none."""
        if lines and self.heading and self.heading.partition("\n")[0] not in self._known:
            lines = [*self.heading.split("\n"), "", *lines]
        if lines and lines[0].startswith("#") and self._count:
            lines = ["", *lines]
        chars = self._chars + sum(_size(line) + len(self._end) for line in lines)
        count = self._count + len(lines)
        if lines and (chars > self.max_chars or count > (self.max_lines or count)):
            return False
        self._chars, self._count = chars, count
        self._added += lines
        self._note("\n".join(lines))
        return True

    def _note(self, text: str) -> None:
        self._known.update(without_imports(text).split("\n"))
        self._listed.update(_LINK_TARGET.findall(text))
        self._section = [self._section, *re.findall(r"(?m)^#+ .*", text)][-1]

    def _remark(self, record: Record) -> str:
        """In a file that serves all projects, the one that the record is about."""
        info, parts = record.pack, memory_folder_of(path_in_home(record)).split("/")
        is_filed = len(parts) == 4 and info.get("format") in AGENTS
        name = self.project or (is_filed and info.get("native", {}).get("project", parts[1]))
        if not (name and self.heading) or info.get("role") == "instructions":
            return ""
        return f" (project {_one_line(str(name), 200)})"

    def _link(self, record: Record) -> str:
        """The name follows from the text, so a second export finds the page of the first."""
        name = slug(shown_title(record))[:32].rstrip("-")
        # Codex deletes a resource whose name begins with an old time.
        name = f"note-{name}" if name[0].isdigit() else name
        return f"{self.folder}{name}-{sha256(text_of(record).encode()).hexdigest()[:8]}.md"

    def _withhold(self, count: int) -> None:
        self.overflow += count
        for _ in range(count):
            self.export.withhold("size-limit")


def _page(record: Record) -> bytes:
    kind = record.pack.get("kind")
    nested = {"type": kind if kind in _KINDS else "reference", "modified": record.updated_at}
    fields = {
        "name": shown_title(record),
        "description": _one_line(record.fact_summary or text_of(record), _SHOWN_CHARS),
        "metadata": {key: value for key, value in nested.items() if value},
    }
    return (frontmatter.write(fields) + text_of(record)).encode()


def _kept(record: Record) -> list[str]:
    summary = record.fact_summary or ""
    kept = {
        "fact_summary": not record.fact_text or summary == _one_line(summary, _SHOWN_CHARS),
        "pack.kind": record.pack.get("kind") in _KINDS,
        "pack.audience": record.pack.get("audience") == "private",
    }
    return ["fact_text", "pack.title", "updated_at", *filter(kept.get, kept)]


def _rank(record: Record) -> tuple[bool, bool, bool, float, str, str]:
    is_other, is_index = record.pack.get("format") not in AGENTS, record.pack.get("role") == "index"
    order = -record.importance, record.identifier, record.id
    return not is_in_prompts(record), is_index, is_other, *order


def _place(record: Record) -> tuple[str, str]:
    return record.pack.get("origin", ""), record.source_uri


def _page_of(line: str) -> str | None:
    return entry[1] if (entry := _index_entry(line)) else None


def _one_line(text: str, limit: int) -> str:
    line = " ".join(text.lstrip()[: 4 * limit].split())
    return line if len(line) <= limit else f"{line[: limit - 3]}..."


def _size(text: str) -> int:
    """As JavaScript counts."""
    return len(text.encode("utf-16-le")) // 2
