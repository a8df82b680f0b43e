"""How a store differs from the input that it is to equal."""

import os
from collections import Counter
from contextlib import suppress

from ..errors import PackError, UsageError
from ..report import Report
from ..source import ReadOptions
from .exporting import ExportJob
from .intake import Intake


def note_changes(export: ExportJob) -> None:
    """Count what the export does to a store that is still as it was."""
    found = _differences(export)
    coverage = export.intake.coverage
    is_part = coverage.is_selected or coverage.audience != "private"
    beyond, unreadable = found.pop("beyond", 0), found.pop("unreadable", 0)
    if export.target.output == "file" and (beyond or (unreadable and is_part)):
        raise UsageError(
            f"{export.name} can only be replaced whole, but it has records that are outside the "
            "selection or audience, or could not be read for the source; restore all of it, "
            "or export the source to another file"
        )
    if not export.changes:
        export.changes |= found


def note_shortfall(export: ExportJob) -> None:
    """Read the store back, and report what is not as in the input."""
    found = _differences(export)
    kinds = {"added": "missing", "updated": "different", "removed": "extra"}
    counts = {kind: found[change] for change, kind in kinds.items() if found[change]}
    for kind, count in counts.items():
        export.lose(f"records.{kind}", count)
    if counts:
        listed = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
        export.warn("not-restored", f"read back, its records are not all the source's: {listed}")


def _differences(export: ExportJob) -> Counter[str]:
    found, source = Counter[str](), export.intake
    options: ReadOptions = {"format": export.format, "audience": "private"}
    options["namespace"] = source.options.get("namespace")
    if export.target.has_columns:
        options["map"], options["dates"] = source.options.get("map"), source.options.get("dates")
    found["added"] = source.count
    place = export.url or os.fspath(export.destination)
    # What is gone, empty or too damaged to read has no records.
    found["unreadable"] = int(export.destination.exists())
    with suppress(PackError, OSError), Intake(place, options, Report(), force=True) as store:
        for batch in store.batches():
            for record, fingerprint in zip(batch.records, batch.fingerprints, strict=True):
                if export.has(record.id):
                    found["added"] -= 1
                    found["updated"] += fingerprint not in source.fingerprints
                else:
                    found["removed" if export.may_remove(record) else "beyond"] += 1
        found["unreadable"] = store.report.invalid
    return +found
