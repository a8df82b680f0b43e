"""Writes a SQLite store in one transaction. What LangGraph put or changed there stays."""

import re
import sqlite3
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path

from sqlite_utils import Database

from hotmem_pack.carry import checksum
from hotmem_pack.coverage import origin_from_json
from hotmem_pack.destination import Export, Pair, Version
from hotmem_pack.errors import RefusedError, UsageError
from hotmem_pack.record import stored_json, to_json
from hotmem_pack.source import SQLITE_MAGIC

from .items import LEDGER, to_row
from .restoring import keep_only_differences

_KEY, _ITEM = {"prefix": str, "key": str}, "value, created_at, updated_at, expires_at, ttl_minutes"
# `mark` is a checksum of the value that we wrote. `entry` is NULL once we have removed the item.
_NOTE = "template, id, origin, audience, mark, entry"
_INSERT = f"INSERT OR IGNORE INTO new VALUES ({'?, ' * 12}?)"
_BOTH = f"FROM new LEFT JOIN {LEDGER} old USING (prefix, key)"
_OURS = f"FROM {LEDGER} WHERE template = ? AND entry NOT NULL"
_TAKEN = "has the key of another record's item; give each source a --set prefix=NAME.{namespace}"


def write(export: Export) -> None:
    template, path = export.settings.get("prefix", "memories.{namespace}"), export.path.resolve()
    if not re.fullmatch(r"(?!langgraph(\.|$))[^.\0]+(\.[^.\0]+)*", template):
        raise UsageError("prefix takes labels joined by dots, and the first cannot be langgraph")
    if export.url or path.is_dir() or export.existing().head[:16] not in (b"", SQLITE_MAGIC):
        raise UsageError(f"{export.name} is no SQLite file; name a store's file, or a new one")
    if path.exists() or Path(f"{path}-wal").exists():
        return _write_into(path, export, template)
    with export.adding_to(path.parent, all_or_none=True) as update:
        _write_into(update.staged / path.name, export, template)


def _write_into(path: Path, export: Export, template: str) -> None:
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        execute, database = connection.execute, Database(connection, execute_plugins=False)
        if (store := database.table("store")).exists() and "ttl_minutes" not in store.columns_dict:
            raise UsageError(f"`store` in {export.name} is not LangGraph's, or needs its setup()")
        # The rows wait here, so that the application is not locked out while the source is read.
        connection.executescript("PRAGMA temp.cache_size=-32000; PRAGMA secure_delete=ON; BEGIN")
        execute(f"CREATE TEMP TABLE new (prefix, key, {_ITEM}, {_NOTE}, UNIQUE (prefix, key))")
        row_of = partial(to_row, is_chosen="prefix" in export.settings)
        for record in export.records():
            if not (record.fact_text or record.fact_summary):
                export.withhold("file" if record.memory_type == "file" else "blank")
            elif not execute(_INSERT, row_of(record, template, export.now)).rowcount:
                export.withhold("conflict")
                export.reject("conflict", f"{record.id} {_TAKEN}")
            elif export.attachment(record):
                export.lose("attachment")
        connection.executescript("BEGIN IMMEDIATE")
        _create_tables(database)
        if export.mirror:
            keep_only_differences(connection, export)
        else:
            _keep_only_changes(connection, export, template)
        for table in {"store", "store_vectors"}.intersection(database.table_names()):
            execute(f"DELETE FROM {table} WHERE (prefix, key) IN (SELECT prefix, key FROM new)")
        for table, names, needed in ("store", _ITEM, "value"), (LEDGER, _NOTE, "id"):
            rows = f"SELECT prefix, key, {names} FROM new WHERE {needed} NOT NULL ORDER BY 1, 2"
            execute(f"REPLACE INTO {table} (prefix, key, {names}) {rows}")
        if count := export.changes.get("added", 0) + export.changes.get("updated", 0):
            advice = "with an index, search(query=...) finds them only once they are put again"
            export.warn("not-indexed", f"{count:,} items are written without vectors; {advice}")
        if not export.dry_run:
            for file in (Path(f"{path}{suffix}") for suffix in ("", "-wal", "-shm")):
                if export.is_private and file.exists():
                    file.chmod(file.stat().st_mode & 0o700)
            execute("COMMIT")


def _create_tables(database: Database) -> None:
    if not database["store"].exists():  # LangGraph's setup() adds the expiry's index, step 4.
        database.table("store_migrations").insert_all(({"v": v} for v in range(4)), pk="v")
    for table, names in ("store", _ITEM), (LEDGER, _NOTE), ("hotmem_origins", "held"):
        columns = {name: float if "ttl" in name else str for name in names.split(", ")}
        database.create_table(table, _KEY | columns, pk=tuple(_KEY), ignore=True)
    database.table("store").create_index(["prefix"], "store_prefix_idx", if_not_exists=True)


def _keep_only_changes(connection: sqlite3.Connection, export: Export, template: str) -> None:
    """Leave in `new` what is to be written and, with no value, what is to be removed."""
    execute, names = connection.execute, "prefix, key, template, id, origin, audience"
    ours = execute(f"SELECT id, origin, audience, TRUE {_OURS}", [template])
    known = execute("SELECT key, held FROM hotmem_origins WHERE prefix = ?", [template])
    differing = f"SELECT DISTINCT new.origin, new.audience {_BOTH} WHERE new.entry IS NOT old.entry"
    pairs = (Pair(Version(b"new", *labels)) for labels in execute(differing))
    plan = export.reconcile(pairs, ours, {name: origin_from_json(held) for name, held in known})
    if plan.problems:
        raise RefusedError(plan.problems[0].message)
    origins = ((template, name, to_json(origin)) for name, origin in plan.origins.items())
    connection.executemany("REPLACE INTO hotmem_origins VALUES (?, ?, ?)", origins)
    removals, changes = set(plan.removals), Counter[str]()
    connection.create_function("gone", 1, lambda name: name in removals or export.has(name))
    execute(f"INSERT OR IGNORE INTO new ({names}) SELECT {names} {_OURS} AND gone(id)", [template])
    for row, name, mark, old_mark, is_same, value, is_taken in execute(
        "SELECT new.rowid, new.id, new.mark, old.mark, new.entry = old.entry, store.value || '', "
        "old.entry NOT NULL AND old.id != new.id AND NOT gone(old.id) "
        f"{_BOTH} LEFT JOIN store USING (prefix, key)"
    ):
        held = value and checksum(to_json(stored_json(value)))
        if is_same or (held and held == mark and (is_taken or not old_mark)):
            reason = "" if held else "deleted"
        elif held and is_taken and not export.force:
            export.reject(reason := "conflict", f"{name} {_TAKEN}")
        elif held not in (None, old_mark, mark) and not export.force:
            reason = "conflict"
            export.reject(reason, f"the item of {name} was changed there; --force overrides that")
        else:
            changes["removed" if not mark else "updated" if held else "added"] += bool(mark or held)
            continue
        if reason and mark:
            export.withhold(reason)
        execute("DELETE FROM new WHERE rowid = ?", [row])
    export.changes |= +changes
