"""Records as a graph: those with one identifier are one entity, and their links are relations."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, count, groupby
from operator import itemgetter
from typing import Annotated, Any

import msgspec

from hotmem_pack.destination import Export
from hotmem_pack.lifecycle import audience_of
from hotmem_pack.record import Int64, PackInfo, Record, read_native, to_json
from hotmem_pack.source import scratch_database

from . import NAME
from .graph import AUDIENCE_KEY, entity_text, relation_text

DEFAULT_KIND = "memory"
_FIRST, _LAST = -1, 2**62
_BATCH_ROWS = 200
# The fields that survive for a record that came from a graph, since reading derives them again.
_REBUILT = frozenset(
    {"id", "identifier", "namespace", "source", "fact_text", "parent_memory"}
    | {f"pack.{key}" for key in ("format", "origin", "role", "title", "kind", "links", "native")}
)
_SCRATCH = """
    CREATE TABLE parts (entity, position, id, kind, text, is_private, extra);
    CREATE TABLE edges (start, start_id, start_name, kind, end_id, end_name, is_private, extra);
"""
_EDGES = """
    SELECT start, (SELECT entity FROM parts WHERE id = start_id), start_name, kind,
        (SELECT entity FROM parts WHERE id = end_id), end_name, is_private, extra
    FROM edges ORDER BY rowid
"""
_encode = msgspec.json.Encoder().encode


class _Native(msgspec.Struct):
    """`native` of a record that came from a graph."""

    entity: str
    copy: Int64 = 0
    position: Annotated[int, msgspec.Meta(ge=0, le=_LAST)] = _LAST
    to: str = ""
    extra: dict[str, Any] = {}


def write(export: Export) -> None:
    # An entity's records can lie anywhere in the source, so they are sorted on disk.
    with scratch_database() as scratch, export.path.open("wb") as file:
        scratch.executescript(_SCRATCH)
        graph = _Graph(export, scratch)
        for record in export.records():
            graph.add(record)
        graph.flush()
        separator = b""  # As the server writes it: no line end after the last line.
        for line in chain(graph.entities(), graph.relations()):
            file.write(separator + _encode(line))
            separator = b"\n"


class _Graph:
    def __init__(self, export: Export, scratch: sqlite3.Connection) -> None:
        self.export = export
        self.scratch = scratch
        self.new_parts: list[tuple[Any, ...]] = []
        self.new_edges: list[tuple[Any, ...]] = []
        # Entity numbers by namespace and copy, then by identifier.
        self.numbers: defaultdict[tuple[str, int], dict[str, int]] = defaultdict(dict)
        self.names: list[str] = []
        self.taken: set[str] = set()
        self.suffixes = count(2)

    def add(self, record: Record) -> None:
        if record.memory_type == "file" and not record.fact_text:
            self.export.withhold("file")
            return
        info = record.pack
        native = read_native(record, _Native) if info.get("format") == NAME else None
        kept = self._add_own(record, info, native) if native else self._add_foreign(record, info)
        if info.get("audience") == "team":
            kept.add("pack.audience")
        if info.get("status") == "active":
            kept.add("pack.status")
        self.export.lose_all_but(record, kept)
        if len(self.new_parts) + len(self.new_edges) >= _BATCH_ROWS:
            self.flush()

    def flush(self) -> None:
        insert = self.scratch.executemany
        insert("INSERT INTO parts VALUES (?, ?, ?, ?, ?, ?, ?)", self.new_parts)
        insert("INSERT INTO edges VALUES (?, ?, ?, ?, ?, ?, ?, ?)", self.new_edges)
        self.new_parts, self.new_edges = [], []

    def _add_own(self, record: Record, info: PackInfo, native: _Native) -> set[str]:
        """An entity or relation whose text was edited since is written as an observation."""
        text, role, kind = record.fact_text, info.get("role"), info.get("kind", "")
        if role == "relation" and text == relation_text(native.entity, kind, native.to):
            ids = {link.get("target"): link.get("id") for link in info.get("links", ())}
            start, end = (ids.get(native.entity), native.entity), (ids.get(native.to), native.to)
            self.new_edges.append((None, *start, kind, *end, *_extras(record, native.extra)))
            return {*_REBUILT}
        entity = self._entity(record, native.entity, native.copy)
        if role == "entity":
            extras = _extras(record, native.extra)
            self.new_parts.append((entity, _FIRST, record.id, kind, None, *extras))
        if role != "entity" or text != entity_text(native.entity, kind):
            self.new_parts.append(
                (entity, native.position, record.id, None, text, *_extras(record))
            )
        return {*_REBUILT} if text else {*_REBUILT, "fact_summary"}

    def _add_foreign(self, record: Record, info: PackInfo) -> set[str]:
        title, known = info.get("title"), len(self.names)
        entity = self._entity(record, title or record.identifier)
        is_first = entity == known
        text = record.fact_text or record.fact_summary
        kind, extras = info.get("kind") if is_first else None, _extras(record)
        self.new_parts.append((entity, _LAST, record.id, kind, text, *extras))
        for link in info.get("links", ()):
            rel = link.get("rel") or "links_to"
            self.new_edges.append((entity, None, None, rel, link.get("id"), None, *extras))
            if "weight" in link:
                self.export.lose("pack.links.weight")
        # `relations` counts the lost links, once it is known which have no target.
        kept = {"fact_text" if record.fact_text else "fact_summary", "pack.links"}
        if self.names[entity] == record.identifier:
            kept.add("identifier")
        if self.names[entity] == title:
            kept.add("pack.title")
        if is_first:
            kept.add("pack.kind")
        return kept

    def _entity(self, record: Record, wanted: str, copy: int = 0) -> int:
        """The number of the record's entity. Only a copy shares its name with another."""
        namespace, identifier = record.namespace, record.identifier
        number = self.numbers[namespace, copy].setdefault(identifier, len(self.names))
        if number == len(self.names):
            original = self.numbers[namespace, 0].get(identifier) if copy else None
            if original is not None:
                wanted = self.names[original]
            elif wanted in self.taken:
                wanted = self._free_name(record, wanted)
            self.names.append(wanted)
            self.taken.add(wanted)
        return number

    def _free_name(self, record: Record, wanted: str) -> str:
        plain = (record.identifier, f"{record.namespace}/{record.identifier}")
        numbered = (f"{wanted} ({number})" for number in self.suffixes)
        return next(name for name in chain(plain, numbered) if name not in self.taken)

    def entities(self) -> Iterator[dict[str, Any]]:
        rows = self.scratch.execute(
            "SELECT entity, kind, text, is_private, extra FROM parts "
            "ORDER BY entity, position, rowid"
        )
        for entity, group in groupby(rows, itemgetter(0)):
            parts = list(group)
            _, kind, _, is_private, extra = parts[0]
            observations = []
            for _, _, text, is_part_private, _ in parts:
                is_private |= is_part_private
                if text is not None:
                    observations.append(text)
            line = {
                "type": "entity",
                "name": self.names[entity],
                "entityType": DEFAULT_KIND if kind is None else kind,
                "observations": observations,
            }
            yield _with_extras(line, is_private, extra)

    def relations(self) -> Iterator[dict[str, Any]]:
        if self.scratch.execute("SELECT 1 FROM edges").fetchone():
            self.scratch.execute("CREATE INDEX by_id ON parts (id, entity)")
        linked: set[tuple[int, str, int]] = set()
        for row in self.scratch.execute(_EDGES):
            # Only a link of a record from another format has a `linking_entity`.
            linking_entity, start, start_name, kind, end, end_name, is_private, extra = row
            if linking_entity is not None:
                if end is None:
                    self.export.lose("pack.links")
                if end is None or (linking_entity, kind, end) in linked:
                    continue
                linked.add((linking_entity, kind, end))
                start = linking_entity
            line = {
                "type": "relation",
                "from": start_name if start is None else self.names[start],
                "to": end_name if end is None else self.names[end],
                "relationType": kind,
            }
            yield _with_extras(line, is_private, extra)


def _extras(record: Record, extra: dict[str, Any] | None = None) -> tuple[int, str]:
    """The columns `is_private` and `extra`, as int and str: sqlite3 binds other types slowly."""
    return int(audience_of(record) == "private"), to_json(extra).decode() if extra else ""


def _with_extras(line: dict[str, Any], is_private: bool, extra: str) -> dict[str, Any]:
    if extra:
        line |= {k: v for k, v in msgspec.json.decode(extra).items() if k not in line}
    if is_private:
        line[AUDIENCE_KEY] = "private"
    return line
