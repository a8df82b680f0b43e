"""Brings a Mem0 instance into step with the source, a memory for each record."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain
from typing import Any, NamedTuple

from msgspec.structs import replace

from hotmem_pack.carry import restore
from hotmem_pack.destination import Action, Export, Pair, Spool, Version
from hotmem_pack.errors import InvalidRecord, UsageError
from hotmem_pack.lifecycle import parse_instant
from hotmem_pack.record import Record, canonical

from .instance import Destination, failing_as
from .ledger import Ledger
from .payloads import (
    CARRIED,
    DERIVED_KEYS,
    EXPIRY,
    OWNERS,
    Payload,
    carried_in,
    is_same_version,
    to_payload,
    version_of,
)

# `update` can neither change these nor take a key away.
_FIXED_KEYS = (*OWNERS, "actor_id")
# After these the embedder or the store is taken to be down, and the other records are not tried.
MAX_FAILURES_IN_A_ROW = 5


class _Present(NamedTuple):
    memory_id: str
    payload: Payload


# A record's id, and the user that `--set user_id` gave it to.
_Key = tuple[str, str | None]


def write(export: Export) -> None:
    destination = Destination(export)
    spool = export.keep_open(Spool())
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
        with (
            destination.opened() as memory,
            closing(sqlite3.connect(memory.config.history_db_path, isolation_level=None)) as log,
        ):
            _Sync(export, memory, log, destination.is_new).run(spool)


class _Sync:
    def __init__(self, export: Export, memory: Any, log: sqlite3.Connection, is_new: bool) -> None:
        self.is_new = is_new
        self.failures_in_a_row = 0
        self.export = export
        self.ledger = Ledger(log)
        self.memory = memory
        self.user_id = export.settings.get("user_id")
        deletions = log.execute("SELECT memory_id FROM history WHERE event = 'DELETE'")
        self.deleted = {name for (name,) in deletions}
        with failing_as("Mem0 could not list its memories"):
            self.present = {_key(item): item for item in _list(memory)}

    def run(self, spool: Spool) -> None:
        wanted = {record.id for record in spool}
        held = [(item, _version(item.payload)) for item in self.present.values()]
        # A record that the source now hides is an update, which for Mem0 is a deletion.
        has = self.export.has
        hidden = [(i, v) for i, v in held if has(name := _key(i)[0]) and name not in wanted]
        pairs = chain(
            (Pair(replace(version, fingerprint=b"hidden"), version) for _, version in hidden),
            map(self._pair, spool),
        )
        rows = ((_key(item)[0], version.origin, version.audience, True) for item, version in held)
        plan = self.export.reconcile(pairs, rows, self.ledger.origins())
        self.ledger.begin(plan.origins)
        gone, actions = set(plan.removals), iter(plan.actions)
        dead = [item for item, _ in hidden if next(actions) != "stale"]
        changes: Counter[str] = Counter()
        for item in dead + [item for item, _ in held if _key(item)[0] in gone]:
            with self._attempt(f"memory {item.memory_id}"):
                self._delete(item.memory_id)
                changes["removed"] += 1
        for record, action in zip(spool, actions, strict=True):
            outcome = "failed"
            if self.failures_in_a_row < MAX_FAILURES_IN_A_ROW:
                with self._attempt(f"record {record.id}"):
                    outcome = self._put(record, action)
            if outcome in ("added", "updated"):
                changes[outcome] += 1
            else:
                self.export.withhold(outcome)
        self.export.changes |= changes

    @contextmanager
    def _attempt(self, where: str) -> Iterator[None]:
        """An error promises that nothing was changed, which only a new store can keep."""
        try:
            with failing_as(f"Mem0 failed on {where}; mend the cause and export again"):
                yield
            self.failures_in_a_row = 0
        except UsageError as error:
            if self.is_new:
                raise
            self.failures_in_a_row += 1
            self.export.reject("not-written", str(error))

    def _own(self, record: Record) -> _Present | None:
        """A record that was read from this very instance is there under its own id."""
        own = self.present.get((record.id, None))
        return own if own and not carried_in(own.payload) else None

    def _pair(self, record: Record) -> Pair:
        payload = to_payload(record, self.user_id)
        offered = Version.of(record, version_of(payload).encode())
        if self._own(record):
            return Pair(offered, offered)  # `_put_back` compares the two field by field.
        if old := self.present.get(_key(_Present("", payload))):
            # An edit made in Mem0 stands for as long as the record does not change.
            is_same = is_same_version(old.payload, payload)
            return Pair(offered, offered if is_same else _version(old.payload))
        earlier = {record.id, *self.ledger.memories_given(version_of(payload))}
        return Pair(
            offered, None, None if earlier.isdisjoint(self.deleted) else offered.fingerprint
        )

    def _put(self, record: Record, action: Action) -> str:
        """Says what was done, or why nothing was."""
        if action == "stale":
            return "older"
        payload = to_payload(record, self.user_id)
        if own := self._own(record):
            return self._put_back(record, payload, own)
        old = self.present.get(_key(_Present("", payload)))
        if action == "skip":
            return "unchanged" if old else "deleted"
        if old is None:
            self._add(record, payload)
            return "added"
        if _is_updatable(old.payload, payload):
            metadata = {k: v for k, v in payload.items() if k != "data"}
            self.memory.update(old.memory_id, payload["data"], metadata=metadata)
            self.ledger.note(old.memory_id, record.id, version_of(payload))
        else:
            self._add(record, payload)
            self._delete(old.memory_id)
        return "updated"

    def _put_back(self, record: Record, payload: Payload, own: _Present) -> str:
        """Change what differs, unless Mem0's version is the newer. Its owner stays."""
        ours, theirs = map(parse_instant, (record.updated_at, own.payload.get("updated_at")))
        unsaid = {CARRIED, "role", *DERIVED_KEYS, *_FIXED_KEYS}
        changes = {k: v for k, v in payload.items() if k not in unsaid and own.payload.get(k) != v}
        if not changes or (theirs and (not ours or ours < theirs)):
            return "unchanged"
        changes.pop("data", None)
        self.memory.update(own.memory_id, payload["data"], metadata=changes)
        return "updated"

    def _add(self, record: Record, payload: Payload) -> None:
        metadata = dict(payload)
        message = {"content": metadata.pop("data"), "role": metadata.pop("role")}
        message["name"] = metadata.pop("actor_id", None)
        arguments = {key: metadata.pop(key) for key in (*OWNERS, EXPIRY) if key in metadata}
        added = self.memory.add([message], metadata=metadata, infer=False, **arguments)
        self.ledger.note(added["results"][0]["id"], record.id, version_of(payload))

    def _delete(self, memory_id: str) -> None:
        self.ledger.note_our_deletion(memory_id)
        self.memory.delete(memory_id)


def _key(item: _Present) -> _Key:
    carried = carried_in(item.payload)
    return (str(carried.record.get("id")), carried.for_user) if carried else (item.memory_id, None)


def _version(payload: Payload) -> Version:
    """A memory that we did not write belongs to no origin."""
    if carried := carried_in(payload):
        with suppress(InvalidRecord):
            return Version.of(restore({"record": carried.record}, "-"), b"stored")
    return Version(b"stored", "", "private")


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
