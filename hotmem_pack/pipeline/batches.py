"""Records in batches, as they pass from a source to a destination."""

from collections.abc import Collection, Sequence

import msgspec

from ..record import Record

BATCH_RECORDS = 1024
BATCH_BYTES = 2 << 20


class Batch(msgspec.Struct):
    """Lists of one length. `file_lines` has the file and line of each record, if asked for."""

    records: list[Record] = []
    lines: list[bytes] = []
    fingerprints: list[bytes] = []
    file_lines: list[tuple[str, int]] = []

    def only(self, positions: Sequence[int]) -> "Batch":
        return Batch(
            [self.records[position] for position in positions],
            [self.lines[position] for position in positions],
            [self.fingerprints[position] for position in positions],
            [self.file_lines[position] for position in positions if self.file_lines],
        )

    def without(self, positions: Collection[int]) -> "Batch":
        if not positions:
            return self
        return self.only([one for one in range(len(self.records)) if one not in positions])

    def extend(self, other: "Batch") -> None:
        self.records += other.records
        self.lines += other.lines
        self.fingerprints += other.fingerprints
        self.file_lines += other.file_lines
