"""Records as the rows of a table, whatever kind of file will hold them."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain
from typing import Any

import msgspec

from hotmem_pack.carry import carry
from hotmem_pack.destination import Export, Spool
from hotmem_pack.errors import UsageError
from hotmem_pack.lifecycle import audience_of, parse_instant, status_of
from hotmem_pack.record import Record, canonical, read_native, to_json

from .columns import CARRY_COLUMN, USUAL_NAMES, Layout, layout_of
from .rows import TIMES, Row, RowParser, own_row, usual_row

# By column, the Python types of its values. These two stand for lists of one kind.
Types = dict[str, set[Any]]
TAGS, VECTOR = list[str], list[float]
_USUAL_TYPES = {"tags": TAGS, "embedding": VECTOR, "importance": float} | dict.fromkeys(
    TIMES, datetime
)
# What a table without the carried record still holds.
_SHOWN = (
    *("fact_text", "fact_summary", "tags", "namespace", "identifier", "source", "importance"),
    *("created_at", "updated_at", "ttl_seconds", "promotion_state", "metadata"),
    *("pack.title", "pack.kind", "pack.expires_at", "pack.status", "pack.audience"),
)


class _Native(msgspec.Struct):
    columns: tuple[str, ...]
    map: dict[str, str] = {}


def table_of(export: Export, *, has_vector: bool) -> tuple[Types, Iterator[Row]]:
    """The columns, and the rows. A row may lack columns that others have."""
    if (carries := export.settings.get("carry", "true")) not in ("true", "false"):
        raise UsageError("--set carry= takes true or false")
    records: Iterable[Record] = export.records()
    types = None
    if first := next(iter(records), None):
        records = chain([first], records)
        if _own_layout(first):
            spool = export.keep_open(Spool())
            types, records = _own_columns(records, spool), spool
    rows = _rows(export, records, bool(types), has_vector, carries == "true")
    types = types or {
        name: {_USUAL_TYPES.get(name, str)} for name in usual_row(Record(), has_vector)
    }
    return types | ({CARRY_COLUMN: {str}} if carries == "true" else {}), rows


def _rows(
    export: Export, records: Iterable[Record], is_own: bool, has_vector: bool, carries: bool
) -> Iterator[Row]:
    for record in records:
        layout = _own_layout(record) if is_own else None
        row = own_row(record, layout) if layout else usual_row(record, has_vector)
        if carries:
            envelope = carry(record)
            if layout:
                envelope["map"] = dict(layout.terms)
            row[CARRY_COLUMN] = to_json(envelope).decode()
            if record.source_checksum and export.attachment(record):
                export.lose("attachment")
        elif record.fact_text or record.fact_summary:
            own = ("id", "pack.native", "pack.format", "pack.role") if layout else ()
            export.lose_all_but(record, (*_SHOWN, *own, *["embedding"] * (is_own or has_vector)))
        else:
            export.withhold("no text")
            continue
        yield row


def _own_layout(record: Record) -> Layout | None:
    if record.pack.get("format") not in ("csv", "json", "parquet"):
        return None
    native = read_native(record, _Native)
    if not native or not native.map.keys() <= USUAL_NAMES.keys():
        return None
    return layout_of(native.columns, tuple(sorted(native.map.items())))


def _own_columns(records: Iterable[Record], spool: Spool) -> Types | None:
    """Fill the spool. Give the columns of the records' own table, if one table can show them all."""
    types: Types = {}
    layouts: set[Layout] = set()
    fits, parser = True, RowParser()
    for record in records:
        spool.extend([canonical(record)])
        if not (fits and (layout := _own_layout(record)) and layout.text):
            fits = False
            continue
        layouts.add(layout)
        row = own_row(record, layout)
        fits = _shows_labels(record, parser.parse(row, layout)[0]) and len(layouts) <= 10_000
        for column, value in row.items():
            seen = types.setdefault(column, set())
            if value is not None:
                seen.add(_type_of(value, layout.fields.get(column)))
    if not fits:
        return None
    whole = layout_of(tuple(types), next(iter(layouts)).terms)
    agree = all(
        one.terms == whole.terms
        and all(one.fields.get(name) == whole.fields.get(name) for name in one.own_names)
        for one in layouts
    )
    return types if agree else None


def _shows_labels(record: Record, values: Row) -> bool:
    """Not if it was hidden or made private since, which the table's own columns would not say."""
    shown = values.get("audience", "team"), values.get("status", "active")
    has_end = record.ttl_seconds is not None
    shows_end = "expires_at" in values or "ttl_seconds" in values
    return shown == (audience_of(record), status_of(record)) and has_end == shows_end


def _type_of(value: Any, field: str | None) -> Any:
    if field in TIMES and parse_instant(value):
        return datetime
    if type(value) is list and field == "vector" and all(type(one) is float for one in value):
        return VECTOR
    if type(value) is list and all(type(one) is str for one in value):
        return TAGS
    return str if type(value) is int and abs(value) >= 2**63 else type(value)
