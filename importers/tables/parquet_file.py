"""Parquet, through pyarrow, a batch of rows at a time."""

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from hotmem_pack.destination import Export
from hotmem_pack.errors import RefusedError, require_extra
from hotmem_pack.lifecycle import parse_instant
from hotmem_pack.record import Record
from hotmem_pack.source import Source

from .cells import as_text
from .columns import distinct
from .reading import Table, file_of
from .rows import Row
from .writing import LONG, TAGS, VECTOR, Types, table_of

arrow = require_extra("pyarrow", "parquet")
parquet = require_extra("pyarrow.parquet", "parquet")

_BATCH_ROWS, _BATCH_BYTES = 1024, 4 << 20
_GROUP_BYTES = 16 << 20
_TEXT = arrow.string()
_TYPES = {
    frozenset({str}): _TEXT,
    frozenset({bool}): arrow.bool_(),
    frozenset({int}): arrow.int64(),
    frozenset({LONG}): arrow.int64(),
    frozenset({int, LONG}): arrow.int64(),
    frozenset({float}): arrow.float64(),
    frozenset({int, float}): arrow.float64(),
    frozenset({datetime}): arrow.timestamp("us", "UTC"),
    frozenset({TAGS}): arrow.list_(arrow.string()),
    frozenset({VECTOR}): arrow.list_(arrow.float32()),
}


def read(source: Source) -> Iterator[Record]:
    return Table(source, partial(_rows, file_of(source))).records()


def _rows(path: Path, source: Source) -> Iterator[Row]:
    try:
        with path.open("rb") as data:
            file = parquet.ParquetFile(data, buffer_size=1 << 20, pre_buffer=False)
            about, names = file.metadata, distinct(file.schema_arrow.names)
            size = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
            count = min(_BATCH_ROWS, _BATCH_BYTES * about.num_rows // max(size, 1))
            number = 0
            for batch in file.iter_batches(max(count, 1), use_threads=False):
                source.progress(number, about.num_rows)
                for cells in zip(*map(_values, batch.columns), strict=True):
                    source.line = number = number + 1
                    yield dict(zip(names, cells, strict=True))
    except (arrow.ArrowException, OSError, ValueError, OverflowError, TypeError) as error:
        reason = ascii(str(error).partition("\n")[0][:200])
        raise RefusedError(f"{source.name} cannot be read as Parquet: {reason}") from error


def _values(column: Any) -> list[Any]:
    """As JSON's values."""
    kind, types = column.type, arrow.types
    if types.is_timestamp(kind):
        # numpy is quicker than pyarrow's objects, and needs neither time zones nor pandas.
        times = column.to_numpy(zero_copy_only=False).astype("datetime64[us]").tolist()
        return [time and time.isoformat() + "Z" * bool(kind.tz) for time in times]
    values: list[Any] = column.to_pylist()
    if types.is_binary(kind) or types.is_large_binary(kind):  # Older writers do not mark text.
        try:
            return [None if value is None else value.decode() for value in values]
        except UnicodeDecodeError:
            pass
    if types.is_map(kind):
        values = [value and dict(value) for value in values]
    if types.is_struct(kind):
        values = list(map(_without_nulls, values))
    return values if types.is_string(kind) else list(msgspec.to_builtins(values, str_keys=True))


def _without_nulls(value: Any) -> Any:
    """A struct has every key that any row has."""
    if type(value) is not dict:
        return value
    return {key: _without_nulls(one) for key, one in value.items() if one is not None}


def write(export: Export) -> None:
    types, rows = table_of(export, _spelling, has_vector=True)
    schema = arrow.schema(
        (name, _TYPES.get(frozenset(seen), _TEXT)) for name, seen in types.items()
    )
    with export.path.open("wb") as file, parquet.ParquetWriter(file, schema) as writer:
        group, size = [], 0
        for some in _batches(rows):
            columns = [_column([row[one.name] for row in some], one.type) for one in schema]
            group.append(arrow.record_batch(columns, schema=schema))
            if (size := size + group[-1].nbytes) > _GROUP_BYTES:
                writer.write_table(arrow.Table.from_batches(group))
                group, size = [], 0
        writer.write_table(arrow.Table.from_batches(group, schema))


def _spelling(types: Types) -> Callable[[Row], Row]:
    """A column that Parquet has no one type for is JSON text."""
    empty = dict.fromkeys(types)
    mixed = [name for name, seen in types.items() if frozenset(seen) not in _TYPES]

    def spell(row: Row) -> Row:
        row = empty | row
        for name in mixed:
            row[name] = None if row[name] is None else as_text(row[name])
        return row

    return spell


def _batches(rows: Iterator[Row]) -> Iterator[list[Row]]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += len(msgspec.json.encode(row))
        if size > _BATCH_BYTES or len(batch) == _BATCH_ROWS:
            yield batch
            batch, size = [], 0
    yield batch


def _column(values: list[Any], kind: Any) -> Any:
    if arrow.types.is_timestamp(kind):
        values = [parse_instant(value) if value else None for value in values]
    elif arrow.types.is_floating(kind):
        values = [value and float(value) for value in values]
    return arrow.array(values, kind)
