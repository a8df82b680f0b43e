"""A table's rows as records, whatever kind of file holds them."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unicodedata import normalize

import msgspec
from msgspec.structs import replace

from hotmem_pack.errors import InvalidRecord, UsageError
from hotmem_pack.lifecycle import annotate
from hotmem_pack.record import Record, checked, derive_id, from_mapping
from hotmem_pack.source import Occurrences, Source, UnclearTime, decompressed_chunks, iso_time

from . import cells, suffix_of
from .columns import CARRY_COLUMN, USUAL_NAMES, layout_of
from .edits import edited
from .rows import TIMES, Row, RowParser, row_checksum, set_fields

# Goes through the table from its start, keeps the source's `line` in step, and reports bad rows.
Rows = Callable[[Source], Iterator[Row]]
_is_uuid = re.compile(r"[0-9a-fA-F]{8}(-?)(?:[0-9a-fA-F]{4}\1){3}[0-9a-fA-F]{12}").fullmatch
_MAX_LISTED = 50


class _Envelope(msgspec.Struct, gc=False):
    record: Record
    body: str
    row: str = ""
    map: dict[str, str] | None = None
    whole: bool = False  # Whether the export had all records of this one's origin.


_decode_envelope = msgspec.json.Decoder(_Envelope).decode


def file_of(source: Source) -> Path:
    """The source's file, or an uncompressed copy of it."""
    if source.url or source.path.is_dir():
        raise UsageError(f"{source.name} is not a local file; name one {source.format} file")
    if not source.is_compressed:
        return source.path
    copy = Path(source.keep_open(TemporaryDirectory())) / "table"
    with source.path.open("rb") as file, copy.open("wb") as plain:
        plain.writelines(decompressed_chunks(file, source.name))
    return copy


class Table:
    """`separator` is that of a CSV. `is_uniform` is whether every row has the same columns."""

    def __init__(
        self, source: Source, rows: Rows, separator: str = "", *, is_uniform: bool = True
    ) -> None:
        self.source, self.rows, self.is_uniform = source, rows, is_uniform
        self.terms = tuple(sorted(source.mapped_columns.items()))
        if unknown := dict(self.terms).keys() - USUAL_NAMES.keys():
            known = ", ".join(USUAL_NAMES)
            raise UsageError(f"--map has no field {min(unknown)!r}; the fields are {known}")
        self.name = source.options.get("namespace") or _table_name(source.path.name)
        self.origin = f"{source.format}:{self.name}"
        # Nothing tells one stream from another, so none may replace or remove another's rows.
        self.is_named = source.name != "stdin" or bool(source.options.get("namespace"))
        self.info = {"v": 1, "format": source.format, "origin": self.origin, "role": "memory"}
        self.parser = RowParser(separator, lambda: self.is_day_first)
        self.ids = Occurrences()
        self.is_partial = False  # Whether it is an export that may lack rows of its namesake.

    def records(self, *, is_private: bool = False) -> Iterator[Record]:
        """`is_private` is whether the table as a whole has such a label."""
        source, before = self.source, self.source.path.stat().st_mtime_ns
        self._check_columns()
        if self.is_named:
            source.saw_all_of(self.origin)
        for row in self.rows(source):
            try:
                record = self._record(row)
            except (InvalidRecord, RecursionError) as error:
                source.reject("invalid-record", str(error))
            except UnicodeEncodeError:
                source.reject("invalid-record", "it has bytes that are no text; save it as UTF-8")
            else:
                if record:
                    yield annotate(record, audience="private") if is_private else record
        source.line = 0
        if self.is_named and self.is_partial:
            source.saw_all_of(self.origin, partial=True)
        if source.path.stat().st_mtime_ns != before:
            raise UsageError(f"{source.name} changed while it was read; try again")

    def _record(self, row: Row) -> Record | None:
        if envelope := row.pop(CARRY_COLUMN, None):
            return self._with_unused_id(self._carried(row, envelope))
        if self._is_record(row):
            return from_mapping(_record_fields(row) if self.is_uniform else row)
        return self._new(row)

    def _is_record(self, row: Row) -> bool:
        """Whether it is in HotMem's own form, as in a dump of its table."""
        if self.terms:
            return False
        if self.is_uniform:
            return "content_hash" in row and "fact_text" in row
        if "fact_text" in row:
            return True
        needs_no_text = "fact_summary" in row or row.get("memory_type") == "file"
        return needs_no_text and not layout_of(tuple(row), ()).text

    def _check_columns(self) -> None:
        """Refuse a table with no text column, or without one that `--map` names."""
        names: dict[str, None] = {}
        lacking, has_text = {column for _, column in self.terms if column}, False
        for row in islice(self.rows(self.source.preview()), 1 if self.is_uniform else None):
            layout = layout_of(tuple(row), self.terms)
            lacking &= layout.lacking
            has_text |= bool(layout.text) or CARRY_COLUMN in row or self._is_record(row)
            if has_text and not lacking:
                return
            names |= dict.fromkeys(row) if len(names) < _MAX_LISTED else {}
        if names:
            listed = ", ".join(repr(name[:60]) for name in islice(names, _MAX_LISTED))
            fault = f"no column {min(lacking)!r}" if lacking else "no column of text"
            raise UsageError(
                f"{self.source.name} has {fault}; its columns are {listed}. "
                + ("Check --map" if lacking else "Name one with --map text=COLUMN")
            )

    @cached_property
    def is_day_first(self) -> bool | None:
        """Takes an extra pass, so it is asked only when a date could be read both ways."""
        if stated := self.source.options.get("dates"):
            return stated == "day-first"
        orders = set()
        for row in self.rows(self.source.preview()):
            columns = layout_of(tuple(row), self.terms).columns
            for cell in (row[columns[field]] for field in TIMES if field in columns):
                fitting = []
                for order in (True, False):
                    with suppress(UnclearTime):
                        fitting.append((order, iso_time(cell, day_first=order)))
                if len(fitting) == 1:
                    orders.add(fitting[0][0])
        return orders.pop() if len(orders) == 1 else None

    def _new(self, row: Row) -> Record | None:
        """The record of a row that carries none, or None if the row was reported as invalid."""
        layout, name = layout_of(tuple(row), self.terms), self.name
        values, metadata = self.parser.parse(row, layout)
        text, own_id = values.pop("text", ""), values.pop("id", None)
        record = Record(fact_text=text, namespace=name, identifier=name, metadata=metadata)
        native = layout.native if own_id is None else {**layout.native, "id": own_id}
        metadata["pack"] = {**self.info, "native": native}
        if own_id is not None:
            key = cells.as_text(own_id)
            record.identifier = f"{name}/{key}"
            if len(key) >= 32 and _is_uuid(key):
                record.id = key
            elif self.is_named:
                record.id = f"{name}.{self.source.format}:{key}"
        if not (text or values.get("summary")):
            reason = "it has no text" + (f" in {layout.text!r}" if layout.text else "")
            self.source.reject("invalid-record", reason, id=record.id or None)
            return None
        set_fields(record, values, is_new=True)
        self._report_faults()
        if record.id:
            return self._with_unused_id(record)
        parts = record.identifier, record.created_at or "", text or values["summary"]
        record.id = derive_id(self.origin, *parts)
        if copy := self.ids.count(record.id):
            record.id = derive_id(record.id, str(copy))
        return record

    def _report_faults(self) -> None:
        for code, message in self.parser.faults:
            self.source.warn(code, message)

    def _with_unused_id(self, record: Record) -> Record:
        if self.ids.count(record.id):
            self.source.warn("repeated-id", "an earlier row has this id, so this one gets another")
            key = derive_id(record.id, record.fact_text)
            record.id = derive_id(key, str(self.ids.count(key)))
        return record

    def _carried(self, row: Row, cell: Any) -> Record:
        try:
            envelope = _decode_envelope(cell if type(cell) is str else cells.as_text(cell))
        except msgspec.DecodeError:
            # The rest of the row may lack labels that this cell had.
            raise InvalidRecord(f"its {CARRY_COLUMN!r} cell is damaged or cut short") from None
        if envelope.map and not self.terms:  # For the rows that were added since, too.
            self.terms = tuple(sorted(one for one in envelope.map.items() if one[0] in USUAL_NAMES))
        layout = layout_of(tuple(row), self.terms)
        if not layout.text:
            raise InvalidRecord("it has no column of text; name one with --map text=COLUMN")
        record = envelope.record
        self.is_partial |= not (envelope.whole and record.pack.get("origin") == self.origin)
        if envelope.row == row_checksum(row) and not self.source.mapped_columns:
            record.fact_text = cells.as_text(row[layout.text])
            return checked(record)
        # Checked as a whole record, which it is once it has a text.
        checked(replace(record, fact_text=" "))
        is_own = envelope.map is not None
        record = edited(record, envelope.body, row, layout, self.parser, is_own=is_own)
        self._report_faults()
        return record


def _record_fields(row: Row) -> Row:
    fields = {name: cell for name, cell in row.items() if cell not in ("", None)}
    parsers = {"metadata": cells.json_object, "provenance": cells.json_object, "tags": cells.tags}
    return fields | {name: parsers[name](fields[name]) for name in parsers if name in fields}


def _table_name(file_name: str) -> str:
    """Without its suffix, or the number that a browser gives a second download."""
    name = normalize("NFC", os.fsencode(file_name).decode(errors="replace"))
    if suffix := suffix_of(name):
        name = name[: name.lower().rindex(suffix)]
    return re.sub(r" ?\(\d+\)$", "", name) or "memory"
