"""Writing the frames of a package to a stream, front to back."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO

import msgspec
import zstandard
from blake3 import blake3

from ..errors import UsageError
from ..source import Attachment
from ..system.files import Place
from ..system.signatures import END_MARK, PREAMBLE, skippable
from ..system.threads import Worker
from .layout import (
    EXPANSION_ALLOWANCE,
    FRAME_BYTES,
    MAX_EXPANSION,
    MAX_MANIFEST_BYTES,
    TRAILER_FIELDS,
    Frame,
    FrameKind,
    Manifest,
)

# Prose repeats in long phrases. These settings give level 7's size in 60% of its time.
_COMPRESSION = zstandard.ZstdCompressionParameters(
    strategy=zstandard.STRATEGY_GREEDY,
    window_log=23,
    hash_log=20,
    chain_log=19,
    search_log=3,
    min_match=6,
    write_checksum=True,
)


def signer_for(key: Place | None) -> Callable[[bytes], bytes] | None:
    if key is None:
        return None
    from .signing import sign

    if not Path(key).expanduser().is_file():
        raise UsageError(f"the signing key {key} does not exist; name an SSH key file")
    return partial(sign, key=Path(key).expanduser())


class FrameWriter:
    """Cuts content into frames, which `worker` compresses and writes in order."""

    def __init__(self, stream: IO[bytes], worker: Worker) -> None:
        self.frames: list[Frame] = []
        self.size = 0
        self._content_size = 0
        self._stream = stream
        self._worker = worker
        self._compressor = zstandard.ZstdCompressor(compression_params=_COMPRESSION)
        self._lines: list[bytes] = []
        self._lines_size = 0
        self._lines_kind: FrameKind = "records"
        self._store("preamble", PREAMBLE, 0, None)

    def add_lines(self, kind: FrameKind, lines: list[bytes]) -> None:
        if kind != self._lines_kind:
            self.flush()
            self._lines_kind = kind
        self._lines += lines
        self._lines_size += sum(map(len, lines))
        if self._lines_size >= FRAME_BYTES:
            self.flush()

    def add_attachment(self, attachment: Attachment) -> None:
        self.flush()

        def add(chunk: bytes) -> None:
            self._worker.submit(self._compress, "attachment", chunk, attachment.checksum)

        attachment.copy_to(add)
        if not attachment.size:
            add(b"")

    def finish(self, manifest: Manifest, sign: Callable[[bytes], bytes] | None) -> None:
        self.flush()
        self._worker.wait()
        manifest.frames = self.frames
        text = msgspec.json.encode(manifest, order="sorted")
        if len(text) > MAX_MANIFEST_BYTES:
            raise UsageError("too many attachments for one package; split the source")
        manifest_frame = skippable(text)
        signature_frame = skippable(sign(text)) if sign else b""
        fields = TRAILER_FIELDS.pack(self.size, len(manifest_frame), len(signature_frame))
        checksum = blake3(manifest_frame + signature_frame + fields).digest()
        self._write(manifest_frame + signature_frame + skippable(fields + checksum + END_MARK))

    def flush(self) -> None:
        if self._lines:
            content = b"\n".join([*self._lines, b""])
            self._worker.submit(self._compress, self._lines_kind, content, None)
            self._lines, self._lines_size = [], 0

    def _compress(self, kind: FrameKind, content: bytes, attachment: str | None) -> None:
        stored = self._compressor.compress(content)
        # Only records are left for a zstd reader to see.
        stored = stored if kind == "records" else skippable(stored)
        self._store(kind, stored, len(content), attachment)
        self._content_size += len(content)
        # What shrinks further than a reader accepts, such as gigabytes of zeros, is padded.
        missing = (self._content_size - EXPANSION_ALLOWANCE) // MAX_EXPANSION + 1 - self.size
        if missing > 0:
            self._store("padding", skippable(bytes(missing)), 0, None)

    def _store(self, kind: FrameKind, stored: bytes, size: int, attachment: str | None) -> None:
        checksum = blake3(stored).hexdigest()
        self.frames.append(Frame(kind, self.size, len(stored), checksum, size, attachment))
        self._write(stored)

    def _write(self, data: bytes) -> None:
        self._stream.write(data)
        self.size += len(data)
