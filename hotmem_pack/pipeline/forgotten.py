"""How `forget` knows what it erased again, without keeping its text."""

import os
import re
from collections.abc import Set
from zlib import crc32

from blake3 import blake3
from msgspec import Struct, field

from ..record import Record, to_json
from .likeness import is_like, sketch_of, words_of

# A shorter text, such as "None yet.", says nothing of which record it is.
_MIN_TEXT_CHARS = 20
# A page that begins with all of a forgotten one this long is that page, renamed and added to.
_MIN_START_CHARS = 100
_targets_in = re.compile(r"""[^\s()\[\]"|#]+""").findall  # Whatever could be a link's target.


class Forgotten(Struct, omit_defaults=True):
    """What one `forget` erased. But for lengths, all values are hashes, salted with `id`."""

    id: str = field(default_factory=lambda: os.urandom(8).hex())
    versions: set[str] = set()
    texts: set[str] = set()
    lengths: dict[str, set[int]] = {}  # Of the pages among `texts`, by 12 bits of their start.
    sketches: dict[str, list[str]] = {}  # By name, one of each text. See `likeness`.
    # Of files that have no record, but tell of a forgotten one: a path, with a checksum or a link.
    files: set[str] = set()

    def has(self, name: str, record: Record, *, or_edited: bool) -> bool:
        """`or_edited` is for a copy that has not heard of this, and may have edited or moved it."""
        if self.version_of(name, record) in self.versions:
            return True
        if not or_edited:
            return False
        if self.has_text(record):
            return True
        if not (sketches := self.sketches.get(self.hashed(name))):
            return False
        words = words_in(record)
        return any(is_like(sketch, words, self.id) for sketch in sketches)

    def has_text(self, record: Record) -> bool:
        """Under any name."""
        return self._text(record, record.head) in self.texts or bool(self._starts(record))

    def has_file(self, path: str, checksum: str, text: str, *, or_edited: bool) -> bool:
        """An index that is generated again has another checksum, but the same link."""
        marks = [checksum, *(_targets_in(text) if or_edited else ())] if self.files else []
        return any(self.hashed([path, mark]) in self.files for mark in marks)

    def hashed(self, value: object) -> str:
        return blake3(to_json([self.id, value])).hexdigest(10)

    def add(self, name: str, record: Record, common: Set[int] = frozenset()) -> None:
        """Know this version under this name, and its edits."""
        self.versions.add(self.version_of(name, record))
        sketches = self.sketches.setdefault(self.hashed(name), [])
        if (sketch := sketch_of(words_in(record), self.id, common)) not in sketches:
            sketches.append(sketch)

    def add_text(self, record: Record) -> None:
        self.texts |= self._texts(record)
        if record.source_uri and len(text := plain_text(record, record.head)) >= _MIN_START_CHARS:
            self.lengths.setdefault(self._start(text), set()).add(len(text))

    def add_file(self, path: str, marks: list[str]) -> None:
        self.files.update(self.hashed([path, mark]) for mark in marks)

    def spare(self, record: Record) -> set[str]:
        """For a record that stays. Returns those of `texts` that it has too, which must go."""
        for length in self._starts(record):
            self.lengths[self._start(plain_text(record, record.head))].remove(length)
        return self._texts(record) & self.texts

    def version_of(self, name: str, record: Record) -> str:
        said = record.head, record.fact_text, record.fact_summary, record.attachment
        return self.hashed([name, *said, record.tags, record.updated_at])

    def _texts(self, record: Record) -> set[str]:
        """As a renamed page has it, and as an agent saves it, without its frontmatter."""
        return {self._text(record, head) for head in {record.head, ""}} - {""}

    def _text(self, record: Record, head: str) -> str:
        if len(text := plain_text(record, head)) >= _MIN_TEXT_CHARS:
            return self.hashed(text)
        is_file = record.attachment and (record.byte_length or 0) >= _MIN_TEXT_CHARS
        return self.hashed(record.attachment) if is_file else ""

    def _start(self, text: str) -> str:
        return hex(crc32((self.id + text[:_MIN_START_CHARS]).encode()) & 0xFFF)

    def _starts(self, record: Record) -> list[int]:
        """The lengths of the forgotten pages that this one begins with, and that are most of it."""
        if not (self.lengths and record.source_uri):
            return []
        text = plain_text(record, record.head)
        lengths = (n for n in self.lengths.get(self._start(text), ()) if n < len(text) < 2 * n)
        return [length for length in lengths if self.hashed(text[:length]) in self.texts]


def plain_text(record: Record, head: str) -> str:
    return (head + record.fact_text).strip().replace("\r\n", "\n")


def words_in(record: Record) -> list[str]:
    return words_of((record.head + record.fact_text).casefold())
