"""What is known of the records that a command has read, as a set."""

from collections import Counter
from collections.abc import Callable, Container
from functools import partial
from pathlib import Path

from ..lifecycle import audience_of
from ..record import Record
from ..report import Report
from ..source import Attachment
from ..system.sets import Fingerprints, Ids
from .memo import Fate, Memo, Outcome
from .opened import OpenedSource
from .withheld import Withheld

_FILTERS = ("namespace", "select", "include", "exclude", "allow_secrets")
_OUTLINE_LABELS = ("v", "role", "origin", "audience")


class RecordSet:
    def __init__(self, report: Report) -> None:
        self.report = report
        self.count = 0
        self.repeats = 0  # Records that came twice, the same in every field.
        self.has_private = False
        self.fingerprints = Fingerprints()
        self.ids = Ids()
        self.withheld = Withheld(report)
        # The attachments of the records yielded so far: a withheld record's never get here.
        self.attachments: dict[str, Attachment] = {}
        # By origin, the sum of the fingerprints as numbers. Plain records ("") are not summed.
        self.sums: Counter[str] = Counter()
        self._has_plain = False
        self._screened_out: set[bytes] = set()
        self._lacking: dict[str, str] = {}
        self._digest: str | None = None
        # For a refresh: what the caller has, and fingerprints that are yet to be filed.
        self._held: Container[bytes] = ()
        self._has_attachment: Callable[[str, int], bool] | None = None
        self._passed: list[bytes] = []

    @property
    def digest(self) -> str:
        if self._digest is None:
            self._digest = self.fingerprints.digest()
        return self._digest

    @property
    def origins_met(self) -> set[str]:
        """Those of the records so far, with "" if any is plain."""
        return {*self.sums, *[""] * self._has_plain}

    def warn_of_lacking_attachments(self, folder: Path | None = None) -> None:
        """Say so if records came without their bytes, unless `folder` has those."""
        lacking = [
            path
            for checksum, path in self._lacking.items()
            if checksum not in self.attachments and not (folder and (folder / checksum).exists())
        ]
        if lacking:
            message = f"the source names {len(lacking)} files, such as this, but lacks their bytes"
            self.report.warn(lacking[0], "attachment-missing", message)

    def forget_records(self) -> None:
        """Free the memory that the digest is made from. Ask for that first, if it is needed."""
        self.fingerprints, self.ids, self._held = Fingerprints(), Ids(), ()

    def _refresh(self, source: OpenedSource) -> None:
        options = source.options
        filters = {key: value for key in _FILTERS if (value := options.get(key))}
        if self._held and not (filters or source.is_for_others):
            source.pass_over = self._pass_over
        if not (source.is_copy or source.is_checked) and source.path.is_dir():
            audience = str(options.get("audience") or "private")
            key = [source.format, source.namespace, audience, repr(filters)]
            source.memo = Memo(source.path, key, partial(self._replay, source))

    def _pass_over(self, name: str, fingerprint: bytes, origin: str, is_private: bool) -> bool:
        if fingerprint not in self._held or not self.ids.add(name):
            return False
        self.count += 1
        if origin:
            self.sums[origin] += int.from_bytes(fingerprint)
        else:
            self._has_plain = True
        if is_private:
            self.has_private = True
        self._passed.append(fingerprint)
        if not self.count & 0xFFF:
            self._file_passed()
        return True

    def _file_passed(self) -> None:
        self.fingerprints.update(self._passed)
        self._passed.clear()

    def _replay(self, source: OpenedSource, path: str, old: Outcome) -> bool:
        """Count a file's record as the last reading did, unless the caller needs it."""
        if old.fate == "taken":
            has = self._has_attachment
            if has and old.attachment and not has(*old.attachment):
                return False
            return self._pass_over(old.id, old.fingerprint, old.origin, old.is_private)
        source.file, withheld = path, self.withheld
        add = withheld.add_private if old.fate == "private" else withheld.add_unselected
        add(source, old.outline or Record(id=old.id))
        source.is_altered |= old.fate == "unselected"
        return True

    def _screen_out_passed(self, outline: Record, fingerprint: bytes) -> None:
        self.count -= 1
        self._screen_out(outline, fingerprint)

    def _screen_out(self, record: Record, fingerprint: bytes) -> None:
        self.withheld.add_screened(record)
        self.ids.discard(record.id)
        self._screened_out.add(fingerprint)
        if origin := record.pack.get("origin"):
            self.sums[origin] -= int.from_bytes(fingerprint)

    def _repeated(self, source: OpenedSource, record: Record, fingerprint: bytes) -> None:
        self._file_passed()
        if fingerprint in self.fingerprints:
            self.repeats += 1
        else:
            message = f"id {record.id} was used earlier for another record"
            source.reject("id-reused", message, id=record.id)

    def _note_attachment(self, source: OpenedSource, record: Record) -> None:
        if (checksum := record.attachment) is None:
            return
        if attachment := source.attachments.get(checksum):
            self.attachments.setdefault(checksum, attachment)
        elif record.pack.get("role") == "asset" and not source.delta:
            self._lacking[checksum] = record.source_uri


def note_outcome(
    source: OpenedSource, record: Record, fate: Fate, fingerprint: bytes = b""
) -> None:
    """Note what became of the record of the current file, for the next refresh."""
    # A fingerprint leaves the vector out, so the caller may lack that.
    if source.memo is None or record.has_foreign_vector:
        return
    info, is_private = record.pack, audience_of(record) == "private"
    outcome = Outcome(record.id, fate, fingerprint, info.get("origin", ""), is_private)
    if checksum := record.attachment:
        if not (attachment := source.attachments.get(checksum)):
            return
        outcome.attachment = checksum, attachment.size
    if fate != "taken" or source.is_for_others:
        labels = {key: value for key, value in info.items() if key in _OUTLINE_LABELS}
        outcome.outline = Record(
            id=record.id,
            memory_type=record.memory_type,
            metadata={"pack": labels} if "pack" in record.metadata else {},
            namespace=record.namespace,
            source_format=record.source_format,
            source_uri=record.source_uri,
        )
    source.memo.note(source.file, outcome)
