"""CSV as spreadsheets save it in any locale, and CSV that is safe to open in one."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import filterfalse, islice
from pathlib import Path

import chardet

from hotmem_pack.destination import Export, compressed
from hotmem_pack.errors import RefusedError, UsageError
from hotmem_pack.lifecycle import says_private
from hotmem_pack.record import Record
from hotmem_pack.source import Source

from . import suffix_of
from .cells import as_cell
from .columns import CARRY_COLUMN, Layout, distinct
from .reading import Table, file_of
from .rows import Row
from .writing import table_of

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
            sample = b"".join(islice(filterfalse(bytes.isascii, file), 1000))
        found = chardet.detect(sample, include_encodings=_ENCODINGS, no_match_encoding=None)
        if not (encoding := found["encoding"]):
            raise UsageError(f"{source.name} is not text; in a spreadsheet, save it as CSV UTF-8")
        self.encoding = encoding
        if not encoding.lower().startswith("utf"):
            message = f"it is not UTF-8, and was read as {encoding}, which is a guess"
            source.warn("encoding", f"{message}; if letters look wrong, save it as CSV UTF-8")
        with self._open() as text:
            self._find_header(source, text.readlines(1 << 16))

    def _open(self) -> io.TextIOWrapper:
        return self.path.open(encoding=self.encoding, errors="surrogateescape", newline="")

    def _find_header(self, source: Source, lines: list[str]) -> None:
        """Take the row and the separator that give the most known columns, or else the most."""
        stated = re.match(r'"?sep=(.)', lines[0], re.IGNORECASE) if lines else None
        if stated:
            lines[0] = "\n"
        terms = tuple(source.mapped_columns.items())
        best, header, above = (False, 0, 0), [""], list[str]()
        self.separator, self.header_lines = ",", 0
        for separator in stated[1] if stated else ",;\t|":
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            earlier, widest = list[str](), 0
            with suppress(csv.Error):
                for row in islice(reader, _HEADER_ROWS):
                    names = [name.strip() for name in row if name.strip()]
                    layout = Layout(tuple(names), terms)
                    known = len(layout.columns) + len(layout.labels) + (CARRY_COLUMN in names)
                    is_header = bool(layout.text or CARRY_COLUMN in names)
                    score = is_header, known * is_header, len(names)
                    # A row of data may well have a cell such as "note".
                    if score > best and (len(names) > widest or not best[0] and known > 1):
                        best, header, above = score, row, list(earlier)
                        self.separator, self.header_lines = separator, reader.line_num
                    earlier += names
                    widest = max(widest, len(names))
                    if is_header and known > 1:
                        break
        # One column has no separator, so its cells may hold any of them without quotes.
        self.delimiter = self.separator if len(header) > 1 or stated else "\x1f"
        self.is_padded = f"{self.separator} " in "".join(lines[: self.header_lines][-1:])
        header = [_guard.sub("", cell).strip() for cell in header]
        self.names = distinct(header)
        self.unnamed = [name for name, cell in zip(self.names, header, strict=True) if not cell]
        self.is_private = any(map(_is_private_label, above))
        if above:
            where = f"{source.name}:{self.header_lines}"
            source.warn("above-header", "this is the header; what is above it is not read", where)

    def rows(self, source: Source) -> Iterator[Row]:
        names, width, has_warned = self.names, len(self.names), False
        for row in self._cells(source):
            if len(row) < width and not has_warned:
                has_warned = True
                message = "this row, and maybe later ones, has too few cells; they count as empty"
                source.warn("short-row", message)
            cells = dict(zip(names, row + [""] * (width - len(row)), strict=False))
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
                        if (row and row[0].strip()) or "".join(row).strip():
                            # What follows a fault may be a piece of that row, without its labels.
                            is_short = len(row) < width and (line <= doubtful_until or taken[1:])
                            if is_short or (len(row) > width and "".join(row[width:]).strip()):
                                fault = (
                                    f"it has {len(row)} cells for {width} columns; check its quotes"
                                )
                                break
                            if _may_have_guard("".join(taken)):
                                row = [
                                    _guard.sub("", cell) if "'" in cell else cell for cell in row
                                ]
                            source.line = line
                            if not line & 1023:
                                source.progress(file.buffer.tell(), size)
                            yield row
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


def _is_private_label(cell: str) -> bool:
    key, colon, value = cell.lstrip("# ").partition(":")
    return says_private("audience", key) or bool(colon and says_private(key.strip(), value))


def write(export: Export) -> None:
    types, rows = table_of(export, has_vector=False)
    separator = "\t" if suffix_of(export.name) in (".tsv", ".tab") else ","
    too_long = 0
    with export.path.open("wb") as file, compressed(file, export.name) as stream:
        # Without the byte order mark, Excel takes the file for its own code page.
        stream.write(_line(types, separator).encode("utf-8-sig"))
        for row in rows:
            cells = list(map(as_cell, map(row.get, types)))
            line = _line(cells, separator)
            longest = max(map(len, cells)) if len(line) > _EXCEL_CELL_CHARS else 0
            if (
                longest > MAX_CELL_CHARS // 2
                and max(len(_guarded(c)) for c in cells) > MAX_CELL_CHARS
            ):
                export.withhold("too large")
                continue
            too_long += longest > _EXCEL_CELL_CHARS
            stream.write(line.encode())
    if too_long:
        message = f"{too_long:,} rows have a cell over Excel's {_EXCEL_CELL_CHARS:,} characters"
        export.warn("long-cell", f"{message}, so do not save this file from Excel")


def _guarded(cell: str) -> str:
    guarded = _inner_formula.sub(r"\g<0>'", cell)
    return f"'{guarded}" if _starts_as_formula(cell) else guarded


def _line(cells: Iterable[str], separator: str) -> str:
    line = io.StringIO()
    csv.writer(line, delimiter=separator).writerow(map(_guarded, cells))
    return line.getvalue()
