"""Brings a Mem0 instance into step with the source, a memory for each record."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from hotmem_pack.errors import RefusedError
from hotmem_pack.exporting import Export
from hotmem_pack.lifecycle import audience_of, audiences_within, parse_instant
from hotmem_pack.record import Record, canonical
from hotmem_pack.spool import Spool

from .instance import Destination, failing_as
from .payloads import CARRIED, DERIVED_KEYS, EXPIRY, OWNERS, Payload, carried_in, to_payload

# `update` can neither change these nor take a key away.
_FIXED_KEYS = (*OWNERS, "actor_id")


class _Present(NamedTuple):
    memory_id: str
    payload: Payload


# A record's id, and the user that `--set user_id` gave it to.
_Key = tuple[str, str | None]


def write(export: Export) -> None:
    destination = Destination(export)
    spool = export.cleanup.enter_context(Spool())
    for record in export.records():
        if record.memory_type == "file" and not record.fact_text:
            export.withhold("file")
        elif not (record.fact_text or record.fact_summary):
            export.withhold("blank")
        else:
            spool.extend([canonical(record)])
            if record.has_foreign_vector:
                export.lose("embedding")
            if export.attachment(record):
                export.lose("attachment")
    if not export.dry_run:
        with destination.opened() as memory:
            _Sync(export, memory).run(spool)


class _Sync:
    def __init__(self, export: Export, memory: Any) -> None:
        self.export = export
        self.memory = memory
        self.user_id = export.settings.get("user_id")
        with failing_as("Mem0 could not list its memories"):
            self.present = {_key(item): item for item in _list(memory)}

    def run(self, spool: Spool) -> None:
        dead = self._dead({record.id for record in spool})
        with failing_as("Mem0 stopped part of the way; run the export again to finish it"):
            for record in spool:
                self._put(record)
            for memory_id in dead:
                self.memory.delete(memory_id)
        if dead:
            message = f"{len(dead)} memories were deleted: their records are now hidden or gone"
            self.export.warn("deleted", message)

    def _dead(self, wanted: set[str]) -> list[str]:
        """The memories whose record the source now hides, or shows to be gone."""
        intake = self.export.intake
        origins, unread = intake.origins, intake.unread
        dead = []
        held: Counter[str] = Counter()
        gone: Counter[str] = Counter()
        for (name, _), item in self.present.items():
            carried = carried_in(item.payload)
            earlier = Record(metadata=carried.record.get("metadata", {}) if carried else {})
            origin = earlier.pack.get("origin", "")
            held[origin] += 1
            if name in wanted or name in unread or name in intake.withheld_ids:
                continue
            if name in intake.ids:
                dead.append(item.memory_id)
            elif origin in origins and audience_of(earlier) in audiences_within(origins[origin]):
                dead.append(item.memory_id)
                gone[origin] += 1
        for origin, count in gone.items():
            if 2 * count > held[origin] and not self.export.force:
                raise RefusedError(
                    f"this would delete {count} of the {held[origin]} memories from {origin!r}. If "
                    "it is another source of the same name, use --namespace; to go on, --force"
                )
        return dead

    def _put(self, record: Record) -> None:
        payload = to_payload(record, self.user_id)
        # A record that was read from this very instance is there under its own id.
        own = self.present.get((record.id, None))
        if own and not carried_in(own.payload):
            self._put_back(record, payload, own)
            return
        old = self.present.get(_key(_Present("", payload)))
        if old is None and self.memory.history(record.id):
            self.export.withhold("deleted")
        elif old is None:
            self._add(payload)
        elif old.payload[CARRIED] == payload[CARRIED]:
            self.export.withhold("unchanged")  # An edit made in Mem0 since then stands.
        elif _is_updatable(old.payload, payload):
            metadata = {k: v for k, v in payload.items() if k != "data"}
            self.memory.update(old.memory_id, payload["data"], metadata=metadata)
        else:
            self._add(payload)
            self.memory.delete(old.memory_id)

    def _put_back(self, record: Record, payload: Payload, own: _Present) -> None:
        """Change what differs, unless Mem0's version is the newer. Its owner stays."""
        ours, theirs = map(parse_instant, (record.updated_at, own.payload.get("updated_at")))
        unsaid = {CARRIED, "role", *DERIVED_KEYS, *_FIXED_KEYS}
        changes = {k: v for k, v in payload.items() if k not in unsaid and own.payload.get(k) != v}
        if not changes or (theirs and (not ours or ours < theirs)):
            self.export.withhold("unchanged")
        else:
            changes.pop("data", None)
            self.memory.update(own.memory_id, payload["data"], metadata=changes)

    def _add(self, payload: Payload) -> None:
        metadata = dict(payload)
        message = {"content": metadata.pop("data"), "role": metadata.pop("role")}
        message["name"] = metadata.pop("actor_id", None)
        arguments = {key: metadata.pop(key) for key in (*OWNERS, EXPIRY) if key in metadata}
        self.memory.add([message], metadata=metadata, infer=False, **arguments)


def _key(item: _Present) -> _Key:
    carried = carried_in(item.payload)
    return (str(carried.record.get("id")), carried.for_user) if carried else (item.memory_id, None)


def _is_updatable(old: Payload, new: Payload) -> bool:
    keeps_keys = old.keys() - DERIVED_KEYS <= new.keys()
    return keeps_keys and all(old.get(key) == new.get(key) for key in _FIXED_KEYS)


def _list(memory: Any) -> Iterator[_Present]:
    """Every memory, whoever owns it. Mem0 has no paging, only a limit."""
    limit = 1000
    while True:
        rows = memory.vector_store.list(filters=None, top_k=limit)
        if rows and isinstance(rows[0], list | tuple):
            rows = rows[0]
        if len(rows) < limit:
            return (_Present(str(row.id), row.payload or {}) for row in rows)
        limit *= 10
