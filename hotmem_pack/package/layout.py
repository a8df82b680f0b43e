"""The bytes of a package: frames, the manifest's type and the trailer."""

import struct
from typing import Annotated, Any, Literal

import msgspec

from ..coverage import Origin, State
from ..record import MAX_RECORD_BYTES, Audience
from ..system.signatures import END_MARK, SKIPPABLE_HEAD

FORMAT_NAME = "hotmem-pack"
MAJOR_VERSION = 1
MINOR_VERSION = 2
FRAME_BYTES = 7 << 20
MAX_FRAME_BYTES = MAX_RECORD_BYTES + 2 * FRAME_BYTES
MAX_MANIFEST_BYTES = 64 << 20
MAX_SIGNATURE_BYTES = 64 << 10
# A package unpacks to at most this many times its size, plus the allowance.
MAX_EXPANSION = 1000
EXPANSION_ALLOWANCE = 256 << 20

# The manifest frame's offset and size, and the signature frame's size.
TRAILER_FIELDS = struct.Struct("<QQQ")
TRAILER_BYTES = SKIPPABLE_HEAD.size + TRAILER_FIELDS.size + 32 + len(END_MARK)


Hex = Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$", max_length=64)]
Count = Annotated[int, msgspec.Meta(ge=0)]
FrameSize = Annotated[int, msgspec.Meta(ge=0, le=MAX_FRAME_BYTES)]
FrameKind = Literal["preamble", "records", "attachment", "changes", "padding"]


class Frame(msgspec.Struct, omit_defaults=True, gc=False):
    """`offset`, `size` and `blake3` cover the frame as stored, with its header."""

    kind: FrameKind
    offset: Count
    size: FrameSize
    blake3: Hex
    content_size: FrameSize
    attachment: Hex | None = None


class Base(msgspec.Struct, omit_defaults=True):
    """Marks a delta. `before` and `after` are the digests of the whole states."""

    before: Hex
    after: Hex
    origins: list[str]
    audience: Audience
    removals: Count
    as_of: str | None = None
    states: tuple[State, State] | None = None


class Change(msgspec.Struct, array_like=True, omit_defaults=True):
    """A line of a `changes` frame."""

    id: str
    fingerprint: Hex
    action: Literal["replace", "remove"]
    is_private: bool = False  # Whether it is removed for having turned private.


class Version(msgspec.Struct):
    """What every version of the manifest has."""

    format: str
    version: str


class Manifest(Version, omit_defaults=True):
    """What a package holds. Keys that a reader does not know are ignored."""

    records: Count
    attachments: Count
    digest: Hex
    logical_id: Hex
    counts: dict[str, dict[str, int]]
    origins: dict[str, Audience]
    audience: Audience
    unread: list[str]
    partial: bool
    embedding_models: list[str]
    frames: list[Frame]
    delta: Base | None = None
    readings: dict[str, Origin] = {}
    screened: bool = False
    selections: list[list[str]] = []
    snapshot: dict[str, Any] | None = None  # In a repository.
