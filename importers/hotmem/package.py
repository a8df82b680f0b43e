"""`hotmem-interchange-v1`: a manifest and `memories.jsonl`, plain or gzip."""

from collections.abc import Iterator

from hotmem_pack.destination import Export
from hotmem_pack.record import Record
from hotmem_pack.source import Source

from .layout import PACKAGE_V1
from .reading import Manifest, Scope, memories, verified
from .writing import Folder


class _Manifest(Manifest):
    record_count: int = 0


def read(source: Source) -> Iterator[Record]:
    manifest = verified(source, PACKAGE_V1, _Manifest)
    return memories(source, manifest, manifest.record_count)


def write(export: Export) -> None:
    folder = Folder(export)
    contents = folder.write_memories(export.records())
    folder.write_manifest(
        format=PACKAGE_V1,
        schema_version=1,
        record_count=contents.count,
        logical_id=contents.logical_id.hexdigest(),
        embedding=contents.embedding,
        source={"kind": "hotmem-pack"},
        hotmem_pack=Scope(**export.scope()),
    )
