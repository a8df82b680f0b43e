"""The format names and file names of HotMem's artifacts, and loading their JSON files."""

from pathlib import Path
from typing import TypeVar, cast

import msgspec

from hotmem_pack.errors import InvalidRecord, PackError, RefusedError
from hotmem_pack.source import Source, read_json

PACKAGE_V1 = "hotmem-interchange-v1"
SNAPSHOT_V2 = "hotmem-snapshot-v2"
DELTA_V1 = "hotmem-delta-v1"
HANDOFF_V1 = "hotmem-handoff-v1"

MANIFEST = "manifest.json"
MEMORIES = "memories.jsonl"
OPERATIONS = "operations.jsonl"
ATTACHMENTS = "attachments"
# In HotMem's order of preference.
BUNDLE_BODIES = ("memory.md", "index.md", "README.md")
BUNDLE_SETTINGS = ("metadata.json", "metadata.yaml")
BUNDLE_DATA = (*BUNDLE_SETTINGS, "facts.json", "events.jsonl")

Shape = TypeVar("Shape")


class _Stated(msgspec.Struct):
    format: str | None = None


def stated_format(source: Source) -> str | None:
    """The `format` in the source's manifest, if there is one to be read."""
    try:
        return load_json(source.inside(MANIFEST), _Stated).format if source.has(MANIFEST) else None
    except (PackError, OSError):
        return None


def load_json(path: Path, shape: type[Shape]) -> Shape:
    """`read_json` for a file that the source cannot be read without."""
    if not path.is_file():
        raise RefusedError(f"{path} is missing, or is not a file; get a whole copy")
    try:
        return cast(Shape, read_json(path, shape))
    except InvalidRecord as error:
        raise RefusedError(f"{path} {error}; mend it, or get a new copy") from None
