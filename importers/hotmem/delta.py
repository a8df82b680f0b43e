"""`hotmem-delta-v1`: upserts, each of which names the version of the record that it replaces."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from hashlib import sha256
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from hotmem_pack.changes import Changes, compare
from hotmem_pack.dialects import parse_line
from hotmem_pack.digest import Ids, LogicalId
from hotmem_pack.errors import InvalidRecord, RefusedError, UsageError
from hotmem_pack.exporting import Export
from hotmem_pack.intake import Batch
from hotmem_pack.record import Record
from hotmem_pack.report import Notice
from hotmem_pack.source import Delta, Source

from .layout import DELTA_V1, OPERATIONS, PACKAGE_V1
from .reading import Manifest, damaged, payload_lines, verified
from .rows import UNFINGERPRINTED, as_fields, fingerprint, hotmem_loads, incoming, outgoing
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
    source.delta = Delta(expected=expected, fingerprint=partial(_fingerprint_for, expected))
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
    """The delta's maker knew the record as a mount of ours holds it, or as we write it."""
    as_held, written = fingerprint(record), outgoing(record)
    is_as_held = written is record or as_held == expected.get(record.id)
    return as_held if is_as_held else fingerprint(written)


def write(export: Export) -> None:
    if export.since is None:
        raise UsageError("a delta needs the earlier state too; name it with --since")
    folder, maker, base = Folder(export), _Maker(export), LogicalId()

    def note_base(batch: Batch) -> None:
        base.update([record.content_hash for record in batch.records])

    with compare(export.since, export.intake, note_base, maker.note_result) as changes:
        total = folder.write_payload(OPERATIONS, maker.operations(changes, folder))
    maker.warn()
    folder.write_manifest(
        format=DELTA_V1,
        schema_version=1,
        fingerprint_version=1,
        source={"kind": "hotmem-pack"},
        base={
            "package_format": PACKAGE_V1,
            "logical_id": base.hexdigest(),
            "record_count": export.since.count,
            "state_fingerprint": None,
        },
        counts={
            "added": maker.counts["added"],
            "changed": total - maker.counts["added"],
            "removed_since_base": 0,
            "total_ops": total,
        },
        resulting_state_fingerprint=maker.state.hexdigest(),
        embedding=maker.contents.embedding,
    )


class _Maker:
    """Turns changes into operations, and keeps what the manifest says of their result."""

    def __init__(self, export: Export) -> None:
        self.export = export
        self.contents = Contents()
        self.state = LogicalId()  # Fingerprints are summed up as content hashes are.
        self.counts: Counter[str] = Counter()

    def note_result(self, batch: Batch) -> None:
        self.contents.add(batch.records)
        kept = filter(hotmem_loads, batch.records)
        self.state.update([fingerprint(outgoing(record)).hex() for record in kept])

    def operations(self, changes: Changes, folder: Folder) -> Iterator[dict[str, Any]]:
        export = self.export
        for earlier, later in self._pairs(changes):
            old = outgoing(earlier) if earlier and hotmem_loads(earlier) else None
            new = outgoing(later)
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

    def _pairs(self, changes: Changes) -> Iterator[tuple[Record | None, Record]]:
        """Removals come first, since a write deletes any other row that has its content hash."""
        taken = Ids()
        for _, record in changes.upserts():
            taken.add(record.content_hash)
        for old in filter(hotmem_loads, changes.certain_removals()):
            archived = replace(old, promotion_state="ARCHIVED")
            if old.content_hash in taken:
                archived.content_hash = sha256(f"{old.content_hash}:{old.id}".encode()).hexdigest()
            self.state.update([fingerprint(outgoing(archived)).hex()])
            self.counts["archived"] += 1
            yield old, archived
        yield from changes.upserts()

    def warn(self) -> None:
        self.contents.warn_of_what_hotmem_drops(self.export)
        if archived := self.counts["archived"]:
            self.export.warn(
                "removals-archived",
                f"HotMem's deltas cannot delete, so {archived} removed records are archived: "
                "hidden from search, but still stored",
            )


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
