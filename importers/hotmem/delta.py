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
from hotmem_pack.source import Source

from . import rows
from .layout import DELTA_V1, OPERATIONS, PACKAGE_V1
from .reading import Manifest, damaged, payload_lines, verified
from .rows import for_hotmem, hotmem_fingerprint, hotmem_loads, with_duplicate_marker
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
_Write = tuple[Record | None, Record]  # The row that HotMem has stored, and the one to replace it.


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
            record = rows.from_hotmem(parse_line(bytes(operation.record)))
            if record.id != operation.record_id:
                raise InvalidRecord("record_id is not the id of the record")
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, InvalidRecord) as error:
            raise damaged(source, source.where, str(error), "invalid-operation") from None
        if operation.expected_pre_fingerprint:
            expected[record.id] = bytes.fromhex(operation.expected_pre_fingerprint)
        yield record


def _fingerprint_for(expected: dict[str, bytes], record: Record) -> bytes:
    """The fingerprint of a stored record, in whichever form the delta's writer knew it."""
    stored = rows.without_duplicate_marker(replace(record))
    forms = [for_hotmem(stored), stored]
    wanted = expected.get(record.id)
    if wanted and wanted in map(hotmem_fingerprint, [*forms, *map(with_duplicate_marker, forms)]):
        return wanted
    return hotmem_fingerprint(forms[0])


def write(export: Export) -> None:
    folder, builder = Folder(export), _Builder(export)
    with export.compared(builder.old.add, builder.note_result) as changes:
        total = folder.write_payload(OPERATIONS, builder.operations(changes, folder))
    if archived := builder.counts["archived"]:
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
            "logical_id": builder.old.logical_id.hexdigest(),
            "record_count": builder.old.count,
            "state_fingerprint": None,
        },
        counts={
            "added": builder.counts["added"],
            "changed": total - builder.counts["added"],
            "removed_since_base": 0,
            "total_ops": total,
        },
        resulting_state_fingerprint=builder.state.hexdigest(),
        embedding=builder.new.embedding,
    )


class _State(Contents):
    """The records before or after a delta, as HotMem would load them from a package."""

    def __init__(self) -> None:
        super().__init__()
        self.duplicates: dict[str, Record] = {}

    def add(self, records: list[Record]) -> list[Record]:
        written = super().add(records)
        for record, given in zip(records, written, strict=True):
            if record.content_hash != given.content_hash:
                self.duplicates[record.id] = record
        return written

    def row(self, record: Record | None) -> Record | None:
        """The row that HotMem stores for a record of this state, if any."""
        if record is None or not hotmem_loads(record):
            return None
        return for_hotmem(with_duplicate_marker(record) if record.id in self.duplicates else record)


class _Builder:
    """Turns changes into operations, and sums up their result for the manifest."""

    def __init__(self, export: Export) -> None:
        self.export = export
        self.old, self.new = _State(), _State()
        self.state = LogicalId()  # Fingerprints are summed up as content hashes are.
        self.counts: Counter[str] = Counter()

    def note_result(self, records: list[Record]) -> None:
        loaded = filter(hotmem_loads, self.new.add(records))
        self.state.update([hotmem_fingerprint(row).hex() for row in loaded])

    def operations(self, changes: Changes, folder: Folder) -> Iterator[dict[str, Any]]:
        export = self.export
        for old, new in self._in_safe_order(changes):
            if old and hotmem_fingerprint(old) == hotmem_fingerprint(new):  # HotMem would skip it.
                for name in (*rows.UNFINGERPRINTED, "embedding"):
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
        """In HotMem a write deletes any other row with its hash, so that row is updated first."""
        waiting: dict[str, _Write] = {}
        for old, new in self._writes(changes):
            keeps_hash = old and old.content_hash == new.content_hash
            if keeps_hash or not self.old.has_hash(new.content_hash):
                yield old, new
            else:
                waiting[new.content_hash] = old, new
        old_hashes = {old.content_hash for old, _ in waiting.values() if old}
        for wanted in sorted(waiting, key=old_hashes.__contains__):
            while write := waiting.pop(wanted, None):
                yield write
                wanted = write[0].content_hash if write[0] else ""

    def _writes(self, changes: Changes) -> Iterator[_Write]:
        # An unchanged record is still written if it gains or loses the duplicate marker.
        duplicates = self.old.duplicates | self.new.duplicates
        in_one = self.old.duplicates.keys() ^ self.new.duplicates.keys()
        switched = {name: duplicates[name] for name in in_one}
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
            archived = for_hotmem(replace(complete(archived), promotion_state="ARCHIVED"))
        if self.new.has_hash(row.content_hash):
            archived = with_duplicate_marker(archived)
        self.state.update([hotmem_fingerprint(archived).hex()])
        self.counts["archived"] += 1
        return archived


def _operation(old: Record | None, record: Record) -> dict[str, Any]:
    resulting = hotmem_fingerprint(record).hex()
    return {
        "op": "upsert",
        "op_id": sha256(f"upsert:{record.id}:{resulting}".encode()).hexdigest(),
        "record_id": record.id,
        "expected_pre_fingerprint": hotmem_fingerprint(old).hex() if old else None,
        "record": rows.as_fields(record),
        "resulting_fingerprint": resulting,
    }
