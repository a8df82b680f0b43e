"""`show`: one record, with its links and backlinks."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from ..errors import UsageError
from ..lifecycle import HIDDEN_STATUSES, is_live
from ..mount.fulltext import link_token
from ..record import Link, Record, Select
from ..retrieval.citations import Citation, cite
from ..retrieval.indexes import Indexes
from ..retrieval.mount_view import MountView, open_view, storable
from ..system.files import Place

_LISTED_CHOICES = 10


@dataclass(kw_only=True)
class Neighbour:
    """A link as written, and the record at its other end: None if there is none to see."""

    target: str
    rel: str
    record: Citation | None


@dataclass(kw_only=True)
class ShowReport(Citation):
    record: Record
    links: list[Neighbour]
    backlinks: list[Neighbour]


def show(
    name: str,
    mount: Place,
    *,
    namespace: str | None = None,
    audience: str | None = None,
    include_hidden: bool = True,
    select: Select = None,
) -> ShowReport:
    """The record with this id, identifier or path. Backlinks come from live records only."""
    with open_view(mount, audience, select) as view:
        record = _find(view, name, namespace, include_hidden)
        links = [_follow(view, link, include_hidden) for link in record.pack.get("links", ())]
        return ShowReport(
            **cite(record, view.now),
            record=_without_unseen_ids(record, links) if audience or select else record,
            links=links,
            backlinks=list(_backlinks(view, record)),
        )


def _find(view: MountView, name: str, namespace: str | None, include_hidden: bool) -> Record:
    name = storable(name)
    spellings = (name, unicodedata.normalize("NFC", name).removeprefix("./").lstrip("/"))
    for column in ("id", "identifier", "source_uri"):
        rows = view.where(f"{view.sql[column]} IN (?, ?)", spellings)
        served = (record for _, record in rows if view.may_serve(record))
        named = [record for record in served if namespace in (None, record.namespace)]
        found = [record for record in named if is_live(record, view.now)]
        if not found and include_hidden:
            found = named
        if len(found) == 1:
            return found[0]
        if found:
            choices = ", ".join(
                f"{record.id} ({record.namespace})" if record.namespace else record.id
                for record in found[:_LISTED_CHOICES]
            )
            more = ", ..." * (len(found) > _LISTED_CHOICES)
            raise UsageError(f"{name!r} names {len(found):,} records; give an id: {choices}{more}")
    # The same answer for a record that this audience may not see.
    raise UsageError(f"no record has the id, path or identifier {name!r}; find it with `search`")


def _follow(view: MountView, link: Link, include_hidden: bool) -> Neighbour:
    row = view.by_id(target) if (target := link.get("id")) else None
    other = Citation(**cite(row[1], view.now)) if row and view.may_serve(row[1]) else None
    if other and other.status in HIDDEN_STATUSES and not include_hidden:
        other = None
    return Neighbour(target=link.get("target", ""), rel=link.get("rel", ""), record=other)


def _without_unseen_ids(record: Record, links: list[Neighbour]) -> Record:
    """A link to a withheld record looks like a link to nothing."""
    if all(link.record for link in links):
        return record
    pairs = zip(record.pack["links"], links, strict=True)
    kept = [written if link.record else {**written, "id": None} for written, link in pairs]
    return replace(record, metadata={**record.metadata, "pack": {**record.pack, "links": kept}})


def _backlinks(view: MountView, record: Record) -> Iterator[Neighbour]:
    linkers = Indexes(view, tokens_only=True).matching(f"marks: {link_token(record.id)}")
    rows = view.in_order(linkers)
    for other in sorted((other for _, other in rows), key=lambda r: (r.identifier, r.id)):
        links = (link for link in other.pack.get("links", ()) if link.get("id") == record.id)
        is_listed = other.id != record.id and is_live(other, view.now)
        if is_listed and (link := next(links, None)) and view.may_serve(other):
            source = Citation(**cite(other, view.now))
            yield Neighbour(target=link.get("target", ""), rel=link.get("rel", ""), record=source)
