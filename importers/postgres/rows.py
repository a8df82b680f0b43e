"""A record as a row of the mirror."""

import re
from typing import Any

from blake3 import blake3

from hotmem_pack.destination import Export
from hotmem_pack.lifecycle import audience_of, expiry_of, parse_instant, status_of, trust_of
from hotmem_pack.record import Record, line_and_fingerprint, to_json

# The columns of `records`, except `words`, which the server makes.
COLUMNS = (
    "id, namespace, identifier, origin, audience, role, status, trust, title, body, tags, "
    "updated_at, expires_at, attachment, has_vector, fingerprint, record"
)
HASHED = "blake3:"
_KEY_CHARACTERS = 500  # An index entry holds 2,700 bytes.
# A tsvector holds 1 MiB, and takes up to three times the bytes of the words in it.
_SEARCH_BYTES = 250_000
_WORD = re.compile(r"\w+")


def key_of(name: str) -> str:
    """An id or origin as it is, unless PostgreSQL could not store or index it."""
    if len(name) > _KEY_CHARACTERS or "\0" in name or name.startswith(HASHED):
        return HASHED + blake3(name.encode()).hexdigest()
    return name


def _text(text: str) -> str:
    return text.replace("\0", "\ufffd")


def to_row(record: Record, export: Export) -> tuple[Any, ...]:
    """Values for `COLUMNS`, the links, the title and tags to index, and a huge body's words."""
    info = record.pack
    line, fingerprint = line_and_fingerprint(record)
    tags = [_text(tag if type(tag) is str else to_json(tag).decode()) for tag in record.tags]
    title, body = _text(info.get("title", "")), _text(record.fact_text)
    about = " ".join([title, _text(record.fact_summary or ""), *tags])
    is_huge = 4 * (len(about) + len(body)) > _SEARCH_BYTES
    return (
        key_of(record.id),
        _text(record.namespace),
        _text(record.identifier),
        key_of(info.get("origin", "")),
        audience_of(record),
        _text(info.get("role", "memory")),
        status_of(record),
        trust_of(record),
        title,
        body,
        to_json(tags).decode(),
        parse_instant(record.updated_at),
        expiry_of(record),
        record.attachment,
        record.has_foreign_vector,
        fingerprint,
        line.decode(),
        _links(record),
        about[: _SEARCH_BYTES // 100] if is_huge else about,
        _distinct_words(f"{about} {body}", record, export) if is_huge else None,
    )


def _links(record: Record) -> str | None:
    links = [
        {
            "target": _text(link.get("target", "")),
            "target_id": key_of(name) if (name := link.get("id")) else None,
            "rel": _text(link.get("rel", "")),
            "weight": link.get("weight"),
        }
        for link in record.pack.get("links", ())
    ]
    return to_json(links).decode() if links else None


def _distinct_words(text: str, record: Record, export: Export) -> str:
    """Each word once, which is enough to find a page that is too long to index as it is."""
    words: dict[str, None] = {}
    size = 0
    for found in _WORD.finditer(text):
        if (word := found[0]) not in words:
            words[word] = None
            size += len(word.encode()) + 1
            if size > _SEARCH_BYTES:
                message = "it is stored whole, but search finds only the words of its first part"
                export.warn("partly-indexed", message, record.source_uri or record.id)
                break
    return " ".join(words).encode()[:_SEARCH_BYTES].decode(errors="ignore")
