"""`forget` in a repository: choosing records in every snapshot, and who still holds them."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import IO, cast
from urllib.parse import quote

from msgspec.structs import replace

from ..errors import PackError
from ..folders import file_id
from ..layout import Layout
from ..pipeline.choosing import Choice, choose
from ..pipeline.conflict_copies import original_of
from ..pipeline.forgotten import Forgotten
from ..pipeline.selection import Selection
from ..record import Record
from ..registry import find_format
from ..source import ReadOptions
from ..system.files import is_url
from .caches import any_forgotten
from .entries import Entry, name_in
from .local_copy import State, remembered
from .reading import Reading
from .timeline import Timeline


def choose_in(timeline: Timeline, selection: Selection) -> Choice:
    for name in list(timeline.files):
        timeline.readable_chain(name)
    usable = [one for one in timeline.in_order() if one.id in timeline.usable]
    heads = [timeline.chain(head.id) for head in timeline.heads(usable)]
    attachments = cache(lambda: timeline.attachments(one for files in heads for one in files))

    def every_entry() -> Iterator[Entry]:
        for snapshot in [one for files in timeline.files.values() for one in files]:
            if snapshot.file not in timeline.faults and timeline.readable_header(snapshot):
                yield from timeline.own_entries(snapshot)

    def named(entries: Iterator[Entry]) -> Iterator[tuple[str, Record]]:
        return ((name_in(entry, record), record) for entry in entries for record in entry.records)

    def opened(checksum: str) -> IO[bytes] | None:
        return file.open() if (file := attachments().get(checksum)) else None

    homes = [_layout_of(state) for state in local_sources(timeline) if state.projects]
    choice = choose(
        selection,
        lambda: named(entry for files in heads for entry in timeline.entries(files)),
        lambda: named(every_entry()),
        opened,
        partial(_as_in_home, next(iter(homes), None)),
    )
    if choice and (header := timeline.newest_header()) and header.has_files:
        _add_files_without_records(choice, every_entry)
    return choice


def local_sources(timeline: Timeline) -> list[State]:
    """The folders and stores of this machine that the snapshots are of."""
    repository = timeline.repository
    return [one for one in remembered(repository) if one.folder_in(repository) == timeline.folder]


def _layout_of(state: State) -> Layout | None:
    root = Path(os.fsdecode(state.place))
    layout = find_format(state.format).layout_of(root) if state.has_files else None
    if layout:
        layout.match_projects(state.projects, state.other_projects, [])
    return layout


def _as_in_home(home: Layout | None, key: str, record: Record) -> Record | None:
    """A snapshot has a project's file under the path that it has where it was last changed."""
    if not (home and record.source_checksum and (path := home.path_of(key))):
        return None
    identifier = record.identifier.replace(record.source_uri, path)
    return replace(
        record, source_uri=path, identifier=identifier, id=file_id(record.namespace, path)
    )


def _add_files_without_records(choice: Choice, entries: Callable[[], Iterator[Entry]]) -> None:
    """A conflict copy in a home, a page's sidecar or attachment, or a generated index naming it."""
    gone = (entry for entry in entries() if any(name in choice.records for name in _names(entry)))
    keys = {entry.key for entry in gone}
    stems = {key.removesuffix(".md") for key in keys}
    # A page's attachment lacks its `.md`, and an AKF sidecar has a suffix of its own.
    own = {*keys, *stems, *(f"{posixpath.splitext(one)[0]}.kdl" for one in keys)}
    for entry in entries():
        if entry.records or not entry.is_there:
            continue
        original = original_of(entry.key)
        links = [] if original in own or original != entry.key else _links_to(stems, entry)
        if original in own or links:
            choice.forgotten.add_file(entry.key, [entry.digest.hex(), *links])
            choice.files.add(entry.key)


def _names(entry: Entry) -> Iterator[str]:
    return (name_in(entry, record) for record in entry.records)


def _links_to(stems: Iterable[str], entry: Entry) -> list[str]:
    """How a file's text names any of these pages, from its own folder or from the top."""
    text = entry.verbatim if isinstance(entry.verbatim, str) else ""
    folder = posixpath.dirname(entry.key) + "/"
    paths = {one for stem in stems for one in (stem, stem.removeprefix(folder))} if text else ()
    return [
        link
        for path in {spell(path) for path in paths for spell in (str, quote)}
        if path in text
        for link in re.findall(rf"(?<![\w-])(?<!\w/){re.escape(path)}(?:\.md|(?=\||\]\]))", text)
    ]


def still_holds(state: State, forgets: Sequence[Forgotten]) -> bool:
    """Whether a local source has forgotten records. One that cannot be read may."""
    place = os.fsdecode(state.place)
    if is_url(place):
        return True  # Its password is not kept.
    options = cast(ReadOptions, {**state.options, "format": state.format})
    try:
        with Reading(place, options, _layout_of(state)) as reading:
            return any_forgotten((entry for batch in reading.batches() for entry in batch), forgets)
    except PackError:
        return True
