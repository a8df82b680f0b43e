"""Reading and writing sidecars. No schema is public, so the likely spellings are all read."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

import msgspec

from hotmem_pack.carry import checksum
from hotmem_pack.lifecycle import (
    HIDDEN_STATUSES,
    annotate,
    audience_of,
    expiry_of,
    format_instant,
    is_hidden,
    stated_audience,
    status_of,
)
from hotmem_pack.record import AUDIENCES, Audience, Record, to_json
from hotmem_pack.source import UnclearTime, iso_time

from ..markdown.syntax.carried import shown_title
from ..markdown.syntax.fields import LIMIT_KEYS, as_tags, as_text, stated_limit, stated_status
from . import kdl
from .kdl import Node

_WRAPPERS = {"page", "meta", "metadata", "document", "doc", "akf", "sidecar", "lifecycle"}
_AUDIENCE = {"audience", "disclosure", "visibility"}
_SPELLINGS_BY_FIELD = {
    "title": ("title", "name"),
    "kind": ("kind", "type"),
    "summary": ("description", "summary"),
    "status": ("status", "state"),
    "created": ("created", "created_at"),
    "updated": ("updated", "updated_at", "modified", "published", "published_at"),
    "stale_after": ("stale_after", "review_after", "review_by"),
    "expires_at": ("expires_at", "expires"),
    "name": ("id", "page_id", "slug"),
    "checksum": ("generated",),
}
_FIELD_OF = {name: field for field, names in _SPELLINGS_BY_FIELD.items() for name in names}
_SPELLINGS = list(_FIELD_OF)
_INSTANTS = ("created", "updated", "stale_after", "expires_at")
_RELATIONS = {
    **dict.fromkeys(("link", "links", "related", "see_also"), "related"),
    **dict.fromkeys(("source", "sources", "evidence", "cites"), "source"),
    **{name: name for name in ("supersedes", "superseded_by")},
}
_TARGET_KEYS = {*_RELATIONS, "path", "target", "to", "page", "href", "_"}
_STATES = {
    **dict.fromkeys(("proposed", "candidate", "staged"), "draft"),
    **dict.fromkeys(("withdrawn", "rejected"), "revoked"),
    "retired": "deprecated",
}
_MAX_TAGS = 200


class Labels(msgspec.Struct, omit_defaults=True):
    """An empty value is one that the sidecar does not state."""

    audience: Audience | None = None
    title: str = ""
    kind: str = ""
    summary: str = ""
    status: str = ""
    created: str = ""
    updated: str = ""
    stale_after: str = ""
    expires_at: str = ""
    name: str = ""  # The page's own id, by which other sidecars may refer to it.
    tags: list[str] = []


class Sidecar(msgspec.Struct):
    labels: Labels
    links: list[tuple[str, str]] = []  # Target and relation.
    is_generated: bool = False  # By an export, and not edited since.
    text: str | None = None  # None if it could not be read.


def parse(data: bytes) -> Sidecar:
    """Raises `ValueError`, with the reason."""
    nodes = kdl.parse(data)
    stated: dict[str, list[Node]] = {}
    for node in _page_nodes(nodes):
        stated.setdefault(node.name, []).append(node)

    texts: dict[str, list[str]] = {}
    for name in sorted(stated.keys() & _FIELD_OF.keys(), key=_SPELLINGS.index):
        for node in stated[name]:
            texts.setdefault(_FIELD_OF[name], []).extend(filter(None, map(as_text, node.values)))
    values = {
        field: _status(words) if field == "status" else _value(field, words[0])
        for field, words in texts.items()
        if words
    }
    given = values.pop("checksum", "")
    is_generated = bool(given) and len(nodes) == 1 and given == _checksum(nodes[0].children[:-1])
    tags = as_tags(_values(stated.get("tags", []) + stated.get("tag", [])))
    labels = Labels(audience=_audience(nodes, stated), tags=tags, **values)
    relations = (name for name in stated if name in _RELATIONS)
    links = [(path, _RELATIONS[name]) for name in relations for path in _targets(stated[name])]
    return Sidecar(labels, links, is_generated, data.decode())


def _value(field: str, text: str) -> str:
    try:
        return iso_time(text) if field in _INSTANTS else text
    except UnclearTime:
        return stated_limit({field: text}, field) if field in LIMIT_KEYS else ""


def _page_nodes(nodes: list[Node]) -> Iterator[Node]:
    """The nodes that describe the page itself, rather than a link or an author."""
    for node in nodes:
        is_only_block = len(nodes) == 1 and node.children and not _is_known(node.name)
        if node.name in _WRAPPERS or is_only_block:
            yield from _page_nodes(node.children)
        else:
            yield node


def _is_known(name: str) -> bool:
    return name in _AUDIENCE or name in _RELATIONS or name in ("tags", "author", "history")


def _values(nodes: Iterable[Node]) -> list[Any]:
    return [value for node in kdl.descend(nodes) for value in node.values]


def _targets(nodes: list[Node]) -> list[str]:
    found = (node for node in kdl.descend(nodes) if node.name in _TARGET_KEYS)
    return [value for node in found for value in node.values if type(value) is str and value]


def _audience(nodes: list[Node], stated: dict[str, list[Node]]) -> Audience | None:
    """The narrowest label anywhere. One wider than private counts only if the page has its own."""
    labels: list[Audience] = []
    for node in kdl.descend(nodes):
        if node.name in _AUDIENCE:
            labels += [_label(value) for value in _values([node]) or [None]]
        elif node.name == "private" and node.values not in ([False], ["false"]):
            labels.append("private")
    narrowest = min(labels, key=AUDIENCES.index, default=None)
    return narrowest if narrowest == "private" or not _AUDIENCE.isdisjoint(stated) else None


def _label(value: Any) -> Audience:
    if value in AUDIENCES:
        return cast(Audience, value)
    return stated_audience({"visibility": as_text(value)})[0] or "private"


def _status(words: list[str]) -> str:
    found = [_STATES.get(word.lower()) or stated_status({"status": word}) for word in words]
    return max(found, key=lambda status: (status in HIDDEN_STATUSES, status == "draft"), default="")


def without(labels: Labels, is_secret: Callable[[str], bool]) -> Labels:
    """The labels, without any text for which `is_secret` is true."""
    secret = {f: "" for f in ("title", "kind", "summary", "name") if is_secret(getattr(labels, f))}
    tags = [tag for tag in labels.tags if not is_secret(tag)]
    return msgspec.structs.replace(labels, tags=tags, **secret)


def apply(record: Record, labels: Labels) -> None:
    """A sidecar overrides frontmatter, except that it cannot make a hidden page live again."""
    record.fact_summary = labels.summary or record.fact_summary
    record.tags = list(labels.tags) or record.tags
    record.created_at = labels.created or record.created_at
    record.updated_at = labels.updated or record.updated_at
    keys = ("audience", "title", "kind", "stale_after", "expires_at")
    info: dict[str, Any] = {key: value for key in keys if (value := getattr(labels, key))}
    if labels.status in HIDDEN_STATUSES or (labels.status and not is_hidden(record)):
        info["status"] = labels.status
    annotate(record, **info)


def render(record: Record) -> bytes:
    """A sidecar with the record's current labels."""
    expiry = expiry_of(record)
    single = {
        "title": shown_title(record),
        "audience": audience_of(record),
        "status": status_of(record),
        "kind": record.pack.get("kind", "")[:200],
        "summary": (record.fact_summary or "")[:2000],
        "created": (record.created_at or "")[:100],
        "updated": (record.updated_at or "")[:100],
        "stale-after": record.pack.get("stale_after", "")[:100],
        "expires-at": format_instant(expiry) if expiry else "",
    }
    fields = {key: [text] for key, text in single.items() if text}
    if tags := as_tags(record.tags[:_MAX_TAGS]):
        fields["tags"] = [tag[:200] for tag in tags]
    nodes = [Node(key.replace("-", "_"), texts, []) for key, texts in fields.items()]
    return kdl.block("page", fields | {"generated": [_checksum(nodes)]})


def _checksum(nodes: list[Node]) -> str:
    stated = [(n.name, [*map(str, _values([n]) if n.children else n.values)]) for n in nodes]
    return checksum(to_json(stated))
