"""Writing a folder that has a manifest."""

from collections.abc import Iterator
from hashlib import file_digest, sha256
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from hotmem_pack.destination import Export, LogicalId, compressed
from hotmem_pack.errors import UsageError
from hotmem_pack.record import HASH_DIM, HASH_MODEL, Record, to_json
from hotmem_pack.source import Ids

from . import rows
from .layout import ATTACHMENTS, MANIFEST, MEMORIES
from .reading import ListedFile

_BATCH = 256
Line = dict[str, Any]


class Folder:
    """The files of the output, each noted for the manifest as it is written."""

    def __init__(self, export: Export) -> None:
        self.export = export
        self.files: dict[str, ListedFile] = {}
        compress = export.settings.get("compress", "none")
        if compress not in ("gzip", "none"):
            raise UsageError(f"compress is gzip or none, not {compress!r}")
        self._suffix = ".gz" if compress == "gzip" else ""

    def write_memories(self, records: Iterator[Record]) -> "Contents":
        """Write `memories.jsonl` and the attachments of its records."""
        contents = Contents()
        self.write_payload(MEMORIES, self._memory_lines(records, contents))
        if contents.blank:
            message = f"HotMem will not load {contents.blank} that have no text"
            self.export.warn("blank-records", message)
        return contents

    def _memory_lines(self, records: Iterator[Record], contents: "Contents") -> Iterator[Line]:
        while batch := list(islice(records, _BATCH)):
            for record, written in zip(batch, contents.add(batch), strict=True):
                if record.source_checksum:
                    self.write_attachment(record)
                read_back = rows.without_duplicate_marker(rows.from_hotmem(replace(written)))
                if read_back != record:
                    for name in ("content_hash", "created_at", "promotion_state", "ttl_seconds"):
                        if getattr(record, name) != getattr(read_back, name):
                            self.export.lose(name)
                yield rows.as_fields(written)

    def write_payload(self, name: str, objects: Iterator[Line]) -> int:
        """Write a line for each object, and return their number."""
        path = self.export.path / f"{name}{self._suffix}"
        hasher, count = sha256(), 0
        with path.open("wb") as file, compressed(file, path.name) as stream:
            while lines := list(map(to_json, islice(objects, _BATCH))):
                data = b"\n".join([*lines, b""])
                stream.write(data)
                hasher.update(data)
                count += len(lines)
        listed = self.files[path.name] = ListedFile(path.stat().st_size, hasher.hexdigest())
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
            self.files[name] = ListedFile(attachment.size, attachment.checksum)

    def write_manifest(self, **keys: Any) -> None:
        text = msgspec.json.format(to_json({"files": self.files, **keys}), indent=2)
        (self.export.path / MANIFEST).write_bytes(text + b"\n")


class Contents:
    """Converts a set of records for HotMem, and sums up what a manifest says about them."""

    def __init__(self) -> None:
        self.logical_id = LogicalId()
        self._hashes = Ids()
        self.count = 0
        self.blank = 0  # Those that HotMem will not load.
        self._vector_spaces: set[tuple[str, int]] = set()

    def add(self, records: list[Record]) -> list[Record]:
        """The converted records. Each that repeats an earlier hash gets the duplicate marker."""
        is_new = self._hashes.add
        unique = (
            r if is_new(_shortened(r.content_hash)) else rows.with_duplicate_marker(r)
            for r in records
        )
        written = list(map(rows.for_hotmem, unique))
        self.count += len(records)
        self.logical_id.update([record.content_hash for record in written])
        self.blank += len(records) - sum(map(rows.hotmem_loads, records))
        self._vector_spaces.update(
            (r.embedding_model, r.embedding_dim) if r.has_foreign_vector else (HASH_MODEL, HASH_DIM)
            for r in records
        )
        return written

    def has_hash(self, content_hash: str) -> bool:
        return _shortened(content_hash) in self._hashes

    @property
    def embedding(self) -> dict[str, Any]:
        spaces = self._vector_spaces or {(HASH_MODEL, HASH_DIM)}
        model, dim = min(spaces) if len(spaces) == 1 else ("mixed", 0)
        return {"model": model, "dim": dim}


def _shortened(content_hash: str) -> str:
    """A third of a SHA-256, to save memory. 88 bits are enough to tell millions apart."""
    return content_hash[::3] if len(content_hash) == 64 else content_hash
