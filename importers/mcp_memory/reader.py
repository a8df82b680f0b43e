"""A record for each entity, each observation and each relation."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from hotmem_pack.lifecycle import annotate
from hotmem_pack.record import Link, Record, derive_id, to_json
from hotmem_pack.report import Report
from hotmem_pack.source import Source

from . import NAME, STORE
from .graph import (
    AUDIENCE_KEY,
    EMPTY_OBSERVATION,
    ENTITY_KEYS,
    RELATION_KEYS,
    entity_text,
    relation_text,
)
from .lines import Item, items


def read(source: Source) -> Iterator[Record]:
    path = source.path
    if path.is_dir():
        source.file, path = STORE, source.inside(STORE)
    survey = replace(source, report=Report())
    names = {item["name"]: 0 for item in items(survey, path) if item["type"] == "entity"}
    graph = _Graph(source, names)
    # A line that cannot be read could be any record.
    if not survey.report.invalid:
        source.saw_all_of(graph.origin)
    for item in items(source, path):
        if item["type"] == "entity":
            yield from graph.entity(item)
        else:
            yield graph.relation(item)


class _Graph:
    """The server can write the same thing twice, so an id counts the earlier copies."""

    def __init__(self, source: Source, names: dict[str, int]) -> None:
        self.source = source
        self.namespace = source.namespace
        self.origin = f"{NAME}:{self.namespace}"
        # Records are short and many, so what they all share is annotated once.
        self.shared = annotate(Record(), format=NAME, origin=self.origin).pack
        self.entity_copies = names
        self.relation_copies: dict[str, int] = {}

    def entity(self, item: Item) -> Iterator[Record]:
        name, kind = item["name"], item["entityType"]
        place = {"entity": name}
        if copy := _count(self.entity_copies, name):
            place["copy"] = copy
            self.source.lint("duplicate-entity", f"an earlier entity is also named {name!r}")
        entity_id = self._entity_id(name, copy)
        info = {"role": "entity", "kind": kind, "native": place | _extra(item, ENTITY_KEYS)}
        yield self._record(entity_id, entity_text(name, kind), item, name, info)
        copies: dict[str, int] = {}
        for position, text in enumerate(item["observations"]):
            links = [{"target": name, "id": entity_id, "rel": "about"}]
            info = {"role": "memory", "links": links, "native": {**place, "position": position}}
            own_id = derive_id(entity_id, str(_count(copies, text)), text)
            record = self._record(own_id, text, item, name, info)
            record.parent_memory = entity_id
            record.fact_summary = None if text else EMPTY_OBSERVATION
            yield record

    def relation(self, item: Item) -> Record:
        start, kind, end = item["from"], item["relationType"], item["to"]
        key = derive_id(self.origin, "relation", to_json([start, kind, end]).decode())
        own_id = derive_id(key, str(_count(self.relation_copies, key)))
        info = {
            "role": "relation",
            "kind": kind,
            "links": [self._link(start, "subject"), self._link(end, kind)],
            "native": {"entity": start, "to": end} | _extra(item, RELATION_KEYS),
        }
        return self._record(own_id, relation_text(start, kind, end), item, start, info)

    def _entity_id(self, name: str, copy: int = 0) -> str:
        return derive_id(self.origin, "entity", str(copy), name)

    def _link(self, name: str, rel: str) -> Link:
        target = self._entity_id(name) if name in self.entity_copies else None
        return {"target": name, "id": target, "rel": rel}

    def _record(self, own_id: str, text: str, item: Item, name: str, info: Item) -> Record:
        if AUDIENCE_KEY in item:
            info["audience"] = "private"
        return Record(
            id=own_id,
            identifier=f"{self.namespace}/{name}",
            namespace=self.namespace,
            fact_text=text,
            source=NAME,
            metadata={"pack": {**self.shared, "title": name, **info}},
        )


def _count(copies: dict[str, int], key: str) -> int:
    """How often `key` came before."""
    earlier = copies.get(key, 0)
    copies[key] = earlier + 1
    return earlier


def _extra(item: Item, known: frozenset[str]) -> dict[str, Any]:
    keys = len(item) > len(known) and item.keys() - known - {AUDIENCE_KEY}
    return {"extra": {key: item[key] for key in keys}} if keys else {}
