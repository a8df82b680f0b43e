"""`forget` in a mount: choosing records, and erasing every trace of them."""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import IO, cast

import msgspec

from ..errors import InvalidRecord, PackError, UsageError
from ..pipeline.choosing import Choice, choose
from ..pipeline.forgotten import Forgotten
from ..pipeline.intake import Intake
from ..pipeline.selection import Selection
from ..record import Record, parse_line, to_json
from ..report import Report
from ..source import ReadOptions
from ..system.signatures import ATTACHMENTS, DATABASE, MANIFEST, SWAP
from ..system.sqlite import table_columns
from ..system.staging import clear_leftovers, stage
from .access import reading, writing
from .history import deletable_events, finish_erasing, is_erasing, note_erasing
from .report import HydrateReport, VectorCounts
from .rows import FIELDS, select_list, stored_record, to_records
from .schema import FULL_TEXT_TABLES, create_triggers, get_meta, set_meta, version_of
from .sources import Remembered
from .tombstones import Tombstone, has_tombstone, tombstone_of, tombstones_in, warn_of_forgotten
from .writer import MountWriter

# HotMem's optional index, which it builds again from the rows and does not need.
_VECTOR_INDEX = "hotmem-vector-index"
_OWN_FILES = (DATABASE, ATTACHMENTS, MANIFEST, SWAP, _VECTOR_INDEX, ".")
# By table, the column that may hold a record as JSON.
_OLD_VERSIONS = {"pack_duplicates": "line", "pack_history": "line", "events": "payload_json"}
_READING_OPTIONS = ("format", "namespace", "include", "map", "dates")


def choose_in(mount: Path, selection: Selection) -> Choice:
    """What `erase` would take. It changes nothing."""
    with reading(mount) as connection:

        def old() -> Iterator[tuple[str, Record]]:
            stored = (one for table in _OLD_VERSIONS for _, one in _old(connection, table))
            swapped = (one for _, one in _swap_lines(mount.expanduser()) if one)
            return ((record.id, record) for record in chain(stored, swapped))

        def opened(checksum: str) -> IO[bytes] | None:
            path = mount.expanduser() / ATTACHMENTS / checksum
            return path.open("rb") if path.is_file() else None

        return choose(selection, lambda: ((r.id, r) for _, r in _rows(connection)), old, opened)


def erase(mount: Path, forgotten: Forgotten) -> list[str]:
    """Erase all that `forgotten` has, once, and return the ids of the rows among it."""
    folder, erased = mount.expanduser(), []
    with reading(folder) as connection:
        is_known = version_of(connection) and has_tombstone(connection, forgotten)
    if not is_known:
        with writing(folder) as connection:
            eraser = _Eraser(connection, tombstone_of(connection, forgotten))
            erased = eraser.run(folder, lambda one: forgotten.has(one.id, one, or_edited=True))
            connection.execute("COMMIT")
    finish(folder)
    return erased


def hand_down(old: Path, new: Path, report: HydrateReport) -> None:
    """What was forgotten in a mount stays out of the database that replaces it."""
    try:
        with reading(old) as connection:
            tombstones = tombstones_in(connection) if version_of(connection) else []
    except (PackError, sqlite3.DatabaseError):
        return  # It is being replaced because it is damaged.
    if not tombstones:
        return
    with writing(new) as connection:
        count = 0
        for one in tombstones:
            if any(one.has(record) for _, record in _rows(connection)):
                count += len(_Eraser(connection, one).run(new, one.has))
            one.store(connection)
        report.digest = str(get_meta(connection, "digest"))
        connection.execute("COMMIT")
    finish(new)
    report.loaded, report.skipped = report.loaded - count, report.skipped + count
    warn_of_forgotten(report, str(old), count)


def finish(mount: Path) -> None:
    """Rewrite the database without its erased bytes, if that is still to be done."""
    with reading(mount) as connection:
        if not (version_of(connection) and is_erasing(connection)):
            return
    with writing(mount) as connection:
        connection.execute("COMMIT")
        finish_erasing(connection, mount.expanduser())
        if is_erasing(connection):
            raise UsageError(
                f"the records are out of {mount}, but another program is in the middle of reading "
                f"it, so their bytes are still in {DATABASE} and its log; let that program finish "
                "or stop it, and run this command again"
            )


def sources_holding(mount: Path, forgotten: Forgotten) -> list[str]:
    """The mount's local sources, and copies in its folder, that still have forgotten records."""
    with reading(mount) as connection:
        is_ours, tables = version_of(connection), table_columns(connection)
        tombstone = tombstone_of(connection, forgotten) if is_ours else Tombstone(forgotten)
        query = "SELECT path, source FROM pack_sources"
        rows = connection.execute(query).fetchall() if "pack_sources" in tables else []
    known = {os.fsdecode(path): msgspec.json.decode(text, type=Remembered) for path, text in rows}
    others = (
        p for p in mount.expanduser().resolve().iterdir() if not p.name.startswith(_OWN_FILES)
    )
    found = []
    for path in sorted(filter(os.path.exists, {*known, *map(str, others)})):
        source = known.get(path, Remembered())
        options = {key: one for key, one in source.options.items() if key in _READING_OPTIONS}
        options |= {"namespace": source.namespace} if source.has_moved else {}
        try:
            with Intake(path, cast(ReadOptions, options), Report(), force=True) as intake:
                found += [path] * any(map(tombstone.has, intake.records()))
        except (PackError, OSError):
            # A folder may have been emptied, but a package that needs a key may well hold them.
            if path in known and os.path.isfile(path) and os.path.getsize(path):
                found.append(f"{path} (it could not be read)")
    return found


class _Eraser:
    """Works inside the caller's transaction."""

    def __init__(self, connection: sqlite3.Connection, tombstone: Tombstone) -> None:
        self.connection, self.tombstone = connection, tombstone
        self.tables = table_columns(connection)
        self.gone: set[str] = set()  # The ids of which nothing stays.
        self.files: set[str] = set()
        query = "SELECT path FROM bundle_index"
        rows = connection.execute(query) if "bundle_index" in self.tables else ()
        self.bundles: set[str] = {path for (path,) in rows}

    def run(self, folder: Path, is_forgotten: Callable[[Record], bool]) -> list[str]:
        connection, tombstone = self.connection, self.tombstone

        def takes(record: Record) -> bool:
            is_taken = record.id in self.gone or is_forgotten(record)
            if is_taken:
                self._note(record)
            return is_taken

        (writer := MountWriter(connection, VectorCounts())).catch_up()
        rows = {}
        for rowid, record in _rows(connection):
            if takes(record):
                rows[rowid] = record.id
            elif (key := tombstone.forgotten.hashed(record.id)) in tombstone.forgotten.sketches:
                tombstone.released.add(key)  # It is a later page.
        for rowid in rows:
            writer.delete(rowid)
        self.gone.update(rows.values())
        # A duplicate says the same as its original, however short that is.
        pairs = connection.execute("SELECT id, original FROM pack_duplicates").fetchall()
        self.gone.update([name for name, original in pairs if original in self.gone])
        with deletable_events(connection):
            for table in _OLD_VERSIONS:
                for rowid in [rowid for rowid, old in _old(connection, table) if takes(old)]:
                    connection.execute(f"DELETE FROM {table} WHERE rowid = ?", (rowid,))
            for table, column in ("events", "memory_id"), ("pack_rows", "id"):
                names = ((name,) for name in self.gone)
                if table in self.tables:
                    connection.executemany(f"DELETE FROM {table} WHERE {column} = ?", names)
        _erase_from_swap(folder, takes)
        if self.gone:
            with suppress(FileNotFoundError):
                shutil.rmtree(folder / _VECTOR_INDEX)
        clear_leftovers(folder)
        self._rebuild_indexes()
        set_meta(connection, "digest", None)
        writer.digest()
        note_erasing(connection, self.files)
        tombstone.store(connection)
        return list(rows.values())

    def _note(self, record: Record) -> None:
        tombstone, execute = self.tombstone, self.connection.execute
        tombstone.note(record)
        # A hydrate knows a record only by its id, which need not be its name in a repository.
        is_live = execute("SELECT 1 FROM memories WHERE id = ?", (record.id,)).fetchone()
        if not tombstone.forgotten.has(record.id, record, or_edited=False):
            tombstone.forgotten.add(record.id, record)
        if not is_live:
            self.gone.add(record.id)
        self.files.update(filter(None, [record.attachment]))
        line = to_json(record) if self.bundles else b""
        for path in [path for path in self.bundles if to_json(path)[1:-1] in line]:
            execute("DELETE FROM bundle_index WHERE path = ?", (path,))

    def _rebuild_indexes(self) -> None:
        """HotMem's REPLACE leaves the words of the row that it replaces in them."""
        execute = self.connection.execute
        execute("DELETE FROM pack_fts WHERE rowid NOT IN (SELECT rowid FROM memories)")
        for table in FULL_TEXT_TABLES:
            execute(f"INSERT INTO {table}({table}) VALUES ('rebuild')")
        create_triggers(self.connection)


def _rows(connection: sqlite3.Connection) -> Iterator[tuple[int, Record]]:
    cursor = connection.execute(f"SELECT {select_list(connection)}, rowid FROM memories")
    while rows := cursor.fetchmany(64):
        records = to_records([row[:-1] for row in rows], FIELDS) or map(stored_record, rows)
        yield from zip((row[-1] for row in rows), records, strict=True)


def _old(connection: sqlite3.Connection, table: str) -> Iterator[tuple[int, Record]]:
    if table in table_columns(connection):
        query = f"SELECT rowid, CAST({_OLD_VERSIONS[table]} AS BLOB) FROM {table}"
        for rowid, line in connection.execute(query):
            if record := _parsed(line or b""):
                yield rowid, record


def _parsed(line: bytes) -> Record | None:
    with suppress(InvalidRecord):
        return parse_line(line)
    return None


def _swap_lines(folder: Path) -> Iterator[tuple[bytes, Record | None]]:
    """`hotmem serve` writes its snapshots to this file, and loads it at each start."""
    if (folder / SWAP).is_file():
        with (folder / SWAP).open("rb") as file:
            yield from ((line, _parsed(line.removeprefix(b"\xef\xbb\xbf"))) for line in file)


def _erase_from_swap(folder: Path, takes: Callable[[Record], bool]) -> None:
    if any(record and takes(record) for _, record in _swap_lines(folder)):
        with stage(folder / SWAP) as staged:
            with staged.path.open("wb") as file:
                file.writelines(
                    line for line, one in _swap_lines(folder) if not (one and takes(one))
                )
            staged.publish(private=not (folder / SWAP).stat().st_mode & 0o077)
