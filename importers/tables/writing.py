"""Records as the rows of a table, whatever kind of file will hold them."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import chain
from typing import Any

import msgspec

from hotmem_pack.carry import checksum, without_text
from hotmem_pack.destination import Export, Spool
from hotmem_pack.errors import UsageError
from hotmem_pack.lifecycle import audience_of, expiry_of, parse_instant, status_of
from hotmem_pack.record import Record, canonical

from .columns import CARRY_COLUMN, Layout, layout_of
from .rows import TIMES, Row, RowParser, kept_fields, own_layout, own_row, row_checksum, usual_row

# By column, the Python types of its values. These two stand for lists of one kind.
Types = dict[str, set[Any]]
TAGS, VECTOR = list[str], list[float]
LONG = "long"  # For a whole number that a column of floats would round.
_MAX_LAYOUTS = 10_000  # The objects of a JSON array may each have other keys.
_USUAL_TYPES = {
    "tags": TAGS,
    "embedding": VECTOR,
    "importance": float,
    "metadata": dict,
} | dict.fromkeys(TIMES, datetime)
# What a row of a record's own table gets again by being read.
_DERIVED = ("id", "identifier", "namespace", "pack.native", "pack.format", "pack.role")


def table_of(
    export: Export, spelling: Callable[[Types], Callable[[Row], Row]], *, has_vector: bool
) -> tuple[Types, Iterator[Row]]:
    """The columns, and the rows. `spelling` gives what turns a row into the file's own values."""
    if (setting := export.settings.get("carry", "true")) not in ("true", "false"):
        raise UsageError("--set carry= takes true or false")
    records: Iterable[Record] = export.records()
    own_types, carries, whole = None, setting == "true", set[str]()
    if first := next(iter(records), None):
        records = chain([first], records)
        if own_layout(first):
            spool = export.keep_open(Spool())
            own_types, records = _own_columns(records, spool), spool
            whole = _whole_origins(export.scope())
            if export.mirror and own_types and "carry" not in export.settings:
                # A table that is restored from its own rows gets no column that it did not have.
                carries = export.origins() != {f"{export.format}:{export.existing().namespace}"}
    usual = usual_row(Record(), has_vector)
    types = own_types or {name: {_USUAL_TYPES.get(name, str)} for name in usual}
    spell, kept = spelling(types), kept_fields(layout_of(tuple(usual), ()))

    def rows() -> Iterator[Row]:
        for record in records:
            layout = own_layout(record) if own_types else None
            row = spell(own_row(record, layout) if layout else usual_row(record, has_vector))
            if carries:
                row[CARRY_COLUMN] = _envelope(record, row, layout, whole)
                if record.source_checksum and export.attachment(record):
                    export.lose("attachment")
            elif record.fact_text or record.fact_summary:
                export.lose_all_but(record, (*kept_fields(layout), *_DERIVED) if layout else kept)
            else:
                export.withhold("no text")
                continue
            yield row

    return types | ({CARRY_COLUMN: {str}} if carries else {}), rows()


def _whole_origins(scope: dict[str, Any]) -> set[str]:
    """Those of which no record was filtered out or unreadable."""
    readings = () if scope["unread"] else scope["origins"].items()
    return {name for name, audience in readings if audience == "private"}


def _envelope(record: Record, row: Row, layout: Layout | None, whole: set[str]) -> str:
    """That of `carry`. It has a `map` if the columns are those of the record's own table."""
    body, fields = checksum(record.fact_text.encode()), msgspec.Raw(without_text(record))
    envelope: dict[str, Any] = {"record": fields, "body": body, "row": row_checksum(row)}
    if layout:
        envelope["map"] = dict(layout.terms)
    if whole and record.pack.get("origin") in whole:
        envelope["whole"] = True
    return msgspec.json.encode(envelope).decode()


def _own_columns(records: Iterable[Record], spool: Spool) -> Types | None:
    """Fill the spool, and give the records' own columns, if one table can show them all."""
    types: Types = {}
    layouts: dict[object, Layout] = {}
    fits, parser = True, RowParser()
    for record in records:
        spool.extend([canonical(record)])
        if not (fits and (layout := own_layout(record)) and layout.text):
            fits = False
            continue
        layouts[layout.names, layout.terms] = layout
        row = own_row(record, layout)
        fits = _is_shown(record, *parser.parse(row, layout)) and len(layouts) <= _MAX_LAYOUTS
        for column, value in row.items():
            seen = types.setdefault(column, set())
            if value is not None:
                seen.add(_type_of(value, layout.fields.get(column)))
    if not fits:
        return None
    whole = layout_of(tuple(types), next(iter(layouts.values())).terms)
    agree = all(
        one.terms == whole.terms
        and all(one.fields.get(name) == whole.fields.get(name) for name in one.names)
        for one in layouts.values()
    )
    # Reading would trim a name, and name a column that has none.
    return types if agree and all(name and name == name.strip() for name in types) else None


def _is_shown(record: Record, values: Row, metadata: Row) -> bool:
    """Not if it has since got labels or metadata that the table's own columns would not show."""
    labels = values.get("audience", "team"), values.get("status", "active")
    shows_end = "expires_at" in values or "ttl_seconds" in values
    return (
        labels == (audience_of(record), status_of(record))
        and shows_end == (expiry_of(record) is not None)
        and record.metadata.keys() - metadata.keys() == {"pack"}
    )


def _type_of(value: Any, field: str | None) -> Any:
    if field in TIMES and parse_instant(value):
        return datetime
    if type(value) is list and field == "vector" and all(type(one) is float for one in value):
        return VECTOR
    if type(value) is list and all(type(one) is str for one in value):
        return TAGS
    if type(value) is int and abs(value) > 2**53:
        return LONG if abs(value) < 2**63 else object
    return type(value)
