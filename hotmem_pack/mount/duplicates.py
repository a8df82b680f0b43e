"""The rule that a new record which says what a stored plain one says is not loaded twice."""

from itertools import groupby

from blake3 import blake3
from msgspec.structs import replace

from ..record import Record, fingerprint, to_json
from ..report import HydrateReport
from .rows import select_list, stored_record
from .schema import ensure_unique_hashes
from .writer import DUPLICATE, MountWriter


def take_back_duplicates(writer: MountWriter, report: HydrateReport) -> None:
    """Find duplicates among the rows just added. One pass at the end spares a look-up for each."""
    connection = writer.connection
    shared = connection.execute(
        "SELECT content_hash, rowid FROM memories WHERE content_hash IN ("
        "SELECT content_hash FROM memories WHERE content_hash IN "
        "(SELECT content_hash FROM memories WHERE rowid >= ?) GROUP BY 1 HAVING count(*) > 1"
        ") ORDER BY 1, 2",
        (writer.first_new_rowid,),
    )
    select = f"SELECT {select_list(connection)} FROM memories WHERE rowid = ?"
    duplicates: list[tuple[int, str, bool]] = []
    for _, group in groupby(shared, key=lambda row: row[0]):
        originals: dict[bytes, tuple[str, bytes]] = {}
        for _, rowid in group:
            record = stored_record(connection.execute(select, (rowid,)).fetchone())
            content, rest = _content(record), fingerprint(replace(record, id=""))
            if content in originals and rowid >= writer.first_new_rowid:
                original, its_rest = originals[content]
                duplicates.append((rowid, original, its_rest != rest))
            elif not record.pack:
                originals.setdefault(content, (record.id, rest))
    for rowid, original, differs in sorted(duplicates):
        record = stored_record(connection.execute(select, (rowid,)).fetchone())
        if differs:
            writer.remember(record, "duplicate")
        writer.delete(rowid)
        mark = "UPDATE pack_rows SET fingerprint = ?, duplicate_of = ? WHERE id = ?"
        connection.execute(mark, (DUPLICATE, original, record.id))
    report.duplicates += len(duplicates)
    report.loaded -= len(duplicates)
    report.skipped += len(duplicates)
    if duplicates:
        ensure_unique_hashes(connection)


def original_was_deleted(writer: MountWriter, name: str) -> bool:
    """Whether someone deleted the record that this one is a duplicate of, which then stands."""
    query = (
        "SELECT 1 FROM pack_rows AS copy JOIN pack_rows AS original "
        "ON original.id = copy.duplicate_of WHERE copy.id = ? AND original.fingerprint IS NULL"
    )
    return bool(writer.connection.execute(query, (name,)).fetchone())


def _content(record: Record) -> bytes:
    """A supplied hash proves nothing, so the content itself is compared.

    A hidden record does not stand in for a live one, nor the other way round.
    """
    text = record.fact_text or [record.fact_summary, record.source_uri, record.byte_offset]
    is_archived = record.promotion_state == "ARCHIVED"
    return blake3(to_json([record.namespace, record.identifier, text, is_archived])).digest()
