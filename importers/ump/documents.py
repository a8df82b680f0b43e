"""Converting between a UMP record, here called a document, and a `Record`.

A record that came from UMP keeps its document under `native.ump`. Any other is carried in
`body.structured.hotmem`, with the labels and a checksum of the document that was written.
"""

from datetime import UTC, datetime

import msgspec
from blake3 import blake3

from hotmem_pack.carry import carry, restore
from hotmem_pack.errors import InvalidRecord
from hotmem_pack.lifecycle import annotate, audience_of, expiry_of, parse_instant, status_of
from hotmem_pack.record import Link, Record, content_hash, to_json

from .schema import (
    AUDIENCE_BY_VISIBILITY,
    KINDS,
    Document,
    Fields,
    Labels,
    fields_of,
    labels_of,
    ump_id,
    ump_time,
)

CARRY_KEY = "hotmem"
_VISIBILITY_BY_AUDIENCE = {ours: theirs for theirs, ours in AUDIENCE_BY_VISIBILITY.items()}
_KIND_BY_TYPE = {"lesson": "episodic", "constraint": "procedural", "preference": "identity"}
_KIND_BY_ROLE = {"message": "episodic", "log": "episodic", "instructions": "procedural"}
_RELATIONS = ("about", "contradicts", "depends_on", "derived_from", "duplicate_of")
_NO_TIME = datetime(1970, 1, 1, tzinfo=UTC)


class _Carried(msgspec.Struct):
    """The keys that this format adds to the envelope of `carry`."""

    labels: Labels
    checksum: str


def record_of(document: Document, fields: Fields, labels: Labels, origin: str) -> Record:
    if CARRY_KEY in (fields.body.structured or ()):
        return _restored(document, fields, labels)
    namespace = fields.scope.project or fields.scope.owner
    record = Record(
        id=fields.id,
        identifier=fields.id,
        namespace=namespace,
        fact_text=fields.body.text,
        created_at=fields.time.created,
    )
    if fields.lifecycle and fields.lifecycle.salience is not None:
        record.importance = fields.lifecycle.salience
    record.content_hash = content_hash(record)
    if labels.expires_at:
        annotate(record, expires_at=labels.expires_at)
    # No trust label: neither an actor nor a signature says that anyone checked the text.
    return annotate(
        record,
        format="ump",
        origin=origin,
        role="memory",
        kind=fields.kind,
        status=labels.status,
        audience=labels.audience,
        links=_links(fields),
        native={"ump": _without_text(document)},
    )


def _links(fields: Fields) -> list[Link]:
    pairs = [("supersedes", target) for target in fields.supersedes or ()]
    pairs += [(relation.type, relation.target) for relation in fields.relations or ()]
    return [
        Link(target=target, id=target if target.startswith("urn:ump:") else None, rel=rel)
        for rel, target in pairs
    ]


def _without_text(document: Document) -> Document:
    """The document without its text and without a carried record."""
    body = dict(document.get("body", ()))
    body.pop("text", None)
    if CARRY_KEY in (body.get("structured") or ()):
        structured = body.pop("structured")
        if len(structured) > 1:
            body["structured"] = {key: structured[key] for key in structured if key != CARRY_KEY}
    return {**document, "body": body}


def _checksum(document: Document) -> str:
    return blake3(to_json(_without_text(document))).hexdigest(8)


def _restored(document: Document, fields: Fields, labels: Labels) -> Record:
    envelope = document["body"]["structured"][CARRY_KEY]
    try:
        carried = msgspec.convert(envelope, _Carried)
    except msgspec.ValidationError as error:
        raise InvalidRecord(f"body.structured.{CARRY_KEY} is damaged: {error}") from error
    record = restore(envelope, fields.body.text)
    if carried.checksum == _checksum(document) and labels == carried.labels:
        return record
    # A revision made in UMP can inherit its parent's body, but is another record.
    if fields.id not in (record.id, ump_id(record.id)):
        record.id = fields.id
    if labels.status != carried.labels.status:
        annotate(record, status=labels.status)
    if labels.audience != carried.labels.audience:
        annotate(record, audience=labels.audience)
    if labels.expires_at != carried.labels.expires_at:
        annotate(record, expires_at=labels.expires_at)
    return annotate(
        record, native={**record.pack.get("native", {}), "ump": _without_text(document)}
    )


def with_carry(document: Document, record: Record) -> Document:
    carried = carry(record, document["body"]["text"])
    carried |= {"labels": labels_of(fields_of(document)), "checksum": ""}
    structured = {**(document["body"].get("structured") or {}), CARRY_KEY: carried}
    document = {**document, "body": {**document["body"], "structured": structured}}
    carried["checksum"] = _checksum(document)
    return document


def document_of(record: Record, owner: str | None, successors: list[str]) -> Document:
    """The document that the record came from, or else a new one, with its present state."""
    text = record.fact_text or record.fact_summary or record.identifier or record.id
    if original := _original_document(record):
        document, labels = original
        document = _with_required(document, record, owner)
    else:
        document = _new_document(record, owner)
        labels = Labels("active", audience_of(record), "")
    document["body"] = {"text": text, **_without_text(document)["body"]}
    _update_labels(document, labels, record, successors)
    return document


def _original_document(record: Record) -> tuple[Document, Labels] | None:
    document = record.pack.get("native", {}).get("ump")
    try:
        return (document, labels_of(fields_of(document))) if document else None
    except InvalidRecord:
        return None


def _with_required(original: Document, record: Record, owner: str | None) -> Document:
    """Fill in the keys that the specification requires, since redaction can remove them."""
    scope, time = original.get("scope", {}), original.get("time", {})
    if "owner" not in scope or str(scope.get("visibility")) not in AUDIENCE_BY_VISIBILITY:
        visibility = _VISIBILITY_BY_AUDIENCE[audience_of(record)]
        scope = {"owner": owner or "unknown", **scope, "visibility": visibility}
    if not time.get("created"):
        time = {**time, "created": ump_time(_NO_TIME)}
    known = {"ump": "1.0", "id": original["id"], "kind": "semantic", "body": {}}
    version = original["ump"] if str(original.get("ump")).startswith("1") else "1.0"
    return known | original | {"ump": version, "scope": scope, "time": time}


def _new_document(record: Record, owner: str | None) -> Document:
    info = record.pack
    scope = {
        "owner": owner or record.namespace or "unknown",
        "visibility": _VISIBILITY_BY_AUDIENCE[audience_of(record)],
    }
    if record.namespace:
        scope["project"] = record.namespace
    kind = info.get("kind", "")
    if kind not in KINDS:
        kind = _KIND_BY_TYPE.get(kind) or _KIND_BY_ROLE.get(info.get("role", ""), "semantic")
    document: Document = {
        "ump": "1.0",
        "id": ump_id(record.id),
        "kind": kind,
        "body": {},
        "scope": scope,
        "time": {"created": ump_time(parse_instant(record.created_at) or _NO_TIME)},
        "lifecycle": {"status": "active"},
        "provenance": {"actor": "hotmem-pack", "actor_kind": "import", "method": "export"},
    }
    if record.source_uri:
        document["provenance"]["source"] = {"ref": record.source_uri}
    if parents := parents_of(record):
        document["supersedes"] = [ump_id(parent) for parent in parents]
    if relations := [
        {"type": link["rel"] if link.get("rel") in _RELATIONS else "about", "target": ump_id(name)}
        for link in info.get("links", ())
        if (name := link.get("id")) and link.get("rel") != "supersedes"
    ]:
        document["relations"] = relations
    return document


def parents_of(record: Record) -> list[str]:
    links = record.pack.get("links", ())
    return [name for link in links if link.get("rel") == "supersedes" and (name := link.get("id"))]


def _update_labels(
    document: Document, labels: Labels, record: Record, successors: list[str]
) -> None:
    """Change the document wherever its `labels` differ from the record's."""
    status, audience, end = status_of(record), audience_of(record), expiry_of(record)
    if audience != labels.audience:
        document["scope"] = {**document["scope"], "visibility": _VISIBILITY_BY_AUDIENCE[audience]}
    if status != labels.status:
        document.pop("superseded_by", None)
        stated = {"active": "active", "draft": "candidate"}.get(status, "tombstoned")
        if status == "superseded" and successors:
            stated, document["superseded_by"] = "active", [ump_id(name) for name in successors]
        document["lifecycle"] = {**(document.get("lifecycle") or {}), "status": stated}
    if end != (parse_instant(labels.expires_at) if labels.expires_at else None):
        _set_valid_to(document, end)
    if status not in ("active", "draft") and (
        status != labels.status or (status == "superseded" and not labels.expires_at)
    ):
        # UMP's recall ignores `superseded_by`. Only a `valid_to` in the past hides the record.
        last_known = parse_instant(record.updated_at) or parse_instant(record.created_at)
        _set_valid_to(document, min(filter(None, (end, last_known or _NO_TIME))))


def _set_valid_to(document: Document, end: datetime | None) -> None:
    time = document["time"] = {**document["time"], "valid_to": ump_time(end) if end else None}
    start = parse_instant(time.get("valid_from") or time["created"])
    if end and start and end < start:
        time["valid_from"] = time["valid_to"]
