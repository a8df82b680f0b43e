"""Finding keys and tokens in text, with Kingfisher. No key is ever tried online, or shown."""

from collections.abc import Iterator, Sequence
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from ..record import Record
from ..source import Attachment
from ..system.files import is_text

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

_CHUNK_BYTES = 4 << 20
_OVERLAP_BYTES = 64 << 10
# Every field that people or agents fill, but for the text. Hashes and vectors only look secret.
_other_fields = attrgetter(
    *("id", "identifier", "namespace", "fact_summary", "source", "source_uri", "tags"),
    *("metadata", "provenance", "parent_memory", "related_memories", "snapshot_id", "tier"),
)
_encode_lines = msgspec.json.Encoder().encode_lines


class Secret(NamedTuple):
    rule: str
    line: int = 0  # In the record's file or text, or 0 if that is unknown.


@cache
def scanner() -> "Scanner":
    from kingfisher_sdk import Scanner

    return Scanner(redact=True)


def secrets_in(records: Sequence[Record]) -> dict[int, Secret]:
    """By position, the first secret of each record that has one."""
    # Nearly always there is none, which one scan of them all shows.
    texts = "\n\n".join([record.fact_text for record in records]).encode()
    if not (_first(texts) or _first(_fields_as_text(records))):
        return {}
    found = ((position, _in_record(record)) for position, record in enumerate(records))
    return {position: secret for position, secret in found if secret}


def secret_in_attachment(attachment: Attachment) -> Secret | None:
    """Only text is scanned."""
    lines = 0
    for chunk in _overlapping_chunks(attachment):
        if secret := _first(chunk):
            return Secret(secret.rule, lines + secret.line)
        lines += chunk.count(b"\n", 0, len(chunk) - _OVERLAP_BYTES)
    return None


def _in_record(record: Record) -> Secret | None:
    if secret := _first(record.fact_text.encode()):
        return Secret(secret.rule, secret.line + record.head.count("\n"))
    secret = _first(_fields_as_text([record]))
    return secret and Secret(secret.rule)


def _fields_as_text(records: Sequence[Record]) -> bytes:
    """JSON less its escapes, since the rules expect real line breaks and quotes."""
    text = _encode_lines(map(_other_fields, records))
    if b"\\" not in text:
        return text
    for escape, character in ((b"\\n", b"\n"), (b"\\r", b"\r"), (b"\\t", b"\t"), (b'\\"', b'"')):
        text = text.replace(escape, character)
    return text


def _first(text: bytes) -> Secret | None:
    findings = (finding for finding in scanner().scan(text) if finding.visible)
    found = [Secret(one.rule_id.rpartition(".")[2], one.location["line"]) for one in findings]
    return min(found, key=lambda secret: (secret.line, secret.rule), default=None)


def _overlapping_chunks(attachment: Attachment) -> Iterator[bytes]:
    with attachment.open() as file:
        chunk = file.read(_CHUNK_BYTES)
        if not is_text(chunk):
            return
        # Without its zeros, UTF-16 is as good as ASCII to a rule.
        chunk = chunk.replace(b"\0", b"").removeprefix(b"\xff\xfe").removeprefix(b"\xfe\xff")
        yield chunk
        while more := file.read(_CHUNK_BYTES):
            yield (chunk := chunk[-_OVERLAP_BYTES:] + more.replace(b"\0", b""))
