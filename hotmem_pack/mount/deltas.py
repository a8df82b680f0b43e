"""Whether a delta starts from the state that a mount is in, and finds the records it expects."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Literal

from msgspec.structs import replace

from ..coverage import Delta, State, StoredOrigin, hashed_name
from ..destination import Pair
from ..errors import RefusedError
from ..lifecycle import audiences_within
from ..pipeline.intake import Intake
from ..pipeline.origins import NO_RECORDS, state_of
from ..pipeline.plans import InputSummary
from ..record import Record
from ..report import Notice
from ..source import Source
from ..system.sets import Fingerprints
from .transaction import Transaction
from .writer import DUPLICATE, MountWriter, Stored

# `applied` is for that very delta, and `reached` for a mount that has its end state.
Position = Literal["next", "applied", "reached", "gap"]


def position_of(
    connection: sqlite3.Connection, delta: Delta, origins: Mapping[str, StoredOrigin]
) -> Position:
    if delta.before is None or delta.after is None:
        return "next"  # A foreign delta, which only its records can position.
    query = "SELECT before, after FROM pack_deltas WHERE as_of = ?"
    of_its_time = connection.execute(query, (delta.as_of or "",)).fetchall()
    was_applied = (delta.before, delta.after) in of_its_time
    # Without a time of its own, it may be a later delta between the same two states.
    if was_applied and delta.as_of and len(of_its_time) == 1:
        return "applied"
    before, after = delta.states or (None, None)
    if _holds(connection, delta, origins, delta.before, before):
        return "next"
    if _holds(connection, delta, origins, delta.after, after):
        return "reached"
    if was_applied:
        return "applied"
    # Version 1.0 says too little to find its plain records among another source's.
    is_known = connection.execute("SELECT 1 FROM pack_states WHERE digest = ?", (delta.before,))
    return "next" if not delta.states and delta.origins == [""] and is_known.fetchone() else "gap"


def _holds(
    connection: sqlite3.Connection,
    delta: Delta,
    origins: Mapping[str, StoredOrigin],
    digest: str,
    state: State | None,
) -> bool:
    """Whether the part of the mount that the delta covers is in this state."""
    query = "SELECT 1 FROM pack_states WHERE is_current AND digest = ?"
    if connection.execute(query, (digest,)).fetchone():
        return True
    known = {name: one.state for name, one in origins.items()}
    if state and "" not in delta.origins and state.origins.items() <= known.items():
        return True
    covered, audiences = set(delta.origins), audiences_within(delta.audience)
    # The mount may have reached the state from another input, or by changes of its own.
    for column in ("received", "fingerprint"):
        fingerprints, sums = Fingerprints(), Counter[str]()
        sample = set(state.sample if state else ())
        query = f"SELECT {column}, origin, audience FROM pack_rows WHERE length({column})"
        for fingerprint, origin, audience in connection.execute(query):
            if origin in covered and audience in audiences:
                fingerprints.update([fingerprint])
                sums[origin] += int.from_bytes(fingerprint)
                sample.discard(fingerprint[:8].hex())
        if fingerprints.digest() == digest:
            return True
        # Plain records lie among other sources', so only the ids that it touches can say more.
        if state and "" in covered and len(fingerprints) > state.records and not sample:
            states = state.origins.items()
            if all(one in (known.get(name), state_of(sums[name])) for name, one in states):
                return True
    return False


def summary_of(intake: Intake, origins: Mapping[str, StoredOrigin]) -> InputSummary:
    """A delta covers the origins that the mount holds whole, and those that it brings whole."""
    summary, delta = intake.summary(), intake.delta
    assert delta
    before, after = (state.origins for state in delta.states) if delta.states else ({}, {})
    known = {*origins, *map(hashed_name, origins)}
    summary.coverage.origins = {
        name: origin
        for name, origin in summary.coverage.origins.items()
        if name in known or before.get(name, NO_RECORDS) == NO_RECORDS
    }
    states = dict.fromkeys(summary.coverage.origins, NO_RECORDS) | after
    return replace(summary, states=states, is_delta=True)


def clashes(
    writer: MountWriter,
    delta: Delta,
    records: Iterable[tuple[Record, bytes]],
    was_forgotten: Callable[[str], bool],
) -> list[Notice]:
    """The records that the delta changes or removes, but that the mount has in another version."""
    found: list[tuple[str, Stored]] = []
    for record, fingerprint in records:
        expected = delta.expected.get(record.id)
        if not delta.fingerprint and writer.fingerprint_of(record.id) == expected:
            continue  # As nearly all are, which spares reading the row.
        stored = writer.stored(record.id)
        wanted = delta.fingerprint(record) if delta.fingerprint else fingerprint
        is_there = wanted in (_version(delta, stored), stored.received)
        if not is_there and _version(delta, stored) != expected:
            found.append((record.id, stored))
    for name in delta.removals:
        stored = writer.stored(name)
        if stored.record and _version(delta, stored) != delta.expected.get(name):
            found.append((name, stored))
    # The delta may expect a version that the mount has erased or kept out.
    return [_clash(n, one) for n, one in found if not (one.is_as_received and was_forgotten(n))]


def _version(delta: Delta, stored: Stored) -> bytes | None:
    if delta.fingerprint:
        return delta.fingerprint(stored.record) if stored.record else None
    return stored.received if stored.fingerprint == DUPLICATE else stored.fingerprint


def _clash(name: str, stored: Stored) -> Notice:
    where = f"{name} ({stored.record.identifier})" if stored.record else name
    if stored.changed_locally or (stored.record and stored.received is None):
        return Notice(where, "conflict", "it has changed in the mount")
    return Notice(where, "conflict", "it is not the version that the delta expects")


def refuse_unless_forced(
    source: Source, position: Position, found: list[Notice], force: bool
) -> None:
    if force:
        if position == "gap":
            source.warn("gap", "the mount lacks earlier changes; hydrate a full package")
    elif position == "gap":
        raise RefusedError(
            f"{source.name} follows a state that the mount is not in; "
            "apply the earlier deltas first, or hydrate a full package. --force applies only this "
            "delta's changes, so the mount would still lack the earlier ones",
            found[:1000],
        )
    elif found:
        raise RefusedError(
            f"{len(found)} of the records that {source.name} changes differ in the mount. If it "
            "missed earlier deltas, apply them first; --force replaces them, and keeps the "
            "mount's versions in history",
            found[:1000],
        )


def foreign_pairs(
    transaction: Transaction,
    its_fingerprint: Callable[[Record], bytes],
    records: Iterable[tuple[Record, bytes]],
) -> Iterator[Pair]:
    """Two versions are the same if they are so by the delta's own fingerprints."""
    for record, fingerprint in records:
        pair = transaction.pair(record, fingerprint)
        stored = transaction.writer.stored(record.id).record
        is_same = stored is not None and its_fingerprint(stored) == its_fingerprint(record)
        yield Pair(pair.incoming, pair.incoming) if is_same else pair
