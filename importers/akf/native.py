"""What a record keeps so that its files can be written back, and the bundle's own file."""

from typing import Any

import msgspec

from hotmem_pack.lifecycle import annotate
from hotmem_pack.record import Record

from . import kdl
from .layout import GENERATOR
from .sidecars import Labels


class Kept(msgspec.Struct, omit_defaults=True):
    """`native.akf`."""

    labels: Labels  # As they were applied, to tell whether the record has changed since.
    sidecar: str = ""  # Its path.
    text: str | None = None  # The sidecar itself, unless that is a record of its own.
    # Of `_bundle.kdl`, the digest of the whole bundle; of a signature, that of the manifest.
    covers: str = ""


def keep(record: Record, kept: Kept) -> None:
    native: dict[str, Any] = record.pack.get("native", {})
    annotate(record, native={**native, "akf": msgspec.to_builtins(kept)})


def kept_by(record: Record) -> Kept | None:
    try:
        return msgspec.convert(record.pack.get("native", {}).get("akf"), Kept)
    except msgspec.ValidationError:
        return None


def render_bundle(name: str) -> bytes:
    return kdl.block("bundle", {"id": [name], "standard": ["2.0.0"], "generator": [GENERATOR]})


def is_generated_bundle(data: bytes) -> bool:
    try:
        return data == render_bundle(str(kdl.parse(data)[0].children[0].values[0]))
    except (ValueError, IndexError):
        return False
