"""The one record type that stands between all formats: a HotMem record."""

import re
from hashlib import sha256
from math import isfinite
from types import MappingProxyType
from typing import Annotated, Any, Literal, TypedDict, cast

import msgspec
from blake3 import blake3
from msgspec.structs import replace

from .errors import InvalidRecord

HASH_MODEL = "hotmem-hash-v1"
HASH_DIM = 64
MAX_RECORD_BYTES = 64 << 20
MAX_DEPTH = 100

Audience = Literal["private", "team", "public"]
Status = Literal["active", "draft", "deprecated", "superseded", "revoked", "expired"]
Trust = Literal["unverified", "machine", "human"]
Int64 = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]


class Link(TypedDict, total=False):
    """`target` is as written; `id` is the record that it resolves to, or null."""

    target: str
    id: str | None
    rel: str
    weight: float


class PackInfo(TypedDict, total=False):
    """`metadata.pack`: what HotMem's record lacks."""

    v: Literal[1]
    format: str
    origin: str
    role: str
    title: str
    kind: str
    # Labels are open here and read through `lifecycle`, where an unclear one is the safe one.
    status: str
    trust: str
    audience: str
    stale_after: str
    expires_at: str
    links: list[Link]
    original: bool
    native: dict[str, Any]


_PLAIN = cast(PackInfo, MappingProxyType({}))
is_sha256 = re.compile(r"[0-9a-f]{64}").fullmatch


class Record(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """HotMem's 30 fields. They stand in alphabetical order, which is the order of a line."""

    byte_length: Int64 | None = None
    byte_offset: Int64 | None = None
    content_hash: str = ""
    created_at: str | None = None
    embedding: bytes | None = None
    embedding_dim: Int64 = HASH_DIM
    embedding_model: str = ""
    fact_summary: str | None = None
    fact_text: str = ""
    id: str = ""
    identifier: str = ""
    importance: float = 0.5
    memory_type: str = "fact"
    metadata: dict[str, Any] = {}
    namespace: str = ""
    parent_memory: str = ""
    promotion_candidate: Int64 = 0
    promotion_state: str = "HOT"
    provenance: dict[str, Any] | None = None
    related_memories: list[Any] = []
    schema_version: Int64 = 1
    snapshot_id: str = ""
    source: str = ""
    source_checksum: str = ""
    source_format: str = ""
    source_uri: str = ""
    tags: list[Any] = []
    tier: str = "hot"
    ttl_seconds: Int64 | None = None
    updated_at: str | None = None

    @property
    def pack(self) -> PackInfo:
        """`metadata.pack`; empty for a plain HotMem record, whose own `pack` key is left alone."""
        info: Any = self.metadata.get("pack")
        # A label of privacy counts even where whoever wrote it left the version out.
        is_ours = type(info) is dict and ("v" in info or "audience" in info)
        ours: PackInfo = info if is_ours else _PLAIN
        return ours

    @property
    def attachment(self) -> str | None:
        """The SHA-256 of the bytes that travel beside this record, if any do."""
        has_bytes = self.memory_type == "file" or self.pack.get("original")
        return self.source_checksum if has_bytes and is_sha256(self.source_checksum) else None

    @property
    def has_foreign_vector(self) -> bool:
        """Whether the vector is one that hydrating could not compute again."""
        if not self.embedding or self.embedding_model == HASH_MODEL:
            return False
        return bool(self.embedding_model) or len(self.embedding) != 4 * HASH_DIM


_BLANK = Record()
to_json = msgspec.json.Encoder(order="deterministic").encode


def content_hash(record: Record) -> str:
    """HotMem's hash of the record's content."""
    if record.memory_type == "file":
        text = (
            f"{record.identifier}:{record.source_uri}:{record.byte_offset or 0}:"
            f"{record.byte_length}:{record.source_checksum}"
        )
    else:
        text = f"{record.identifier}:{record.fact_text}"
    return sha256(text.encode()).hexdigest()


def derive_id(*parts: str) -> str:
    """A stable id from the parts that name a record, such as a namespace and a path."""
    return sha256("\0".join(parts).encode()).hexdigest()[:32]


def complete(record: Record) -> Record:
    """Check what the type cannot, and fill in a missing hash and id. Changes `record`."""
    if record.memory_type == "file":
        if not record.source_uri or record.byte_length is None:
            raise InvalidRecord("a file record needs source_uri and byte_length")
    # A blank row that a store really holds has an id and a hash, and must survive a dump.
    elif not (record.fact_text or record.fact_summary or (record.id and record.content_hash)):
        raise InvalidRecord("the record has neither fact_text nor fact_summary")
    if record.embedding and len(record.embedding) % 4:
        raise InvalidRecord("the embedding is not a whole number of float32 values")
    if not isfinite(record.importance):
        raise InvalidRecord("importance is not a finite number")
    if not record.content_hash:
        record.content_hash = content_hash(record)
    if not record.id:
        record.id = fingerprint(record).hex()[:32]
    return record


def _settled(record: Record) -> Record:
    """The record without its vector, and with one spelling for each value."""
    # msgspec leaves out a default only if it is the very same object.
    if record.tier == _BLANK.tier:
        record.tier = _BLANK.tier
    if record.memory_type == _BLANK.memory_type:
        record.memory_type = _BLANK.memory_type
    if record.promotion_state == _BLANK.promotion_state:
        record.promotion_state = _BLANK.promotion_state
    # Adding 0.0 makes an integer a float, and drops the sign of zero, as SQLite does.
    record.importance = _BLANK.importance if record.importance == 0.5 else record.importance + 0.0
    if not record.provenance:
        record.provenance = None
    if record.embedding is None and not record.embedding_model and record.embedding_dim == HASH_DIM:
        return record
    return replace(record, embedding=None, embedding_model="", embedding_dim=HASH_DIM)


def canonical(record: Record) -> bytes:
    """The record's line of JSONL, without the line end."""
    bare = _settled(record)
    return to_json(record if record.has_foreign_vector else bare)


def fingerprint(record: Record) -> bytes:
    """BLAKE3 of every field but the vector."""
    return blake3(to_json(_settled(record))).digest()


def line_and_fingerprint(record: Record) -> tuple[bytes, bytes]:
    """`canonical` and `fingerprint` together, encoding once where one is enough."""
    line = to_json(_settled(record))
    digest = blake3(line).digest()
    if record.embedding and record.has_foreign_vector:
        line = to_json(record)
    return line, digest
