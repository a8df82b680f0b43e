"""Writing a folder that has a manifest."""

from collections.abc import Iterable, Iterator
from hashlib import file_digest, sha256
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from hotmem_pack.destination import Export, LogicalId, compressed
from hotmem_pack.errors import UsageError
from hotmem_pack.record import HASH_DIM, HASH_MODEL, Record, to_json
from hotmem_pack.source import Ids

from .layout import ATTACHMENTS, MANIFEST
from .reading import Listed, Scope
from .rows import as_fields, as_twin, hotmem_loads, incoming, outgoing, without_twin_mark

_BATCH = 256


class Folder:
    """The files of the output, each noted for the manifest as it is written."""

    def __init__(self, export: Export) -> None:
        self.export = export
        self.files: dict[str, Listed] = {}
        compress = export.settings.get("compress", "none")
        if compress not in ("gzip", "none"):
            raise UsageError(f"compress is gzip or none, not {compress!r}")
        self._suffix = ".gz" if compress == "gzip" else ""

    def write_payload(self, name: str, objects: Iterator[dict[str, Any]]) -> int:
        """Write a line for each object, and return their number."""
        path = self.export.path / f"{name}{self._suffix}"
        hasher, count = sha256(), 0
        with path.open("wb") as file, compressed(file, path.name) as stream:
            while lines := list(map(to_json, islice(objects, _BATCH))):
                data = b"\n".join([*lines, b""])
                stream.write(data)
                hasher.update(data)
                count += len(lines)
        listed = self.files[path.name] = Listed(path.stat().st_size, hasher.hexdigest())
        if self._suffix:
            listed.decompressed_sha256 = listed.sha256
            with path.open("rb") as packed:
                listed.sha256 = file_digest(packed, "sha256").hexdigest()
        return count

    def write_attachment(self, record: Record) -> None:
        attachment = self.export.attachment(record)
        if attachment and (name := f"{ATTACHMENTS}/{attachment.checksum}") not in self.files:
            (self.export.path / ATTACHMENTS).mkdir(exist_ok=True)
            with (self.export.path / name).open("wb") as file:
                attachment.copy_to(file.write)
            self.files[name] = Listed(attachment.size, attachment.checksum)

    def write_manifest(self, **keys: Any) -> None:
        text = msgspec.json.format(to_json({"files": self.files, **keys}), indent=2)
        (self.export.path / MANIFEST).write_bytes(text + b"\n")

    def scope(self) -> Scope:
        return Scope(**self.export.scope())


class Contents:
    """A set of records as HotMem is given it, and what a manifest says of that."""

    def __init__(self) -> None:
        self.logical_id = LogicalId()
        self._hashes = Ids()
        self.blank = 0
        self._spaces: set[tuple[str, int]] = set()

    def add(self, records: list[Record]) -> list[Record]:
        """The outgoing records. Of those that share a hash, all but the first are marked."""
        is_new = self._hashes.add
        written = [outgoing(r if is_new(_short(r.content_hash)) else as_twin(r)) for r in records]
        self.logical_id.update([record.content_hash for record in written])
        self.blank += len(records) - sum(map(hotmem_loads, records))
        self._spaces.update(
            (r.embedding_model, r.embedding_dim) if r.has_foreign_vector else (HASH_MODEL, HASH_DIM)
            for r in records
        )
        return written

    def has_hash(self, content_hash: str) -> bool:
        return _short(content_hash) in self._hashes

    @property
    def embedding(self) -> dict[str, Any]:
        spaces = self._spaces or {(HASH_MODEL, HASH_DIM)}
        model, dim = min(spaces) if len(spaces) == 1 else ("mixed", 0)
        return {"model": model, "dim": dim}


def _short(content_hash: str) -> str:
    """88 bits of a SHA-256 tell a million apart, in a third of the memory."""
    return content_hash[::3] if len(content_hash) == 64 else content_hash


def payload(
    folder: Folder, contents: Contents, records: Iterable[Record]
) -> Iterator[dict[str, Any]]:
    """The lines of `memories.jsonl`. Attachments are written along the way."""
    export, remaining = folder.export, iter(records)
    while batch := list(islice(remaining, _BATCH)):
        for record, written in zip(batch, contents.add(batch), strict=True):
            if record.source_checksum:
                folder.write_attachment(record)
            if (read_back := without_twin_mark(incoming(replace(written)))) != record:
                for name in ("content_hash", "created_at", "promotion_state", "ttl_seconds"):
                    if getattr(record, name) != getattr(read_back, name):
                        export.lose(name)
            yield as_fields(written)
    if contents.blank:
        export.warn("blank-records", f"HotMem will not load {contents.blank} that have no text")
