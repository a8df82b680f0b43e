"""What a mount remembers of its inputs: states for deltas, whole origins and trusted signers."""

import json
import sqlite3
from typing import Literal

from ..absence import merged_origins
from ..digest import Fingerprints
from ..intake import Intake
from ..lifecycle import audiences_within
from ..report import HydrateReport
from ..source import Delta
from .schema import get_meta, set_meta


def record_arrival(
    connection: sqlite3.Connection, intake: Intake, report: HydrateReport, *, mirror: bool
) -> None:
    _record_state(connection, intake, report, mirror)
    known = {} if mirror else dict(connection.execute("SELECT origin, audience FROM pack_origins"))
    connection.execute("DELETE FROM pack_origins")
    origins = merged_origins(known, intake).items()
    connection.executemany("INSERT INTO pack_origins VALUES (?, ?)", origins)


def _record_state(
    connection: sqlite3.Connection, intake: Intake, report: HydrateReport, mirror: bool
) -> None:
    """Note the input's digest as a state that the mount is in, and which states it has left."""
    delta = intake.delta
    origins = intake.origins_met | intake.origins.keys() | set(delta.origins if delta else ())
    if report.updated or report.removed:
        touched = origins
    else:
        # Plain records that are only added may well be another source's.
        touched = origins - {""} if report.loaded else set()
    current = "SELECT digest, origins FROM pack_states WHERE is_current"
    for digest, its_origins in connection.execute(current).fetchall():
        if mirror or touched.intersection(json.loads(its_origins)):
            connection.execute("UPDATE pack_states SET is_current = 0 WHERE digest = ?", (digest,))
    digest, parent = (delta.after, delta.before) if delta else (intake.digest, None)
    connection.execute("UPDATE pack_states SET is_current = 0 WHERE digest = ?", (parent,))
    if digest:
        row = digest, json.dumps(sorted(origins)), parent
        is_known = connection.execute(f"{current} AND digest = ?", (digest,)).fetchone()
        if parent or not is_known:
            connection.execute("REPLACE INTO pack_states VALUES (?, 1, ?, ?)", row)


def hold_to_signers(connection: sqlite3.Connection, intake: Intake, force: bool) -> None:
    """Hold the input to the signers that the mount was last given, unless it is given new ones."""
    if intake.options.get("trust") is not None:
        set_meta(connection, "signers", intake.sources[0].signers)
    elif isinstance(signers := get_meta(connection, "signers"), bytes):
        for source in intake.sources:
            if source.format == "hmpack" or not force:
                source.signers = signers


def place_in_chain(
    connection: sqlite3.Connection, delta: Delta
) -> Literal["next", "applied", "gap"]:
    if delta.before is None:
        return "next"  # A foreign delta, which only its records can place.
    rows = connection.execute("SELECT digest, is_current, parent FROM pack_states").fetchall()
    reached = [digest for digest, is_current, _ in rows if is_current]
    if delta.before in reached:
        return "next"
    # The mount may have reached the same state by another road.
    actual = {_digest_of(connection, column, delta) for column in ("received", "fingerprint")}
    if delta.before in actual:
        return "next"
    if delta.after in reached or delta.after in actual:
        return "applied"
    parents = {digest: parent for digest, _, parent in rows}
    while reached:  # Back along the deltas that led here.
        state = reached.pop()
        if parent := parents.pop(state, None):
            if (parent, state) == (delta.before, delta.after):
                return "applied"
            reached.append(parent)
    return "gap"


def _digest_of(connection: sqlite3.Connection, column: str, delta: Delta) -> str:
    """Of the part of the mount that the delta speaks for."""
    origins, audiences = set(delta.origins), audiences_within(delta.audience)
    rows = connection.execute(
        f"SELECT {column}, origin, audience FROM pack_rows WHERE length({column})"
    )
    return Fingerprints(
        mark for mark, origin, audience in rows if origin in origins and audience in audiences
    ).digest()
