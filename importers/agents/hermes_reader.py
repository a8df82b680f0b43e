"""A Hermes home as one private record for each entry."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hotmem_pack.folders import File, asset_record, unreadable
from hotmem_pack.lifecycle import annotate
from hotmem_pack.record import MAX_RECORD_BYTES, Record, derive_id
from hotmem_pack.source import Source

from .detection import HERMES_FILES, names_in
from .hermes_entries import SEPARATOR, entries, joined, slices
from .homes import memory_files

KINDS = {"MEMORY.md": "memory", "USER.md": "user"}
_SEPARATOR_LINES = SEPARATOR.count("\n")
_has_padded_separator = re.compile(r"\n§[ \t]+\n").search
_OTHER_MEMORY = {
    "hotmem.sqlite": "this HotMem store is not read with the home; name it as a source too",
    "profiles": "each profile is a home of its own; name it as a source too",
}


def read(source: Source) -> Iterator[Record]:
    names = names_in(source.path)
    folder = "memories/" if "memories" in names else ""
    invalid_before = source.invalid
    paths = {folder + name for name in HERMES_FILES}
    files = memory_files(source, paths.__contains__, re.compile("memories/?").fullmatch)
    texts = dict(_texts(source, files))
    # The entries of a file that cannot be read are unknown, so none may count as deleted.
    if source.invalid == invalid_before and None not in texts.values():
        source.saw_all_of(_origin(source))
    for name in sorted(names & _OTHER_MEMORY.keys()):
        source.warn("not-read", _OTHER_MEMORY[name], name)
    for file, text in texts.items():
        source.file, source.line = file.path, 0
        if text is None:
            yield _labelled(source, file, asset_record(source, file), role="asset")
        else:
            yield from _entry_records(source, file, text)


def _origin(source: Source) -> str:
    return f"hermes:{source.namespace}"


def _texts(source: Source, files: list[File]) -> Iterator[tuple[File, str | None]]:
    """Each file's text, or None if it is not UTF-8. A BOM is kept, to be written back."""
    for file in files:
        path = Path(file.location)
        if path.stat().st_size > MAX_RECORD_BYTES:
            unreadable(source, file.path, f"over the limit of {MAX_RECORD_BYTES >> 20} MiB")
            continue
        try:
            yield file, path.read_bytes().decode()
        except UnicodeDecodeError:
            message = "not UTF-8, so it travels as an asset; save it as UTF-8 to read its entries"
            source.warn("not-utf8", message, file.path)
            yield file, None


def _entry_records(source: Source, file: File, text: str) -> Iterator[Record]:
    namespace, path = source.namespace, file.path
    labels = _labelled(source, file, Record(), role="memory").pack
    for position, (entry, source.line, as_written) in enumerate(_entries_with_lines(text)):
        if "§" in entry and _has_padded_separator(entry):
            message = "a § line with a space after it does not end an entry, here or in Hermes"
            source.warn("padded-separator", f"{message}; take the space out if it should")
        native: dict[str, Any] = {"position": position}
        if as_written:
            native["as_written"] = as_written
            if len(as_written) > 1:
                source.lint("duplicate", "the entry is repeated, and Hermes loads it once")
        yield Record(
            # Only its text identifies an entry, so an edit is a removal and an addition.
            id=derive_id(namespace, path, entry),
            identifier=f"{namespace}/{path}",
            namespace=namespace,
            source_uri=path,
            source_format="md",
            fact_text=entry,
            metadata={"pack": {**labels, "native": native}},
        )


def _entries_with_lines(text: str) -> Iterator[tuple[str, int, list[list[Any]]]]:
    """Each entry, its line number and, if the file is not in Hermes's own form, its `slices`."""
    found, line = entries(text), 1
    if joined(found) == text:
        for entry in found:
            yield entry, line, []
            line += entry.count("\n") + _SEPARATOR_LINES
        return
    by_entry: dict[str, tuple[str, int, list[list[Any]]]] = {}
    for position, (entry, part) in enumerate(slices(text)):
        line += part.count("\n")
        first = line - entry.count("\n") - part[len(part.rstrip()) :].count("\n")
        by_entry.setdefault(entry, (entry, first, []))[2].append([position, part])
    yield from by_entry.values()


def _labelled(source: Source, file: File, record: Record, **info: Any) -> Record:
    kind = KINDS[file.path.rpartition("/")[2]]
    return annotate(
        record, format="hermes", origin=_origin(source), kind=kind, audience="private", **info
    )
