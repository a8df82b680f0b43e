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

from hotmem_pack.carry import restore
from hotmem_pack.errors import InvalidRecord, UsageError
from hotmem_pack.lifecycle import annotate, parse_instant
from hotmem_pack.record import (
    Record,
    as_object,
    checked,
    content_hash,
    derive_id,
    from_mapping,
    stored_json,
)
from hotmem_pack.source import Occurrences, Source, UnclearTime, decompressed_chunks, iso_time

from . import cells, suffix_of
from .columns import CARRY_COLUMN, USUAL_NAMES, Layout, layout_of
from .rows import TIMES, Row, RowParser, own_row, set_fields, usual_row

# Goes through the table from its start, keeps the source's `line` in step, and reports bad rows.
Rows = Callable[[Source], Iterator[Row]]
_is_uuid = re.compile(r"[0-9a-fA-F]{8}(-?)(?:[0-9a-fA-F]{4}\1){3}[0-9a-fA-F]{12}").fullmatch
_MAX_LISTED = 50


def file_of(source: Source) -> Path:
    """The source's file, or an uncompressed copy of it."""
    if source.url or source.path.is_dir():
        raise UsageError(f"{source.name} is not a local file; name one {source.format} file")
    if not source.head.startswith((b"\x1f\x8b", b"\x28\xb5\x2f\xfd")):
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
        self.source, self.rows, self.separator, self.is_uniform = (
            source,
            rows,
            separator,
            is_uniform,
        )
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

    def records(self, *, is_private: bool = False) -> Iterator[Record]:
        """`is_private` is whether the table as a whole has such a label."""
        source, before = self.source, self.source.path.stat().st_mtime_ns
        self._check_columns()
        if self.is_named:
            source.saw_all_of(self.origin)
        for row in self.rows(source):
            try:
                if row.get(CARRY_COLUMN):
                    record = self._carried(row)
                elif self._is_record(row):
                    record = from_mapping(_record_fields(row) if self.is_uniform else row)
                elif not (record := self._new(row)).id:
                    continue
            except (InvalidRecord, RecursionError) as error:
                source.reject("invalid-record", str(error))
            except UnicodeEncodeError:
                source.reject("invalid-record", "it has bytes that are no text; save it as UTF-8")
            else:
                yield annotate(record, audience="private") if is_private else record
        source.line = 0
        if source.path.stat().st_mtime_ns != before:
            raise UsageError(f"{source.name} changed while it was read; try again")

    def _is_record(self, row: Row) -> bool:
        """Whether it is in HotMem's own form, as in a dump of its table."""
        if self.terms:
            return False
        if self.is_uniform:
            return "content_hash" in row and "fact_text" in row
        return (
            "fact_text" in row
            or "fact_summary" in row
            or "source_uri" in row
            and "memory_type" in row
        )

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

    def _new(self, row: Row) -> Record:
        """The record of a row that carries none. It has no id if the row was reported as invalid."""
        layout = layout_of(tuple(row), self.terms)
        values, metadata = self.parser.parse(row, layout)
        text, own_id = values.pop("text", ""), values.pop("id", None)
        record = Record(
            fact_text=text, namespace=self.name, identifier=self.name, metadata=metadata
        )
        info = {**self.info, "native": layout.native}
        if own_id is not None:
            key = cells.as_text(own_id)
            info["native"] = {**layout.native, "id": own_id}
            record.identifier = f"{self.name}/{key}"
            if _is_uuid(key):
                record.id = key
            elif self.is_named:
                record.id = f"{self.name}.{self.source.format}:{key}"
        if not (text or "summary" in values):
            reason = "it has no text" + (f" in {layout.text!r}" if layout.text else "")
            self.source.reject("invalid-record", reason, id=record.id or None)
            return Record()
        if "pack" in metadata:
            _keep_labels(checked(record), values)
            record.content_hash, record.id = "", record.id if own_id is not None else ""
            annotate(record, **info)  # type: ignore[arg-type]
        else:
            metadata["pack"] = info
        set_fields(record, values)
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

    def _carried(self, row: Row) -> Record:
        envelope = stored_json(row[CARRY_COLUMN])
        if type(envelope) is not dict or "body" not in envelope:
            raise InvalidRecord(f"its {CARRY_COLUMN!r} cell is damaged; empty it to read the rest")
        own_map = envelope.get("map")
        if own_map and not self.terms:  # For the rows that were added since, too.
            terms = as_object(own_map).items()
            self.terms = tuple(sorted((f, str(column)) for f, column in terms if f in USUAL_NAMES))
        layout = layout_of(tuple(row), self.terms)
        if not layout.text:
            raise InvalidRecord("it has no column of text; name one with --map text=COLUMN")
        record = restore(envelope, cells.as_text(row[layout.text]))
        shown = (
            usual_row(record, "embedding" in row) if own_map is None else own_row(record, layout)
        )
        written = {column: shown.get(column) for column in row}
        written[layout.text], written[CARRY_COLUMN] = row[layout.text], row[CARRY_COLUMN]
        if self.separator:
            written = dict(zip(written, map(cells.as_cell, written.values()), strict=True))
        if written != row:
            self._apply_edits(record, written, row, layout, is_own=own_map is not None)
        return self._with_unused_id(record)

    def _apply_edits(
        self, record: Record, written: Row, row: Row, layout: Layout, is_own: bool
    ) -> None:
        old, old_metadata = self.parser.parse(written, layout)
        old_faults = self.parser.faults
        new, new_metadata = self.parser.parse(row, layout)
        edits = {field: new.get(field) for field in _edited(old, new)}
        for key in _edited(old_metadata, new_metadata):
            if key not in new_metadata:
                record.metadata.pop(key, None)
            elif is_own or key not in ("status", "audience") or key not in row:
                record.metadata[key] = new_metadata[key]
        if "created_at" in edits and "expires_at" in new:
            edits["expires_at"] = new["expires_at"]  # The lifetime counts from the new time.
        set_fields(checked(record), edits)
        if edits.get("id") is not None:
            record.id = derive_id(record.id, cells.as_text(edits["id"]))
            if not is_own:
                record.id = cells.as_text(edits["id"])
            else:
                annotate(record, native={**record.pack.get("native", {}), "id": edits["id"]})
        if "identifier" in edits:
            record.content_hash = content_hash(record)
        if self.parser.faults != old_faults:
            self._report_faults()


def _edited(old: Row, new: Row) -> list[str]:
    """The keys whose values differ by more than a program's way of writing them again."""

    def is_same(key: str, before: Any, after: Any) -> bool:
        if before == after or not any(map(cells.as_cell, (before, after))):
            return True
        if key in TIMES and before and after:
            return parse_instant(before) == parse_instant(after) is not None
        if key == "id":  # A spreadsheet drops leading zeros, and rounds a long number.
            with suppress(ValueError):
                number, is_rounded = cells.number(before), "E+" in str(after)
                return abs(cells.number(after) - number) <= abs(number) * 1e-5 * is_rounded
        return key != "vector" and cells.as_text(before) == cells.as_text(after)

    return [key for key in old | new if not is_same(key, old.get(key), new.get(key))]


def _keep_labels(record: Record, values: Row) -> None:
    """A column cannot widen or revive what the row's own `metadata.pack` restricts."""
    if record.pack.get("audience") not in (None, "team", "public"):
        values["audience"] = "private"
    if record.pack.get("status") and values.get("status") == "draft":
        del values["status"]


def _record_fields(row: Row) -> Row:
    fields = {name: cell for name, cell in row.items() if cell not in ("", None)}
    return fields | {
        name: stored_json(fields[name]) for name in {"metadata", "provenance"} & fields.keys()
    }


def _table_name(file_name: str) -> str:
    """Without its suffix, or the number that a browser gives a second download."""
    name = normalize("NFC", os.fsencode(file_name).decode(errors="replace"))
    if suffix := suffix_of(name):
        name = name[: name.lower().rindex(suffix)]
    return re.sub(r" ?\(\d+\)$", "", name) or "memory"
