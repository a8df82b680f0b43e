"""Records as a bundle: the files that they came from, or pages with sidecars and a manifest."""

import os
from functools import partial

from msgspec.structs import replace

from hotmem_pack.destination import Export, Spool
from hotmem_pack.lifecycle import annotate, is_expired
from hotmem_pack.record import Record, read_native

from ..markdown.writing.carrying import carried_page
from ..markdown.writing.folder import (
    ASSET_FIELDS,
    Style,
    index_entry,
    own_page,
    put,
    put_asset,
    write_carried,
)
from ..markdown.writing.indexes import Entry, index_per_folder
from ..markdown.writing.placing import Contents, Place, Placer
from . import layout, manifest, sidecars
from .integrity import checksum_of
from .layout import BUNDLE, INDEX, INTEGRITY, MANIFEST, is_page, is_summary, sidecar_names
from .native import Native, render_bundle, set_native

_indexes = partial(index_per_folder, format="akf", name=INDEX)
_ASSET_FIELDS = (
    *ASSET_FIELDS,
    *("created_at", "promotion_state", "tags", "ttl_seconds", "updated_at"),
    *(f"pack.{key}" for key in ("expires_at", "kind", "links", "native", "stale_after", "status")),
)


def write(export: Export) -> None:
    records = export.spooled()
    contents = Contents.of(records)
    names = {namespace for _, namespace in contents.sources}
    name = (names.pop() if len(names) == 1 else "") or "memory"
    if contents.are_all_files and contents.only_format == "akf":
        _OwnBundle(export).write(records, name)
        return
    style = Style(wikilinks=False, indexes=_indexes, sidecar=_sidecar)
    ids = write_carried(export, records, _Placer(contents), style)
    put(export, BUNDLE, render_bundle(name))
    put(export, MANIFEST, manifest.render(_checksums(export)))
    export.note_written(ids)


def _sidecar(record: Record, page: str) -> tuple[str, bytes]:
    return sidecar_names(page)[0], sidecars.render(record)


class _Placer(Placer):
    """Keeps records of other formats off the paths that have a meaning in a bundle."""

    def __init__(self, contents: Contents) -> None:
        taken = (layout.CONTEXT_RULE.lower(), "_bundle.md", layout.HISTORY[:-1], INTEGRITY[:-1])
        super().__init__(contents, (INDEX, layout.CHANGELOG), taken)

    def place(self, record: Record, has_attachment: bool) -> Place:
        is_kdl = record.source_uri.lower().rstrip(". /").endswith(".kdl")
        if is_kdl and record.memory_type == "file":
            uri, identifier = f"{record.source_uri}.bin", f"{record.identifier}.bin"
            record = replace(record, source_uri=uri, identifier=identifier)
        return super().place(record, has_attachment)


class _OwnBundle:
    """Writes the records of one bundle back to the files that they came from."""

    def __init__(self, export: Export) -> None:
        self.export = export
        self.entries: list[Entry] = []
        self.sidecar_records: dict[str, Record] = {}
        self.unlabelled: list[Record] = []  # Files that took their audience from the bundle.
        self.checksum_when_read = ""

    def write(self, records: Spool, name: str) -> None:
        export = self.export
        self.sidecar_records = {r.source_uri: r for r in records if _is_sidecar(r)}
        integrity_files = []  # The manifest and the signatures.
        for record in records:
            if record.source_uri.startswith(INTEGRITY):
                integrity_files.append(record)
            elif not _is_sidecar(record):
                self._write_file(record)
        for record in self.sidecar_records.values():
            self._put_asset(record)
        checksums = _checksums(export)
        integrity_files = [record for record in integrity_files if self._put_asset(record)]
        paths = [record.source_uri for record in integrity_files]
        added = {path: checksum_of(f"{export.path}/{path}") for path in paths}
        if manifest.bundle_checksum(checksums | added) != self.checksum_when_read:
            self._rebuild_generated(name, checksums)
            self._drop_outdated(integrity_files)

    def _write_file(self, record: Record) -> None:
        export, path = self.export, record.source_uri
        native = read_native(record, Native, "akf")
        if record.memory_type == "file":
            if not self._put_asset(record):
                return
            is_unchanged = native is not None and _asset_is_unchanged(record, native)
        else:
            data = own_page(record, partial(_relabel, native=native)) if native else None
            is_unchanged, has_expired = data is not None, is_expired(record, export.now)
            if data is None:
                data = carried_page(record, path, is_expired=has_expired)
            put(export, path, data)
            if is_page(path):
                self.entries.append(index_entry(record, path, has_expired))
        if path == BUNDLE and native:
            self.checksum_when_read = native.covers
        if not sidecar_names(path):
            return
        if not (native and is_unchanged and self._restore_sidecar(record, native)):
            self._replace_sidecar(record, native)

    def _restore_sidecar(self, record: Record, native: Native) -> bool:
        """Give the file the sidecar that it had, if it had one. False if that is not at hand."""
        path = record.source_uri
        if not native.sidecar:
            if is_summary(path) or path == layout.CONTEXT_RULE:
                self.unlabelled.append(record)
            return True
        if native.text is None or native.sidecar not in sidecar_names(path):
            separate = self.sidecar_records.get(native.sidecar)
            return bool(separate and self.export.attachment(separate))
        put(self.export, native.sidecar, native.text.encode())
        return True

    def _replace_sidecar(self, record: Record, native: Native | None) -> None:
        path = sidecar_names(record.source_uri)[0]
        if self.sidecar_records.pop(path, None):
            self.export.withhold("outdated")
        elif native and native.text is not None:
            self.export.lose("sidecar")
        put(self.export, path, sidecars.render(record))

    def _put_asset(self, record: Record) -> bool:
        return put_asset(self.export, record, _ASSET_FIELDS, shows_status=True)

    def _rebuild_generated(self, name: str, checksums: dict[str, str]) -> None:
        """For a bundle that was filtered or changed: add missing indexes, and a new manifest."""
        export = self.export
        # The pages that made an index private may be gone now, so it needs a label of its own.
        added = dict(_sidecar(record, record.source_uri) for record in self.unlabelled)
        added |= {path: text.encode() for path, text in _indexes(self.entries)}
        for path, data in (added | {BUNDLE: render_bundle(name)}).items():
            if not os.path.lexists(export.path / path):
                put(export, path, data)
                checksums[path] = checksum_of(str(export.path / path))
        (export.path / MANIFEST).unlink(missing_ok=True)
        put(export, MANIFEST, manifest.render(checksums))

    def _drop_outdated(self, integrity_files: list[Record]) -> None:
        """Withhold the old manifest and the signatures of it, unless the new one is the same."""
        checksum = checksum_of(f"{self.export.path}/{MANIFEST}")
        for record in integrity_files:
            native = read_native(record, Native, "akf")
            if not native or native.covers != checksum:
                self.export.withhold("outdated")
                if record.source_uri != MANIFEST:
                    place = self.export.path / record.source_uri
                    place.unlink()
                    if not any(place.parent.iterdir()):
                        os.removedirs(place.parent)


def _is_sidecar(record: Record) -> bool:
    return record.pack.get("kind") == "sidecar" and record.source_uri.endswith(".kdl")


def _relabel(record: Record, native: Native) -> None:
    sidecars.apply(record, native.labels)
    set_native(record, native)


def _asset_is_unchanged(record: Record, native: Native) -> bool:
    labelled = replace(record, tags=[], promotion_state="HOT")
    annotate(labelled, status="")
    sidecars.apply(labelled, native.labels)
    return sidecars.render(labelled) == sidecars.render(record)


def _checksums(export: Export) -> dict[str, str]:
    start = len(str(export.path)) + 1
    walked = os.walk(export.path)
    places = (os.path.join(folder, name) for folder, _, names in walked for name in names)
    return {place[start:].replace(os.sep, "/"): checksum_of(place) for place in places}
