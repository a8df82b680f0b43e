"""The envelope in which a whole record rides in another format's room for foreign data.

A writer stores `carry(record)` beside the text. The reader calls `restore` with the text as it now
stands. It then compares the format's own fields with what the writer would give for the restored
record: a difference is an edit made since, which it applies with `lifecycle.annotate`.
"""

from collections.abc import Iterable
from hashlib import sha256
from typing import Any

import msgspec
from msgspec.structs import replace

from .errors import InvalidRecord
from .lifecycle import drop_trust
from .record import Record, canonical, content_hash, from_mapping

Replacement = tuple[int, int, str]  # Start, end, and the text to put there.
_decode = msgspec.json.Decoder().decode


class _Envelope(msgspec.Struct, gc=False):
    """A format may add keys of its own."""

    record: dict[str, Any]  # Everything but the text and what follows from it.
    body: str = ""  # A checksum of the text that the format shows.
    undo: list[Replacement] = []  # What makes that the record's text again.
    # Version 1 of some formats had no checksum, and these in place of `undo`.
    stand_in: str | None = None
    summary: str | None = None
    margins: tuple[str, str] = ("", "")


def carry(
    record: Record, shown: str | None = None, undo: Iterable[Replacement] = ()
) -> dict[str, Any]:
    """The envelope, as JSON values. `shown` is the text as written, if that must differ."""
    fields: dict[str, Any] = _decode(without_text(record))
    text = record.fact_text
    shown = text if shown is None else shown
    envelope: dict[str, Any] = {"record": fields, "body": checksum(shown.encode())}
    if shown != text:
        envelope["undo"] = [list(change) for change in undo or _undoing(shown, text)]
    return envelope


def without_text(record: Record) -> bytes:
    """The envelope's `record`, as JSON."""
    follows = record.fact_text and record.content_hash == content_hash(record)
    own_hash = "" if follows else record.content_hash
    return canonical(replace(record, fact_text="", content_hash=own_hash))


def restore(carried: Any, text: str, *, is_edited: bool = False) -> Record:
    """The record that `carry` was given, with this text. Raises `InvalidRecord`.

    Text that was edited since loses its trust and its vector. An envelope of version 1 may not
    tell, so `is_edited` is for the format to say what it knows.
    """
    return unwrap(carried, text, is_edited)[0]


def unwrap(carried: Any, text: str, is_edited: bool = False) -> tuple[Record, bool]:
    """`restore`, and whether the text was edited."""
    envelope = _opened(carried)
    if envelope.body:
        is_edited = checksum(text.encode()) != envelope.body
        text = _undone(text, envelope.undo) if envelope.undo and not is_edited else text
    else:
        stand_in = envelope.summary if envelope.stand_in is None else envelope.stand_in
        is_edited |= stand_in not in (None, text)
        text = ("" if text == stand_in else text).join(envelope.margins)
    record = from_mapping({**envelope.record, "fact_text": text})
    if is_edited:
        drop_trust(record).content_hash = content_hash(record)
    return record, is_edited


def _opened(carried: Any) -> _Envelope:
    if not isinstance(carried, dict):
        raise InvalidRecord("the carried record is not an object")
    try:
        # Version 1 gave plug-ins the bare fields.
        return msgspec.convert(carried, _Envelope) if "record" in carried else _Envelope(carried)
    except msgspec.ValidationError as error:
        raise InvalidRecord(f"the carried record is damaged: {error}") from error


def checksum(data: bytes) -> str:
    return sha256(data).hexdigest()[:16]


def _undone(text: str, undo: list[Replacement]) -> str:
    parts: list[str] = []
    done = 0
    for start, end, old in undo:
        parts += text[done:start], old
        done = end
    return "".join(parts) + text[done:]


def _undoing(shown: str, text: str) -> list[Replacement]:
    """For a text that was stripped, or that has a stand-in."""
    if not shown or shown not in text:
        return [(0, len(shown), text)]
    before, _, after = text.partition(shown)
    return [(0, 0, before), (len(shown), len(shown), after)]
