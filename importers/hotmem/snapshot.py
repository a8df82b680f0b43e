"""`hotmem-snapshot-v2`: like a package, with copies of the bytes that file records point to."""

from collections.abc import Iterator
from hashlib import sha256
from typing import Any

import msgspec

from hotmem_pack.destination import Export
from hotmem_pack.record import Record
from hotmem_pack.source import Source

from .layout import ATTACHMENTS, MANIFEST, SNAPSHOT_V2
from .reading import ListedFile, Manifest, Scope, damaged, memories, verified
from .writing import Folder


class _Reference(msgspec.Struct):
    memory_id: str
    attachment: str | None = None


class _Manifest(Manifest):
    memory_count: int | None = None
    overall_sha256: str | None = None
    file_backed_references: list[_Reference] | None = None
    file_references: list[_Reference] | None = None  # The older name.


def _overall_checksum(files: dict[str, ListedFile]) -> str:
    return sha256("".join(files[name].sha256 or "" for name in sorted(files)).encode()).hexdigest()


def read(source: Source) -> Iterator[Record]:
    manifest = verified(source, SNAPSHOT_V2, _Manifest)
    if manifest.overall_sha256 and manifest.overall_sha256 != _overall_checksum(manifest.files):
        raise damaged(source, MANIFEST, "its files do not have overall_sha256")
    copies = _copied_checksums(source, manifest)
    for record in memories(source, manifest, manifest.memory_count):
        if record.memory_type == "file" and (checksum := copies.get(record.id)):
            # HotMem allows a record with no checksum, but we find its bytes by one.
            record.source_checksum = record.source_checksum or checksum
            if record.source_checksum != checksum:
                message = f"the copy of {record.source_uri} is not what the record names"
                source.warn("attachment-differs", f"{message}, so only the reference is kept")
        yield record


def _copied_checksums(source: Source, manifest: _Manifest) -> dict[str, str | None]:
    """By record id, the checksum of the bytes that were copied for it."""
    copies = {}
    for reference in manifest.file_backed_references or manifest.file_references or ():
        if reference.attachment:
            name = f"{ATTACHMENTS}/{reference.attachment}"
            if name not in manifest.files:
                raise damaged(source, MANIFEST, f"it does not list {name}")
            copies[reference.memory_id] = manifest.files[name].sha256
    return copies


def write(export: Export) -> None:
    folder = Folder(export)
    references: list[dict[str, Any]] = []
    attachments: dict[str, dict[str, Any]] = {}

    def note_attachment(record: Record) -> Record:
        attachment = export.attachment(record) if record.source_checksum else None
        if record.memory_type == "file":
            references.append(_reference(record, attachment.checksum if attachment else None))
        if attachment:
            name = attachment.checksum
            entry = {"name": name, "sha256": name, "size": attachment.size}
            attachments.setdefault(name, entry | {"source_uri": record.source_uri})
        return record

    contents = folder.write_memories(map(note_attachment, export.records()))
    folder.write_manifest(
        format=SNAPSHOT_V2,
        schema_version=2,
        snapshot_id=contents.logical_id.hexdigest(),
        memory_count=contents.count,
        file_backed_count=len(references),
        inline_count=contents.count - len(references),
        overall_sha256=_overall_checksum(folder.files),
        file_backed_references=references,
        attachments=[attachments[name] for name in sorted(attachments)],
        hotmem_pack=Scope(**export.scope()),
    )


def _reference(record: Record, attachment: str | None) -> dict[str, Any]:
    return {
        "memory_id": record.id,
        "source_uri": record.source_uri,
        "byte_offset": record.byte_offset or 0,
        "byte_length": record.byte_length,
        "source_format": record.source_format,
        "source_checksum": record.source_checksum,
        "attachment": attachment,
    }
