"""Edges in each shape that pmem's writers use, and which record a correction retires."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from hotmem_pack.record import Link

from .document import Document

SUPERSEDES = "supersedes"
_SUPERSEDED_BY = frozenset({"supersededby", "superseded_by", "superseded-by"})
_STARTS = ("from", "source", "source_id")
_ENDS = ("to", "target", "target_id")
_LABELS = ("type", "relation", "edge_type")


class Edge(NamedTuple):
    """`start` or `end` is empty if it is the record whose header has the edge."""

    start: str
    end: str
    label: str
    weight: float | None


def edges_of(document: Document) -> Iterator[Edge]:
    own = (document.name, document.header.get("id"))
    for given in document.listed("edges"):
        if type(given) is dict:
            start, end, weight = _text(given, _STARTS), _text(given, _ENDS), given.get("weight")
            yield Edge(
                "" if start in own else start,
                "" if end in own else end,
                _text(given, _LABELS) or "related",
                float(weight) if isinstance(weight, int | float) and 0 <= weight <= 1 else None,
            )


def _text(given: dict[str, Any], keys: tuple[str, ...]) -> str:
    for key in keys:
        if type(found := given.get(key)) is str:
            return found
    return ""


def links_of(document: Document, resolve: Callable[[str], str | None]) -> list[Link]:
    """A link to the other end of each edge, then to each of `sources`."""
    links: list[Link] = []
    for edge in edges_of(document):
        for target in filter(None, (edge.start, edge.end)):
            links.append({"target": target, "id": resolve(target), "rel": edge.label})
            if edge.weight is not None:
                links[-1]["weight"] = edge.weight
    for target in dict.fromkeys(name for name in document.listed("sources") if type(name) is str):
        links.append({"target": target, "id": resolve(target), "rel": "source", "weight": 1.0})
    return links


def is_correction(label: str) -> bool:
    """Whether a label, with or without a prefix such as `pmem:`, retires one of its ends."""
    word = label.rpartition(":")[2].lower()
    return word == SUPERSEDES or word in _SUPERSEDED_BY


def retired_end(edge: Edge, epoch_of: Callable[[str], int | None]) -> str:
    """The end that a correction retires.

    pmem 2.0 draws the edge from the new record to the old one. In 1.0 files every edge runs from
    the older record, whatever its verb says.
    """
    is_passive = not edge.label.lower().endswith(SUPERSEDES)
    if not edge.start:
        return edge.start if is_passive else edge.end
    first, second = epoch_of(edge.start), epoch_of(edge.end)
    if first is not None and second is not None and first != second:
        return edge.start if first < second else edge.end
    return edge.start if is_passive or not edge.end else edge.end


def with_names(header: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    """The header, with the old file names in its edges and sources replaced from `names`."""

    def renamed(value: Any) -> Any:
        return names.get(value, value) if type(value) is str else value

    def moved(item: Any) -> Any:
        if type(item) is not dict:
            return renamed(item)
        return {key: renamed(v) if key in _STARTS + _ENDS else v for key, v in item.items()}

    lists = {key: header[key] for key in ("edges", "sources") if type(header.get(key)) is list}
    return {**header, **{key: list(map(moved, items)) for key, items in lists.items()}}
