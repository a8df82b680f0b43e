"""The rule that a new record which says what a stored plain one says is not loaded twice."""

from collections.abc import Callable
from itertools import groupby

from blake3 import blake3
from msgspec.structs import replace

from ..lifecycle import audience_of, expiry_of
from ..record import Audience, Record, canonical, fingerprint_of, parse_line, to_json
from .rows import select_list, stored_record
from .schema import ensure_unique_hashes
from .writer import DUPLICATE, MountWriter


def set_aside_duplicates(writer: MountWriter) -> list[str]:
    """Set aside duplicates among the rows just added, and return their ids.

    One pass at the end spares a look-up for each record.
    """
    execute = writer.connection.execute
    shared = execute(
        "SELECT content_hash, rowid FROM memories WHERE content_hash IN ("
        "SELECT content_hash FROM memories WHERE content_hash IN "
        "(SELECT content_hash FROM memories WHERE rowid >= ?) GROUP BY 1 HAVING count(*) > 1"
        ") ORDER BY 1, 2",
        (writer.first_new_rowid,),
    )
    select = f"SELECT {select_list(writer.connection)} FROM memories WHERE rowid = ?"
    duplicates: list[tuple[int, str, bool]] = []
    for _, group in groupby(shared, key=lambda row: row[0]):
        originals: dict[bytes, tuple[str, bytes]] = {}
        for _, rowid in group:
            record = stored_record(execute(select, (rowid,)).fetchone())
            content, rest = _content(record), fingerprint_of(replace(record, id=""))
            if content in originals and rowid >= writer.first_new_rowid:
                original, its_rest = originals[content]
                duplicates.append((rowid, original, its_rest != rest))
            elif not record.pack:
                originals.setdefault(content, (record.id, rest))
    names = []
    for rowid, original, differs in sorted(duplicates):
        record = stored_record(execute(select, (rowid,)).fetchone())
        if differs:
            writer.remember(record, "duplicate")
        writer.delete(rowid)
        execute("UPDATE pack_rows SET fingerprint = ? WHERE id = ?", (DUPLICATE, record.id))
        line = canonical(record)
        execute("REPLACE INTO pack_duplicates VALUES (?, ?, ?)", (record.id, original, line))
        names.append(record.id)
    if duplicates:
        ensure_unique_hashes(writer.connection)
    return names


def remove_saved_twice(writer: MountWriter, as_read: Callable[[Record], Record]) -> None:
    """Keep one row of a fact that was saved here and has just come from another machine too.

    Each machine keeps the lower id. Rows that differ in more than id and time both stay.
    """
    pairs = writer.connection.execute(
        "SELECT own.id, new.id FROM memories AS new JOIN memories AS own USING (content_hash) "
        "JOIN pack_rows ON pack_rows.id = own.id "
        "WHERE new.rowid >= ?1 AND own.rowid < ?1 AND received IS NULL",
        (writer.first_new_rowid,),
    ).fetchall()
    for names in pairs:
        own, new = (writer.stored(name).record for name in names)
        if not (own and new and expiry_of(own) == expiry_of(new)):
            continue
        if _as_saved(as_read(own)) == _as_saved(as_read(new)):
            writer.remove(max(names), writer.stored(max(names)))
    if pairs:
        ensure_unique_hashes(writer.connection)


def _as_saved(record: Record) -> tuple[Audience, Record]:
    """Without what differs between two savings: the id, the time, and how privacy is spelled."""
    metadata = {key: value for key, value in record.metadata.items() if key != "visibility"}
    if record.pack and record.pack.keys() <= {"v", "audience"}:
        del metadata["pack"]
    return audience_of(record), replace(record, id="", created_at=None, metadata=metadata)


def reinstate_duplicates(writer: MountWriter) -> list[str]:
    """Load the duplicates whose originals this run replaced or removed, and return their ids."""
    execute = writer.connection.execute
    execute(
        "DELETE FROM pack_duplicates WHERE NOT EXISTS (SELECT 1 FROM pack_rows "
        "WHERE pack_rows.id = pack_duplicates.id AND length(fingerprint) = 0)"
    )
    orphans = "FROM pack_duplicates WHERE original IN (SELECT id FROM pack_history WHERE seq >= ?)"
    since = (writer.first_new_version,)
    records = [parse_line(line) for (line,) in execute(f"SELECT line {orphans}", since)]
    execute(f"DELETE {orphans}", since)
    if records:
        writer.add(records, list(map(fingerprint_of, records)))
    return [record.id for record in records]


def _content(record: Record) -> bytes:
    """A supplied hash proves nothing, so the content itself is compared.

    A record that is hidden, or expires sooner, cannot stand in for another.
    """
    text = record.fact_text or [record.fact_summary, record.source_uri, record.byte_offset]
    life = record.promotion_state == "ARCHIVED", expiry_of(record)
    return blake3(to_json([record.namespace, record.identifier, text, life])).digest()
