"""One downloaded export: the items in its files, and whether any part is missing."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from hotmem_pack.errors import InvalidRecord, UsageError
from hotmem_pack.lifecycle import annotate
from hotmem_pack.record import Record, derive_id
from hotmem_pack.source import Source, UnclearTime, is_within, iso_time, json_items, read_json

from . import service_of
from .layout import Part, entries_of, is_manifest, is_page, part_of

Time = str | float | None
_Named = msgspec.defstruct(
    "_Named", [(key, Any, None) for key in ("uuid", "conversation_id", "id")]
)


class _Listing(msgspec.Struct):
    """Either service's manifest, or an entry of it. Its links are secret, and are skipped."""

    data_files: "list[_Listing]" = []
    logical_files: "dict[str, _Listing]" = {}
    filename: str = ""
    files: list[str] = []


class Download:
    """`lone` is the category of a source that is one file, whatever its name."""

    def __init__(self, source: Source, categories: tuple[str, ...], lone: str) -> None:
        self.source, self.categories = source, categories
        self.namespace = source.options.get("namespace") or source.format
        self.files: dict[Part, tuple[Path, str]] = {}
        self.listed: set[Part] = set()
        if source.path.is_dir():
            self._find(source.path, "")
        elif not (service_of(source.head) or source.options.get("format")):
            raise UsageError(
                f"{source.name} looks like a chat service's export, but its layout is not known; "
                "--from json reads it as a table, whose rows are not private"
            )
        elif not re.search(rb'"(data_files|logical_files)"\s*:', source.head):
            part = part_of(source.path.absolute())
            self.files[Part(lone, part.number if part else None)] = source.path, source.name
        if not self.files:
            raise UsageError(
                f"{source.name} has no {' or '.join(categories)} in a known layout; if it is a "
                "manifest, download the files that it lists, and name their folder"
            )
        self.whole = set(filter(self._is_whole, categories))
        stats = [path.stat() for path, _ in self.files.values()]
        # Unzipping keeps a file's time, which some zips give as 1980.
        self.saved_at = min(one.st_mtime if one.st_mtime > 1e9 else one.st_ctime for one in stats)
        self.item_name = ""  # What tells the present item from others, if it has no id.
        self.done, self.total = 0, sum(one.st_size for one in stats)

    def _find(self, root: Path, prefix: str) -> None:
        source = self.source
        for _, path in entries_of(root):
            part, shown = part_of(path), prefix + os.path.relpath(path, root)
            if not (is_manifest(path) or (part and part.category in self.categories)):
                source.leave_out()
                if is_page(path.name):
                    source.warn("left-out", "a page is not read with an export; move it out", shown)
            elif not (path.is_file() and is_within(path, root)) or (
                prefix and path.suffix == ".zip"
            ):
                source.reject("unreadable", "it is a link, or a zip in a zip; unpack it", shown)
            elif not part:
                self._read_manifest(path, shown)
            elif path.suffix == ".zip":
                if not path.with_suffix("").is_dir():
                    self._find(source.unpack(path), f"{shown}:")
            elif (other := self.files.setdefault(part, (path, shown))[1]) != shown:
                raise UsageError(f"{source.name} has two exports, {other} and {shown}; name one")

    def _read_manifest(self, path: Path, shown: str) -> None:
        try:
            manifest: _Listing = read_json(path, _Listing)
        except InvalidRecord as error:
            return self.source.reject("bad-manifest", f"the manifest {error}", shown)
        for one in (*manifest.data_files, *manifest.logical_files.values()):
            self.listed.update(filter(None, map(part_of, map(Path, (one.filename, *one.files)))))

    def _is_whole(self, category: str) -> bool:
        source, parts = self.source, [part for part in self.files if part.category == category]
        present = {part.number for part in parts}
        listed = {part.number for part in self.listed if part.category == category}
        for part in parts:
            if part.number is None and len(present) > 1:  # Left from an earlier export.
                source.warn("left-out", "its numbered parts are read", self.files.pop(part)[1])
        if listed and not present:
            source.warn("missing-part", f"the manifest lists {category}, but they are not here")
        elif len(listed) > 1 and (missing := listed - present):
            source.reject("missing-part", f"{category} lack part {min(missing, key=str)}")
        elif listed or present == {None}:
            return True
        elif present:
            message = f"{category} come in parts, and no manifest says how many; none is removed"
            source.warn("partial", message)
        return False

    def records(
        self, category: str, shape: Any, convert: Callable[[Any], Iterator[Record]]
    ) -> Iterator[Record]:
        """Of each item of a category. One that does not fit `shape` is reported by its id."""
        source, decode = self.source, msgspec.json.Decoder(shape).decode
        for part, (path, shown) in self.files.items():
            try:
                items = self._items(path, category) if part.category == category else ()
                stem = path.stem if (own := part_of(path.absolute())) and own.name else ""
                for number, item in enumerate(items, 1):
                    self.item_name = stem if number == 1 else f"{stem}/{number}"
                    source.file = f"{shown}, item {number}"
                    if isinstance(item, InvalidRecord):
                        source.reject("invalid-record", f"it {item}")
                        continue
                    try:
                        yield from convert(decode(item))
                    except (ValueError, RecursionError) as error:
                        source.reject("invalid-record", f"{_name(item)} cannot be read ({error})")
            except InvalidRecord as error:
                source.reject("invalid-file", f"the file {error}", shown)

    def _items(self, path: Path, category: str) -> Iterator[Any]:
        pattern = rb'(?:\xef\xbb\xbf)?\s*\{\s*("%b"\s*:)?' % category.encode()
        opening = re.match(pattern, self.source.preview(path).head)
        key = category if opening and opening[1] else ""
        if opening and not key and path == self.source.path and category != "memories":
            self.whole.clear()  # One conversation or project, of how many nobody knows.
        with path.open("rb") as file:
            for item in json_items(file, key, shape=msgspec.Raw, or_object=True):
                self.source.progress(self.done + file.tell(), self.total)
                yield item
            self.done += file.tell()

    def time(self, value: Time) -> str | None:
        try:
            return iso_time(value) if value else None
        except UnclearTime as error:
            self.source.warn("bad-time", f"{value!r:.50} {error}")
            return None

    def id_of(self, name: str) -> str:
        return derive_id(self.source.format, self.namespace, name)

    def record(
        self, name: str, text: str, time: str | None, role: str, title: str | None, **info: Any
    ) -> Record:
        """`name` is made of the service's own ids, which are the same in every export."""
        format, namespace = self.source.format, self.namespace
        record = Record(id=self.id_of(name), identifier=f"{namespace}/{name}")
        record.namespace, record.source = namespace, format
        record.fact_text, record.created_at = text, time
        info |= {"format": format, "role": role, "title": title, "audience": "private"}
        return annotate(record, **info)


def _name(item: bytes) -> str:
    try:
        names = msgspec.structs.astuple(msgspec.json.decode(item, type=_Named))
    except (ValueError, RecursionError):
        return "it"
    return str(next(filter(None, names), "it"))[:100]
