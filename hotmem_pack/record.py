"""The one record type that stands between all formats, and each way that HotMem spells it."""

import re
from collections.abc import Mapping, Sequence
from hashlib import sha256
from math import isfinite
from types import MappingProxyType
from typing import Annotated, Any, Literal, TypedDict, TypeVar, cast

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
# From the narrowest to the widest.
AUDIENCES: tuple[Audience, ...] = ("private", "team", "public")
AUDIENCE_KEYS = frozenset(
    spelling
    for key in ("audience", "visibility", "private")
    for spelling in (key, key.title(), key.upper())
)
# For `select=`: terms as on the command line, or values by key. A key that ends in "!" leaves out.
Select = str | Sequence[str] | Mapping[str, object] | None
Shape = TypeVar("Shape")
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
    # Of a message: its conversation, its place there, counted from 1, and who wrote it.
    thread: str
    position: int
    speaker: str
    # Labels are open here and read through `lifecycle`, where an unclear one is the safe one.
    status: str
    trust: str
    audience: str
    stale_after: str
    expires_at: str
    links: list[Link]
    original: bool
    native: dict[str, Any]


_NO_INFO = cast(PackInfo, MappingProxyType({}))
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

    def to_dict(self) -> dict[str, Any]:
        """The record's line of JSONL as plain JSON values. A field with its default is left out."""
        fields: dict[str, Any] = _decode_any(canonical(self))
        return fields

    @property
    def pack(self) -> PackInfo:
        """`metadata.pack`; empty for a plain HotMem record, whose own `pack` key is left alone."""
        info: Any = self.metadata.get("pack")
        # A label of privacy counts even where whoever wrote it left the version out.
        is_ours = type(info) is dict and ("v" in info or "audience" in info)
        ours: PackInfo = info if is_ours else _NO_INFO
        return ours

    @property
    def head(self) -> str:
        """What stands before the text in the record's file, such as a page's frontmatter."""
        head = self.pack.get("native", {}).get("head")
        return head if type(head) is str else ""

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


_DEFAULTS = Record()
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
        record.id = fingerprint_of(record).hex()[:32]
    return record


def _normalised(record: Record) -> Record:
    """The record without its vector, and with one spelling for each value."""
    # msgspec leaves out a default only if it is the very same object.
    if record.tier == _DEFAULTS.tier:
        record.tier = _DEFAULTS.tier
    if record.memory_type == _DEFAULTS.memory_type:
        record.memory_type = _DEFAULTS.memory_type
    if record.promotion_state == _DEFAULTS.promotion_state:
        record.promotion_state = _DEFAULTS.promotion_state
    # Adding 0.0 makes an integer a float, and drops the sign of zero, as SQLite does.
    record.importance = (
        _DEFAULTS.importance if record.importance == 0.5 else record.importance + 0.0
    )
    if not record.provenance:
        record.provenance = None
    if record.embedding is None and not record.embedding_model and record.embedding_dim == HASH_DIM:
        return record
    return replace(record, embedding=None, embedding_model="", embedding_dim=HASH_DIM)


def canonical(record: Record) -> bytes:
    """The record's line of JSONL, without the line end."""
    bare = _normalised(record)
    return to_json(record if record.has_foreign_vector else bare)


def fingerprint_of(record: Record) -> bytes:
    """BLAKE3 of every field but the vector."""
    return blake3(to_json(_normalised(record))).digest()


def line_and_fingerprint(record: Record) -> tuple[bytes, bytes]:
    """`canonical` and `fingerprint` together, encoding once where one is enough."""
    line = to_json(_normalised(record))
    digest = blake3(line).digest()
    if record.embedding and record.has_foreign_vector:
        line = to_json(record)
    return line, digest


_FIELDS = frozenset(Record.__struct_fields__)
_ALIASES = {
    "embedding_b64": "embedding",
    "metadata_json": "metadata",
    "provenance_json": "provenance",
}
_decode_record = msgspec.json.Decoder(Record).decode
_decode_any = msgspec.json.Decoder().decode


def parse_line(line: bytes) -> Record:
    """One line of JSONL as a complete record. Raises `InvalidRecord`."""
    try:
        try:
            record = _decode_record(line)
        except msgspec.ValidationError:
            return _respelled(_with_every_label(_decode_any(line), line))
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidRecord(f"not valid JSON: {error}") from error
    except RecursionError as error:
        raise InvalidRecord(f"nested more than {MAX_DEPTH} levels deep") from error
    return checked(record)


def _with_every_label(given: Any, line: bytes) -> Any:
    """Of a label that a line repeats, the decoder has kept only the last."""
    keys = AUDIENCE_KEYS.intersection(given) if type(given) is dict else ()
    for key in [key for key in keys if line.count(b'"%b"' % key.encode()) > 1]:
        import json

        values = [value for name, value in json.loads(line, object_pairs_hook=list) if name == key]
        given[key] = values if len(values) > 1 else given[key]
    return given


def from_mapping(given: Any) -> Record:
    """A decoded JSON object, or a database row by column name, as a complete record."""
    if type(given) is not dict or not _FIELDS.issuperset(given):
        return _respelled(given)
    try:
        record = msgspec.convert(given, Record)
    except msgspec.ValidationError:
        return _respelled(given)
    return checked(record)


def _respelled(given: Any) -> Record:
    """The slower way, for a record that is not in the canonical spelling."""
    if not isinstance(given, dict):
        raise InvalidRecord("a record must be a JSON object")
    fields = {key: value for key, value in given.items() if value is not None}
    for alias, name in _ALIASES.items():
        value = fields.pop(alias, None)
        if value is not None and name not in given:
            fields[name] = value if name == "embedding" else stored_json(value)
    for name in ("metadata", "provenance"):
        if not isinstance(fields.get(name), dict):
            fields[name] = as_object(fields.get(name))
    for name in ("tags", "related_memories"):
        if isinstance(fields.get(name), str):
            fields[name] = stored_json(fields[name]) or []
    if type(fields.get("id")) is int:
        fields["id"] = str(fields["id"])
    if isinstance(fields.get("promotion_candidate"), bool):
        fields["promotion_candidate"] = int(fields["promotion_candidate"])
    if not _FIELDS.issuperset(fields):
        _keep_unknown(fields)
    try:
        return checked(msgspec.convert(fields, Record, strict=False))
    except msgspec.ValidationError as error:
        raise InvalidRecord(f"does not fit the record schema: {error}", fields) from error


def stored_json(value: Any) -> Any:
    """The value in a column of JSON text. Text that is not JSON stays text."""
    if not isinstance(value, str):
        return value
    try:
        return _decode_any(value) if value else None
    except (msgspec.DecodeError, RecursionError):
        return value


def as_object(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    return {} if value is None else {"value": value}


def _keep_unknown(fields: dict[str, Any]) -> None:
    """Move unknown keys to where HotMem keeps them."""
    unknown = {key: fields.pop(key) for key in fields.keys() - _FIELDS}
    metadata = fields["metadata"]
    earlier = as_object(metadata.get("_interchange_unknown"))
    fields["metadata"] = {**metadata, "_interchange_unknown": {**earlier, **unknown}}


def checked(record: Record) -> Record:
    """Complete a record that came from outside, whose `metadata.pack` may be anything."""
    if "pack" in record.metadata and record.pack:
        try:
            msgspec.convert(record.pack, PackInfo)
        except msgspec.ValidationError as error:
            message = f"metadata.pack does not fit version 1: {error}"
            raise InvalidRecord(message, {"metadata": record.metadata}) from error
    return complete(record)


def read_native(record: Record, shape: type[Shape], key: str | None = None) -> Shape | None:
    """What a format keeps in `metadata.pack.native`, or under `key` there, if it fits `shape`."""
    native = record.pack.get("native", {})
    try:
        return msgspec.convert(native.get(key) if key else native, shape)
    except msgspec.ValidationError:
        return None
