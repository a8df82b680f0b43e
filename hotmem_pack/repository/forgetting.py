"""`forget` in a repository: choosing records in every snapshot, and who still holds them."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast
from urllib.parse import quote

from ..errors import PackError
from ..pipeline.forgotten import Choice, Forgotten, choose
from ..pipeline.selection import Selection
from ..record import Record
from ..registry import find_format
from ..source import ReadOptions
from ..system.files import is_url
from .entries import Entry, name_in, without_forgotten
from .folder_target import original_of
from .local_copy import State
from .reading import Reading
from .timeline import Timeline


def choose_in(timeline: Timeline, selection: Selection) -> Choice:
    for name in list(timeline.files):
        timeline.readable_chain(name)
    usable = [one for one in timeline.in_order() if one.id in timeline.usable]
    heads = [timeline.chain(head.id) for head in timeline.heads(usable)]

    def every_entry() -> Iterator[Entry]:
        for snapshot in [one for files in timeline.files.values() for one in files]:
            if snapshot.file not in timeline.faults and timeline.readable_header(snapshot):
                yield from timeline.own_entries(snapshot)

    def named(entries: Iterator[Entry]) -> Iterator[tuple[str, Record]]:
        return ((name_in(entry, record), record) for entry in entries for record in entry.records)

    choice = choose(
        selection,
        lambda: named(entry for files in heads for entry in timeline.entries(files)),
        lambda: named(every_entry()),
    )
    header = timeline.newest_header()
    if header and header.has_files and (choice.records or choice.old_versions):
        _add_files_without_records(choice, every_entry)
    return choice


def _add_files_without_records(choice: Choice, entries: Callable[[], Iterator[Entry]]) -> None:
    """A conflict copy in a home, a page's sidecar or attachment, or a generated index naming it."""
    forgotten, keys, checksums = choice.forgotten, set(), set()
    for entry in entries():
        if (
            entry.records
            and without_forgotten(entry, [(forgotten, False)], lambda: None) is not entry
        ):
            keys.add(entry.key)
            checksums.update(entry.attachments)
    stems = {key.removesuffix(".md") for key in keys}
    names = {spell(posixpath.basename(stem)) for stem in stems for spell in (str, quote)}
    for entry in entries():
        if entry.records or not entry.is_there:
            continue
        key, text = (
            original_of(entry.key),
            entry.verbatim if isinstance(entry.verbatim, str) else "",
        )
        is_beside = key in keys or not stems.isdisjoint(
            key[: m.start()] for m in re.finditer(r"\.", key)
        )
        if (
            is_beside
            or entry.digest.hex() in checksums
            or any(_names(text, name) for name in names)
        ):
            forgotten.files.add(forgotten.hashed(entry.digest.hex()))


def _names(text: str, name: str) -> bool:
    return name in text and bool(re.search(rf"(?<![\w-]){re.escape(name)}(\.md|\||\]\])", text))


def still_holds(state: State, forgotten: Forgotten) -> bool:
    """Whether a local source has forgotten records. One that cannot be read may."""
    place = os.fsdecode(state.place)
    if is_url(place):
        return True  # Its password is not kept.
    options = cast(ReadOptions, {**state.options, "format": state.format})
    layout = find_format(state.format).layout_of(Path(place)) if state.has_files else None
    try:
        if layout:
            layout.match_projects(state.projects, state.other_projects, [])
        with Reading(place, options, layout) as reading:
            entries = (entry for batch in reading.batches() for entry in batch)
            return any(
                without_forgotten(e, [(forgotten, True)], lambda: None) is not e for e in entries
            )
    except PackError:
        return True
