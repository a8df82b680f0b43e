"""The mapping between a row and a record, in both directions."""

from array import array
from collections.abc import Callable
from typing import Any

from hotmem_pack.lifecycle import (
    annotate,
    audience_of,
    expiry_of,
    format_instant,
    json_says_private,
    narrowest,
    parse_instant,
    status_of,
)
from hotmem_pack.record import Record
from hotmem_pack.source import UnclearTime, iso_time

from . import cells
from .columns import CARRY_COLUMN, Layout

Row = dict[str, Any]
TIMES = ("created_at", "updated_at", "expires_at")
_ATTRIBUTES = {
    **{name: name for name in ("tags", "namespace", "identifier", "source", "importance")},
    **{name: name for name in ("created_at", "updated_at", "ttl_seconds", "embedding_model")},
    **{"summary": "fact_summary", "vector": "embedding"},
}
_PACK_KEYS = ("title", "kind", "expires_at", "status", "audience")
_PARSERS: dict[str, Callable[[Any], Any]] = {
    "id": cells.own_id,
    "tags": cells.tags,
    "importance": cells.number,
    "ttl_seconds": cells.seconds,
    "vector": cells.vector,
    "metadata": cells.json_object,
}


class RowParser:
    """`separator` is that of a CSV, whose cells are all text. Other tables have none."""

    def __init__(
        self, separator: str = "", is_day_first: Callable[[], bool | None] = lambda: None
    ) -> None:
        self.separator, self.is_day_first = separator, is_day_first
        self.parsers = _PARSERS | dict.fromkeys(TIMES, self._time)
        self.faults: list[tuple[str, str]] = []  # Of the last row: a code and a message each.

    def parse(self, row: Row, layout: Layout) -> tuple[Row, Row]:
        """The values by field, and the metadata, which has the cells that cannot be read too."""
        values: Row = {}
        metadata: Row = {}
        fields, parsers, separator, self.faults = layout.fields, self.parsers, self.separator, []
        for column, cell in row.items():
            if separator and cell:
                cell = cell.strip()
            if cell is None or cell == "" or cell != cell:
                continue
            if (field := fields.get(column)) is None:
                if column != CARRY_COLUMN:
                    metadata[column] = cells.typed(cell, separator) if separator else cell
                    self._look_for_label(cell, values)
            elif type(cell) is str and field not in parsers:
                values[field] = cell
            else:
                try:
                    values[field] = parsers.get(field, cells.text)(cell)
                except ValueError as error:
                    if not cells.is_nothing(cell):
                        metadata[column] = cell
                        self._note_unread(field, column, error, values)
        if layout.labels or layout.other_expiries:
            self._read_labels(layout, values, metadata)
        if layout.user in metadata:
            values.setdefault("identifier", cells.as_text(metadata[layout.user]))
        if inner := values.pop("metadata", None):
            self._look_for_label(inner, values)
            is_apart = inner.keys().isdisjoint(row)
            metadata |= inner if is_apart else {layout.columns["metadata"]: inner}
        return values, metadata

    def _time(self, cell: Any) -> str:
        try:
            return iso_time(cell)
        except UnclearTime as error:
            if not error.is_ambiguous:
                raise
        if (is_day_first := self.is_day_first()) is None:
            raise ValueError(
                "could have its day or its month first; give --dates day-first or month-first"
            )
        return iso_time(cell, day_first=is_day_first)

    def _note_unread(self, field: str, column: str, error: ValueError, values: Row) -> None:
        if field in ("expires_at", "ttl_seconds"):
            values["status"] = "expired"
            self.faults.append(("unclear-expiry", f"{column!r} {error}. The row is hidden"))
        else:
            self.faults.append(("unclear-value", f"{column!r} {error}. It is kept as metadata"))

    def _look_for_label(self, cell: Any, values: Row) -> None:
        is_nested = cell[0] == "{" if type(cell) is str else type(cell) in (dict, list)
        if is_nested and json_says_private(cells.as_text(cell).replace("'", '"')):
            values["audience"] = "private"

    def _read_labels(self, layout: Layout, values: Row, metadata: Row) -> None:
        for field, column in layout.labels:
            if column in metadata:
                status, audience, is_unclear = cells.label(field, cells.as_text(metadata[column]))
                if status and values.get("status") in (None, "draft"):
                    values["status"] = status
                if audience:
                    values["audience"] = narrowest(audience, values.get("audience"))
                if is_unclear:
                    message = f"{column!r} is not private, team or public, so the row is private"
                    self.faults.append(("unclear-audience", message))
        for column in layout.other_expiries:
            if not cells.is_nothing(metadata.get(column)):
                try:
                    ends = filter(None, (self._time(metadata[column]), values.get("expires_at")))
                    values["expires_at"] = min(ends, key=lambda end: str(parse_instant(end)))
                except ValueError as error:
                    self._note_unread("expires_at", column, error, values)


def set_fields(record: Record, values: Row) -> None:
    """Set all but the text and the id. None clears a field."""
    for field, value in values.items():
        if name := _ATTRIBUTES.get(field):
            setattr(record, name, getattr(Record(), name) if value is None else value)
    if vector := values.get("vector"):
        record.embedding_dim = len(vector) // 4
        # With no model's name, 64 values would be taken for HotMem's own vector.
        record.embedding_model = record.embedding_model or "unknown"
    if info := {key: values[key] or "" for key in _PACK_KEYS if key in values}:
        annotate(record, **info)  # type: ignore[arg-type]


def usual_row(record: Record, has_vector: bool) -> Row:
    """The columns for records of any format. `has_vector` is whether to show the vector too."""
    info, metadata, end = record.pack, record.metadata, expiry_of(record)
    if info:
        metadata = {key: value for key, value in metadata.items() if key != "pack"}
    row = {
        "id": record.id,
        "text": record.fact_text,
        "title": info.get("title"),
        "summary": record.fact_summary,
        "tags": list(map(cells.as_text, record.tags)),
        "kind": info.get("kind"),
        "namespace": record.namespace,
        "identifier": record.identifier,
        "source": record.source,
        "importance": record.importance,
        "created_at": record.created_at and _in_utc(record.created_at),
        "updated_at": record.updated_at and _in_utc(record.updated_at),
        "expires_at": end and format_instant(end),
        "status": status_of(record),
        "audience": audience_of(record),
        "metadata": metadata or None,
    }
    if has_vector:
        row["embedding"] = vector = _numbers(record)
        row["embedding_model"] = vector and record.embedding_model
    return row


def own_row(record: Record, layout: Layout) -> Row:
    """The columns of the table that the record was read from."""
    info: Any = record.pack
    metadata = {key: value for key, value in record.metadata.items() if key != "pack"}
    row = {name: metadata.pop(name, None) for name in layout.own_names}
    special = {"text": record.fact_text, "id": info.get("native", {}).get("id")}
    for field, column in layout.columns.items():
        if row.get(column) is not None:
            continue
        if field in special:
            row[column] = special[field]
        elif field in _PACK_KEYS:
            row[column] = info.get(field)
        elif field == "metadata":
            row[column] = metadata or None
        elif field == "vector":
            row[column] = _numbers(record)
        else:
            row[column] = getattr(record, _ATTRIBUTES[field])
    return row


def _in_utc(time: str) -> str | None:
    if not (instant := parse_instant(time)):
        return None
    return time if time[10:11] + time[19:] == "TZ" else format_instant(instant)


def _numbers(record: Record) -> list[float] | None:
    return array("f", record.embedding or b"").tolist() if record.has_foreign_vector else None
