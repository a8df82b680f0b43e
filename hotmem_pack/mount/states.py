"""What a mount remembers of its inputs: origins, states, deltas and trusted signers."""

import json
import sqlite3
from collections.abc import Mapping

from ..coverage import StoredOrigin, origin_from_json
from ..destination import Plan
from ..pipeline.intake import Intake
from ..pipeline.plans import Rules
from ..record import to_json
from .report import HydrateReport
from .schema import get_meta, set_meta, version_of


def stored_origins(connection: sqlite3.Connection) -> dict[str, StoredOrigin]:
    column = "NULL" if version_of(connection) == 1 else "held"
    rows = connection.execute(f"SELECT origin, {column}, audience FROM pack_origins")
    return {origin: origin_from_json(text, audience) for origin, text, audience in rows}


def store_origins(connection: sqlite3.Connection, origins: Mapping[str, StoredOrigin]) -> None:
    connection.execute("DELETE FROM pack_origins")
    rows = ((name, one.audience, to_json(one).decode()) for name, one in origins.items())
    connection.executemany("INSERT INTO pack_origins VALUES (?, ?, ?)", rows)


def has_left(connection: sqlite3.Connection, digest: str) -> bool:
    query = "SELECT 1 FROM pack_states WHERE digest = ? AND NOT is_current"
    return bool(connection.execute(query, (digest,)).fetchone())


def note_loaded(
    connection: sqlite3.Connection, intake: Intake, report: HydrateReport, plan: Plan, rules: Rules
) -> None:
    """Note the origins, the input as a state that the mount is in, and the states it has left."""
    execute, delta = connection.execute, intake.delta
    store_origins(connection, plan.origins)
    origins = intake.origins_met | (intake.coverage.origins.keys() & plan.origins.keys())
    origins.update(delta.origins if delta else ())
    if report.updated or report.removed:
        touched = origins
    else:
        # Plain records that are only added may well be another source's.
        touched = origins - {""} if report.loaded else set()
    current = execute("SELECT digest, origins FROM pack_states WHERE is_current").fetchall()
    for digest, own in current:
        is_start = delta is not None and digest == delta.before
        if rules.mirror or is_start or touched.intersection(json.loads(own)):
            execute("UPDATE pack_states SET is_current = 0 WHERE digest = ?", (digest,))
    if rules.mirror or (rules.rewind and touched and not delta):
        # What came after the state that it went back to is new to the mount again.
        execute("DELETE FROM pack_deltas")
        execute("DELETE FROM pack_states WHERE NOT is_current")
    if delta and delta.before:
        row = delta.before, delta.after, delta.as_of or ""
        execute("INSERT INTO pack_deltas VALUES (?, ?, ?)", row)
    if (digest := delta.after if delta else intake.digest) and not plan.problems:
        statement = "REPLACE INTO pack_states (digest, is_current, origins) VALUES (?, 1, ?)"
        execute(statement, (digest, json.dumps(sorted(origins))))


def require_signers(connection: sqlite3.Connection, intake: Intake, force: bool) -> None:
    """Require the signers that the mount was last given, unless it is given new ones."""
    if intake.options.get("trust") is not None:
        set_meta(connection, "signers", intake.sources[0].signers)
    elif isinstance(signers := get_meta(connection, "signers"), bytes):
        for source in intake.sources:
            if source.entry.is_signed or not force:
                source.signers = signers
