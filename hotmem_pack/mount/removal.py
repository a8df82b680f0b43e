"""Removing the records that an input shows to be gone, and the guard against removing too many."""

from collections import Counter

from ..errors import RefusedError
from ..intake import Intake
from ..lifecycle import audiences_within
from ..report import HydrateReport
from .rules import Rules
from .writer import MountWriter


def remove_absent(writer: MountWriter, intake: Intake, rules: Rules, report: HydrateReport) -> None:
    scopes = {origin: audiences_within(audience) for origin, audience in intake.origins.items()}
    if rules.keep or not (scopes or rules.mirror or report.withheld):
        return
    if rules.mirror and intake.has_nameless_invalid:
        message = "nothing was removed, since an invalid record could be any stored one"
        report.warn(intake.sources[0].name, "not-mirrored", message)
        return
    unread = intake.unread
    gone: list[str] = []
    held: Counter[str] = Counter()
    absent: Counter[str] = Counter()
    for name, origin, audience, has_row in writer.connection.execute(
        "SELECT id, origin, audience, length(fingerprint) > 0 FROM pack_rows"
    ):
        is_covered = audience in scopes.get(origin, ())
        if is_covered and has_row:
            held[origin] += 1
        # A record that has turned private must leave a team's mount, whatever its origin.
        if audience in intake.audiences and report.withheld and name in intake.withheld_ids:
            gone.append(name)
        elif (is_covered or rules.mirror) and name not in intake.ids and name not in unread:
            gone.append(name)
            absent[origin] += bool(has_row)
    if not (rules.mirror or rules.force):
        _guard(writer, held, absent)
    for name in gone:
        stored = writer.stored(name)
        writer.remove(name, stored)
        if stored.record:
            report.removed += 1
            report.conflicts += stored.changed_locally


def _guard(writer: MountWriter, held: Counter[str], absent: Counter[str]) -> None:
    added = dict(
        writer.connection.execute(
            "SELECT origin, count(*) FROM memories JOIN pack_rows USING (id) "
            "WHERE memories.rowid >= ? GROUP BY origin",
            (writer.first_new_rowid,),
        )
    )
    for origin, count in sorted(absent.items()):
        before = held[origin] - added.get(origin, 0)
        if count and 2 * count > before:
            raise RefusedError(
                f"this would remove {count} of the {before} records of {origin!r}. If it is "
                "another source of the same name, use --namespace; to add and update only, "
                "--keep; to remove them, --force"
            )
