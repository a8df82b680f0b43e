"""The edits that were made in an exported table's columns, applied to the carried record."""

from contextlib import suppress
from itertools import repeat
from math import isclose
from typing import Any

from hotmem_pack.carry import restore
from hotmem_pack.lifecycle import annotate, parse_instant
from hotmem_pack.record import Record, as_object, content_hash, derive_id
from hotmem_pack.source import UnclearTime, iso_time

from . import cells
from .columns import Layout, layout_of
from .rows import TIMES, Row, RowParser, own_layout, own_row, set_fields, usual_row


def edited(
    record: Record, body: str, row: Row, layout: Layout, parser: RowParser, *, is_own: bool
) -> Record:
    """`record` and `body` are the envelope's. `is_own` is whether the columns are its table's."""
    own = own_layout(record) if is_own else None
    shown = own_row(record, own) if own else usual_row(record, has_vector=True)
    # Neither a column that was taken out, nor a name in another letter case, is an edit.
    respelled = {name.casefold(): name for name in shown if name not in row}
    row = {
        name if name in shown else respelled.pop(name.casefold(), name): row[name] for name in row
    }
    layout = layout_of(tuple(row), layout.terms)
    written = {column: shown.get(column) for column in row}
    for column in filter(None, map(layout.columns.get, TIMES)):
        if _is_same_time(written[column], row[column]):
            row[column] = written[column]
    old, old_metadata = parser.parse(
        cells.as_cells(written) if parser.separator else written, layout
    )
    new, new_metadata = parser.parse(row, layout)
    for metadata in () if own else (old_metadata, new_metadata):
        metadata |= as_object(metadata.pop("metadata", None))  # Its keys may be columns' names.
    text = cells.as_text(row[layout.columns["text"]])
    record = restore({"record": record.to_dict(), "body": body}, text)
    for key in _changed(old_metadata, new_metadata):
        record.metadata.pop(key, None)
        record.metadata |= {key: new_metadata[key]} if key in new_metadata else {}
    edits = {field: new.get(field) for field in _changed(old, new)}
    if "created_at" in edits and "expires_at" in new:
        edits["expires_at"] = new["expires_at"]  # The lifetime counts from the new time.
    set_fields(record, edits)
    if "identifier" in edits:
        record.content_hash = content_hash(record)
    native = {} if edits.get("id") is None else {"id": edits["id"]}
    if native:
        name = cells.as_text(native["id"])
        record.id = derive_id(record.pack.get("origin", ""), name) if own else name
    if own:
        added = [name for name in row if name not in own.names and row[name] not in (None, "")]
        native["columns"] = [*own.names, *added]
        annotate(record, native=record.pack["native"] | native)
    return record


def _is_same_time(written: Any, cell: Any) -> bool:
    for is_day_first in (True, False):
        with suppress(UnclearTime):
            if parse_instant(iso_time(cell, day_first=is_day_first)) == parse_instant(written):
                return True
    return False


def _changed(old: Row, new: Row) -> list[str]:
    return [key for key in old | new if not _is_same(key, old.get(key), new.get(key))]


def _is_same(key: str, before: Any, after: Any) -> bool:
    """Also if they differ only by a program's way of writing the value again."""
    if before == after or not (cells.as_cell(before) or cells.as_cell(after)):
        return True
    if type(before) is dict and type(after) is dict:
        return not _changed(before, after)
    if type(before) is list and type(after) is list and len(before) == len(after):
        return all(map(_is_same, repeat(""), before, after))
    if (instant := parse_instant(before)) and instant == parse_instant(after):
        return True
    if key == "id":  # A spreadsheet drops leading zeros, and rounds a long number.
        with suppress(ValueError):
            if "E+" in str(after):
                return isclose(cells.number(before), cells.number(after), rel_tol=1e-5)
            return int(str(before)) == int(str(after))
    return cells.as_text(before) == cells.as_text(after)
