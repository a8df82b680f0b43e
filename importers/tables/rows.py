"""The mapping between a row and a record, in both directions."""

from array import array
from collections.abc import Callable
from typing import Any

from blake3 import blake3
from msgspec import Struct
from msgspec.json import encode

from hotmem_pack.lifecycle import (
    HIDDEN_STATUSES,
    annotate,
    audience_of,
    expiry_of,
    format_instant,
    json_says_private,
    narrowest,
    parse_instant,
    status_of,
)
from hotmem_pack.record import Record, as_object, read_native, stored_json
from hotmem_pack.source import UnclearTime, iso_time

from . import cells
from .columns import USUAL_NAMES, Layout, layout_of

Row = dict[str, Any]
TIMES = ("created_at", "updated_at", "expires_at")
_ATTRIBUTES = {
    **{name: name for name in ("tags", "namespace", "identifier", "source", "importance")},
    **{name: name for name in ("created_at", "updated_at", "ttl_seconds", "embedding_model")},
    "summary": "fact_summary",
    "vector": "embedding",
}
_PACK_KEYS = ("title", "kind", "expires_at", "status", "audience")
_UNLABELLED = {"status": "active", "audience": "team"}
_THEIR_PACK = "_pack"  # In `metadata`, where `pack` is ours.
_PARSERS: dict[str, Callable[[Any], Any]] = {
    "id": cells.own_id,
    "tags": cells.tags,
    "importance": cells.number,
    "ttl_seconds": cells.seconds,
    "vector": cells.vector,
    "metadata": cells.json_object,
}


class _Native(Struct):
    columns: tuple[str, ...]
    map: dict[str, str] = {}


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
            if type(cell) is str:
                if not (cell := cell.strip() if separator else cell):
                    continue
            elif cell is None or cell != cell:  # NaN is how pandas leaves a cell empty.
                continue
            if (field := fields.get(column)) is None:
                metadata[column] = cells.typed(cell, separator) if separator else cell
                if cell[0] == "{" if type(cell) is str else type(cell) in (dict, list):
                    _look_for_label(cell, values)
            elif field not in parsers and type(cell) is str:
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
            _look_for_label(inner, values)
            self._read_labels(keys := layout_of(tuple(inner), ()), values, inner)
            if end := keys.columns.get("expires_at"):
                self._end_by(inner[end], end, values)
            if "pack" in inner:
                metadata["pack"] = inner.pop("pack")
            is_apart = inner.keys().isdisjoint(row)
            metadata |= inner if is_apart else {layout.columns["metadata"]: inner}
        if "pack" in metadata:
            metadata[_THEIR_PACK] = theirs = metadata.pop("pack")
            self._read_pack(as_object(stored_json(theirs)), values)
        for name in ("status", "audience"):  # Said once is enough, where the word is our own.
            if name in metadata and metadata[name] == values.get(name, _UNLABELLED[name]):
                values[name] = metadata.pop(name)
        return values, metadata

    def _time(self, cell: Any) -> str:
        try:
            return iso_time(cell)
        except UnclearTime as error:
            if time := cells.spreadsheet_time(cell):
                return time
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

    def _read_labels(self, layout: Layout, values: Row, metadata: Row) -> None:
        for field, column in layout.labels:
            if column in metadata:
                status, audience, is_unclear = cells.label(field, cells.as_text(metadata[column]))
                if status and values.get("status") in (None, "draft"):
                    values["status"] = status
                if audience:
                    earlier = values.get("audience")
                    values["audience"] = narrowest(audience, earlier) if earlier else audience
                if is_unclear:
                    message = f"{column!r} is not private, team or public, so the row is private"
                    self.faults.append(("unclear-audience", message))
        for column in layout.other_expiries:
            self._end_by(metadata.get(column), column, values)

    def _read_pack(self, info: Row, values: Row) -> None:
        """In a table made from our JSONL or a mount. It can restrict a row, and no more."""
        if info.get("audience") not in (None, "team", "public"):
            values["audience"] = "private"
        if status := cells.label("status", cells.as_text(info.get("status")))[0]:
            values["status"] = values.get("status", status) if status == "draft" else status
        self._end_by(info.get("expires_at"), "pack", values)

    def _end_by(self, cell: Any, column: str, values: Row) -> None:
        if not cells.is_nothing(cell):
            try:
                ends = filter(None, (self._time(cell), values.get("expires_at")))
                values["expires_at"] = min(ends, key=lambda end: str(parse_instant(end)))
            except ValueError as error:
                self._note_unread("expires_at", column, error, values)


def _look_for_label(nested: Any, values: Row) -> None:
    text = cells.as_text(nested).lower()
    may_have = "private" in text or "visibility" in text or "audience" in text
    if may_have and json_says_private(text.replace("'", '"')):
        values["audience"] = "private"


def set_fields(record: Record, values: Row, *, is_new: bool = False) -> None:
    """Set all but the text and the id. None clears a field."""
    info = {}
    for field, value in values.items():
        if name := _ATTRIBUTES.get(field):
            setattr(record, name, getattr(Record(), name) if value is None else value)
        elif field in _PACK_KEYS:
            info[field] = value or ""
    if vector := values.get("vector"):
        record.embedding_dim = len(vector) // 4
        # With no model's name, 64 values would be taken for HotMem's own vector.
        record.embedding_model = record.embedding_model or "unknown"
    if is_new and "expires_at" not in info and info.get("status") not in HIDDEN_STATUSES:
        record.metadata["pack"].update(info)  # As `annotate` would, in a third of the time.
    elif info:
        annotate(record, **info)  # type: ignore[arg-type]


def row_checksum(row: Row) -> str:
    """By this a reader knows at once that no cell was edited."""
    return blake3(encode(row)).hexdigest(8)


def kept_fields(layout: Layout) -> list[str]:
    """What a table with these columns holds of a record, as `Export.lose_all_but` names it."""
    names = [_ATTRIBUTES.get(field, f"pack.{field}") for field in layout.columns]
    labels = "pack.status", "pack.audience"
    return [*names, "fact_text", "metadata", "promotion_state", "ttl_seconds", *labels]


def usual_row(record: Record, has_vector: bool) -> Row:
    """The columns for records of any format. `has_vector` is whether to show the vector too."""
    info, metadata, end = record.pack, record.metadata, expiry_of(record)
    if info:
        metadata = {key: value for key, value in metadata.items() if key != "pack"}
    row: Row = {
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


def own_layout(record: Record) -> Layout | None:
    """That of the table that the record was read from, if it was."""
    if record.pack.get("format") not in ("csv", "json", "parquet"):
        return None
    native = read_native(record, _Native)
    if not native or not native.map.keys() <= USUAL_NAMES.keys():
        return None
    return layout_of(native.columns, tuple(sorted(native.map.items())))


def own_row(record: Record, layout: Layout) -> Row:
    """The columns of the table that the record was read from."""
    info: Any = record.pack
    metadata = {key: value for key, value in record.metadata.items() if key != "pack"}
    row = {
        name: metadata.pop(_THEIR_PACK if name == "pack" else name, None) for name in layout.names
    }
    for name in _UNLABELLED.keys() & row.keys():
        row[name] = info.get(name) if row[name] is None else row[name]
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
