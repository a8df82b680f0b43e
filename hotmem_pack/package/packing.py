"""The contents of a package or a delta, and the manifest that describes them."""

from collections import Counter
from collections.abc import Callable
from typing import Any, Literal

from ..coverage import State
from ..pipeline.changes import compare
from ..pipeline.intake import Intake
from ..pipeline.label_counts import LabelCounts
from ..pipeline.origins import state_of
from ..record import Record, fingerprint_of, line_and_fingerprint, to_json
from ..source import Attachment
from ..system.machine import source_date_epoch, timestamp
from ..system.sets import Fingerprints, LogicalId
from .layout import FORMAT_NAME, MAJOR_VERSION, MINOR_VERSION, Base, Change, Manifest
from .writer import FrameWriter

_SAMPLE = 64


class Contents:
    """Writes records and attachments, and gathers what the manifest says of them."""

    def __init__(self, writer: FrameWriter) -> None:
        self.writer = writer
        self._count = 0
        self._counts = LabelCounts()
        self._logical_id = LogicalId()
        self._models: set[str] = set()

    def add(self, records: list[Record], lines: list[bytes]) -> None:
        self.writer.add_lines("records", lines)
        self._count += len(records)
        self._counts.add(records)
        self._logical_id.update([record.content_hash for record in records])
        self._models |= {r.embedding_model for r in records if r.embedding and r.has_foreign_vector}

    def close(
        self, scope: dict[str, Any], attachments: dict[str, Attachment], digest: Callable[[], str]
    ) -> Manifest:
        """`scope` is from `scope_of`."""
        for _, attachment in sorted(attachments.items()):
            self.writer.add_attachment(attachment)
        self.writer.flush()
        return Manifest(
            format=FORMAT_NAME,
            version=f"{MAJOR_VERSION}.{MINOR_VERSION}",
            records=self._count,
            attachments=len(attachments),
            digest=digest(),
            logical_id=self._logical_id.hexdigest(),
            counts=self._counts.counts(),
            embedding_models=sorted(self._models),
            frames=[],
            **scope,
        )


def scope_of(intake: Intake) -> dict[str, Any]:
    """The keys of a manifest that say how its input was read."""
    is_screened = intake.is_for_others or all(source.is_screened for source in intake.sources)
    return {"screened": is_screened, **intake.scope()}


def write_whole(writer: FrameWriter, intake: Intake) -> Manifest:
    contents = Contents(writer)
    for batch in intake.batches():
        contents.add(batch.records, batch.lines)
    return contents.close(scope_of(intake), intake.attachments, lambda: intake.digest)


def write_delta(writer: FrameWriter, earlier: Intake, later: Intake) -> Manifest:
    contents, upserted, removals = Contents(writer), Fingerprints(), 0
    growth: Counter[str] = Counter()  # By origin, how much the sum of the fingerprints grows.

    def add_change(old: Record, action: Literal["replace", "remove"]) -> None:
        fingerprint = fingerprint_of(old)
        is_private = action == "remove" and changes.has_turned_private(old.id)
        growth[old.pack.get("origin", "")] -= int.from_bytes(fingerprint)
        line = to_json(Change(old.id, fingerprint.hex(), action, is_private))
        writer.add_lines("changes", [line])

    earlier.is_base = True
    with compare(earlier, later) as changes:
        changes.check_filters()
        for _, record in changes.upserts():
            line, fingerprint = line_and_fingerprint(record)
            contents.add([record], [line])
            upserted.update([fingerprint])
            growth[record.pack.get("origin", "")] += int.from_bytes(fingerprint)
        for old, _ in changes.upserts():
            if old:
                add_change(old, "replace")
        for old in changes.certain_removals():
            add_change(old, "remove")
            removals += 1
    new = {key: file for key, file in later.attachments.items() if key not in earlier.attachments}
    manifest = contents.close(scope_of(later), new, upserted.digest)
    origins = sorted(later.origins_met | growth.keys())
    after = {name: later.sums[name] for name in origins if name}
    before = {name: total - growth[name] for name, total in after.items()}
    manifest.delta = Base(
        earlier.digest,
        later.digest,
        origins,
        manifest.audience,
        removals,
        as_of=source_date_epoch() or timestamp(),
        states=(_state(earlier, before), _state(later, after)),
    )
    return manifest


def _state(intake: Intake, sums: dict[str, int]) -> State:
    sample = [fingerprint[:8].hex() for fingerprint in intake.fingerprints.lowest(_SAMPLE)]
    return State(len(intake.fingerprints), {name: state_of(n) for name, n in sums.items()}, sample)
