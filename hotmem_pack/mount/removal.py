"""Moving to history the records that an input shows to be gone."""

from contextlib import closing

from ..absence import find_gone
from ..intake import Intake
from ..report import HydrateReport
from .rules import Rules
from .writer import MountWriter

_KNOWN = "SELECT id, origin, audience, length(fingerprint) > 0 FROM pack_rows"
_ADDED = (
    "SELECT origin, count(*) FROM memories JOIN pack_rows USING (id) "
    "WHERE memories.rowid >= ? GROUP BY origin"
)


def remove_absent(writer: MountWriter, intake: Intake, rules: Rules, report: HydrateReport) -> None:
    execute = writer.connection.execute
    if rules.keep:
        return
    with closing(execute(_KNOWN)) as rows:
        gone = find_gone(
            rows,
            intake,
            mirror=rules.mirror,
            force=rules.force,
            added=lambda: dict(execute(_ADDED, (writer.first_new_rowid,))),
        )
    for name in gone:
        stored = writer.stored(name)
        writer.remove(name, stored)
        if stored.record:
            report.removed += 1
            if stored.changed_locally:
                report.conflicts += 1
                message = "it is removed, but had changed in the mount; `history` has that version"
                report.warn(stored.record.source_uri or name, "conflict", message)
