"""Replaying Mem0's log of changes. Row order decides: its times are missing or misleading."""

import sqlite3
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from hotmem_pack.lifecycle import annotate
from hotmem_pack.record import Link, Record, derive_id
from hotmem_pack.source import Source, table_columns

from . import NAME, ledger
from .layout import HISTORY_TABLES, history_table
from .payloads import to_record


class Stored(NamedTuple):
    """The record of a memory in the vector store. `id` is None if it has the memory's id."""

    namespace: str
    identifier: str
    id: str | None = None


class History:
    def __init__(self, source: Source, connection: sqlite3.Connection) -> None:
        self.source = source
        self.connection = connection
        self.namespace = source.options.get("namespace") or NAME
        tables = table_columns(connection)
        self.table = table = history_table(tables) or "history"
        self.has_ledger = ledger.TABLE in tables
        old, new, event = HISTORY_TABLES[table]

        def column(name: str) -> str:
            return f"CAST({name} AS TEXT)" if name in tables[table] else "NULL"

        names = ("memory_id", new, "created_at", "updated_at", "actor_id", "role")
        self.columns = ", ".join(map(column, names))
        self.old_text = column(old)
        self.is_deletion = f"({event} IS 'DELETE' OR {column('is_deleted')} IS '1')"
        self.is_change = f"({event} IS NOT 'ADD' OR {self.is_deletion})"
        self.changed = (
            f"(SELECT memory_id FROM {table} WHERE {self.is_change} AND memory_id NOT NULL)"
        )
        first = connection.execute(f"SELECT {column('id')}, memory_id FROM {table} ORDER BY rowid")
        # The log only grows, so its first row always identifies this store.
        self.origin = f"{NAME}:{derive_id(repr(first.fetchone()))[:12]}"

    def deleted(self) -> set[str]:
        query = (
            f"SELECT memory_id, {self.is_deletion}, max(rowid) FROM {self.table} "
            f"WHERE memory_id IN {self.changed} GROUP BY 1"
        )
        return {name for name, is_deleted, _ in self.connection.execute(query) if is_deleted}

    def _deleted_exports(self, stored: dict[str, Stored] | None) -> dict[str, str]:
        """By deleted memory, the id of the record it came from, unless another memory has that."""
        if stored is None or not self.has_ledger:
            return {}
        stored_ids = {in_store.id or name for name, in_store in stored.items()}
        exported = ledger.record_ids(self.connection, self.deleted())
        return {memory: record for memory, record in exported.items() if record not in stored_ids}

    def replay(self, stored: dict[str, Stored] | None) -> Iterator[Record]:
        """Every memory and earlier version; with `stored`, only what the vector store lacks."""
        source = self.source
        (total,) = self.connection.execute(
            f"SELECT coalesce(max(rowid), 0) FROM {self.table}"
        ).fetchone()
        source.progress(0, total)
        missing = 0
        if stored is None:
            yield from self._unchanged({})
        else:
            for record in self._unchanged(stored):
                missing += 1
                yield annotate(record, status="deprecated")
        rows = self.connection.execute(
            f"SELECT {self.columns}, {self.old_text}, {self.is_deletion}, rowid FROM {self.table} "
            f"WHERE memory_id IN {self.changed} ORDER BY memory_id, rowid"
        )
        exported = self._deleted_exports(stored)
        for name, events in groupby(rows, itemgetter(0)):
            versions, is_deleted = self._versions(list(events))
            if not versions:
                continue
            last = versions.pop()
            last.id = exported.get(name) or name
            in_store = stored.get(name) if stored else None
            for number, version in enumerate(versions):
                yield _as_revision(version, number, (in_store and in_store.id) or last.id, in_store)
            if in_store:
                continue
            if is_deleted or stored is not None:
                missing += not is_deleted
                annotate(last, status="revoked" if is_deleted else "deprecated")
            yield last
        source.line = 0
        if missing:
            source.warn(
                "not-in-store",
                f"{missing} memories of the history are not in the vector store, so Mem0 no longer "
                "finds them; they are read as deprecated",
            )

    def _unchanged(self, stored: dict[str, Stored]) -> Iterator[Record]:
        """The memories that were only ever added, as most are."""
        source, make = self.source, self._record
        for name, text, created, updated, actor, role, row in self.connection.execute(
            f"SELECT {self.columns}, rowid FROM {self.table} "
            f"WHERE memory_id IS NULL OR memory_id NOT IN {self.changed} ORDER BY rowid"
        ):
            source.line = row
            source.progress(row)
            if name in stored:
                continue
            if name and text:
                yield make(name, text, created, updated, actor, role)
            else:
                self._reject(name)

    def _versions(self, events: list[Any]) -> tuple[list[Record], bool]:
        """A memory's texts from first to last, and whether it ended deleted."""
        versions: list[Record] = []
        created = next((event[2] for event in events if event[2]), None)
        for name, text, _, updated, actor, role, old_text, _, row in events:
            self.source.line = row
            if old_text and not versions:
                versions.append(self._record(name, old_text, created, None, actor, role))
            if text and not (versions and versions[-1].fact_text == text):
                versions.append(self._record(name, text, created, updated, actor, role))
            elif versions and updated:
                versions[-1].updated_at = updated
        is_deleted = bool(events[-1][7])
        if not name or not (versions or is_deleted):
            self._reject(name)
            return [], False
        return versions, is_deleted

    def _record(
        self,
        name: str,
        text: str,
        created: str | None,
        updated: str | None,
        actor: str | None,
        role: str | None,
    ) -> Record:
        return Record(
            id=name,
            identifier=NAME,
            namespace=self.namespace,
            fact_text=text,
            source=NAME,
            created_at=created,
            updated_at=updated,
            metadata={"pack": _pack_info(self.origin, actor, role).copy()},
        )

    def _reject(self, name: str | None) -> None:
        self.source.reject("invalid-record", "the row has no memory_id, or no text", id=name)


@lru_cache(maxsize=1024)
def _pack_info(origin: str, actor: str | None, role: str | None) -> Any:
    """Computed once for all the rows that share it."""
    return to_record("", {"data": "-", "actor_id": actor, "role": role}, origin, "").pack


def _as_revision(version: Record, number: int, current: str, in_store: Stored | None) -> Record:
    version.id, version.parent_memory = derive_id(version.id, str(number)), current
    if in_store:
        version.namespace, version.identifier = in_store.namespace, in_store.identifier
    link = Link(target=current, id=current, rel="superseded_by")
    return annotate(version, role="revision", status="superseded", links=[link])
