"""What is known of the records that a command has read, as a set."""

from collections import Counter
from pathlib import Path

from ..record import Record
from ..report import Report
from ..source import Attachment
from ..system.sets import Fingerprints, Ids
from .opened import OpenedSource
from .withheld import Withheld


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
        """Keep the digest, and free the memory that it was made from."""
        self._digest, self.fingerprints, self.ids = self.digest, Fingerprints(), Ids()

    def _screen_out(self, record: Record, fingerprint: bytes) -> None:
        self.withheld.add_screened(record)
        self.ids.discard(record.id)
        self._screened_out.add(fingerprint)
        if origin := record.pack.get("origin"):
            self.sums[origin] -= int.from_bytes(fingerprint)

    def _repeated(self, source: OpenedSource, record: Record, fingerprint: bytes) -> None:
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
