"""The bytes of a record's file: the original one, or a new one that carries the record."""

import re
from typing import Any

import msgspec

from hotmem_pack.carry import carry
from hotmem_pack.destination import Export
from hotmem_pack.lifecycle import audience_of, is_hidden
from hotmem_pack.record import Record, complete, fingerprint_of, read_native

from .document import CARRY_KEY, SUPERSEDED, Document, parse, render
from .edges import SUPERSEDES, is_correction, with_names
from .reader import as_record, instant_of, tags_of

ISSUER = "hotmem-pack"
_PLAIN_PATH = re.compile(r"([^./\\:\0][^/\\:\0]*/)*[^./\\\0][^/\\\0]*\.md").fullmatch


class _Native(msgspec.Struct):
    head: str
    tail: str


def original_file(export: Export, record: Record) -> Document | None:
    """For a record that came from pmem, its file, rebuilt from the record or its attachment."""
    native = read_native(record, _Native) if record.pack.get("format") == "pmem" else None
    if not (native and _PLAIN_PATH(record.source_uri)):
        return None
    data = (native.head + record.fact_text + native.tail).encode()
    if attachment := export.attachment(record):
        chunks: list[bytes] = []
        attachment.copy_to(chunks.append)
        data = b"".join(chunks)
    try:
        return parse(record.source_uri, data)
    except UnicodeDecodeError:
        return None


def superseded_by(record: Record) -> str:
    return str(record.pack.get("native", {}).get("superseded_by", ""))


def is_unchanged(record: Record, document: Document) -> bool:
    """Whether reading this file gives this record."""
    successor, links = superseded_by(record), record.pack.get("links", [])
    is_superseded = bool(successor) or document.is_marked_superseded
    fresh = as_record(record.namespace, document, links, is_superseded, successor)
    return fingerprint_of(complete(fresh)) == fingerprint_of(record)


def compose(
    record: Record, name: str, original: Document | None, names: dict[str, str], replaces: str
) -> bytes:
    """A new file that carries the record. `names` has, by id, the files that links may lead to."""
    links = [link for link in record.pack.get("links", []) if link.get("id") in names]
    header = _new_header(name, audience_of(record))
    if original and original.header:
        moves = {link.get("target", ""): names[link["id"] or ""] for link in links}
        moves |= dict.fromkeys((original.name, str(original.header.get("id"))), name)
        kept = with_names(original.header, moves)
        header = {**header, **kept, **{key: header[key] for key in ("id", "key", "epoch")}}
        if original.audience != audience_of(record):
            aicp = header["aicp"] = {part: original.part(part) for part in ("prov", "ucon", "eval")}
            aicp["ucon"] = {**aicp["ucon"], "sharing": audience_of(record)}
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
    # pmem needs a body, and strips it. The carried record says how to undo that.
    body = record.fact_text.strip() or (record.fact_summary or record.identifier).strip()
    header[CARRY_KEY] = carry(record, body)
    return render(header, body)


def withdrawal(name: str, replaces: str) -> bytes:
    """pmem deletes nothing, so a record is retired by a file that supersedes it."""
    header = _new_header(name, "team")
    header |= {"edges": [_edge(replaces, name, SUPERSEDES, 1)], "stage": SUPERSEDED}
    return render(header, f"{replaces} was withdrawn at its source.")


def _edge(older: str, newer: str, label: str, weight: float) -> dict[str, Any]:
    return {"from": older, "to": newer, "weight": min(max(weight + 0.0, 0.0), 1.0), "type": label}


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
