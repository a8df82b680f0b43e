"""The memories of a vector store, or of a saved list, as records."""

import struct
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from hotmem_pack.errors import InvalidRecord
from hotmem_pack.lifecycle import annotate
from hotmem_pack.record import Record, stored_json
from hotmem_pack.source import Source

from . import NAME, pickles
from .history import Stored
from .payloads import EXPIRY, carried_in, from_javascript, restored, text_hash, to_record

# No store says which model made its vectors, so they are labelled by where they were found.
QDRANT_VECTORS = "mem0-qdrant"
JAVASCRIPT_VECTORS = "mem0-js"


class Memories:
    """Makes records of memories, and lists every memory in `stored`, readable or not."""

    def __init__(self, source: Source, origin: str, deleted: set[str]) -> None:
        self.source = source
        self.origin = origin
        self.deleted = deleted
        self.namespace = source.options.get("namespace") or NAME
        self.stored: dict[str, Stored] = {}
        self.restored_ids: set[str] = set()

    def of_qdrant(self, path: Path) -> Iterator[Record]:
        for key, point in self._rows(path, "points", "CAST(id AS BLOB), CAST(point AS BLOB)"):
            try:
                name, payload, vector = pickles.load_point(point)
                record = self.record(name, payload)
                yield _with_vector(record, _packed(vector), QDRANT_VECTORS)
            except InvalidRecord as error:
                self.reject(_point_id(key), error)

    def of_javascript(self, path: Path) -> Iterator[Record]:
        columns = "id, CAST(vector AS BLOB), CAST(payload AS TEXT)"
        for name, vector, text in self._rows(path, "vectors", columns):
            payload = stored_json(text)
            try:
                if vector and len(vector) % 4:
                    raise InvalidRecord("the vector is not a whole number of float32 values")
                record = self.record(name, type(payload) is dict and from_javascript(payload))
                yield _with_vector(record, vector, JAVASCRIPT_VECTORS)
            except InvalidRecord as error:
                self.reject(name, error)

    def record(self, name: Any, payload: Any) -> Record:
        """Raises `InvalidRecord`."""
        if type(name) not in (str, int) or name == "" or type(payload) is not dict:
            raise InvalidRecord("a memory needs an id, and an object with its text")
        name = str(name)
        record = to_record(name, payload, self.origin, self.namespace)
        if EXPIRY in record.pack.get("native", ()):
            self.source.warn("bad-expiry", f"{EXPIRY} is not a date, so it is ignored, as by Mem0")
        is_checked = self.source.is_checked and payload.get("hash")
        if is_checked and payload["hash"] != text_hash(record.fact_text):
            self.source.lint("bad-hash", f"the hash of memory {name} is not that of its text")
        if carried := carried_in(payload):
            original = restored(carried, payload)
            # A record that was exported for several users comes back as itself only once.
            if original.id not in self.restored_ids:
                self.restored_ids.add(original.id)
                record = original
        record_id = None if record.id == name else record.id
        self.stored[name] = Stored(record.namespace, record.identifier, record_id)
        # The store may be an older copy than the history.
        return annotate(record, status="revoked") if name in self.deleted else record

    def reject(self, name: Any, error: InvalidRecord) -> None:
        self.source.reject("invalid-record", str(error), id=name if type(name) is str else None)
        if type(name) is str:
            self.stored[name] = Stored(self.namespace, NAME)

    def _rows(self, path: Path, table: str, columns: str) -> Iterator[list[Any]]:
        source = self.source
        connection = source.open_store(path)
        (total,) = connection.execute(f"SELECT count(*) FROM {table}").fetchone()
        rows = connection.execute(f"SELECT rowid, {columns} FROM {table} ORDER BY rowid")
        for done, (source.line, *row) in enumerate(rows):
            source.progress(done, total)
            yield row


def _point_id(key: bytes) -> Any:
    with suppress(TypeError, ValueError):
        return pickles.load(b64decode(key))


def _packed(vector: Any) -> bytes | None:
    try:
        return struct.pack(f"<{len(vector)}f", *vector) if vector else None
    except (struct.error, TypeError, OverflowError) as error:
        raise InvalidRecord(f"the vector is not a list of float32 values: {error}") from error


def _with_vector(record: Record, vector: bytes | None, label: str) -> Record:
    if vector:
        record.embedding, record.embedding_model = vector, label
        record.embedding_dim = len(vector) // 4
    return record
