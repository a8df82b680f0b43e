"""pmem files as records."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from hashlib import sha256

from hotmem_pack.carry import restore
from hotmem_pack.errors import InvalidRecord
from hotmem_pack.folders import attach, file_record
from hotmem_pack.lifecycle import annotate, audience_of, format_instant, is_hidden
from hotmem_pack.record import AUDIENCES, Link, Record
from hotmem_pack.source import Source

from . import SIZE_LIMITS
from .catalog import Catalog, Entry
from .document import CARRY_KEY, Document
from .edges import links_of

_HEADING = re.compile(r"#{1,6}[ \t]+(.{1,200})")


def read(source: Source) -> Iterator[Record]:
    catalog = Catalog(source)
    if source.path.is_dir():
        source.saw_all_of(origin_of(source.namespace))
    for done, entry in enumerate(catalog.entries):
        source.progress(done)
        source.file = entry.file.path
        try:
            document = entry.load()
            _warn(source, document)
            if entry.is_carried:
                yield carried_record(document, entry.is_superseded)
            else:
                yield _own_record(source, catalog, entry, document)
        except (InvalidRecord, UnicodeDecodeError) as error:
            source.reject("invalid-record", str(error), id=entry.id)
    source.file = ""


def origin_of(namespace: str) -> str:
    return f"pmem:{namespace}"


def _warn(source: Source, document: Document) -> None:
    if document.fault:
        source.warn("bad-header", f"{document.fault}; the text is loaded, as private")
    elif not document.matches_hash:
        source.warn("hash-mismatch", "the body does not match the header's hash; it is loaded")
    if (limit := SIZE_LIMITS.get(document.folder)) and len(document.data) > limit:
        source.warn("over-limit", f"pmem allows {limit >> 10} KiB in {document.folder}/")


def _own_record(source: Source, catalog: Catalog, entry: Entry, document: Document) -> Record:
    def resolve(name: str) -> str | None:
        found = catalog.find(name, document.path)
        return found.id if found else None

    links = links_of(document, resolve)
    record = as_record(source.namespace, document, links, entry.is_superseded, entry.superseded_by)
    record.id = entry.id
    if record.attachment:
        attach(source, entry.file, record.source_checksum, len(document.data))
    return record


def as_record(
    namespace: str, document: Document, links: list[Link], is_superseded: bool, superseded_by: str
) -> Record:
    """The record of one file, given what the rest of the store says about it."""
    record = file_record(namespace, document.path, sha256(document.data).hexdigest())
    record.fact_text = document.body
    record.fact_summary = None if document.body else document.name
    record.tags = document.listed("tags")
    record.provenance = document.part("prov") or None
    issuer = document.part("prov").get("issuer")
    record.source = issuer if type(issuer) is str else "pmem"
    if document.epoch is not None:
        record.created_at = instant_of(document.epoch)
    # The header stays text, since a record keeps neither the order of keys nor their spacing.
    native = {"head": document.head, "tail": document.tail}
    if superseded_by:
        native["superseded_by"] = superseded_by
    heading = _HEADING.match(document.body)
    return annotate(
        record,
        format="pmem",
        origin=origin_of(namespace),
        role="memory",
        title=heading[1].strip() if heading else document.name,
        kind=document.key,
        status="superseded" if is_superseded else "active",
        audience=document.audience,
        links=links,
        original=(document.head + document.body + document.tail).encode() != document.data,
        native=native,
    )


def instant_of(epoch: int) -> str:
    return format_instant(datetime.fromtimestamp(epoch, UTC))


def carried_record(document: Document, is_superseded: bool) -> Record:
    """The record that an export wrote, with any later change to its file applied."""
    carried = document.header[CARRY_KEY]
    record = restore(
        carried, document.body, is_edited="body" not in carried and not document.matches_hash
    )
    if document.listed("tags") != tags_of(record):
        record.tags = document.listed("tags")
    if is_superseded and not is_hidden(record):
        annotate(record, status="superseded")
    if AUDIENCES.index(document.audience) < AUDIENCES.index(audience_of(record)):
        annotate(record, audience=document.audience)
    return record


def tags_of(record: Record) -> list[str]:
    return [tag for tag in record.tags if type(tag) is str]
