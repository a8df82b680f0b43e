"""Records as a bundle: the files that they came from, or pages with sidecars and a manifest."""

import os
from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from hotmem_pack.destination import Export, Spool
from hotmem_pack.lifecycle import annotate, is_expired
from hotmem_pack.record import Record

from ..markdown.writing.carrying import carried_page
from ..markdown.writing.folder import ASSET_FIELDS, Style, index_entry, own_page, put, write_carried
from ..markdown.writing.indexes import Entry, index_per_folder
from ..markdown.writing.placing import Contents, Place, Placer
from . import manifest, sidecars
from .integrity import digest_of
from .layout import (
    BUNDLE,
    CHANGELOG,
    CONTEXT_RULE,
    HISTORY,
    INDEX,
    INTEGRITY,
    MANIFEST,
    is_page,
    is_summary,
    sidecar_names,
)
from .native import Kept, keep, kept_by, render_bundle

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
    put(export, MANIFEST, manifest.render(_digests(export)))
    export.note_written(ids)


def _sidecar(record: Record, page: str) -> tuple[str, bytes]:
    return sidecar_names(page)[0], sidecars.render(record)


class _Placer(Placer):
    """Keeps records from elsewhere out of the places that mean something in a bundle."""

    def __init__(self, contents: Contents) -> None:
        taken = (CONTEXT_RULE.lower(), "_bundle.md", HISTORY[:-1], INTEGRITY[:-1])
        super().__init__(contents, (INDEX, CHANGELOG), taken)

    def place(self, record: Record, has_attachment: bool) -> Place:
        is_kdl = record.source_uri.lower().rstrip(". /").endswith(".kdl")
        if is_kdl and record.memory_type == "file":
            uri, identifier = f"{record.source_uri}.bin", f"{record.identifier}.bin"
            record = replace(record, source_uri=uri, identifier=identifier)
        return super().place(record, has_attachment)


class _OwnBundle:
    def __init__(self, export: Export) -> None:
        self.export = export
        self.entries: list[Entry] = []
        self.seals: list[Record] = []  # The manifest and the signatures.
        self.sidecar_records: dict[str, Record] = {}
        self.unlabelled: list[Record] = []  # Files that took their audience from the bundle.
        self.was = ""  # The digest of the bundle when it was read.

    def write(self, records: Spool, name: str) -> None:
        export = self.export
        for record in records:
            if _is_sidecar(record):
                self.sidecar_records[record.source_uri] = record
        for record in records:
            if record.source_uri.startswith(INTEGRITY):
                self.seals.append(record)
            elif not _is_sidecar(record):
                self._write_file(record)
        for record in self.sidecar_records.values():
            self._write_asset(record)
        digests = _digests(export)
        self.seals = [seal for seal in self.seals if self._write_asset(seal)]
        sealed = {
            seal.source_uri: digest_of(str(export.path / seal.source_uri)) for seal in self.seals
        }
        if manifest.tree_digest(digests | sealed) != self.was:
            self._renew(name, digests)

    def _write_file(self, record: Record) -> None:
        export, path, kept = self.export, record.source_uri, kept_by(record)
        if record.memory_type == "file":
            if not self._write_asset(record):
                return
            is_unchanged = kept is not None and _asset_is_unchanged(record, kept)
        else:
            data = own_page(record, partial(_relabel, kept=kept)) if kept else None
            is_unchanged, has_expired = data is not None, is_expired(record, export.now)
            if data is None:
                data = carried_page(record, path, is_expired=has_expired)
            put(export, path, data)
            if is_page(path):
                self.entries.append(index_entry(record, path, has_expired))
        if path == BUNDLE and kept:
            self.was = kept.covers
        if sidecar_names(path) and not (
            kept and is_unchanged and self._restore_sidecar(record, kept)
        ):
            self._replace_sidecar(record, kept)

    def _restore_sidecar(self, record: Record, kept: Kept) -> bool:
        """Whether the file is labelled as it was."""
        path = record.source_uri
        if not kept.sidecar:
            if is_summary(path) or path == CONTEXT_RULE:
                self.unlabelled.append(record)
            return True
        if kept.text is None or kept.sidecar not in sidecar_names(path):
            return self._has_bytes(kept.sidecar)
        put(self.export, kept.sidecar, kept.text.encode())
        return True

    def _replace_sidecar(self, record: Record, kept: Kept | None) -> None:
        path = sidecar_names(record.source_uri)[0]
        if self.sidecar_records.pop(path, None):
            self.export.withhold("outdated")
        elif kept and kept.text is not None:
            self.export.lose("sidecar")
        put(self.export, path, sidecars.render(record))

    def _has_bytes(self, sidecar: str) -> bool:
        record = self.sidecar_records.get(sidecar)
        return bool(record and self.export.attachment(record))

    def _write_asset(self, record: Record) -> bool:
        if attachment := self.export.attachment(record):
            self.export.lose_all_but(record, _ASSET_FIELDS)
            put(self.export, record.source_uri, attachment)
        else:
            self.export.withhold("bytes-missing")
            message = "the source has only a reference to it; export from a package or a mount"
            self.export.warn("missing-file", message, record.source_uri)
        return attachment is not None

    def _renew(self, name: str, digests: dict[str, str]) -> None:
        """Make a whole bundle of one that was filtered or changed."""
        export = self.export
        # The pages that made an index private may be gone now, so it needs a label of its own.
        added = dict(_sidecar(record, record.source_uri) for record in self.unlabelled)
        added |= {path: text.encode() for path, text in _indexes(self.entries)}
        for path, data in (added | {BUNDLE: render_bundle(name)}).items():
            if not os.path.lexists(export.path / path):
                put(export, path, data)
                digests[path] = digest_of(str(export.path / path))
        place = export.path / MANIFEST
        place.unlink(missing_ok=True)
        put(export, MANIFEST, manifest.render(digests))
        self._drop_outdated(self.seals, digest_of(str(place)))

    def _drop_outdated(self, seals: Iterable[Record], digest: str) -> None:
        for seal in seals:
            kept = kept_by(seal)
            if not kept or kept.covers != digest:
                self.export.withhold("outdated")
                if seal.source_uri != MANIFEST:
                    place = self.export.path / seal.source_uri
                    place.unlink()
                    if not any(place.parent.iterdir()):
                        os.removedirs(place.parent)


def _is_sidecar(record: Record) -> bool:
    return record.pack.get("kind") == "sidecar" and record.source_uri.endswith(".kdl")


def _relabel(record: Record, kept: Kept) -> None:
    sidecars.apply(record, kept.labels)
    keep(record, kept)


def _asset_is_unchanged(record: Record, kept: Kept) -> bool:
    labelled = replace(record, tags=[], promotion_state="HOT")
    annotate(labelled, status="")
    sidecars.apply(labelled, kept.labels)
    return sidecars.render(labelled) == sidecars.render(record)


def _digests(export: Export) -> dict[str, str]:
    start = len(str(export.path)) + 1
    walked = os.walk(export.path)
    places = (os.path.join(folder, name) for folder, _, names in walked for name in names)
    return {place[start:].replace(os.sep, "/"): digest_of(place) for place in places}
