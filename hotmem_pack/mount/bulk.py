"""Inserting many rows in few statements, which spares Python a call for each."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, Protocol

MAX_VARIABLES = 32766
Columns = Mapping[str, Sequence[Any]]


class Executor(Protocol):
    """A connection, or the `WriterProcess` that stands for one."""

    def execute(self, statement: str, values: Sequence[Any] = ..., /) -> object: ...


def insert_columns(
    connection: Executor, table: str, columns: Columns, on_conflict: str = "FAIL"
) -> None:
    """Insert the rows that `columns` hold. Table and column names are never a user's text.

    FAIL needs no savepoint, which would copy pages and make FTS5 write out a small segment.
    """
    # Binding a value holds the interpreter lock, so one that all rows share is bound once.
    shared = {name: values[0] for name, values in columns.items() if is_constant(values)}
    varying = {name: values for name, values in columns.items() if name not in shared}
    if not varying:
        shared, varying = {}, dict(columns)
    width = len(varying)
    values = list(chain.from_iterable(zip(*varying.values(), strict=True)))
    head = f"INSERT OR {on_conflict} INTO {table}({', '.join([*shared, *varying])}) VALUES "
    places = [f"?{number}" for number in range(1, len(shared) + 1)] + ["?"] * width
    row = f"({','.join(places)})"
    start = 0
    while start < len(values):
        # Powers of two, so that prepared statements are met again.
        room = min(len(values) - start, MAX_VARIABLES - len(shared))
        count = 1 << (room // width).bit_length() - 1
        bound = [*shared.values(), *values[start : start + count * width]]
        connection.execute(head + ",".join([row] * count), bound)
        start += count * width


def is_constant(values: Sequence[Any]) -> bool:
    return len(values) > 0 and values[0] == values[-1] and values.count(values[0]) == len(values)
