"""Writing entries as a package or a delta, with an index of them as one more attachment."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from hashlib import sha256
from typing import IO, Any, Self

import msgspec

from ..lifecycle import audience_of
from ..package.layout import Base, Change, Manifest
from ..package.packing import Contents
from ..package.writer import FrameWriter
from ..pipeline.forgotten import Forgotten
from ..record import to_json
from ..source import Attachment
from ..system.sets import Fingerprints, split
from ..system.spool import LineSpool
from ..system.threads import Worker, quick_switching
from .entries import REMOVED, WITHDRAWN, Entry, index_line
from .repository import Repository
from .snapshots import Header, Snapshot
from .tables import Index
from .timeline import FORGET_PREFIX

_SCOPE_KEYS = ("origins", "readings", "unread", "audience", "partial", "selections", "screened")
NO_SCOPE = {"origins": {}, "unread": [], "audience": "private", "partial": False}


def scope_in(manifest: Manifest) -> dict[str, Any]:
    return {key: getattr(manifest, key) for key in _SCOPE_KEYS}


class SnapshotWriter:
    """`add` entries, `close`, and publish `path`. With a `base`, it is a delta to that state."""

    def __init__(self, repository: Repository, base: Index | None, *, has_files: bool) -> None:
        self._repository, self._base, self._has_files = repository, base, has_files
        self._sign, self.path = repository.signer(), repository.new_file()
        self._replaced: set[bytes] = set()
        self._changed_files: set[str] = set()
        self._attached: set[str] = set()
        self._removals = 0
        self._index_hash = sha256()
        self._has_private = False

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._index = stack.enter_context(tempfile.TemporaryFile())
            # On disk until `close`, by when the reading has let go of its own.
            self._fingerprints = stack.enter_context(tempfile.TemporaryFile())
            self._changes = stack.enter_context(LineSpool())
            stream = stack.enter_context(self._repository.writing(self.path))
            stack.enter_context(quick_switching())
            self._frames = FrameWriter(stream, stack.enter_context(Worker()))
            self._contents = Contents(self._frames)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *failure: Any) -> None:
        self._cleanup.__exit__(*failure)

    def add(self, entries: list[Entry]) -> None:
        if self._base is None:
            entries = [entry for entry in entries if entry.digest != REMOVED]
        else:
            for entry in entries:
                self._note_changes(self._base, entry)
        records = [record for entry in entries for record in entry.records]
        if not (self._has_private or self._repository.storage.folder):
            self._has_private = any(audience_of(record) == "private" for record in records)
            if self._has_private:
                self._repository.refuse_private()
        self._contents.add(records, [line for entry in entries for line in entry.lines])
        self._fingerprints.write(b"".join([entry.fingerprints for entry in entries]))
        if self._has_files or any(record.source_checksum for record in records):
            self._attached.update(name for entry in entries for name in entry.attachments)
        lines = b"\n".join([*(index_line(e, has_files=self._has_files) for e in entries), b""])
        self._index.write(lines)
        self._index_hash.update(lines)

    def _note_changes(self, base: Index, entry: Entry) -> None:
        old = base.get(entry.key)
        self._changed_files.update([entry.key] * self._has_files)
        ids = {record.id for record in entry.records}
        for name, fingerprint in old.records() if old else ():
            self._replaced.add(fingerprint)
            self._removals += name not in ids
            change = Change(name, fingerprint.hex(), "replace" if name in ids else "remove")
            change.is_private = entry.digest == WITHDRAWN
            self._changes.extend([to_json(change)])

    def close(
        self,
        snapshot: Snapshot,
        header: Header,
        scope: dict[str, Any],
        origins: list[str],
        attachments: Mapping[str, Attachment],
    ) -> None:
        """`origins` are those of the whole state's records, with "" if any has none."""
        base, size = self._base, self._index.tell()
        self._index.flush()
        for line in self._changes.lines():
            self._frames.add_lines("changes", [line])
        wanted = self._attached - (base.attachments() if base and self._attached else set())
        files = {checksum: attachments[checksum] for checksum in wanted if checksum in attachments}
        checksum = self._index_hash.hexdigest()
        files[checksum] = Attachment(checksum, size, self._open_index, "the index")
        manifest = self._contents.close(
            scope, files, lambda: self._with_own(Fingerprints()).digest()
        )
        if base is not None:
            state = base.fingerprints()
            before = state.digest()
            state.discard_all(self._replaced)
            # A project that has moved leaves the same record under two keys, and one may stay.
            for row in base.rows() if header.projects else ():
                if row.key not in self._changed_files:
                    state.update(one for one in split(row.fingerprints) if one in self._replaced)
            digests = before, self._with_own(state).digest()
            manifest.delta = Base(*digests, origins, manifest.audience, self._removals)
            manifest.delta.as_of = snapshot.time
        header = msgspec.structs.replace(header, file=snapshot.file, index=checksum)
        manifest.snapshot = msgspec.to_builtins(header)
        self._frames.finish(manifest, self._sign)

    def _with_own(self, fingerprints: Fingerprints) -> Fingerprints:
        self._fingerprints.seek(0)
        while packed := self._fingerprints.read(1 << 16):
            fingerprints.update(split(packed))
        return fingerprints

    def _open_index(self) -> IO[bytes]:
        os.lseek(self._index.fileno(), 0, os.SEEK_SET)
        return open(os.dup(self._index.fileno()), "rb")


def write_forgotten(repository: Repository, folder: str, forgotten: Forgotten) -> None:
    """A package with no records. It is not encrypted, as `backup` must heed it without a key."""
    path, file = repository.new_file(), f"{folder}/{FORGET_PREFIX}{forgotten.id}.hmpack"
    with repository.writing(path, is_secret=False) as stream, Worker() as worker:
        frames = FrameWriter(stream, worker)
        manifest = Contents(frames).close(NO_SCOPE, {}, Fingerprints().digest)
        manifest.snapshot = {"file": file, "forgotten": msgspec.to_builtins(forgotten)}
        frames.finish(manifest, repository.signer())
    repository.publish(path, file)
