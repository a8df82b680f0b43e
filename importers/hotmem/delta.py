"""`hotmem-delta-v1`: upserts, each of which names the version of the record that it replaces."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from hashlib import sha256
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from hotmem_pack.coverage import Delta
from hotmem_pack.destination import Changes, Export, LogicalId
from hotmem_pack.errors import InvalidRecord, RefusedError
from hotmem_pack.record import Record, complete, parse_line
from hotmem_pack.report import Notice
from hotmem_pack.source import Source

from .layout import DELTA_V1, OPERATIONS, PACKAGE_V1
from .reading import Manifest, damaged, payload_lines, verified
from .rows import (
    UNFINGERPRINTED,
    as_fields,
    as_twin,
    fingerprint,
    hotmem_loads,
    incoming,
    outgoing,
    without_twin_mark,
)
from .writing import Contents, Folder


class _Counts(msgspec.Struct):
    total_ops: int = 0
    removed_since_base: int = 0


class _Manifest(Manifest):
    fingerprint_version: int | None = None
    counts: _Counts = msgspec.field(default_factory=_Counts)


class _Operation(msgspec.Struct):
    op: Literal["upsert"]
    record_id: str
    record: msgspec.Raw
    expected_pre_fingerprint: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$")] | None = None


_decode_operation = msgspec.json.Decoder(_Operation).decode
_Write = tuple[Record | None, Record]  # The row that HotMem holds, and the one to replace it.


def read(source: Source) -> Iterator[Record]:
    manifest = verified(source, DELTA_V1, _Manifest)
    if manifest.fingerprint_version != 1:
        raise RefusedError(
            f"{source.name} has fingerprint_version {manifest.fingerprint_version}, not 1; "
            "upgrade hotmem-pack, or hydrate a full package"
        )
    if removed := manifest.counts.removed_since_base:
        source.warn(
            "removals-not-named",
            f"{removed} records were removed at the source, but HotMem's deltas do not say "
            "which; to drop them, hydrate a full package with --mirror",
        )
    expected: dict[str, bytes] = {}
    source.declare(Delta(expected=expected, fingerprint=partial(_fingerprint_for, expected)))
    for line in payload_lines(source, manifest, OPERATIONS, manifest.counts.total_ops):
        try:
            operation = _decode_operation(line)
            record = incoming(parse_line(bytes(operation.record)))
            if record.id != operation.record_id:
                raise InvalidRecord("record_id is not the id of the record")
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, InvalidRecord) as error:
            raise damaged(source, Notice(source.where, "invalid-operation", str(error))) from None
        if operation.expected_pre_fingerprint:
            expected[record.id] = bytes.fromhex(operation.expected_pre_fingerprint)
        yield record


def _fingerprint_for(expected: dict[str, bytes], record: Record) -> bytes:
    """The delta's maker knew the record as we write it or as a mount holds it, twin or not."""
    held = without_twin_mark(replace(record))
    written, wanted = outgoing(held), expected.get(record.id)
    if wanted and wanted in map(fingerprint, (written, held, as_twin(written), as_twin(held))):
        return wanted
    return fingerprint(written)


def write(export: Export) -> None:
    folder, maker = Folder(export), _Maker(export)
    with export.compared(maker.old.add, maker.note_result) as changes:
        total = folder.write_payload(OPERATIONS, maker.operations(changes, folder))
    if archived := maker.counts["archived"]:
        export.warn(
            "removals-archived",
            f"HotMem's deltas cannot delete, so {archived} removed records are archived: "
            "hidden from search, but still stored",
        )
    folder.write_manifest(
        format=DELTA_V1,
        schema_version=1,
        fingerprint_version=1,
        source={"kind": "hotmem-pack"},
        base={
            "package_format": PACKAGE_V1,
            "logical_id": maker.old.contents.logical_id.hexdigest(),
            "record_count": maker.old.count,
            "state_fingerprint": None,
        },
        counts={
            "added": maker.counts["added"],
            "changed": total - maker.counts["added"],
            "removed_since_base": 0,
            "total_ops": total,
        },
        resulting_state_fingerprint=maker.state.hexdigest(),
        embedding=maker.new.contents.embedding,
    )


class _State:
    """One side of a delta, as a package of it would give it to HotMem."""

    def __init__(self) -> None:
        self.contents, self.count = Contents(), 0
        self.twins: dict[str, Record] = {}

    def add(self, records: list[Record]) -> list[Record]:
        written = self.contents.add(records)
        self.count += len(records)
        for record, given in zip(records, written, strict=True):
            if record.content_hash != given.content_hash:
                self.twins[record.id] = record
        return written

    def row(self, record: Record | None) -> Record | None:
        """What HotMem holds for a record of this state."""
        if record is None or not hotmem_loads(record):
            return None
        return outgoing(as_twin(record) if record.id in self.twins else record)


class _Maker:
    """Turns changes into operations, and keeps what the manifest says of their result."""

    def __init__(self, export: Export) -> None:
        self.export = export
        self.old, self.new = _State(), _State()
        self.state = LogicalId()  # Fingerprints are summed up as content hashes are.
        self.counts: Counter[str] = Counter()

    def note_result(self, records: list[Record]) -> None:
        rows = filter(hotmem_loads, self.new.add(records))
        self.state.update([fingerprint(row).hex() for row in rows])

    def operations(self, changes: Changes, folder: Folder) -> Iterator[dict[str, Any]]:
        export = self.export
        for old, new in self._in_safe_order(changes):
            if old and fingerprint(old) == fingerprint(new):  # HotMem would skip the operation.
                for name in (*UNFINGERPRINTED, "embedding"):
                    if getattr(old, name) != getattr(new, name):
                        export.lose(name)
                continue
            for record in export.records([new]):
                if hotmem_loads(record):
                    folder.write_attachment(record)
                    self.counts["added"] += old is None
                    yield _operation(old, record)
                else:
                    export.withhold("blank")  # HotMem would refuse the whole delta for it.

    def _in_safe_order(self, changes: Changes) -> Iterator[_Write]:
        """A write deletes any other row that has its hash, so it waits for that row's own write."""
        waiting: dict[str, _Write] = {}
        for old, new in self._writes(changes):
            keeps_hash = old and old.content_hash == new.content_hash
            if keeps_hash or not self.old.contents.has_hash(new.content_hash):
                yield old, new
            else:
                waiting[new.content_hash] = old, new
        held = {old.content_hash for old, _ in waiting.values() if old}
        for wanted in sorted(waiting, key=held.__contains__):
            while write := waiting.pop(wanted, None):
                yield write
                wanted = write[0].content_hash if write[0] else ""

    def _writes(self, changes: Changes) -> Iterator[_Write]:
        # A record that has not changed is still written if it becomes a twin, or stops being one.
        twins = self.old.twins | self.new.twins
        switched = {name: twins[name] for name in self.old.twins.keys() ^ self.new.twins.keys()}
        for record in changes.certain_removals():
            switched.pop(record.id, None)
            if old := self.old.row(record):
                yield old, self._archived(old, changes.has_turned_private(old.id))
        for earlier, later in changes.upserts():
            switched.pop(later.id, None)
            yield self.old.row(earlier), self.new.row(later) or later
        for _, record in sorted(switched.items()):
            yield self.old.row(record), self.new.row(record) or record

    def _archived(self, row: Record, is_private: bool) -> Record:
        archived = replace(row, promotion_state="ARCHIVED")
        if is_private:  # Its text must not be sent, or stay there.
            archived = Record(id=row.id, identifier=row.id, fact_text="(withdrawn)")
            archived = outgoing(replace(complete(archived), promotion_state="ARCHIVED"))
        if self.new.contents.has_hash(row.content_hash):
            archived = as_twin(archived)
        self.state.update([fingerprint(archived).hex()])
        self.counts["archived"] += 1
        return archived


def _operation(old: Record | None, record: Record) -> dict[str, Any]:
    resulting = fingerprint(record).hex()
    return {
        "op": "upsert",
        "op_id": sha256(f"upsert:{record.id}:{resulting}".encode()).hexdigest(),
        "record_id": record.id,
        "expected_pre_fingerprint": fingerprint(old).hex() if old else None,
        "record": as_fields(record),
        "resulting_fingerprint": resulting,
    }
