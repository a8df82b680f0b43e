"""Making Mem0's memories equal to a copy of them, with their ids, times and vectors.

Its history only grows, so what is undone here is still in it, as for any other change.
"""

import sqlite3
from collections import Counter
from struct import unpack
from uuid import uuid4

import msgspec

from hotmem_pack.coverage import Origin
from hotmem_pack.destination import Export, Spool
from hotmem_pack.errors import InvalidRecord, UsageError
from hotmem_pack.record import Record, complete, fingerprint_of

from . import NAME
from .history import History
from .instance import failing_as
from .layout import find_parts
from .ledger import Ledger
from .library import Library
from .memories import QDRANT_VECTORS, Memories
from .payloads import CARRIED, NATIVE_KEYS, Payload, carried_in, text_hash, to_payload, version_of


def vector_of(record: Record) -> list[float] | None:
    """The one that Mem0 had for the record, if it came with it."""
    if not record.embedding or record.embedding_model != QDRANT_VECTORS:
        return None
    return list(unpack(f"<{len(record.embedding) // 4}f", record.embedding))


def refuse_unsupported(export: Export) -> None:
    if export.path.is_dir() and find_parts(export.existing()).vectors:
        raise UsageError(
            f"{export.name} is a store of Mem0's JavaScript edition, which is only read"
        )
    readings = msgspec.convert(export.scope().get("readings", {}), dict[str, Origin])
    if any(one.lacks for one in readings.values()):
        raise UsageError(
            "the source has only Mem0's history, with no owners, so it cannot restore a store; "
            "add its memories with `export --to mem0`"
        )


def restore(export: Export, mem0: Library, connection: sqlite3.Connection, spool: Spool) -> None:
    history, ledger = History(export.existing(), connection), Ledger(connection)
    memories, changes = Memories(history.source, history.origin, set()), Counter[str]()
    stored: dict[str, tuple[str, Payload, bytes]] = {}
    unwanted, wanted = [], {record.id for record in spool}
    with failing_as("Mem0 failed; fix the cause and restore again"):
        for name, payload in mem0.call("memories"):
            try:
                old = complete(memories.record(name, payload))
            except InvalidRecord:
                continue
            if old.id in wanted:
                stored[old.id] = name, payload, fingerprint_of(old)
            elif export.has(old.id) or export.may_remove(old):
                unwanted.append(name)
        ledger.begin({})
        exported = ledger.exported_ids()
        for record in spool:
            name, before, fingerprint = stored.get(record.id, ("", {}, b""))
            if fingerprint == fingerprint_of(record):
                continue
            carried = carried_in(before)
            payload = to_payload(record, carried.for_user if carried else None)
            if record.pack.get("format") == NAME and not (carried or record.id in exported):
                name, payload = record.id, _own_payload(record, payload)
            else:
                ledger.note(name := name or str(uuid4()), record.id, version_of(payload))
            payload["hash"] = text_hash(payload["data"])
            mem0.call("put", name, payload, vector_of(record), before.get("data"))
            changes["updated" if before else "added"] += 1
        for name in unwanted:
            ledger.note_our_deletion(name)
            mem0.call("delete", name)
            changes["removed"] += 1
    export.changes |= changes


def _own_payload(record: Record, payload: Payload) -> Payload:
    """As Mem0 had it: with no envelope, and none of the defaults that `add` needs."""
    own = {key: one for key, one in payload.items() if key not in (CARRIED, *NATIVE_KEYS)}
    times = {"created_at": record.created_at, "updated_at": record.updated_at}
    return own | record.pack.get("native", {}) | {key: one for key, one in times.items() if one}
