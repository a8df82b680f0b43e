"""`hotmem-handoff-v1`: the records that HotMem loads from one, under the ids that it gives them."""

from collections.abc import Iterator
from hashlib import sha256
from typing import Any

import msgspec

from hotmem_pack.record import Record
from hotmem_pack.source import Source

from .layout import HANDOFF_V1, load_json
from .reading import Manifest, memories, verified

BRIEF = "resume-brief.json"
SESSION = "session.jsonl"


class _Session(msgspec.Struct):
    label: str | None = None
    adapter: Any = None
    session_id: Any = None
    time_range: Any = None


class _Manifest(Manifest):
    package_id: str = ""
    handoff_id: Any = None
    mode: Any = None
    source: _Session = msgspec.field(default_factory=_Session)
    counts: dict[str, Any] = msgspec.field(default_factory=dict)


class _Brief(msgspec.Struct):
    text: str | None = None
    links: Any = None


def read(source: Source) -> Iterator[Record]:
    manifest = verified(source, HANDOFF_V1, _Manifest)
    if SESSION in manifest.files:
        source.leave_out()
        message = "the transcript is verified but, as in HotMem, not loaded; keep the package"
        source.warn("transcript-not-read", message, SESSION)
    yield from memories(source, manifest, manifest.counts.get("memories"))
    if BRIEF in manifest.files and (brief := load_json(source.path / BRIEF, _Brief)).text:
        source.file = BRIEF
        yield _brief_record(manifest, brief)


def _brief_record(manifest: _Manifest, brief: _Brief) -> Record:
    session = manifest.source
    identifier = f"handoff/{session.label or 'session'}/resume-brief"
    lineage = {
        "handoff_id": manifest.handoff_id,
        "package_id": manifest.package_id,
        "mode": manifest.mode,
        "source_adapter": session.adapter,
        "session_id": session.session_id,
    }
    details = {"time_range": session.time_range, "counts": manifest.counts, "links": brief.links}
    return Record(
        id=sha256(f"hotmem-handoff-brief:{manifest.package_id}:{identifier}".encode()).hexdigest(),
        identifier=identifier,
        fact_text=brief.text or "",
        source="handoff",
        importance=0.8,
        metadata={"handoff": {**lineage, **details, "kind": "resume_brief"}},
        provenance={"handoff": lineage},
    )
