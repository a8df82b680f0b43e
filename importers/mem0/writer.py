"""Updates a Mem0 instance to match the source, with one memory for each record."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import NamedTuple

from msgspec import json
from msgspec.structs import replace

from hotmem_pack.carry import restore
from hotmem_pack.destination import Action, Export, Pair, Spool, Version
from hotmem_pack.errors import InvalidRecord, UsageError
from hotmem_pack.lifecycle import parse_instant
from hotmem_pack.record import Record, canonical

from . import restoring
from .instance import Instance, failing_as
from .ledger import Ledger
from .library import Library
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
from .restoring import vector_of

# `update` can neither change these nor take a key away.
_FIXED_KEYS = (*OWNERS, "actor_id")
# After this many, the embedder or the store is taken to be down, and no more records are tried.
MAX_FAILURES_IN_A_ROW = 5


class _Memory(NamedTuple):
    id: str
    payload: Payload


def write(export: Export) -> None:
    instance = Instance(export)
    spool = export.keep_open(Spool())
    for record in export.records():
        if record.memory_type == "file" and not record.fact_text:
            export.withhold("file")
        elif not (record.fact_text or record.fact_summary):
            export.withhold("blank")
        else:
            spool.extend([canonical(record)])
            if record.has_foreign_vector and not (export.mirror and vector_of(record)):
                export.lose("embedding")
            if export.attachment(record):
                export.lose("attachment")
    if export.mirror:
        restoring.refuse_unsupported(export)
    if export.dry_run:
        return
    if export.mirror:
        sizes = {len(vector_of(record) or ()) for record in spool}
        with instance.opened(sizes.pop() if len(sizes) == 1 else None) as (mem0, history):
            restoring.restore(export, mem0, history, spool)
    else:
        with instance.opened() as (mem0, history):
            _Sync(export, mem0, history, instance.is_new).run(spool)


class _Sync:
    def __init__(
        self, export: Export, mem0: Library, history: sqlite3.Connection, is_new: bool
    ) -> None:
        self.export, self.mem0, self.is_new = export, mem0, is_new
        self.failures_in_a_row = 0
        self.ledger = Ledger(history)
        self.payloads = export.keep_open(Spool())  # From `_pair`, one for each record.
        deletions = history.execute("SELECT memory_id FROM history WHERE event = 'DELETE'")
        self.deleted = {name for (name,) in deletions}
        with failing_as("Mem0 could not list its memories"):
            memories = map(_Memory._make, mem0.call("memories"))
        self.stored = {_key(memory.payload, memory.id): memory for memory in memories}

    def run(self, spool: Spool) -> None:
        wanted = {record.id for record in spool}
        stored = [(key[0], memory, _version(memory.payload)) for key, memory in self.stored.items()]
        # A record that the source now hides is an update, which for Mem0 is a deletion.
        hidden = [
            (memory, version)
            for name, memory, version in stored
            if self.export.has(name) and name not in wanted
        ]
        pairs = chain(
            (Pair(replace(version, fingerprint=b"hidden"), version) for _, version in hidden),
            map(self._pair, spool),
        )
        rows = ((name, version.origin, version.audience, True) for name, _, version in stored)
        plan = self.export.reconcile(pairs, rows, self.ledger.origins())
        self.ledger.begin(plan.origins)
        gone, actions = set(plan.removals), iter(plan.actions)
        unwanted = [memory for memory, _ in hidden if next(actions) != "stale"]
        changes: Counter[str] = Counter()
        for memory in unwanted + [memory for name, memory, _ in stored if name in gone]:
            with self._attempt(f"memory {memory.id}"):
                self._delete(memory.id)
                changes["removed"] += 1
        for record, line, action in zip(spool, self.payloads.lines(), actions, strict=True):
            outcome = "failed"
            if self.failures_in_a_row < MAX_FAILURES_IN_A_ROW:
                with self._attempt(f"record {record.id}"):
                    outcome = self._put(record, json.decode(line), action)
            if outcome in ("added", "updated"):
                changes[outcome] += 1
            else:
                self.export.withhold(outcome)
        self.export.changes |= changes

    @contextmanager
    def _attempt(self, where: str) -> Iterator[None]:
        """A failure ends the export only for a new store, where nothing has been changed yet."""
        try:
            with failing_as(f"Mem0 failed on {where}; fix the cause and export again"):
                yield
            self.failures_in_a_row = 0
        except UsageError as error:
            if self.is_new:
                raise
            self.failures_in_a_row += 1
            self.export.reject("not-written", str(error))

    def _original(self, record: Record) -> _Memory | None:
        """The memory that the record was read from, if that was in this same instance."""
        memory = self.stored.get((record.id, None))
        return memory if memory and not carried_in(memory.payload) else None

    def _pair(self, record: Record) -> Pair:
        payload = to_payload(record, self.export.settings.get("user_id"))
        self.payloads.extend([json.encode(payload)])
        version = version_of(payload)
        incoming = Version.of(record, version.encode())
        if self._original(record):
            return Pair(incoming, incoming)  # `_update_original` compares them field by field.
        if old := self.stored.get(_key(payload)):
            # An edit made in Mem0 stays for as long as the record does not change.
            is_same = is_same_version(old.payload, payload)
            return Pair(incoming, incoming if is_same else _version(old.payload))
        was_deleted = self.deleted.intersection([record.id, *self.ledger.memories_with(version)])
        return Pair(incoming, None, incoming.fingerprint if was_deleted else None)

    def _put(self, record: Record, payload: Payload, action: Action) -> str:
        """Says what was done, or why nothing was."""
        if action == "stale":
            return "older"
        if original := self._original(record):
            return self._update_original(record, payload, original)
        old = self.stored.get(_key(payload))
        if action == "skip":
            return "unchanged" if old else "deleted"
        if old and _is_updatable(old.payload, payload):
            metadata = {k: v for k, v in payload.items() if k != "data"}
            self.mem0.call("update", old.id, payload["data"], metadata)
            self.ledger.note(old.id, record.id, version_of(payload))
        else:
            self._add(record, payload)
            if old:
                self._delete(old.id)
        return "updated" if old else "added"

    def _update_original(self, record: Record, payload: Payload, old: _Memory) -> str:
        """Change what differs, unless Mem0's version is the newer. Its owner stays."""
        ours, theirs = map(parse_instant, (record.updated_at, old.payload.get("updated_at")))
        ignored = {CARRIED, "role", *DERIVED_KEYS, *_FIXED_KEYS}
        changes = {k: v for k, v in payload.items() if k not in ignored and old.payload.get(k) != v}
        if not changes or (theirs and (not ours or ours < theirs)):
            return "unchanged"
        changes.pop("data", None)
        self.mem0.call("update", old.id, payload["data"], changes)
        return "updated"

    def _add(self, record: Record, payload: Payload) -> None:
        metadata = dict(payload)
        message = {"content": metadata.pop("data"), "role": metadata.pop("role")}
        message["name"] = metadata.pop("actor_id", None)
        options = {key: metadata.pop(key) for key in (*OWNERS, EXPIRY) if key in metadata}
        memory_id = self.mem0.call("add", message, options | {"metadata": metadata})
        self.ledger.note(memory_id, record.id, version_of(payload))

    def _delete(self, memory_id: str) -> None:
        self.ledger.note_our_deletion(memory_id)
        self.mem0.call("delete", memory_id)


def _key(payload: Payload, memory_id: str = "") -> tuple[str, str | None]:
    """The id of a memory's record, and the user that `--set user_id` gave it to."""
    carried = carried_in(payload)
    return (str(carried.record.get("id")), carried.for_user) if carried else (memory_id, None)


def _version(payload: Payload) -> Version:
    """A memory that we did not write belongs to no origin."""
    if carried := carried_in(payload):
        with suppress(InvalidRecord):
            return Version.of(restore({"record": carried.record}, "-"), b"stored")
    return Version(b"stored", "", "private")


def _is_updatable(old: Payload, new: Payload) -> bool:
    keeps_keys = old.keys() - DERIVED_KEYS <= new.keys()
    return keeps_keys and all(old.get(key) == new.get(key) for key in _FIXED_KEYS)
