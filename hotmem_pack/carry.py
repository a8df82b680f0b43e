"""The envelope in which a whole record rides in another format's room for foreign data.

A writer stores `carry(record)` beside the text. The reader calls `restore` with the text as it now
stands. It then compares the format's own fields with what the writer would give for the restored
record: a difference is an edit made since, which it applies with `lifecycle.annotate`.
"""

from collections.abc import Iterable
from hashlib import sha256
from typing import Any

import msgspec

from .dialects import from_mapping
from .errors import InvalidRecord
from .lifecycle import disown_text
from .record import Record, canonical, content_hash

Replacement = tuple[int, int, str]  # Start, end, and the text to put there.


class _Envelope(msgspec.Struct):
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
    fields: dict[str, Any] = msgspec.json.decode(canonical(record))
    text = fields.pop("fact_text", "")
    if text and record.content_hash == content_hash(record):
        del fields["content_hash"]
    shown = text if shown is None else shown
    envelope: dict[str, Any] = {"record": fields, "body": checksum(shown.encode())}
    if shown != text:
        envelope["undo"] = [list(change) for change in undo or _undoing(shown, text)]
    return envelope


def restore(carried: Any, text: str, *, is_edited: bool = False) -> Record:
    """The record that `carry` was given, with this text. Raises `InvalidRecord`.

    Text that was edited since loses its trust and its vector. An envelope of version 1 may not
    tell, so `is_edited` is for the format to say what it knows.
    """
    envelope = _opened(carried)
    if envelope.body:
        is_edited = checksum(text.encode()) != envelope.body
        text = text if is_edited else replaced(text, envelope.undo)[0]
    else:
        stand_in = envelope.summary if envelope.stand_in is None else envelope.stand_in
        is_edited |= stand_in not in (None, text)
        text = ("" if text == stand_in else text).join(envelope.margins)
    record = from_mapping({**envelope.record, "fact_text": text})
    if is_edited:
        disown_text(record).content_hash = content_hash(record)
    return record


def was_edited(carried: Any, text: str) -> bool:
    return _opened(carried).body not in ("", checksum(text.encode()))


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


def replaced(text: str, changes: Iterable[Replacement]) -> tuple[str, list[Replacement]]:
    """The changed text, and the changes that undo it. One that overlaps another is left out."""
    parts, undo, done, growth = [], [], 0, 0
    for start, end, new in changes:
        if done <= start <= end:
            parts += [text[done:start], new]
            undo.append((start + growth, start + growth + len(new), text[start:end]))
            done, growth = end, growth + len(new) - (end - start)
    return "".join([*parts, text[done:]]), undo


def _undoing(shown: str, text: str) -> list[Replacement]:
    """For a text that was stripped, or that has a stand-in."""
    if not shown or shown not in text:
        return [(0, len(shown), text)]
    before, _, after = text.partition(shown)
    return [(0, 0, before), (len(shown), len(shown), after)]
