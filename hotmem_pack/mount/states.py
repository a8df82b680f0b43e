"""What a mount remembers of its inputs: states for deltas, whole origins and trusted signers."""

import sqlite3
from typing import Literal

from ..digest import Fingerprints
from ..intake import Intake
from ..lifecycle import AUDIENCES, audiences_within
from ..report import HydrateReport
from ..source import Delta
from .schema import get_meta, set_meta


def record_arrival(
    connection: sqlite3.Connection, intake: Intake, report: HydrateReport, *, mirror: bool
) -> None:
    execute = connection.execute
    if delta := intake.delta:
        execute("REPLACE INTO pack_states VALUES (?, 0)", (delta.before or "",))
        execute("REPLACE INTO pack_states VALUES (?, 1)", (delta.after or "",))
    else:
        # Records of a whole origin may have been added to, and those of any other changed.
        if mirror or report.updated or report.removed or (report.loaded and intake.origins):
            execute("UPDATE pack_states SET is_current = 0")
        execute("REPLACE INTO pack_states VALUES (?, 1)", (intake.digest,))
    if mirror:
        execute("DELETE FROM pack_origins")
    known = dict(execute("SELECT origin, audience FROM pack_origins"))
    fallback = delta.audience if delta else intake.audiences[0]
    for origin, audience in (dict.fromkeys(intake.origins_met, fallback) | intake.origins).items():
        if origin:
            narrowest = min(audience, known.get(origin, audience), key=AUDIENCES.index)
            execute("REPLACE INTO pack_origins VALUES (?, ?)", (origin, narrowest))
    if intake.options.get("trust") is not None:
        set_meta(connection, "signers", intake.sources[0].signers)


def hold_to_signers(connection: sqlite3.Connection, intake: Intake, force: bool) -> None:
    """Hold the input to the signers that the mount was last given, unless it is given new ones."""
    signers = get_meta(connection, "signers")
    if isinstance(signers, bytes) and intake.options.get("trust") is None:
        for source in intake.sources:
            if source.format == "hmpack" or not force:
                source.signers = signers


def place_in_chain(
    connection: sqlite3.Connection, delta: Delta
) -> Literal["next", "applied", "gap"]:
    if delta.before is None:
        return "next"  # A foreign delta, which only its records can place.
    states = dict(connection.execute("SELECT digest, is_current FROM pack_states"))
    if states.get(delta.before):
        return "next"
    # The mount may have reached the same state by another road.
    actual = {_digest_of(connection, column, delta) for column in ("received", "fingerprint")}
    if delta.before in actual:
        return "next"
    was_passed = delta.before in states and delta.after in states
    return "applied" if was_passed or states.get(delta.after) or delta.after in actual else "gap"


def _digest_of(connection: sqlite3.Connection, column: str, delta: Delta) -> str:
    """Of the part of the mount that the delta speaks for."""
    origins, audiences = set(delta.origins), audiences_within(delta.audience)
    rows = connection.execute(
        f"SELECT {column}, origin, audience FROM pack_rows WHERE length({column})"
    )
    return Fingerprints(
        mark for mark, origin, audience in rows if origin in origins and audience in audiences
    ).digest()
