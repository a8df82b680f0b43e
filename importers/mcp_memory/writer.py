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
from hotmem_pack.record import Int64, PackInfo, Record, to_json
from hotmem_pack.source import scratch_database

from . import NAME
from .graph import AUDIENCE_KEY, entity_text, relation_text

DEFAULT_KIND = "memory"
_FIRST, _LAST = -1, 2**62
_BATCH_ROWS = 200
# What reading the file gives again, for a record that came from such a file.
_REBUILT = frozenset(
    {"id", "identifier", "namespace", "source", "fact_text", "parent_memory"}
    | {f"pack.{key}" for key in ("format", "origin", "role", "title", "kind", "links", "native")}
)
_SCRATCH = """
    PRAGMA page_size=16384;
    PRAGMA journal_mode=OFF;
    CREATE TABLE parts (entity, position, id, kind, text, is_private, extra);
    CREATE TABLE edges (start, start_id, start_name, kind, end_id, end_name, is_private, extra);
"""
_EDGES = """
    SELECT start, (SELECT entity FROM parts WHERE id = start_id), start_name, kind,
        (SELECT entity FROM parts WHERE id = end_id), end_name, is_private, extra
    FROM edges ORDER BY rowid
"""
_encode = msgspec.json.Encoder().encode


class _Place(msgspec.Struct):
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
        # By namespace and copy, then by identifier, which is most often the very text of the name.
        self.numbers: defaultdict[tuple[str, int], dict[str, int]] = defaultdict(dict)
        self.names: list[str] = []
        self.taken: set[str] = set()
        self.clashes = count(2)

    def add(self, record: Record) -> None:
        if record.memory_type == "file" and not record.fact_text:
            self.export.withhold("file")
            return
        info = record.pack
        place = _place_of(info)
        kept = self._add_own(record, info, place) if place else self._add_foreign(record, info)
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

    def _add_own(self, record: Record, info: PackInfo, place: _Place) -> set[str]:
        """An entity or relation whose text was edited since is written as an observation."""
        text, role, kind = record.fact_text, info.get("role"), info.get("kind", "")
        if role == "relation" and text == relation_text(place.entity, kind, place.to):
            ids = {link.get("target"): link.get("id") for link in info.get("links", ())}
            start, end = (ids.get(place.entity), place.entity), (ids.get(place.to), place.to)
            self._add_edge(record, None, *start, kind, *end, extra=place.extra)
            return {*_REBUILT}
        entity = self._entity(record, place.entity, place.copy)
        if role == "entity":
            self._add_part(record, entity, _FIRST, kind, None, place.extra)
        if role != "entity" or text != entity_text(place.entity, kind):
            self._add_part(record, entity, place.position, None, text, {})
        return {*_REBUILT} if text else {*_REBUILT, "fact_summary"}

    def _add_foreign(self, record: Record, info: PackInfo) -> set[str]:
        title, known = info.get("title"), len(self.names)
        entity = self._entity(record, title or record.identifier)
        is_first = entity == known
        text = record.fact_text or record.fact_summary
        self._add_part(record, entity, _LAST, info.get("kind") if is_first else None, text, {})
        for link in info.get("links", ()):
            kind = link.get("rel") or "links_to"
            self._add_edge(record, entity, None, None, kind, link.get("id"), None, extra={})
            if "weight" in link:
                self.export.lose("pack.links.weight")
        # Links are counted one by one, when it is known which lead nowhere.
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
        numbered = (f"{wanted} ({number})" for number in self.clashes)
        return next(name for name in chain(plain, numbered) if name not in self.taken)

    def _add_part(
        self,
        record: Record,
        entity: int,
        position: int,
        kind: str | None,
        text: str | None,
        extra: dict[str, Any],
    ) -> None:
        self.new_parts.append((entity, position, record.id, kind, text, *_marks(record, extra)))

    def _add_edge(self, record: Record, *ends: int | str | None, extra: dict[str, Any]) -> None:
        self.new_edges.append((*ends, *_marks(record, extra)))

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
            yield _marked(line, is_private, extra)

    def relations(self) -> Iterator[dict[str, Any]]:
        if self.scratch.execute("SELECT 1 FROM edges").fetchone():
            self.scratch.execute("CREATE INDEX by_id ON parts (id, entity)")
        linked: set[tuple[int, str, int]] = set()
        for row in self.scratch.execute(_EDGES):
            linker, start, start_name, kind, end, end_name, is_private, extra = row
            if linker is not None:
                if end is None:
                    self.export.lose("pack.links")
                if end is None or (linker, kind, end) in linked:
                    continue
                linked.add((linker, kind, end))
                start = linker
            line = {
                "type": "relation",
                "from": start_name if start is None else self.names[start],
                "to": end_name if end is None else self.names[end],
                "relationType": kind,
            }
            yield _marked(line, is_private, extra)


def _place_of(info: PackInfo) -> _Place | None:
    if info.get("format") != NAME:
        return None
    try:
        return msgspec.convert(info.get("native"), _Place)
    except msgspec.ValidationError:
        return None


def _marks(record: Record, extra: dict[str, Any]) -> tuple[int, str]:
    """In the types that sqlite3 binds without looking for an adapter, which is slow."""
    return int(audience_of(record) == "private"), to_json(extra).decode() if extra else ""


def _marked(line: dict[str, Any], is_private: bool, extra: str) -> dict[str, Any]:
    if extra:
        line |= {k: v for k, v in msgspec.json.decode(extra).items() if k not in line}
    if is_private:
        line[AUDIENCE_KEY] = "private"
    return line
