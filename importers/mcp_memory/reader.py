"""A record for each entity, each observation and each relation."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from hotmem_pack.lifecycle import annotate
from hotmem_pack.record import Link, Record, derive_id, to_json
from hotmem_pack.source import Ids, Occurrences, Source

from . import NAME, STORE, graph
from .lines import Item, items


def read(source: Source) -> Iterator[Record]:
    path = source.path
    if path.is_dir():
        source.file, path = STORE, source.inside(STORE)
    reader = _Reader(source, path)
    source.saw_all_of(reader.origin)
    for item in items(source, path):
        if item["type"] == "entity":
            yield from reader.entity(item)
        else:
            yield reader.relation(item)


class _Reader:
    """The server can write duplicates, so an id includes the number of earlier copies."""

    def __init__(self, source: Source, path: Path) -> None:
        self.source = source
        self.path = path
        self.namespace = source.namespace
        self.origin = f"{NAME}:{self.namespace}"
        # Records are short and many, so what they all share is annotated once.
        self.shared = annotate(Record(), format=NAME, origin=self.origin).pack
        self.entities = Occurrences()
        self.relations = Occurrences()

    @cached_property
    def all_names(self) -> Ids:
        """Takes an extra pass, so it is used only if a relation names an entity not yet read."""
        names = Ids()
        for item in items(self.source.preview(), self.path):
            if item["type"] == "entity":
                names.add(item["name"])
        return names

    def entity(self, item: Item) -> Iterator[Record]:
        name, kind = item["name"], item["entityType"]
        place = {"entity": name}
        if copy := self.entities.count(name):
            place["copy"] = copy
            self.source.lint("duplicate-entity", f"an earlier entity is also named {name!r}")
        entity_id, labels = self._entity_id(name, copy), self._labels(item, name)
        native = place | _extra(item, graph.ENTITY_KEYS)
        info = {**labels, "role": "entity", "kind": kind, "native": native}
        yield self._record(entity_id, graph.entity_text(name, kind), name, info)
        copies: dict[str, int] = {}
        for position, text in enumerate(item["observations"]):
            links = [{"target": name, "id": entity_id, "rel": "about"}]
            native = {**place, "position": position}
            info = {**labels, "role": "memory", "links": links, "native": native}
            copies[text] = copy = copies.get(text, -1) + 1
            record = self._record(derive_id(entity_id, str(copy), text), text, name, info)
            record.parent_memory = entity_id
            record.fact_summary = None if text else graph.EMPTY_OBSERVATION
            yield record

    def relation(self, item: Item) -> Record:
        start, kind, end = item["from"], item["relationType"], item["to"]
        key = derive_id(self.origin, "relation", to_json([start, kind, end]).decode())
        own_id = derive_id(key, str(self.relations.count(key)))
        info = {
            **self._labels(item, start),
            "role": "relation",
            "kind": kind,
            "links": [self._link(start, "subject"), self._link(end, kind)],
            "native": {"entity": start, "to": end} | _extra(item, graph.RELATION_KEYS),
        }
        return self._record(own_id, graph.relation_text(start, kind, end), start, info)

    def _entity_id(self, name: str, copy: int = 0) -> str:
        return derive_id(self.origin, "entity", str(copy), name)

    def _link(self, name: str, rel: str) -> Link:
        exists = name in self.entities or name in self.all_names
        return {"target": name, "id": self._entity_id(name) if exists else None, "rel": rel}

    def _labels(self, item: Item, name: str) -> Item:
        """What all the records of one line have in `metadata.pack`."""
        labels = {**self.shared, "title": name}
        if graph.AUDIENCE_KEY in item:
            labels["audience"] = "private"
        return labels

    def _record(self, own_id: str, text: str, name: str, info: Item) -> Record:
        return Record(
            id=own_id,
            identifier=f"{self.namespace}/{name}",
            namespace=self.namespace,
            fact_text=text,
            source=NAME,
            metadata={"pack": info},
        )


def _extra(item: Item, known: frozenset[str]) -> dict[str, Any]:
    keys = len(item) > len(known) and item.keys() - known - {graph.AUDIENCE_KEY}
    return {"extra": {key: item[key] for key in keys}} if keys else {}
