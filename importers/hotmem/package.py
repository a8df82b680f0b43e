"""`hotmem-interchange-v1`: a manifest and `memories.jsonl`, plain or gzip."""

from collections.abc import Iterator

from hotmem_pack.destination import Export
from hotmem_pack.record import Record
from hotmem_pack.source import Source

from .layout import MEMORIES, PACKAGE_V1
from .reading import Manifest, memories, payload_lines, verified
from .writing import Contents, Folder, payload


class _Manifest(Manifest):
    record_count: int = 0


def read(source: Source) -> Iterator[Record]:
    manifest = verified(source, PACKAGE_V1, _Manifest)
    return memories(source, payload_lines(source, manifest, MEMORIES, manifest.record_count))


def write(export: Export) -> None:
    folder, contents = Folder(export), Contents()
    count = folder.write_payload(MEMORIES, payload(folder, contents, export.records()))
    folder.write_manifest(
        format=PACKAGE_V1,
        schema_version=1,
        record_count=count,
        logical_id=contents.logical_id.hexdigest(),
        embedding=contents.embedding,
        source={"kind": "hotmem-pack"},
        hotmem_pack=folder.scope(),
    )
