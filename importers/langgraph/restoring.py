"""Making a store equal to a copy of it, whatever LangGraph has put or deleted since."""

import sqlite3
from collections import Counter
from contextlib import suppress
from typing import Any

from hotmem_pack.destination import Export
from hotmem_pack.errors import InvalidRecord
from hotmem_pack.record import Record, complete, fingerprint_of, stored_json

from .items import LEDGER, restored, to_record
from .reader import origin_of

_ITEM = "prefix, key, value || '', created_at || '', updated_at || '', expires_at, ttl_minutes + 0"
_PLACE = "WHERE prefix = ? AND key = ?"


def keep_only_differences(connection: sqlite3.Connection, export: Export) -> None:
    """Leave in `new` what is to be written and, with no value, what is to be removed."""
    execute, changes, origin = connection.execute, Counter[str](), origin_of(export.existing())
    # An exported record goes back to its item, under whichever prefix that was written.
    execute(
        "UPDATE OR IGNORE new SET prefix = old.prefix, key = old.key, template = old.template "
        f"FROM {LEDGER} old WHERE old.id = new.id AND old.entry NOT NULL AND NOT EXISTS "
        f"(SELECT 1 FROM {LEDGER} WHERE (prefix, key, id) = (new.prefix, new.key, new.id))"
    )
    for *row, entry in execute(
        f"SELECT {_ITEM}, entry FROM store LEFT JOIN {LEDGER} USING (prefix, key)"
    ):
        place, old = row[:2], _record(row, entry, origin)
        if new := execute(f"SELECT {_ITEM}, entry FROM new {_PLACE}", place).fetchone():
            if _are_same(old, _record(new[:-1], new[-1], origin)):
                execute(f"DELETE FROM new {_PLACE}", place)
            else:
                changes["updated"] += 1
        elif old and (export.has(old.id) or export.may_remove(old)):
            execute("INSERT INTO new (prefix, key) VALUES (?, ?)", place)
            changes["removed"] += 1
            if export.has(old.id):  # As the ledger's note that LangGraph had deleted it.
                execute(f"UPDATE new SET origin = '' {_PLACE}", place)
    for *row, entry in execute(f"SELECT {_ITEM}, entry FROM new WHERE value NOT NULL"):
        # The store's own item needs no entry in the ledger.
        if _are_same(_record(row, None, origin), _record(row, entry, origin)):
            execute(f"UPDATE new SET id = NULL, origin = NULL {_PLACE}", row[:2])
    unlisted = "SELECT prefix, key FROM new WHERE origin IS NULL"
    execute(f"DELETE FROM {LEDGER} WHERE (prefix, key) IN ({unlisted})")
    (written,) = execute("SELECT count(value) FROM new").fetchone()
    changes["added"] = written - changes["updated"]
    export.changes |= +changes


def _record(row: Any, entry: str | None, origin: str) -> Record | None:
    prefix, key, text, *times = row
    with suppress(InvalidRecord):
        item = to_record((prefix, key, value := stored_json(text), *times), origin)
        return complete(restored(entry, item, value) if entry else item)
    return None


def _are_same(one: Record | None, other: Record | None) -> bool:
    return bool(one and other and fingerprint_of(one) == fingerprint_of(other))
