"""Reading a folder that has a manifest: every listed file is verified before any is used."""

import os
from collections.abc import Iterator
from hashlib import file_digest, sha256
from typing import TypeVar

import msgspec

from hotmem_pack.coverage import Coverage, Origin
from hotmem_pack.errors import RefusedError, UsageError
from hotmem_pack.folders import File, attach
from hotmem_pack.record import Audience, Record
from hotmem_pack.report import Notice
from hotmem_pack.source import Source, decompressed_chunks, is_within, numbered_lines, parse_lines

from .layout import ATTACHMENTS, MANIFEST, MEMORIES, load_json, stated_format
from .rows import from_hotmem, without_duplicate_marker


class ListedFile(msgspec.Struct, omit_defaults=True):
    size: int
    sha256: str | None = None
    decompressed_sha256: str | None = None


class Scope(msgspec.Struct, omit_defaults=True):
    """Our own key in a manifest. It says which origins are complete, so deletions can apply."""

    origins: dict[str, Audience] = {}
    readings: dict[str, Origin] = {}
    unread: list[str] = []
    audience: Audience = "private"  # What it was filtered for.
    partial: bool = False  # Whether an invalid record, which could be any, was dropped.
    selections: list[list[str]] = []


class Manifest(msgspec.Struct):
    """The keys that all of HotMem's manifests share."""

    files: dict[str, ListedFile]
    schema_version: int | None = None
    hotmem_pack: Scope | None = None


AnyManifest = TypeVar("AnyManifest", bound=Manifest)


def verified(source: Source, format_id: str, shape: type[AnyManifest]) -> AnyManifest:
    """The manifest, after checking every file that it lists. Raises `RefusedError`."""
    if not source.path.is_dir():
        raise UsageError(f"{source.name} is not a folder; name the folder that holds {MANIFEST}")
    if not source.has(MANIFEST):
        raise RefusedError(
            f"{source.name} has no {MANIFEST}, so it cannot be verified; get a whole copy, "
            "or name a JSONL file in it to read that unverified"
        )
    stated = stated_format(source)
    if stated not in (format_id, None):
        raise RefusedError(
            f"{source.name} has the format {stated!r}, not {format_id}; "
            "leave out --from, or upgrade hotmem-pack"
        )
    manifest = load_json(source.inside(MANIFEST), shape)
    if stated is None:
        raise RefusedError(f"the manifest of {source.name} names no format; get a new copy")
    if (manifest.schema_version or 0) > int(format_id.rpartition("-v")[2]):
        raise RefusedError(
            f"{source.name} has schema_version {manifest.schema_version}, which is newer than "
            f"{format_id}; upgrade hotmem-pack"
        )
    faults = [
        Notice(name, "damaged", fault)
        for name, listed in sorted(manifest.files.items())
        if (fault := _fault(source, name, listed))
    ]
    if faults:
        raise RefusedError(f"{source.name} is damaged; get a new copy", faults)
    for name, listed in manifest.files.items():
        if listed.sha256 and name.startswith(f"{ATTACHMENTS}/"):
            attach(source, File(name, str(source.path / name)), listed.sha256, listed.size)
    if manifest.hotmem_pack:
        source.declare(Coverage.of_copy(manifest.hotmem_pack))
    return manifest


def damaged(source: Source, where: str, fault: str, code: str = "damaged") -> RefusedError:
    return RefusedError(f"{source.name} is damaged; get a new copy", [Notice(where, code, fault)])


def _fault(source: Source, name: str, listed: ListedFile) -> str | None:
    path = source.path / name
    if "\0" in name or os.path.isabs(name) or not is_within(path, source.path):
        return "the manifest lists it, but it lies outside the folder and is not read"
    if not os.path.isfile(path):
        return "the manifest lists it, but it is missing"
    if (size := path.stat().st_size) != listed.size:
        return f"it has {size} bytes, not {listed.size}"
    if not (listed.sha256 or listed.decompressed_sha256):
        return "the manifest has no checksum for it"
    with path.open("rb") as file:
        if listed.sha256 and file_digest(file, "sha256").hexdigest() != listed.sha256:
            return "it does not match its checksum"
        if listed.decompressed_sha256:
            file.seek(0)
            hasher = sha256()
            for chunk in decompressed_chunks(file, name):
                hasher.update(chunk)
            if hasher.hexdigest() != listed.decompressed_sha256:
                return "its contents do not match their checksum"
    return None


def payload_lines(
    source: Source, manifest: Manifest, name: str, expected: int | None
) -> Iterator[bytes]:
    """The lines of `name`, or of its gzip form. A file that is not listed is never read."""
    source.file = name if name in manifest.files else f"{name}.gz"
    if source.file not in manifest.files:
        raise damaged(source, MANIFEST, f"it does not list {name}")
    count, invalid = 0, source.invalid
    for line in numbered_lines(source, source.path / source.file):
        count += 1 + source.invalid - invalid  # A line over the limit is rejected, not yielded.
        yield line
        invalid = source.invalid
    count += source.invalid - invalid
    if expected is not None and count != expected:
        message = f"it has {count} lines, but the manifest says {expected}"
        raise damaged(source, source.file, message)


def memories(source: Source, manifest: Manifest, expected: int | None) -> Iterator[Record]:
    records = parse_lines(source, payload_lines(source, manifest, MEMORIES, expected))
    return map(without_duplicate_marker, map(from_hotmem, records))
