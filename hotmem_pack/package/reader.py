"""Reading a package. Nothing is given out that has not matched its checksum."""

import io
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import IO, Any

import msgspec
import zstandard
from blake3 import blake3

from ..coverage import Coverage, Delta
from ..errors import RefusedError, UsageError
from ..pipeline.opened import OpenedSource
from ..record import Record, stored_json
from ..report import PackageReport, Signature
from ..source import Attachment, parse_lines
from ..system.files import Place
from ..system.schemas import schema_faults
from ..system.signatures import AGE_MAGICS, END_MARK, SKIPPABLE_HEAD, skippable
from .layout import (
    EXPANSION_ALLOWANCE,
    FORMAT_NAME,
    MAJOR_VERSION,
    MAX_EXPANSION,
    MAX_MANIFEST_BYTES,
    MAX_SIGNATURE_BYTES,
    TRAILER_BYTES,
    TRAILER_FIELDS,
    Change,
    Frame,
    Manifest,
    Version,
)


class Package:
    """An open package whose manifest is whole. Frames are checked as they are read."""

    def __init__(self, file: IO[bytes], name: str, encrypted: bool) -> None:
        self.name = name
        self.encrypted = encrypted
        self.signature: Signature | None = None
        self._file = file
        self.size = file.seek(0, os.SEEK_END)
        frames_end, self.manifest_text, self.signature_text = self._read_end()
        self.manifest = self._parse_manifest(frames_end)

    def damaged(self, reason: str) -> RefusedError:
        return RefusedError(f"{self.name} is damaged: {reason}; get a new copy")

    def describe(self, report: PackageReport) -> None:
        manifest, delta = self.manifest, self.manifest.delta
        report.records, report.attachments = manifest.records, manifest.attachments
        report.digest = delta.after if delta else manifest.digest
        report.removals = delta.removals if delta else None
        report.size, report.encrypted, report.signature = self.size, self.encrypted, self.signature

    def check_signature(self, signers: bytes | None) -> None:
        from .signing import check_signature

        signed = self.manifest_text, self.signature_text
        self.signature = check_signature(self.name, *signed, signers)

    def schema_faults(self) -> list[str]:
        return schema_faults("manifest", stored_json(self.manifest_text.decode(errors="replace")))

    def damaged_frames(self) -> list[Frame]:
        return [frame for frame in self.manifest.frames if self._stored(frame) is None]

    def check_frames(self) -> None:
        if damaged := self.damaged_frames():
            raise self.damaged(describe_damage(damaged[0]))

    def content(self, frame: Frame) -> bytes:
        stored = self._stored(frame)
        if stored is None:
            raise self.damaged(describe_damage(frame))
        compressed = stored if frame.kind == "records" else stored[SKIPPABLE_HEAD.size :]
        try:
            if zstandard.frame_content_size(compressed) == frame.content_size:
                return zstandard.ZstdDecompressor().decompress(compressed, allow_extra_data=False)
        except zstandard.ZstdError:
            pass
        raise self.damaged(f"the frame at byte {frame.offset} is not what the manifest says")

    def lines(self, frame: Frame) -> list[bytes]:
        *lines, rest = self.content(frame).split(b"\n")
        if rest:
            raise self.damaged(f"the frame at byte {frame.offset} ends inside a line")
        return lines

    def frames_of(self, kind: str) -> list[Frame]:
        return [frame for frame in self.manifest.frames if frame.kind == kind]

    def attachments(self) -> dict[str, Attachment]:
        parts = defaultdict(list)
        for frame in self.frames_of("attachment"):
            parts[frame.attachment or ""].append(frame)
        return {
            checksum: Attachment(
                checksum,
                sum(frame.content_size for frame in frames),
                partial(self._open_frames, frames),
                f"attachment {checksum} of {self.name}",
            )
            for checksum, frames in parts.items()
        }

    def delta(self) -> Delta | None:
        if (base := self.manifest.delta) is None:
            return None
        delta = Delta({}, [], base.before, base.after, base.origins, base.audience)
        delta.as_of, delta.states = base.as_of, base.states
        decode = msgspec.json.Decoder(Change).decode
        try:
            for frame in self.frames_of("changes"):
                for change in map(decode, self.lines(frame)):
                    delta.expected[change.id] = bytes.fromhex(change.fingerprint)
                    if change.action == "remove":
                        delta.removals.append(change.id)
                        delta.withdrawals.update([change.id] * change.is_private)
        except (ValueError, msgspec.DecodeError) as error:
            raise self.damaged(f"its list of changes cannot be read ({error})") from error
        return delta

    def _open_frames(self, frames: list[Frame]) -> IO[bytes]:
        return io.BufferedReader(_Joined(map(self.content, frames)))

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)

    def _stored(self, frame: Frame) -> bytes | None:
        stored = self._read(frame.offset, frame.size)
        return stored if blake3(stored).hexdigest() == frame.blake3 else None

    def _read_end(self) -> tuple[int, bytes, bytes]:
        """Where the listed frames end, the manifest, and the signature if there is one."""
        trailer = self._read(max(0, self.size - TRAILER_BYTES), TRAILER_BYTES)
        payload = trailer[SKIPPABLE_HEAD.size :]
        is_whole = len(trailer) == TRAILER_BYTES and trailer == skippable(payload)
        if not is_whole or not trailer.endswith(END_MARK):
            raise self.damaged("it does not end as a package does, so it was cut short or added to")
        fields, checksum = payload[: TRAILER_FIELDS.size], payload[TRAILER_FIELDS.size :][:32]
        offset, manifest_size, signature_size = TRAILER_FIELDS.unpack(fields)
        if (
            offset + manifest_size + signature_size + TRAILER_BYTES != self.size
            or manifest_size > MAX_MANIFEST_BYTES + SKIPPABLE_HEAD.size
            or signature_size > MAX_SIGNATURE_BYTES
        ):
            raise self.damaged("its trailer does not fit its size")
        end = self._read(offset, manifest_size + signature_size)
        manifest = end[SKIPPABLE_HEAD.size : manifest_size]
        signature = end[manifest_size + SKIPPABLE_HEAD.size :]
        framed = skippable(manifest) + (skippable(signature) if signature else b"")
        if end != framed or blake3(end + fields).digest() != checksum:
            raise self.damaged("its manifest does not match its checksum")
        return offset, manifest, signature

    def _parse_manifest(self, frames_end: int) -> Manifest:
        try:
            stated = msgspec.json.decode(self.manifest_text, type=Version)
            major = stated.version.partition(".")[0]
            if stated.format != FORMAT_NAME or major != str(MAJOR_VERSION):
                raise RefusedError(
                    f"{self.name} is {stated.format} version {stated.version}, and this release "
                    f"reads {FORMAT_NAME} version {MAJOR_VERSION}; upgrade hotmem-pack"
                )
            manifest = msgspec.json.decode(self.manifest_text, type=Manifest)
        except msgspec.ValidationError as error:
            faults = "; ".join(self.schema_faults()) or error
            raise self.damaged(f"its manifest cannot be read ({faults})") from error
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            raise self.damaged(f"its manifest cannot be read ({error})") from error
        ends = [0, *(frame.offset + frame.size for frame in manifest.frames)]
        if ends != [*(frame.offset for frame in manifest.frames), frames_end]:
            raise self.damaged("its manifest does not account for every byte")
        content_size = sum(frame.content_size for frame in manifest.frames)
        if content_size > EXPANSION_ALLOWANCE + MAX_EXPANSION * self.size:
            raise RefusedError(f"{self.name} expands to over {MAX_EXPANSION} times its size")
        return manifest


class _Joined(io.RawIOBase):
    """Chunks as one stream."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def describe_damage(frame: Frame) -> str:
    return f"the {frame.kind} frame at byte {frame.offset} does not match its checksum"


def open_package(source: OpenedSource, *, manifest_only: bool = False) -> Package:
    """Fetch and decrypt as needed, and check the signature against the trusted signers, if any."""
    file: IO[bytes]
    if source.url:
        from ..system.remote import fetching

        file = source.cleanup.enter_context(fetching(source.url, whole=not manifest_only))
    elif source.path.is_dir():
        raise UsageError(f"{source.name} is a folder, not a package")
    else:
        file = source.cleanup.enter_context(source.path.open("rb"))
    package = decrypted(file, source.name, source.options.get("identity", ()), source.cleanup)
    if package.signature_text or source.signers is not None:
        package.check_signature(source.signers)
        source.signature = package.signature
    return package


def decrypted(
    file: IO[bytes], name: str, identities: Sequence[Place], cleanup: ExitStack
) -> Package:
    """The package in a file that may be encrypted."""
    if is_encrypted := file.read(64).startswith(AGE_MAGICS):
        from .encryption import decrypting

        file = cleanup.enter_context(decrypting(file, name, identities))
    return Package(file, name, is_encrypted)


def read(source: OpenedSource) -> Iterator[Record]:
    package = open_package(source)
    package.check_frames()
    return records_of(source, package)


def records_of(source: OpenedSource, package: Package) -> Iterator[Record]:
    manifest = package.manifest
    source.claimed_digest, source.delta = manifest.digest, package.delta()
    source.declare(Coverage.of_copy(manifest))
    source.is_screened = manifest.screened
    source.attachments, source.total = package.attachments(), manifest.records
    if not manifest.embedding_models:
        source.lines = map(package.lines, package.frames_of("records"))
    return parse_lines(source, _numbered_lines(source, package))


def _numbered_lines(source: OpenedSource, package: Package) -> Iterator[bytes]:
    for frame in package.frames_of("records"):
        for line in package.lines(frame):
            source.line = source.done = source.line + 1
            yield line
    source.line = 0
