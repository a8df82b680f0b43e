"""The bytes of the file that stands for a record."""

import re
from typing import Any

from hotmem_pack.carry import carry
from hotmem_pack.destination import Export
from hotmem_pack.lifecycle import audience_of, is_hidden
from hotmem_pack.record import Record, complete, fingerprint_of

from .edges import SUPERSEDES, is_correction, with_names
from .envelope import CARRY_KEY, SUPERSEDED, Envelope, parse, render
from .reader import as_record, instant_of, tags_of

ISSUER = "hotmem-pack"
_PLAIN_PATH = re.compile(r"([^./\\:\0][^/\\:\0]*/)*[^./\\\0][^/\\\0]*\.md").fullmatch


def first_form(export: Export, record: Record) -> tuple[Envelope, bytes] | None:
    """The file that a record was read from, as far as it can tell, if pmem is where it began."""
    native = record.pack.get("native", {})
    head, tail = native.get("head"), native.get("tail")
    if record.pack.get("format") != "pmem" or type(head) is not str or type(tail) is not str:
        return None
    if not _PLAIN_PATH(record.source_uri):
        return None
    data = (head + record.fact_text + tail).encode()
    if original := export.attachment(record):
        chunks: list[bytes] = []
        original.copy_to(chunks.append)
        data = b"".join(chunks)
    try:
        return parse(record.source_uri, data), data
    except UnicodeDecodeError:
        return None


def superseded_by(record: Record) -> str:
    return str(record.pack.get("native", {}).get("superseded_by", ""))


def is_unchanged(record: Record, envelope: Envelope, data: bytes) -> bool:
    """Whether reading this file gives this record."""
    holder, links = superseded_by(record), record.pack.get("links", [])
    is_superseded = bool(holder) or envelope.is_marked_superseded
    fresh = as_record(record.namespace, envelope, data, links, is_superseded, holder)
    return fingerprint_of(complete(fresh)) == fingerprint_of(record)


def compose(
    record: Record, name: str, first: Envelope | None, names: dict[str, str], replaces: str
) -> bytes:
    """A new file that carries the record. `names` has, by id, the files that links may lead to."""
    links = [link for link in record.pack.get("links", []) if link.get("id") in names]
    header = _new_header(name, audience_of(record))
    if first and first.header:
        moves = {link.get("target", ""): names[link["id"] or ""] for link in links}
        moves |= dict.fromkeys((first.name, str(first.header.get("id"))), name)
        kept = with_names(first.header, moves)
        header = {**header, **kept, **{key: header[key] for key in ("id", "key", "epoch")}}
        if first.audience != audience_of(record):
            usage = {**first.part("ucon"), "sharing": audience_of(record)}
            header["aicp"] = {"prov": first.part("prov"), "ucon": usage, "eval": first.part("eval")}
    else:
        header["edges"] = [
            _edge(names[link["id"] or ""], name, link.get("rel", "related"), link.get("weight", 1))
            for link in links
            if not is_correction(link.get("rel", ""))
        ]
    if replaces:
        earlier = header["edges"] if type(header["edges"]) is list else []
        header["edges"] = [*earlier, _edge(replaces, name, SUPERSEDES, 1)]
    if is_hidden(record):
        header["stage"] = SUPERSEDED
    header["tags"] = tags_of(record)
    body, header[CARRY_KEY] = _body_and_carry(record)
    return render(header, body)


def withdrawal(name: str, replaces: str) -> bytes:
    """pmem deletes nothing, so a record is retired by a file that supersedes it."""
    header = _new_header(name, "team")
    header |= {"edges": [_edge(replaces, name, SUPERSEDES, 1)], "stage": SUPERSEDED}
    return render(header, f"{replaces} was withdrawn at its source.")


def _body_and_carry(record: Record) -> tuple[str, dict[str, Any]]:
    """pmem strips a body and wants one, so the carry says what to put back or leave out."""
    body = record.fact_text.strip() or (record.fact_summary or record.identifier).strip()
    return body, carry(record, body)


def _edge(older: str, holder: str, label: str, weight: float) -> dict[str, Any]:
    return {"from": older, "to": holder, "weight": min(max(weight + 0.0, 0.0), 1.0), "type": label}


def _new_header(name: str, sharing: str) -> dict[str, Any]:
    _, key, digits = name.rsplit(".", 2)
    epoch = int(digits)
    provenance = {
        "@context": "https://www.w3.org/2018/credentials/v1",
        "type": ["VerifiableCredential", "AIContentProvenance"],
        "issuer": ISSUER,
        "issuanceDate": instant_of(epoch),
        "credentialSubject": {"id": name, "timestamp": epoch},
    }
    usage = {"constraints": [], "obligations": [], "permissions": ["read"], "sharing": sharing}
    evaluation = {"quality": 0.0, "confidence": 0.0, "reviewers": []}
    aicp = {"prov": provenance, "ucon": usage, "eval": evaluation}
    return {"id": name, "key": key, "epoch": epoch, "aicp": aicp, "edges": []}
