"""Inserting many rows in few statements, so that SQLite works while Python does something else."""

import sqlite3
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

MAX_VARIABLES = 32766
Columns = Mapping[str, Sequence[Any]]


def insert_columns(
    connection: sqlite3.Connection, table: str, columns: Columns, on_conflict: str = "FAIL"
) -> None:
    """Insert the rows that `columns` hold. Table and column names are never a user's text.

    FAIL needs no savepoint, which would copy pages and make FTS5 write out a small segment.
    """
    width = len(columns)
    values = list(chain.from_iterable(zip(*columns.values(), strict=True)))
    head = f"INSERT OR {on_conflict} INTO {table}({', '.join(columns)}) VALUES "
    row = f"({','.join('?' * width)})"
    start = 0
    while start < len(values):
        # Powers of two, so that prepared statements are met again.
        count = 1 << (min(len(values) - start, MAX_VARIABLES) // width).bit_length() - 1
        connection.execute(head + ",".join([row] * count), values[start : start + count * width])
        start += count * width
