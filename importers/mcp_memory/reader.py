"""A record for each entity, each observation and each relation."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from hotmem_pack.lifecycle import annotate
from hotmem_pack.record import Link, Record, derive_id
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
        self.entity_copies = names
        self.relation_copies: dict[str, int] = {}

    def entity(self, item: Item) -> Iterator[Record]:
        name, kind = item["name"], item["entityType"]
        place = {"entity": name}
        if copy := _count(self.entity_copies, name):
            place["copy"] = copy
            self.source.lint("duplicate-entity", f"an earlier entity is also named {name!r}")
        entity_id = self._entity_id(name, copy)
        record = Record(id=entity_id, fact_text=entity_text(name, kind))
        native = place | _extra(item, ENTITY_KEYS)
        yield self._placed(record, item, name, role="entity", kind=kind, native=native)
        copies: dict[str, int] = {}
        for position, text in enumerate(item["observations"]):
            record = Record(
                id=derive_id(entity_id, str(_count(copies, text)), text),
                fact_text=text,
                fact_summary=None if text else EMPTY_OBSERVATION,
                parent_memory=entity_id,
            )
            links = [Link(target=name, id=entity_id, rel="about")]
            native = {**place, "position": position}
            yield self._placed(record, item, name, role="memory", links=links, native=native)

    def relation(self, item: Item) -> Record:
        start, kind, end = item["from"], item["relationType"], item["to"]
        key = derive_id(self.origin, "relation", repr((start, kind, end)))
        record = Record(
            id=derive_id(key, str(_count(self.relation_copies, key))),
            fact_text=relation_text(start, kind, end),
        )
        links = [self._link(start, "subject"), self._link(end, kind)]
        native = {"entity": start, "to": end} | _extra(item, RELATION_KEYS)
        return self._placed(
            record, item, start, role="relation", kind=kind, links=links, native=native
        )

    def _entity_id(self, name: str, copy: int = 0) -> str:
        return derive_id(self.origin, "entity", str(copy), name)

    def _link(self, name: str, rel: str) -> Link:
        target = self._entity_id(name) if name in self.entity_copies else None
        return Link(target=name, id=target, rel=rel)

    def _placed(self, record: Record, item: Item, name: str, **info: Any) -> Record:
        record.namespace, record.identifier = self.namespace, f"{self.namespace}/{name}"
        record.source = NAME
        if AUDIENCE_KEY in item:
            info["audience"] = "private"
        return annotate(record, format=NAME, origin=self.origin, title=name, **info)


def _count(copies: dict[str, int], key: str) -> int:
    """How often `key` came before."""
    earlier = copies.get(key, 0)
    copies[key] = earlier + 1
    return earlier


def _extra(item: Item, known: frozenset[str]) -> dict[str, Any]:
    keys = item.keys() - known - {AUDIENCE_KEY}
    return {"extra": {key: item[key] for key in keys}} if keys else {}
