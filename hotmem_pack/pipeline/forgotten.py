"""What `forget` chooses, and how it knows those records again without keeping their text."""

import os
import re
from collections.abc import Callable, Iterable
from heapq import nsmallest
from zlib import crc32

from blake3 import blake3
from msgspec import Struct, field

from ..lifecycle import COPY_OF, linked_id
from ..record import Record, to_json
from ..system.sets import Ids
from .selection import Selection

# A shorter text, such as "None yet.", says nothing of which record it is.
_MIN_TEXT_CHARS = 40
_SKETCH_SIZE = 8
_words = re.compile(r"[\u2e80-\u9fff]|\w+").findall
# Each version of each record, with a name that stays the same through its edits.
Versions = Callable[[], Iterable[tuple[str, Record]]]


class Forgotten(Struct, omit_defaults=True):
    """What one `forget` erased. All values are hashes, salted with `id`."""

    id: str = field(default_factory=lambda: os.urandom(8).hex())
    versions: set[str] = set()
    texts: set[str] = set()
    # By name, a sketch of each text: 16 bits of a few of its runs of three words.
    sketches: dict[str, set[str]] = {}
    files: set[str] = set()  # Of files that have no record, but tell of a forgotten one.

    def has(self, name: str, record: Record, *, or_edited: bool) -> bool:
        """`or_edited` is for a copy that has not heard of this, and may have edited or moved it."""
        if self._version(name, record) in self.versions:
            return True
        if not or_edited:
            return False
        if self._text(record) in self.texts:
            return True
        if not (sketches := self.sketches.get(self.hashed(name))):
            return False
        phrases = set(map(_short, self._phrases(record)))
        parts = (sketch.split() for sketch in sketches)
        return any(2 * len(phrases.intersection(own)) > len(own) for own in parts)

    def hashed(self, value: object) -> str:
        return blake3(to_json([self.id, value])).hexdigest(10)

    def _add(self, name: str, record: Record) -> None:
        self.versions.add(self._version(name, record))
        self.texts.update(filter(None, [self._text(record)]))
        sketch = " ".join(map(_short, nsmallest(_SKETCH_SIZE, self._phrases(record))))
        self.sketches.setdefault(self.hashed(name), set()).add(sketch)

    def _version(self, name: str, record: Record) -> str:
        said = record.head, record.fact_text, record.fact_summary, record.attachment
        return self.hashed([name, *said, record.tags, record.updated_at])

    def _text(self, record: Record) -> str:
        if len(text := record.fact_text.strip()) >= _MIN_TEXT_CHARS:
            return self.hashed(text)
        is_file = record.attachment and (record.byte_length or 0) >= _MIN_TEXT_CHARS
        return self.hashed(record.attachment) if is_file else ""

    def _phrases(self, record: Record) -> set[int]:
        words, salt = _words(record.fact_text.casefold()), crc32(self.id.encode())
        runs = zip(words, words[1:], words[2:], strict=False) if len(words) > 5 else zip(words)
        return {crc32(" ".join(run).encode(errors="replace"), salt) for run in runs}


def _short(phrase: int) -> str:
    return f"{phrase & 0xFFFF:04x}"


class Choice(Struct):
    forgotten: Forgotten
    records: dict[str, str] = {}  # By name, the path or identifier of each that is erased whole.
    old_versions: int = 0  # Of records that stay.
    twins: list[str] = []  # Records that stay, though they have an erased one's text.


def choose(selection: Selection, live: Versions, old: Versions) -> Choice:
    """The records that fit, with their copies, old versions and earlier names.

    Of a record that no longer fits, only the old versions that do are chosen.
    """
    choice, living, chosen, copies = Choice(forgotten := Forgotten()), Ids(), set(), {}
    chosen_ids = set()
    for versions in (live, old):
        for name, record in versions():
            if versions is live:
                living.add(name)
            elif name in living:
                continue
            if selection.matches(record):
                chosen.add(name)
                chosen_ids.add(record.id)
            elif record.metadata and (original := linked_id(record, COPY_OF)):
                copies[name] = original
    chosen.update(name for name, original in copies.items() if original in chosen_ids)

    def take(name: str, record: Record) -> None:
        forgotten._add(name, record)
        choice.records.setdefault(name, _shown(record))

    for versions in (live, old) if chosen else ():
        for name, record in versions():
            if name in chosen:
                take(name, record)
    for name, record in old():
        if name in chosen:
            continue
        if name not in living and forgotten._text(record) in forgotten.texts:
            take(name, record)
        elif selection.matches(record):
            forgotten.versions.add(forgotten._version(name, record))
    for name, record in live() if forgotten.versions else ():
        if name not in chosen:
            forgotten.versions.discard(forgotten._version(name, record))
            if (text := forgotten._text(record)) in forgotten.texts:
                forgotten.texts.discard(text)
                choice.twins.append(_shown(record))
    stay = ((name, record) for name, record in old() if name not in choice.records)
    found = {forgotten._version(*version) for version in stay} if forgotten.versions else set()
    choice.old_versions = len(found & forgotten.versions)
    return choice


def _shown(record: Record) -> str:
    return record.identifier or record.source_uri or record.id
