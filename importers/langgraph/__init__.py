"""LangGraph's long-term memory store, which LangMem uses too."""

import sqlite3
from contextlib import suppress

from hotmem_pack.errors import PackError
from hotmem_pack.registry import Format, Match, PostgresTable
from hotmem_pack.source import Source

NAME = "langgraph"
COLUMNS = ("prefix", "key", "value", "created_at", "updated_at")  # The expiry came later.
_IN_ORDER = 'prefix COLLATE "C", key COLLATE "C"'


def detect(source: Source) -> Match:
    with suppress(OSError, sqlite3.Error, PackError):
        # With checkpoints alone, the reader says what is missing.
        if set(COLUMNS).issubset(source.tables.get("store", ())) or "checkpoints" in source.tables:
            return Match.LIKELY
    return Match.NO


FORMAT = Format(
    name=NAME,
    summary="LangGraph's and LangMem's store: SQLite, and PostgreSQL for reading",
    carries="every field of live records; vectors in, but not into its index; no attachments",
    tested="real program",
    detect=detect,
    reader=f"{__name__}.reader:read",
    writer=f"{__name__}.writer:write",
    output="store",
    settings=("prefix",),
    postgres_tables=(
        PostgresTable("store", COLUMNS, _IN_ORDER),
        PostgresTable("store_vectors", ("field_name", "embedding"), f"{_IN_ORDER}, field_name"),
    ),
    postgres_reader=f"{__name__}.reader:read_postgres",
)
