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

from . import SHELVES
from .catalog import Catalog, Entry
from .edges import links_of
from .envelope import CARRY_KEY, Envelope

_HEADING = re.compile(r"#{1,6}[ \t]+(.{1,200})")


def read(source: Source) -> Iterator[Record]:
    catalog = Catalog(source)
    if source.path.is_dir():
        source.saw_all_of(origin_of(source.namespace))
    for done, entry in enumerate(catalog.entries):
        source.progress(done)
        source.file = entry.file.path
        try:
            envelope, data = entry.load()
            _warn(source, envelope, len(data))
            if entry.is_carried:
                yield carried_record(envelope, entry.is_superseded)
            else:
                yield _own_record(source, catalog, entry, envelope, data)
        except (InvalidRecord, UnicodeDecodeError) as error:
            source.reject("invalid-record", str(error), id=entry.id)
    source.file = ""


def origin_of(namespace: str) -> str:
    return f"pmem:{namespace}"


def _warn(source: Source, envelope: Envelope, size: int) -> None:
    if envelope.fault:
        source.warn("bad-header", f"{envelope.fault}; the text is loaded, as private")
    elif not envelope.matches_hash:
        source.warn("hash-mismatch", "the body does not match the header's hash; it is loaded")
    shelf = envelope.path.rpartition("/")[0].rpartition("/")[2]
    if size > SHELVES.get(shelf, size):
        source.warn("over-limit", f"pmem allows {SHELVES[shelf] >> 10} KiB in {shelf}/")


def _own_record(
    source: Source, catalog: Catalog, entry: Entry, envelope: Envelope, data: bytes
) -> Record:
    def resolve(name: str) -> str | None:
        found = catalog.find(name, envelope.path)
        return found.id if found else None

    links = links_of(envelope, resolve)
    record = as_record(
        source.namespace, envelope, data, links, entry.is_superseded, entry.superseded_by
    )
    record.id = entry.id
    if record.attachment:
        attach(source, entry.file, record.source_checksum, len(data))
    return record


def as_record(
    namespace: str,
    envelope: Envelope,
    data: bytes,
    links: list[Link],
    is_superseded: bool,
    superseded_by: str,
) -> Record:
    """The record of one file, given what the rest of the store says about it."""
    record = file_record(namespace, envelope.path, sha256(data).hexdigest())
    record.fact_text = envelope.body
    record.fact_summary = None if envelope.body else envelope.name
    record.tags = envelope.listed("tags")
    record.provenance = envelope.part("prov") or None
    issuer = envelope.part("prov").get("issuer")
    record.source = issuer if type(issuer) is str else "pmem"
    if envelope.epoch is not None:
        record.created_at = instant_of(envelope.epoch)
    # The header stays text, since a record keeps neither the order of keys nor their spacing.
    native = {"head": envelope.head, "tail": envelope.tail}
    if superseded_by:
        native["superseded_by"] = superseded_by
    heading = _HEADING.match(envelope.body)
    return annotate(
        record,
        format="pmem",
        origin=origin_of(namespace),
        role="memory",
        title=heading[1].strip() if heading else envelope.name,
        kind=envelope.key,
        status="superseded" if is_superseded else "active",
        audience=envelope.audience,
        links=links,
        original=(envelope.head + envelope.body + envelope.tail).encode() != data,
        native=native,
    )


def instant_of(epoch: int) -> str:
    return format_instant(datetime.fromtimestamp(epoch, UTC))


def carried_record(envelope: Envelope, is_superseded: bool) -> Record:
    """The record that an export wrote, with whatever has happened to its file since."""
    carried = envelope.header[CARRY_KEY]
    record = restore(
        carried, envelope.body, is_edited="body" not in carried and not envelope.matches_hash
    )
    if envelope.listed("tags") != tags_of(record):
        record.tags = envelope.listed("tags")
    if is_superseded and not is_hidden(record):
        annotate(record, status="superseded")
    if AUDIENCES.index(envelope.audience) < AUDIENCES.index(audience_of(record)):
        annotate(record, audience=envelope.audience)
    return record


def tags_of(record: Record) -> list[str]:
    return [tag for tag in record.tags if type(tag) is str]
