"""The names by which HotMem's artifacts are told apart."""

from pathlib import Path
from typing import TypeVar

import msgspec

from hotmem_pack.errors import PackError, RefusedError
from hotmem_pack.source import Source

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

MAX_DOCUMENT_BYTES = 256 << 20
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
    """A file that is one JSON document, and so is read whole."""
    if not path.is_file():
        raise RefusedError(f"{path} is missing, or is not a file; get a whole copy")
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise RefusedError(f"{path} is over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB")
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=shape)
    except UnicodeDecodeError:
        raise RefusedError(f"{path} is not UTF-8; save it so, or get a new copy") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise RefusedError(f"{path} cannot be read ({error}); mend it, or get a new copy") from None
