"""What `forget` erases: the records that are selected, and what belongs to them alone."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import IO

from msgspec import Struct, field

from ..lifecycle import COPY_OF, linked_id, referred_ids
from ..record import Record, to_json
from ..system.references import FileNames
from ..system.sets import Ids
from .conflict_copies import original_of
from .forgotten import Forgotten, plain_text, words_in
from .likeness import phrases_of
from .selection import Selection

# How many records that stay are read to learn a folder's template.
_NEIGHBOURS = 50
_MAX_PHRASES = 500_000
_MIN_PHRASES = 6  # Fewer do not tell one page from another.
_MAX_HELD_CHARS = 20_000_000  # With more than this to choose from, the records are read again.
_MAX_SEARCHED_BYTES = 16 << 20
_LISTS = ("index", "log")  # The roles of pages that name files which are not their own.
# Each version of each record, with a name that stays the same through its edits.
Versions = Callable[[], Iterable[tuple[str, Record]]]


class Choice(Struct):
    forgotten: Forgotten = field(default_factory=Forgotten)
    # By name, the id and the identifier of each record that is erased whole.
    records: dict[str, tuple[str, str]] = {}
    old_versions: int = 0  # Of records that stay.
    files: set[str] = set()  # The paths of those that go too, and have no record.
    twins: list[str] = []  # Records that stay, though they have an erased one's text.
    alike: set[str] = set()  # Deleted ones whose old versions stay, and have most of that text.
    referrers: list[str] = []  # Records that stay, and link to an erased one.

    def __bool__(self) -> bool:
        return bool(self.records or self.old_versions)


def choose(
    selection: Selection,
    live: Versions,
    old: Versions,
    opened: Callable[[str], IO[bytes] | None] = lambda checksum: None,
    as_here: Callable[[str, Record], Record | None] = lambda name, record: None,
) -> Choice:
    """The records that fit, with their copies, own files, old versions and earlier names.

    Of a record that no longer fits, only the old versions that do are chosen. `opened` gives an
    attachment. `as_here` gives a record with its path on this machine, if that is another.
    """
    return _Chooser(selection, live, old, opened, as_here).run()


class _Chooser:
    def __init__(
        self,
        selection: Selection,
        live: Versions,
        old: Versions,
        opened: Callable[[str], IO[bytes] | None],
        as_here: Callable[[str, Record], Record | None],
    ) -> None:
        self._selection, self._live, self._old = selection, live, old
        self._opened, self._as_here = opened, as_here
        terms = (term for group in selection.groups for term in group)
        self._not_left_out = Selection([one for one in terms if one.split("=")[0].endswith("!")])
        self._choice = Choice()
        self._living = Ids()
        self._chosen: set[str] = set()  # The names of the records to erase whole.
        self._candidates = live  # The live records that may be among them.
        self._files: dict[str, dict[str, tuple[str, str]]] = defaultdict(dict)  # See `_note_file`.
        self._told: set[int] = set()  # The phrases of the chosen records.
        self._common: set[int] = set()  # Those of their neighbours.

    def run(self) -> Choice:
        if self._find_fitting():
            self._add_manifests()
            self._add_own_files()
            self._learn_texts()
            self._learn_versions()
        return self._choice

    def _fits(self, name: str, record: Record) -> bool:
        if (local := self._as_here(name, record)) is None:
            return self._selection.matches(record)
        both = record, local
        return any(map(self._selection.matches, both)) and all(
            map(self._not_left_out.matches, both)
        )

    def _find_fitting(self) -> bool:
        """Says whether any version of any record fits."""
        handles, copies, has_old = set(), {}, False
        held, room = [], _MAX_HELD_CHARS
        for versions, is_live in (self._live, True), (self._old, False):
            for name, record in versions():
                fits = self._fits(name, record)
                if is_live:
                    self._living.add(name)
                elif name in self._living:
                    has_old |= fits
                    continue
                if fits:
                    self._chosen.add(name)
                    handles.update([name, record.id, f"{record.namespace}/{record.source_uri}"])
                elif record.metadata and (original := _original(name, record)):
                    copies[name] = original
                elif not (record.metadata and self._note_file(name, record)):
                    continue
                if is_live and (room := room - len(record.fact_text) - 1000) > 0:
                    held.append((name, record))
        if room > 0:
            self._candidates = lambda: held
        self._chosen.update(name for name, original in copies.items() if original in handles)
        return bool(self._chosen or has_old)

    def _chosen_versions(self) -> Iterator[tuple[str, Record]]:
        return (one for one in chain(self._candidates(), self._old()) if one[0] in self._chosen)

    def _staying(self) -> Iterator[Record]:
        return (record for name, record in self._live() if name not in self._chosen)

    def _note_file(self, name: str, record: Record) -> bool:
        """By namespace and path, keep the name and id of a file that may go with its page."""
        is_file = record.pack.get("role") == "asset" or record.source_format == "txt"
        if is_file := is_file and self._not_left_out.matches(record):
            self._files[record.namespace][record.source_uri] = name, record.id
        return is_file

    def _add_manifests(self) -> None:
        """An AKF bundle cannot be read while its manifest lists a page that it lacks."""
        pages = (one for _, one in self._chosen_versions() if one.pack.get("role") != "asset")
        for namespace in {one.namespace for one in pages if one.pack.get("format") == "akf"}:
            files = self._files[namespace].items()
            self._chosen.update(name for path, (name, _) in files if path.startswith("_integrity/"))

    def _add_own_files(self) -> None:
        pages = (one for _, one in self._chosen_versions() if one.pack.get("role") not in _LISTS)
        shown = self._referred_to(pages, set())
        self._files = {
            namespace: {path: file for path, file in own.items() if file[0] in shown}
            for namespace, own in self._files.items()
        }
        self._chosen |= shown - self._referred_to(self._staying(), shown)

    def _referred_to(self, records: Iterable[Record], own: set[str]) -> set[str]:
        """The names of the files that these records link to or name. Those in `own` do neither."""
        by_id = {id: name for files in self._files.values() for name, id in files.values()}
        names = {namespace: FileNames(files) for namespace, files in self._files.items() if files}
        found: set[str] = set()
        for record in records if by_id else ():
            if by_id.get(record.id) not in own:
                found.update(by_id[id] for id in referred_ids(record) if id in by_id)
                if files := names.get(record.namespace):
                    paths = files.referred_to(self._all_text(record), record.source_uri)
                    found.update(self._files[record.namespace][path][0] for path in paths)
        return found

    def _all_text(self, record: Record) -> str:
        """A canvas or a web page is an attachment, and shows files in its turn."""
        data = to_json(record.metadata.get("frontmatter"))
        if record.attachment and (file := self._opened(record.attachment)):
            with file:
                if b"\0" not in (head := file.read(8192)):
                    data += b"\n" + head + file.read(_MAX_SEARCHED_BYTES)
        return f"{record.fact_text}\n{data.decode(errors='replace')}"

    def _learn_texts(self) -> None:
        """Those that are erased under any name, which no record that stays may have."""
        choice, forgotten = self._choice, self._choice.forgotten
        openings, folders, ids, shared = set(), Counter[tuple[str, str]](), set(), set()
        for name, record in chain(self._candidates(), self._old()):
            if name in self._chosen:
                choice.records.setdefault(name, (record.id, _shown(record)))
                ids.add(record.id)
                folders[_folder(record)] = _NEIGHBOURS
                self._add_phrases(self._told, record)
            if name in self._chosen or self._fits(name, record):
                forgotten.add_text(record)
                openings |= _openings(record)
        for record in self._staying():
            if record.metadata and not ids.isdisjoint(referred_ids(record)):
                choice.referrers.append(_shown(record))
            if not openings.isdisjoint(_openings(record)):
                if texts := forgotten.spare(record):
                    shared |= texts
                    choice.twins.append(_shown(record))
                if forgotten.has_text(record):
                    continue  # A copy of it is no template.
            if folders.get(folder := _folder(record)):
                folders[folder] -= 1
                self._add_phrases(self._common, record)
        forgotten.texts -= shared

    def _add_phrases(self, phrases: set[int], record: Record) -> None:
        if (room := _MAX_PHRASES - len(phrases)) > 0:
            phrases |= phrases_of(words_in(record)[:room], self._choice.forgotten.id)

    def _learn_versions(self) -> None:
        choice, forgotten, versions = self._choice, self._choice.forgotten, set()
        for name, record in self._old():
            if name in self._chosen:
                continue
            if name not in self._living and self._is_earlier_name(record):
                forgotten.add(name, record, self._common)
                choice.records.setdefault(name, (record.id, _shown(record)))
            elif forgotten.has_text(record) or self._fits(name, record):
                versions.add(forgotten.version_of(name, record))
        for name, record in self._chosen_versions():
            forgotten.add(name, record, self._common)
        for name, record in self._live() if versions else ():
            versions.discard(forgotten.version_of(name, record))
        forgotten.versions |= versions
        choice.old_versions = len(versions)

    def _is_earlier_name(self, record: Record) -> bool:
        """Whether a deleted record says nothing but what the chosen ones say."""
        if self._choice.forgotten.has_text(record):
            return True
        if not (record.source_uri and self._told):
            return False
        own = phrases_of(words_in(record), self._choice.forgotten.id) - self._common
        if len(own) < _MIN_PHRASES:
            return False
        if 0 < 2 * len(own - self._told) < len(own):
            self._choice.alike.add(_shown(record))
        return own <= self._told


def _original(name: str, record: Record) -> str | None:
    """Of a copy or a revision: the id, the name, or the namespace and path of its original."""
    if linked := linked_id(record, COPY_OF) or linked_id(record, "revision_of"):
        return linked
    # In an agent's home, a conflict copy is read as any other page is.
    paths = name, f"{record.namespace}/{record.source_uri}"
    return next((original for path in paths if (original := original_of(path)) != path), None)


def _openings(record: Record) -> set[str]:
    """Quick to make, and shared by any two records of which one begins with the other's text."""
    body = plain_text(record, "")[:20]
    whole = plain_text(record, head)[:20] if (head := record.head) else body
    return {body, whole, record.attachment or body}


def _folder(record: Record) -> tuple[str, str]:
    return record.namespace, record.source_uri.rpartition("/")[0]


def _shown(record: Record) -> str:
    return record.identifier or record.source_uri or record.id
