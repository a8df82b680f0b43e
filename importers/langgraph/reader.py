"""Reads the tables directly. A read through LangGraph would renew what has expired."""

import re
from array import array
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

from hotmem_pack.errors import InvalidRecord, UsageError
from hotmem_pack.lifecycle import annotate
from hotmem_pack.record import Record, stored_json
from hotmem_pack.source import Ids, Source, read_json

from . import COLUMNS, NAME
from .items import LEDGER, restored, to_record


def read(source: Source) -> Iterator[Record]:
    if not set(COLUMNS).issubset((tables := source.tables).get("store", ())):
        fix = "name the file of a SqliteStore, or a PostgreSQL URL without --from"
        raise UsageError(f"{source.name} has no table `store`, and checkpoints are not read; {fix}")
    execute, exported = source.open_store().execute, Ids()
    source.progress(0, execute("SELECT coalesce(max(rowid), 0) FROM store").fetchone()[0])
    expiry = "expires_at, ttl_minutes + 0" if "ttl_minutes" in tables["store"] else "NULL, NULL"
    ledger = LEDGER if LEDGER in tables else "(SELECT NULL prefix, NULL key, NULL entry WHERE 0)"
    # A deleted item leaves its vectors behind, and so does a put that makes none.
    of_item = "FROM store_vectors v WHERE v.prefix = s.prefix AND v.key = s.key"
    first = f"{of_item} AND v.updated_at >= s.updated_at ORDER BY field_name LIMIT 1"
    vectors = f"(SELECT embedding {first}), (SELECT count() {of_item})"
    rows = execute(
        "SELECT s.prefix || '', s.key || '', CAST(value AS BLOB), created_at || '', "
        f"updated_at || '', {expiry}, entry, {vectors if 'store_vectors' in tables else '0, 0'},"
        f" s.rowid FROM store s LEFT JOIN {ledger} USING (prefix, key)"
    )
    yield from _records(source, rows, origin_of(source), exported, is_whole=True)
    # These records belong to other origins, so their absence would remove nothing from a mount.
    gone = f"FROM {LEDGER} LEFT JOIN store USING (prefix, key) WHERE store.rowid IS NULL"
    query = f"SELECT id || '', origin || '', audience || '' {gone}"
    for name, origin, audience in execute(query) if LEDGER in tables else ():
        if name and exported.add(name):
            marker = Record(id=name, identifier=NAME, fact_summary="Deleted from LangGraph")
            yield annotate(marker, origin=origin, audience=audience, status="revoked")


def origin_of(source: Source) -> str:
    # A browser adds a number to the name of a second download.
    store = source.options.get("namespace") or re.sub(r" ?\(\d+\)$", "", source.namespace)
    return f"{NAME}:{store}"


def read_postgres(
    source: Source, tables: Mapping[str, Iterable[dict[str, Any]]], *, is_whole: bool
) -> Iterator[Record]:
    def rows() -> Iterator[tuple[Any, ...]]:
        groups = groupby(tables.get("store_vectors", ()), place := itemgetter("prefix", "key"))
        at, group = next(groups, (None, iter(())))
        for number, row in enumerate(tables["store"], 1):
            while at and at < place(row):
                at, group = next(groups, (None, group))
            found = list(group) if at == place(row) else []
            new = next((v for v in found if v["updated_at"] >= row["updated_at"]), {})
            vector = array("f", stored_json(new.get("embedding")) or ()).tobytes()
            columns = map(row.get, (*COLUMNS, "expires_at", "ttl_minutes"))
            yield *columns, None, vector, len(found), number

    database = source.name.partition("#")[0].rpartition("/")[2]
    origin = f"{NAME}:{source.options.get('namespace') or database}"
    return _records(source, rows(), origin, Ids(), is_whole)


def _records(
    source: Source, rows: Iterable[tuple[Any, ...]], origin: str, exported: Ids, is_whole: bool
) -> Iterator[Record]:
    unread = 0
    source.saw_all_of(origin, partial=not is_whole)
    for prefix, key, value, *times, entry, vector, vectors, source.line in rows:
        source.progress(source.line)
        try:
            value = read_json(value) if type(value) is bytes else value
            record = to_record((prefix, key, value, *times), origin)
            # A record that was exported under several prefixes comes back as itself only once.
            if entry and exported.add((original := restored(entry, record, value)).id):
                record = original
        except InvalidRecord as error:
            source.reject("invalid-record", f"{prefix}/{key} {error}")
            continue
        if vector and type(vector) is bytes and not (len(vector) % 4 or record.embedding):
            record.embedding, record.embedding_dim = vector, len(vector) // 4
            record.embedding_model, vectors = NAME, vectors - 1
        unread += vectors
        yield record
    source.line = 0
    if unread:
        source.warn("vectors", f"{unread:,} vectors are not read: out of date, or an item's second")
