"""A local folder or store as entries."""

import os
from collections.abc import Container, Iterable, Iterator
from contextlib import ExitStack, suppress
from hashlib import sha256
from itertools import groupby
from pathlib import Path
from typing import Any, Self

from blake3 import blake3

from ..errors import EmptySource
from ..folders import File, file_checksum, file_id, is_private_key, matcher
from ..layout import Layout
from ..package.packing import scope_of
from ..pipeline.batches import BATCH_RECORDS, Batch
from ..pipeline.intake import Intake
from ..pipeline.written import WRITTEN_LIST
from ..record import Record
from ..report import Report
from ..source import Attachment, ReadOptions
from ..system.files import Place, is_url
from ..system.sets import Ids
from .entries import MAX_INLINE_BYTES, Entry
from .tables import Row
from .writing import NO_SCOPE


class Reading:
    """One pass, in a `with` block. Entries whose fingerprints are `held` may be passed over."""

    def __init__(
        self,
        place: Place,
        options: ReadOptions,
        layout: Layout | None,
        held: Container[bytes] = (),
        destination: Path | None = None,
    ) -> None:
        self.report, self._layout = Report(), layout
        self._cleanup = ExitStack()
        self.intake: Intake | None = None
        self._verbatim: dict[str, Attachment] = {}
        self.read_records = 0
        with suppress(EmptySource):
            if is_url(place) or os.path.lexists(place):
                # It names the folder, and is not given to a record that a page carries.
                name = options.get("namespace") if layout else None
                own: ReadOptions = {**options, "namespace": None} if name else options
                intake = Intake(place, own, self.report, destination=destination)
                self.intake = self._cleanup.enter_context(intake)
                if name:
                    intake.sources[0].rename(name)
                intake.keeps_places = layout is not None
                intake.refresh(held)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        self._cleanup.__exit__(*failure)
        self.free_memory()

    def free_memory(self) -> None:
        """Once nothing more is asked about single entries."""
        if self.intake:
            self.intake.forget_records()

    @property
    def count(self) -> int:
        """Of records, with those that were passed over."""
        return self.intake.count if self.intake else 0

    @property
    def is_empty(self) -> bool:
        return not (self.count or self.report.withheld or self.report.invalid)

    @property
    def attachments(self) -> dict[str, Attachment]:
        return (self.intake.attachments if self.intake else {}) | self._verbatim

    def description(self) -> tuple[dict[str, Any], list[str]]:
        """The manifest's scope, and the origins of the records."""
        if self.intake is None:
            return NO_SCOPE, []
        return scope_of(self.intake), sorted(self.intake.origins_met)

    def has(self, row: Row) -> bool:
        """Whether the row's record was read or passed over."""
        own = None if row.is_verbatim else row.local_fingerprints
        return bool(self.intake and own and len(own) == 32 and own in self.intake.fingerprints)

    def has_turned_private(self, row: Row) -> bool:
        ids = self.intake.withheld.private_ids if self.intake else ()
        return bool(ids) and any(name in ids for name, _ in row.records())

    def may_hide(self, row: Row) -> bool:
        """Whether an entry that was not read may be there all the same."""
        if self.intake is None:
            return False
        coverage, screened = self.intake.sources[0].coverage, self.intake.withheld.screened_ids
        ids = [name for name, _ in row.records()]
        return coverage.partial or any(coverage.is_unread(one) or one in screened for one in ids)

    def batches(self) -> Iterator[list[Entry]]:
        if self._layout:
            entries, size = [], 0
            for entry in self._files(self._layout):
                entries.append(entry)
                size += sum(map(len, entry.lines)) + len(str(entry.verbatim))
                if len(entries) == BATCH_RECORDS or size > 2 * MAX_INLINE_BYTES:
                    yield entries
                    entries, size = [], 0
            yield entries
            return
        for batch in self._batches():
            # A fingerprint is the hash of the line, unless that has a vector.
            yield [
                Entry(
                    r.id, blake3(line).digest() if r.embedding else own, "", [r], [line], False, own
                )
                for r, line, own in zip(batch.records, batch.lines, batch.fingerprints, strict=True)
            ]

    def _batches(self) -> Iterator[Batch]:
        with suppress(EmptySource):
            for batch in self.intake.batches() if self.intake else ():
                self.read_records += len(batch.records)
                yield batch

    def _files(self, layout: Layout) -> Iterator[Entry]:
        if (intake := self.intake) is None:
            return
        source, done = intake.sources[0], Ids()
        files: dict[str, File] = {}
        passed_over = source.memo.passed if source.memo else {}
        rows = (
            row
            for batch in self._batches()
            for row in zip(
                batch.file_lines, batch.records, batch.lines, batch.fingerprints, strict=True
            )
        )
        for path, group in groupby(rows, key=lambda row: row[0][0]):
            files = files or {file.path: file for file in source.walked or ()}
            _, records, lines, fingerprints = zip(*group, strict=True)
            entry = Entry(layout.key_of(path), b"", "", list(records), list(lines))
            entry.known_fingerprints = b"".join(fingerprints)
            done.add(path)
            if _gives_file(layout, entry.records, files[path]):
                entry.digest = bytes.fromhex(records[0].source_checksum)
                yield entry
            elif self._take_verbatim(entry, files[path]):
                yield entry
        rest = (f for f in source.walked or () if f.path not in passed_over and f.path not in done)
        for file in self._without_records(intake, rest):
            if self._take_verbatim(entry := Entry(layout.key_of(file.path), b""), file):
                yield entry

    def _without_records(self, intake: Intake, rest: Iterable[File]) -> Iterator[File]:
        """Such as a generated index. Nothing says who may see one, unless it is an attachment."""
        source = intake.sources[0]
        is_filtered = intake.is_for_others or intake.selection
        attached = {attachment.where for attachment in intake.attachments.values()}
        for file in rest:
            if file.path in attached:
                yield file
            elif not (
                is_filtered or source.coverage.is_unread(file_id(source.namespace, file.path))
            ):
                with suppress(OSError), file.open() as stream:
                    yield from () if is_private_key(stream.read(1024)) else [file]
        written = source.path / WRITTEN_LIST
        if not is_filtered and written.is_file() and not written.is_symlink():
            yield File(WRITTEN_LIST, str(written))

    def _take_verbatim(self, entry: Entry, file: File) -> bool:
        """False if the file is gone by now, or has a secret that its record does not show."""
        try:
            with file.open() as stream:
                data = stream.read(MAX_INLINE_BYTES + 1)
            is_small = len(data) <= MAX_INLINE_BYTES
            checksum = sha256(data).hexdigest() if is_small else file_checksum(file.location)
            size = len(data) if is_small else os.path.getsize(file.location)
        except FileNotFoundError:
            return False
        entry.digest, entry.verbatim = bytes.fromhex(checksum), True
        assert self.intake
        if is_small and checksum not in self.intake.attachments:
            with suppress(UnicodeDecodeError):
                entry.verbatim = data.decode()
        if entry.verbatim is True:
            self._verbatim[checksum] = Attachment(checksum, size, file.open, file.path)
        return not (self.intake.is_for_others and self._has_own_secret(entry, file, data))

    def _has_own_secret(self, entry: Entry, file: File, data: bytes) -> bool:
        from ..pipeline.secret_scan import secrets_in

        assert self.intake
        if not entry.records or matcher(self.intake.options.get("allow_secrets", ()))(file.path):
            return False
        if has_secret := bool(secrets_in([Record(fact_text=data.decode(errors="replace"))])):
            self.report.withheld += 1
            self.report.warn(
                file.path, "secret", "it has what looks like a secret, so it is withheld"
            )
        return has_secret


def _gives_file(layout: Layout, records: list[Record], file: File) -> bool:
    """Whether the very bytes that were read can be had from the record, or its attachment."""
    record = records[0]
    if len(records) > 1 or record.source_uri != file.path:
        return False
    try:
        size = os.stat(file.location).st_size
    except OSError:
        return False
    if record.memory_type == "file":
        return record.attachment is not None and record.byte_length == size
    content = layout.content_of(record)
    is_whole = content is not None and len(content) == size
    return is_whole and sha256(content or b"").hexdigest() == record.source_checksum
