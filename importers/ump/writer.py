"""Records as a UMP 1.0 array, one to a line."""

from contextlib import suppress

import msgspec

from hotmem_pack.destination import Export, Spool
from hotmem_pack.record import Record

from . import integrity
from .documents import document_of, parents_of, record_of, with_carry
from .reader import ORIGIN_PREFIX, origin_of
from .schema import Document, fields_of, labels_of

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Record).decode


def write(export: Export) -> None:
    records = export.spooled()
    successors = _successors(records)
    origins = [name for name in export.origins() if name.startswith(ORIGIN_PREFIX)]
    # A single origin may come from `--namespace`, which the reader can be given again. Among
    # several, records with such an origin must be carried.
    origin = origins[0] if len(origins) == 1 else ""
    owner = export.settings.get("owner")
    with export.path.open("wb") as file:
        file.write(b"[")
        separator = b"\n"
        for record in records:
            document = document_of(record, owner, successors.get(record.id, []))
            file.write(separator + _encode(_completed(export, record, document, origin)))
            separator = b",\n"
        file.write(b"\n]\n")


def _successors(records: Spool) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for record in (_decode(line) for line in records.lines() if b'"supersedes"' in line):
        for parent in parents_of(record):
            found.setdefault(parent, []).append(record.id)
    return found


def _completed(export: Export, record: Record, document: Document, origin: str) -> Document:
    """The document, carrying the record if it must, unless that would break its signature."""
    if export.attachment(record):
        export.lose("attachment")
    if document.get("integrity") is not None and not _is_intact(document):
        del document["integrity"]
        export.lose("ump.integrity")
    is_signed = document.get("integrity") is not None
    if is_signed or record.pack.get("format") == "ump":
        fields = fields_of(document)
        origin = origin or origin_of(fields.scope.owner)
        read_back = record_of(document, fields, labels_of(fields), origin)
        if read_back == record:
            return document
        if is_signed:
            export.lose_all_but(record, _same_fields(record, read_back))
            return document
    return with_carry(document, record)


def _is_intact(document: Document) -> bool:
    """Whether the hash is right, and the signature is either right or cannot be checked."""
    fits = False
    with suppress(integrity.Uncheckable):
        fits = not integrity.hash_fault(document)
        return fits and not integrity.signature_fault(document)
    return fits


def _same_fields(one: Record, other: Record) -> list[str]:
    same = [name for name in one.__struct_fields__ if getattr(one, name) == getattr(other, name)]
    return same + [f"pack.{key}" for key, value in one.pack.items() if other.pack.get(key) == value]
