"""CSV as spreadsheets save it in any locale, and CSV that is safe to open in one."""

import csv
import io
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import chardet

from hotmem_pack.destination import Export, compressed
from hotmem_pack.errors import RefusedError, UsageError
from hotmem_pack.lifecycle import says_private
from hotmem_pack.record import Record
from hotmem_pack.source import Source

from . import suffix_of
from .cells import as_cells
from .columns import AUDIENCE_LABELS, CARRY_COLUMN, Layout, Terms, distinct
from .reading import Table, file_of
from .rows import Row
from .writing import Types, table_of

MAX_CELL_CHARS = 16 << 20
_EXCEL_CELL_CHARS = 32_767
_HEADER_ROWS = 30  # How far down the header is looked for.
_ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "cp874", "cp932", "gb18030", "cp949", "big5hkscs"),
    *(f"cp{number}" for number in range(1250, 1259)),
]
# Where a spreadsheet would begin a formula: at the start of a cell or, if it expects another
# separator than ours, after that or a line break. An apostrophe there makes it text.
_AT_START = r"(?!-[0-9]+(?:\.[0-9]+)?(?:e-?[0-9]+)?\Z)'*+[^\S\t\r\n]*+[-=+@－＝＋＠\t\r\n]"
_INSIDE = r"""'*+[ "]*+(?:=(?!=)|[-+@][^\s;(|]*+[(|])"""
_starts_as_formula = re.compile(_AT_START).match
_inner_formula = re.compile(rf"[;\t\r\n](?={_INSIDE})")
_guard = re.compile(rf"\A'(?={_AT_START})|(?<=[;\t\r\n])'(?={_INSIDE})")
_may_have_guard = re.compile(r"'(?<!\w')").search


class _Header(NamedTuple):
    score: tuple[bool, int, int]
    separator: str
    line: int
    cells: list[str]
    above: list[str]  # The cells of a title, or of notes on the export.


def read(source: Source) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARS))
    try:
        file = _CsvFile(source, file_of(source))
        yield from Table(source, file.rows, file.separator).records(is_private=file.is_private)
    except UnicodeError as error:
        raise RefusedError(f"{source.name} is cut short or no text; save it as UTF-8") from error


class _CsvFile:
    def __init__(self, source: Source, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            # ASCII is the same in all of them, and a large file may begin with nothing else.
            lines = (line for line in iter(partial(file.readline, 4096), b"") if not line.isascii())
            sample = b"".join(islice(lines, 300)).replace(b"\0", b" ")
        found = chardet.detect(sample, include_encodings=_ENCODINGS, no_match_encoding=None)
        if not (encoding := found["encoding"]):
            raise UsageError(f"{source.name} is not text; in a spreadsheet, save it as CSV UTF-8")
        self.encoding = encoding
        if not encoding.lower().startswith("utf"):
            message = f"it is not UTF-8, and was read as {encoding}, which is a guess"
            source.warn("encoding", f"{message}; if letters look wrong, save it as CSV UTF-8")
        with self._open() as text:
            self._read_header(source, text.readlines(1 << 16))

    def _open(self) -> io.TextIOWrapper:
        return self.path.open(encoding=self.encoding, errors="surrogateescape", newline="")

    def _read_header(self, source: Source, lines: list[str]) -> None:
        if stated := re.match(r'"?sep=([^\w\r\n"])', "".join(lines[:1]), re.IGNORECASE):
            lines[0] = "\n"
        terms = tuple(source.mapped_columns.items())
        found = (_likeliest_header(lines, one, terms) for one in (stated[1] if stated else ",;\t|"))
        header = max(found, key=attrgetter("score"))
        self.separator, self.header_lines = header.separator, header.line
        # One column has no separator, so its cells may hold any of them without quotes.
        self.delimiter = self.separator if len(header.cells) > 1 else "\x1f"
        self.is_padded = f"{self.separator} " in "".join(lines[: header.line][-1:])
        names = [cell.strip() for cell in _unguarded(header.cells)]
        with suppress(csv.Error):  # Some programs end each row but the header with a separator.
            below = list(filter(any, csv.reader(lines[header.line :], delimiter=self.delimiter)))
            if below and all(len(row) > len(names) and not row[-1] for row in below[:3]):
                names.append("")
        self.names = distinct(names)
        self.unnamed = [name for name, cell in zip(self.names, names, strict=True) if not cell]
        self.needed = max((number for number, name in enumerate(names, 1) if name), default=0)
        labels = Layout(tuple(self.names), terms).labels
        self.has_audience = any(field in AUDIENCE_LABELS for field, _ in labels)
        self.is_private = any(map(_is_private_label, header.above))
        if header.above:
            where = f"{source.name}:{header.line}"
            source.warn("above-header", "this is the header; what is above it is not read", where)

    def rows(self, source: Source) -> Iterator[Row]:
        names, width, has_warned = self.names, len(self.names), False
        for row in self._cells(source):
            if len(row) < self.needed and not has_warned:
                has_warned = True
                message = "this row, and maybe later ones, has too few cells; they count as empty"
                source.warn("short-row", message)
            cells = dict(zip(names, row if len(row) == width else row + [""] * width, strict=False))
            for name in self.unnamed:
                if not cells[name].strip():
                    del cells[name]
            yield cells

    def _cells(self, source: Source) -> Iterator[list[str]]:
        """After a bad row, go on from its second line: an open quote swallows good rows."""
        taken: list[str] = []
        again: deque[str] = deque()
        width, size = len(self.names), self.path.stat().st_size
        line, doubtful_until, allowance = self.header_lines + 1, 0, 10 * size + (1 << 20)

        def lines(file: Iterable[str]) -> Iterator[str]:
            while again:
                taken.append(again.popleft())
                yield taken[-1]
            for text in file:
                taken.append(text)
                yield text

        with self._open() as file:
            deque(islice(file, self.header_lines), 0)
            while True:
                reader = csv.reader(
                    lines(file),
                    delimiter=self.delimiter,
                    skipinitialspace=self.is_padded,
                    strict=True,
                )
                fault = "a quote in it is not closed, or has text after it"
                with suppress(csv.Error):
                    for row in reader:
                        # A short row may be a piece of a longer one, without its labels.
                        is_doubtful = self.has_audience or line <= doubtful_until or len(taken) > 1
                        if not (row and row[0].isalnum()) and _is_blank(row):
                            pass
                        elif len(row) > width or (is_doubtful and len(row) < self.needed):
                            fault = f"it has {len(row)} cells for {width} columns; check its quotes"
                            break
                        else:
                            source.line = line
                            if not line & 1023:
                                source.progress(os.lseek(file.fileno(), 0, os.SEEK_CUR), size)
                            yield _unguarded(row) if _may_have_guard("".join(taken)) else row
                        line += len(taken)
                        taken.clear()
                    else:
                        return
                source.line = line
                source.reject("invalid-row", fault)
                doubtful_until = max(doubtful_until, line + len(taken) - 1)
                if (allowance := allowance - sum(map(len, taken))) < 0:
                    raise RefusedError(f"{source.where}: too many quotes are not closed; fix them")
                again.extendleft(reversed(taken[1:]))
                line += 1
                taken.clear()


def _likeliest_header(lines: list[str], separator: str, terms: Terms) -> _Header:
    """The row with a text column and the most known names, or else the widest."""
    best, widest = _Header((False, 0, 0), separator, 0, [""], []), 0
    above: list[str] = []
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):
        for row in islice(reader, _HEADER_ROWS):
            names = [name.strip() for name in row if name.strip()]
            layout = Layout(tuple(names), terms)
            is_title = len(row) > 2 and names == [row[0].strip()]  # Though it may say "Notes".
            has_text = bool(layout.text or CARRY_COLUMN in names) and not is_title
            score = has_text, layout.known * has_text, len(names)
            # A row of data may well have a cell such as "note".
            stands_out = len(names) > widest or (layout.known > 1 and not best.score[0])
            if score > best.score and stands_out:
                best = _Header(score, separator, reader.line_num, row, list(above))
            if has_text and layout.known > 1:
                break
            above += names
            widest = max(widest, len(names))
    return best


def _is_blank(row: list[str]) -> bool:
    """Or the end of a code fence, as a table that was copied from a chat has."""
    return not row or (row[0].strip() in ("", "```") and not "".join(row[1:]).strip())


def _unguarded(row: list[str]) -> list[str]:
    return [_guard.sub("", cell) if "'" in cell else cell for cell in row]


def _is_private_label(cell: str) -> bool:
    key, colon, value = cell.lstrip("# ").partition(":")
    return says_private("audience", key) or bool(colon and says_private(key.strip(), value))


def write(export: Export) -> None:
    types, rows = table_of(export, _spelling, has_vector=False)
    separator = "\t" if suffix_of(export.name) in (".tsv", ".tab") else ","
    too_long = 0
    with export.path.open("wb") as file, compressed(file, export.name) as stream:
        # Without the byte order mark, Excel takes the file for its own code page.
        stream.write(f"{separator.join(map(_field, types))}\r\n".encode("utf-8-sig"))
        for row in rows:
            fields = [cell if cell.isalnum() else cell and _field(cell) for cell in row.values()]
            line = separator.join(fields)
            if len(line) > _EXCEL_CELL_CHARS:
                if max(map(len, fields)) > MAX_CELL_CHARS:
                    export.withhold("too large")
                    continue
                too_long += max(map(len, row.values())) > _EXCEL_CELL_CHARS
            stream.write(f"{line}\r\n".encode())
    if too_long:
        message = f"{too_long:,} rows have a cell over Excel's {_EXCEL_CELL_CHARS:,} characters"
        export.warn("long-cell", f"{message}, so do not save this file from Excel")


def _spelling(types: Types) -> Callable[[Row], Row]:
    empty = dict.fromkeys(types)
    return lambda row: as_cells(empty | row)


def _field(cell: str) -> str:
    """Guarded and quoted. The csv module's writer takes longer than all the rest of an export."""
    has_break = ";" in cell or "\n" in cell or "\r" in cell or "\t" in cell
    field = _inner_formula.sub(r"\g<0>'", cell) if has_break else cell
    if not cell[:1].isalnum() and _starts_as_formula(cell):
        field = f"'{field}"
    if has_break or "," in cell or '"' in cell or cell[:1] == " ":
        return '"' + field.replace('"', '""') + '"'
    return field
