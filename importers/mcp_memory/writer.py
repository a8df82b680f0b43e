"""Records as a graph: those with one identifier are one entity, and their links are relations."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, count, groupby
from operator import itemgetter
from typing import Annotated, Any

import msgspec

from hotmem_pack.exporting import Export
from hotmem_pack.lifecycle import audience_of
from hotmem_pack.record import Int64, Record, to_json

from . import NAME
from .graph import AUDIENCE_KEY, entity_text, relation_text

DEFAULT_KIND = "memory"
_FIRST, _LAST = -1, 2**62
# What reading the file gives again, for a record that came from such a file.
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


class _Place(msgspec.Struct):
    """`native` of a record that came from a graph."""

    entity: str
    copy: Int64 = 0
    position: Annotated[int, msgspec.Meta(ge=0, le=_LAST)] = _LAST
    to: str = ""
    extra: dict[str, Any] = {}


def write(export: Export) -> None:
    # An entity's records can lie anywhere in the source, so they are sorted on disk.
    with closing(sqlite3.connect("")) as scratch, export.path.open("wb") as file:
        scratch.executescript(_SCRATCH)
        graph = _Graph(export, scratch)
        for record in export.records():
            graph.add(record)
        separator = b""  # As the server writes it: no line end after the last line.
        for line in chain(graph.entities(), graph.relations()):
            file.write(separator + msgspec.json.encode(line))
            separator = b"\n"


class _Graph:
    def __init__(self, export: Export, scratch: sqlite3.Connection) -> None:
        self.export = export
        self.scratch = scratch
        self.numbers: dict[str, int] = {}
        self.names: list[str] = []
        self.taken: set[str] = set()
        self.clashes = count(2)

    def add(self, record: Record) -> None:
        if record.memory_type == "file" and not record.fact_text:
            self.export.withhold("file")
            return
        place = _place_of(record)
        kept = self._add_own(record, place) if place else self._add_foreign(record)
        if record.pack.get("audience") == "team":
            kept |= {"pack.audience"}
        if record.pack.get("status") == "active":
            kept |= {"pack.status"}
        self.export.lose_all_but(record, kept)

    def _add_own(self, record: Record, place: _Place) -> frozenset[str]:
        """An entity or relation whose text was edited since is written as an observation."""
        info, text = record.pack, record.fact_text
        role, kind = info.get("role"), info.get("kind", "")
        if role == "relation" and text == relation_text(place.entity, kind, place.to):
            ids = {link.get("target"): link.get("id") for link in info.get("links", ())}
            start, end = (ids.get(place.entity), place.entity), (ids.get(place.to), place.to)
            self._add_edge(record, None, *start, kind, *end, extra=place.extra)
            return _REBUILT
        entity = self._entity(record, place.entity, place.copy)
        if role == "entity":
            self._add_part(record, entity, _FIRST, kind, None, place.extra)
        if role != "entity" or text != entity_text(place.entity, kind):
            self._add_part(record, entity, place.position, None, text, {})
        return _REBUILT if text else _REBUILT | {"fact_summary"}

    def _add_foreign(self, record: Record) -> frozenset[str]:
        info = record.pack
        is_first = _key(record) not in self.numbers
        entity = self._entity(record, info.get("title") or record.identifier)
        text = record.fact_text or record.fact_summary
        self._add_part(record, entity, _LAST, info.get("kind") if is_first else None, text, {})
        for link in info.get("links", ()):
            kind = link.get("rel") or "links_to"
            self._add_edge(record, entity, None, None, kind, link.get("id"), None, extra={})
            if "weight" in link:
                self.export.lose("pack.links.weight")
        name = self.names[entity]
        kept = {
            "fact_text" if record.fact_text else "fact_summary": True,
            "identifier": name == record.identifier,
            "pack.title": name == info.get("title"),
            "pack.kind": is_first,
            "pack.links": True,  # Counted one by one, when it is known which lead nowhere.
        }
        return frozenset(field for field, is_kept in kept.items() if is_kept)

    def _entity(self, record: Record, wanted: str, copy: int = 0) -> int:
        """The number of the record's entity. Only a copy shares its name with another."""
        key = _key(record, copy)
        if key not in self.numbers:
            original = self.numbers.get(_key(record)) if copy else None
            name = self._free_name(record, wanted) if original is None else self.names[original]
            self.numbers[key] = len(self.names)
            self.names.append(name)
            self.taken.add(name)
        return self.numbers[key]

    def _free_name(self, record: Record, wanted: str) -> str:
        if wanted not in self.taken:
            return wanted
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
        row = (entity, position, record.id, kind, text, *_marks(record, extra))
        self.scratch.execute("INSERT INTO parts VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def _add_edge(self, record: Record, *ends: int | str | None, extra: dict[str, Any]) -> None:
        row = (*ends, *_marks(record, extra))
        self.scratch.execute("INSERT INTO edges VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)

    def entities(self) -> Iterator[dict[str, Any]]:
        rows = self.scratch.execute(
            "SELECT entity, kind, text, is_private, extra FROM parts "
            "ORDER BY entity, position, rowid"
        )
        for entity, group in groupby(rows, itemgetter(0)):
            _, kinds, texts, private, extras = zip(*group, strict=True)
            line = {
                "type": "entity",
                "name": self.names[entity],
                "entityType": DEFAULT_KIND if kinds[0] is None else kinds[0],
                "observations": [text for text in texts if text is not None],
            }
            yield _marked(line, any(private), extras[0])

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


def _key(record: Record, copy: int = 0) -> str:
    return f"{copy} {len(record.namespace)} {record.namespace}{record.identifier}"


def _place_of(record: Record) -> _Place | None:
    if record.pack.get("format") != NAME:
        return None
    try:
        return msgspec.convert(record.pack.get("native"), _Place)
    except msgspec.ValidationError:
        return None


def _marks(record: Record, extra: dict[str, Any]) -> tuple[bool, bytes | None]:
    return audience_of(record) == "private", to_json(extra) if extra else None


def _marked(line: dict[str, Any], is_private: bool, extra: bytes | None) -> dict[str, Any]:
    if extra:
        line |= {k: v for k, v in msgspec.json.decode(extra).items() if k not in line}
    if is_private:
        line[AUDIENCE_KEY] = "private"
    return line
