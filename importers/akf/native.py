"""What a record keeps so that its files can be written back, and `_bundle.kdl`."""

import msgspec

from hotmem_pack.lifecycle import annotate
from hotmem_pack.record import Record

from . import kdl
from .layout import GENERATOR
from .sidecars import Labels


class Native(msgspec.Struct, omit_defaults=True):
    """`native.akf`."""

    labels: Labels  # As they were applied, to tell whether the record has changed since.
    sidecar: str = ""  # Its path.
    text: str | None = None  # The sidecar itself, unless that is a record of its own.
    # For `_bundle.kdl`, the checksum of the whole bundle. For a signature, that of the manifest.
    covers: str = ""


def set_native(record: Record, native: Native) -> None:
    annotate(record, native={**record.pack.get("native", {}), "akf": msgspec.to_builtins(native)})


def render_bundle(name: str) -> bytes:
    return kdl.block("bundle", {"id": [name], "standard": ["2.0.0"], "generator": [GENERATOR]})


def is_generated_bundle(data: bytes) -> bool:
    try:
        return data == render_bundle(str(kdl.parse(data)[0].children[0].values[0]))
    except (ValueError, IndexError):
        return False
