"""A mount, or a bare HotMem database, as a source."""

import os
import sqlite3
from array import array
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import compress, islice
from pathlib import Path
from typing import Any

from ..coverage import Coverage, hashed_name
from ..errors import InvalidRecord, UsageError
from ..folders import File, attach
from ..lifecycle import annotate
from ..pipeline.batches import BATCH_BYTES, BATCH_RECORDS
from ..pipeline.opened import OpenedSource
from ..record import HASH_MODEL, Record
from ..system.files import is_within
from ..system.signatures import ATTACHMENTS, DATABASE
from ..system.sqlite import open_store, table_columns
from ..system.threads import Worker
from .rows import COLUMN_OF, expressions, to_record, to_records
from .schema import COLUMNS, VERSION, is_tracked, version_of
from .selecting import selecting_sql
from .states import stored_origins

_LISTED_ROWS = "rowid IN (SELECT value FROM json_each(:rowids))"
_NEXT_ROWS = """
    rowid BETWEEN :first AND
    coalesce((SELECT rowid FROM memories WHERE rowid >= :first LIMIT 1 OFFSET 1023), 1e19)
"""
_EDITED_ORIGINS = """
    SELECT origin FROM pack_rows WHERE fingerprint IS NOT received
    UNION SELECT origin FROM pack_dirty JOIN pack_rows USING (id)
"""
_DELETED_HERE = """
    SELECT id FROM pack_rows WHERE received NOT NULL
    AND NOT EXISTS (SELECT 1 FROM memories WHERE memories.id = pack_rows.id)
"""
# A row is known by its fingerprint unless another program has written it since. Nor does that
# vouch for a foreign vector, or for the bytes of an attachment.
_KNOWN_ROWS = f"""
    SELECT memories.rowid, id, origin, audience = 'private', iif(
        (embedding_model IS NOT '{HASH_MODEL}' AND length(embedding))
        OR (source_checksum > '' AND (memory_type = 'file' OR instr(metadata_json, '"original"')))
        OR (:is_in_home AND received IS NULL) OR id IN (SELECT id FROM pack_dirty),
        NULL, fingerprint)
    FROM memories LEFT JOIN pack_rows USING (id) ORDER BY memories.rowid
"""


def read(source: OpenedSource) -> Iterator[Record]:
    database = source.inside(DATABASE) if source.path.is_dir() else source.path
    if not database.is_file():
        raise UsageError(f"{source.name} is not a mount: it has no {DATABASE}")
    with open_store(database, ours=source.path.is_dir()) as connection:
        tables = table_columns(connection)
        if "fact_text" not in tables.get("memories", ()):
            raise UsageError(f"{source.name} is not a HotMem database")
        is_ours = is_tracked(connection)
        if is_ours:
            _cover(source, connection, database)
        source.total = connection.execute("SELECT max(rowid) FROM memories").fetchone()[0] or 0
        is_current = is_ours and version_of(connection) == VERSION
        rowids = _not_held(source, connection) if is_current else None
        with closing(_batches(source, connection, rowids)) as batches:
            for names, rows in batches:
                for record in to_records(rows, names) or _one_by_one(source, rows, names):
                    if record.source_checksum and (checksum := record.attachment):
                        _attach(source, database.parent, checksum)
                    # In a home, what the agent wrote is private. What we loaded has its labels.
                    if source.is_in_home and not (is_ours and _was_received(connection, record)):
                        annotate(record, audience="private")
                    yield record


def _not_held(source: OpenedSource, connection: sqlite3.Connection) -> Iterator[int] | None:
    """For a refresh, the rowids that must be read. The other rows are counted now."""
    if (pass_over := source.pass_over) is None:
        return None
    connection.execute("PRAGMA cache_size=-32768")  # The index of ids is read out of order.
    rows = connection.execute(_KNOWN_ROWS, {"is_in_home": source.is_in_home})
    others = (
        rowid
        for rowid, name, origin, is_private, fingerprint in rows
        if not (fingerprint and pass_over(name, fingerprint, origin, is_private))
    )
    return iter(array("q", others))


def _batches(
    source: OpenedSource, connection: sqlite3.Connection, selected: Iterator[int] | None
) -> Generator[tuple[list[str], list[Any]], None, None]:
    """Rows in order, less the columns that hold only their default. Those are most of them.

    Each value costs time in Python, so SQLite finds the next span's unused columns meanwhile.
    """
    sql = expressions(connection)
    defaults = {
        name: f"{default}" for name, _, default in COLUMNS if default and "(" not in default
    }
    defaults["embedding_model"] = "NULL"
    is_used = [
        f"max({text} IS NOT {defaults.get(COLUMN_OF[name], 'NULL')})" for name, text in sql.items()
    ]
    chosen = selecting_sql(source.selection, sql)
    source.skips_unselected = bool(chosen)
    if chosen:
        selected = (rowid for (rowid,) in connection.execute(f"{chosen} ORDER BY +rowid"))
    span = f"FROM memories WHERE {_LISTED_ROWS if selected else _NEXT_ROWS}"
    probe = f"SELECT max(rowid), max(length(CAST(fact_text AS BLOB))), {', '.join(is_used)} {span}"

    def look_from(first: int) -> Any:
        rowids = list(islice(selected, BATCH_RECORDS)) if selected else ()
        values = {"first": first, "rowids": str(rowids)}
        return values, *connection.execute(probe, values).fetchone()

    with Worker() as worker:
        ahead = worker.submit(look_from, -(2**63))
        while (found := ahead.result())[1] is not None:
            values, source.done, longest, *used = found
            names = list(compress(sql, used))
            cursor = connection.execute(
                f"SELECT {', '.join(map(sql.__getitem__, names))} {span}", values
            )
            count = max(1, 8 * BATCH_BYTES // (longest or 1))
            rows = cursor.fetchmany(count)
            ahead = worker.submit(look_from, source.done + 1)
            while rows:
                yield names, rows
                rows = cursor.fetchmany(count)


def _one_by_one(source: OpenedSource, rows: list[Any], names: list[str]) -> Iterator[Record]:
    for row in rows:
        try:
            yield to_record(row, names)
        except InvalidRecord as error:
            name = str(dict(zip(names, row, strict=True)).get("id"))
            source.reject("invalid-record", error, f"{source.name}:{name}", id=name)


def _cover(source: OpenedSource, connection: sqlite3.Connection, database: Path) -> None:
    origins = stored_origins(connection)
    source.declare(Coverage.of_store(origins))
    for (name,) in connection.execute(_EDITED_ORIGINS) if origins else ():
        if name in origins:
            source.coverage.origins[name].edited_as_of = source.as_of
    source.lost_origins = {
        n for n, one in origins.items() if one.path and not os.path.isdir(one.path)
    }
    source.removed_ids = partial(_removed_ids, database)


def _removed_ids(database: Path) -> set[str]:
    with open_store(database, ours=True) as connection:
        found = {hashed_name(name) for (name,) in connection.execute(_DELETED_HERE)}
        if version_of(connection) != 1:
            found.update(name for (name,) in connection.execute("SELECT id FROM pack_removed"))
    return found


def _was_received(connection: sqlite3.Connection, record: Record) -> bool:
    query = "SELECT 1 FROM pack_rows WHERE id = ? AND received NOT NULL"
    return bool(connection.execute(query, (record.id,)).fetchone())


def _attach(source: OpenedSource, folder: Path, checksum: str) -> None:
    path = folder / ATTACHMENTS / checksum
    if checksum in source.attachments or not path.is_file():
        return
    if is_within(path, folder):
        attach(source, File(str(path), str(path)), checksum, path.stat().st_size)
    else:
        source.warn("outside-root", "the link leads outside the mount and is not read", str(path))
