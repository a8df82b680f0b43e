"""What `forget` chooses, and how it knows those records again without keeping their text."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Set
from itertools import chain

from blake3 import blake3
from msgspec import Struct, field

from ..lifecycle import COPY_OF, linked_id
from ..record import Record, to_json
from ..system.sets import Ids
from .likeness import is_like, phrases_of, sketch_of, words_of
from .selection import Selection

# A shorter text, such as "None yet.", says nothing of which record it is.
_MIN_TEXT_CHARS = 20
# How many records that stay are read to learn a folder's template, and how many words in all.
_NEIGHBOURS, _NEIGHBOURS_WORDS = 50, 500_000
# Each version of each record, with a name that stays the same through its edits.
Versions = Callable[[], Iterable[tuple[str, Record]]]
_Folder = tuple[str, str]


class Forgotten(Struct, omit_defaults=True):
    """What one `forget` erased. All values are hashes, salted with `id`."""

    id: str = field(default_factory=lambda: os.urandom(8).hex())
    versions: set[str] = set()
    texts: set[str] = set()
    sketches: dict[str, list[str]] = {}  # By name, one of each text. See `likeness`.
    files: set[str] = set()  # Of files that have no record, but tell of a forgotten one.

    def has(self, name: str, record: Record, *, or_edited: bool) -> bool:
        """`or_edited` is for a copy that has not heard of this, and may have edited or moved it."""
        if self._version(name, record) in self.versions:
            return True
        if not or_edited:
            return False
        if self._text(record, record.head) in self.texts:
            return True
        if not (sketches := self.sketches.get(self.hashed(name))):
            return False
        words = _words(record)
        return any(is_like(sketch, words, self.id) for sketch in sketches)

    def hashed(self, value: object) -> str:
        return blake3(to_json([self.id, value])).hexdigest(10)

    def add(self, name: str, record: Record, common: Set[int] = frozenset()) -> None:
        """Know this version under this name, and its edits."""
        self.versions.add(self._version(name, record))
        sketches = self.sketches.setdefault(self.hashed(name), [])
        if (sketch := sketch_of(_words(record), self.id, common)) not in sketches:
            sketches.append(sketch)

    def _version(self, name: str, record: Record) -> str:
        said = record.head, record.fact_text, record.fact_summary, record.attachment
        return self.hashed([name, *said, record.tags, record.updated_at])

    def _texts(self, record: Record) -> set[str]:
        """As a renamed page has it, and as an agent saves it, without its frontmatter."""
        return {self._text(record, head) for head in {record.head, ""}} - {""}

    def _text(self, record: Record, head: str) -> str:
        if len(text := (head + record.fact_text).strip()) >= _MIN_TEXT_CHARS:
            return self.hashed(text.replace("\r\n", "\n"))
        is_file = record.attachment and (record.byte_length or 0) >= _MIN_TEXT_CHARS
        return self.hashed(record.attachment) if is_file else ""


class Choice(Struct):
    forgotten: Forgotten
    records: dict[str, str] = {}  # By name, the path or identifier of each that is erased whole.
    old_versions: int = 0  # Of records that stay.
    twins: list[str] = []  # Records that stay, though they have an erased one's text.


def choose(selection: Selection, live: Versions, old: Versions) -> Choice:
    """The records that fit, with their copies, old versions and earlier names.

    Of a record that no longer fits, only the old versions that do are chosen.
    """
    choice = Choice(forgotten := Forgotten())
    living, chosen, has_old = _fitting(selection, live, old)
    if not (chosen or has_old):
        return choice
    folders = set()
    for name, record in chain(live() if chosen else (), old()):
        if name in chosen:
            choice.records.setdefault(name, _shown(record))
            folders.add(_folder(record))
        if name in chosen or selection.matches(record):
            forgotten.texts |= forgotten._texts(record)
    common = _spare(choice, (record for name, record in live() if name not in chosen), folders)
    versions = set()
    for name, record in old():
        has_text = forgotten._text(record, record.head) in forgotten.texts
        if name in chosen or (has_text and name not in living):
            forgotten.add(name, record, common.get(_folder(record), frozenset()))
            choice.records.setdefault(name, _shown(record))
        elif has_text or selection.matches(record):
            versions.add(forgotten._version(name, record))
    for name, record in live():
        if name in chosen:
            forgotten.add(name, record, common.get(_folder(record), frozenset()))
        elif versions:
            versions.discard(forgotten._version(name, record))
    forgotten.versions |= versions
    choice.old_versions = len(versions)
    return choice


def _fitting(selection: Selection, live: Versions, old: Versions) -> tuple[Ids, set[str], bool]:
    """The live names, those to erase whole, and whether any old version fits."""
    living, chosen, chosen_ids, copies, has_old = Ids(), set(), set(), {}, False
    for versions, is_live in (live, True), (old, False):
        for name, record in versions():
            fits = selection.matches(record)
            if is_live:
                living.add(name)
            elif name in living:
                has_old |= fits
                continue
            if fits:
                chosen.add(name)
                chosen_ids.add(record.id)
            elif record.metadata and (original := linked_id(record, COPY_OF)):
                copies[name] = original
    chosen.update(name for name, original in copies.items() if original in chosen_ids)
    return living, chosen, has_old


def _spare(
    choice: Choice, staying: Iterable[Record], folders: set[_Folder]
) -> dict[_Folder, set[int]]:
    """Keep the texts that stay from being forgotten. Returns their phrases in these folders."""
    forgotten, shared, room = choice.forgotten, set(), _NEIGHBOURS_WORDS
    common: dict[_Folder, set[int]] = {}
    counts: Counter[_Folder] = Counter()
    for record in staying:
        if texts := forgotten._texts(record) & forgotten.texts:
            shared |= texts
            choice.twins.append(_shown(record))
            if forgotten._text(record, record.head) in texts:
                continue
        if room > 0 and (folder := _folder(record)) in folders and counts[folder] < _NEIGHBOURS:
            counts[folder] += 1
            room -= len(words := _words(record)[:room])
            common.setdefault(folder, set()).update(phrases_of(words, forgotten.id))
    forgotten.texts -= shared
    return common


def _words(record: Record) -> list[str]:
    return words_of((record.head + record.fact_text).casefold())


def _folder(record: Record) -> _Folder:
    return record.namespace, record.source_uri.rpartition("/")[0]


def _shown(record: Record) -> str:
    return record.identifier or record.source_uri or record.id
