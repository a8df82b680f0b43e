"""Bringing the mirror up to date: COPY to a temporary table, then a merge, in one transaction."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import count

from hotmem_pack.destination import Export, Pair, Row, Version
from hotmem_pack.errors import InvalidRecord, UsageError
from hotmem_pack.record import Record, parse_line
from hotmem_pack.source import Attachment

from . import schema
from .connection import Connection, streamed, transaction
from .rows import COLUMNS, HASHED, key_of, to_row

_LOCK = int.from_bytes(b"hmpack")


def _columns_of(table: str) -> str:
    return ", ".join(f"{table}.{column}" for column in COLUMNS.split(", "))


_INCOMING = f"""
    CREATE TEMPORARY TABLE incoming ON COMMIT DROP AS
    SELECT {COLUMNS}, NULL::jsonb AS links, '' AS about, '' AS abridged
    FROM hotmem_pack.records WITH NO DATA
"""
# A fingerprint leaves the vector out, and a stored vector is kept if none arrives.
_DROP_SAME_FINGERPRINT = """
    DELETE FROM pg_temp.incoming AS i USING hotmem_pack.records AS r WHERE i.id = r.id
    AND i.fingerprint = r.fingerprint AND (NOT i.has_vector OR i.record = r.record)
"""
_DROP_IDENTICAL = f"""
    DELETE FROM pg_temp.incoming AS i USING hotmem_pack.records AS r WHERE i.id = r.id
    AND ({_columns_of("i")}) IS NOT DISTINCT FROM ({_columns_of("r")})
"""
# What is left of the input differs from the mirror.
_PAIRS = """
    SELECT i.id, i.fingerprint = r.fingerprint, i.origin, i.audience, i.identifier, i.updated_at,
        r.origin, r.audience, r.identifier, r.updated_at
    FROM pg_temp.incoming AS i LEFT JOIN hotmem_pack.records AS r USING (id)
"""
_WORDS = """
    setweight(to_tsvector('english', hotmem_pack.plain_words(i.about)), 'A')
    || to_tsvector('english', hotmem_pack.plain_words(coalesce(i.abridged, i.body)))
"""
# In place, so that rows which refer to a record in the user's own tables stay.
_UPDATE = f"""
    UPDATE hotmem_pack.records AS r SET ({COLUMNS}, words) = ({_columns_of("i")}, {_WORDS})
    FROM pg_temp.incoming AS i WHERE i.id = r.id
"""
_INSERT = f"""
    INSERT INTO hotmem_pack.records ({COLUMNS}, words)
    SELECT {COLUMNS}, {_WORDS} FROM pg_temp.incoming AS i
    WHERE NOT EXISTS (SELECT FROM hotmem_pack.records AS r WHERE r.id = i.id)
"""
_RELINK = """
    DELETE FROM hotmem_pack.links USING pg_temp.incoming WHERE record_id = id;
    INSERT INTO hotmem_pack.links (record_id, position, target, target_id, rel, weight)
    SELECT id, position, link->>'target', link->>'target_id', link->>'rel',
        (link->>'weight')::numeric
    FROM pg_temp.incoming, jsonb_array_elements(links) WITH ORDINALITY AS each (link, position)
"""
_STORED = f"""
    SELECT id, origin, audience,
        CASE WHEN starts_with(id, '{HASHED}') OR starts_with(origin, '{HASHED}') THEN record END
    FROM hotmem_pack.records
"""
_DROP_UNUSED_ATTACHMENTS = """
    DELETE FROM hotmem_pack.attachments
    WHERE NOT EXISTS (SELECT FROM hotmem_pack.records WHERE attachment = checksum)
"""


def write(export: Export) -> None:
    mirror, keep = export.mirror or _is_on(export, "mirror"), _is_on(export, "keep")
    if mirror and keep:
        raise UsageError("keep=true removes nothing and mirror=true removes all the rest; pick one")
    with transaction(export.url or "", writing=True) as connection:
        # One writer at a time, and an error, not missing rows, if row security applies to it.
        connection.execute(f"SELECT pg_advisory_xact_lock({_LOCK}); SET LOCAL row_security = off")
        is_new = not schema.has_mirror(connection, export.name)
        if is_new:
            schema.create_tables(connection, export.name)
        _load_incoming(connection, export)
        connection.execute(_DROP_IDENTICAL if mirror else _DROP_SAME_FINGERPRINT)
        removed = _reconcile(connection, export, keep=keep, mirror=mirror, is_new=is_new)
        updated = connection.execute(_UPDATE).rowcount
        added = connection.execute(_INSERT).rowcount
        export.changes |= {"added": added, "updated": updated, "removed": removed}
        connection.execute(_RELINK)
        _store_attachments(connection, export)
        if is_new:
            schema.create_indexes(connection)
        if not export.dry_run:
            connection.commit()


def _is_on(export: Export, name: str) -> bool:
    value = export.settings.get(name, "false").lower()
    if value not in ("true", "false"):
        raise UsageError(f"--set {name} takes true or false")
    return value == "true"


def _load_incoming(connection: Connection, export: Export) -> None:
    connection.execute(_INCOMING)
    with connection.cursor().copy("COPY pg_temp.incoming FROM STDIN") as copy:
        for record in export.records():
            copy.write_row(to_row(record, export))
    connection.execute("ANALYZE pg_temp.incoming (id)")


def _reconcile(
    connection: Connection, export: Export, *, keep: bool, mirror: bool, is_new: bool
) -> int:
    """Take out of `incoming` what is not to be written, and return how many rows were removed."""
    incoming_keys: list[str] = []
    keys: dict[str, str] = {}  # By record id, the key of each row whose id had to be hashed.

    def pairs() -> Iterator[Pair]:
        for key, is_minor, *labels in streamed(connection, _PAIRS, 5000):
            incoming_keys.append(key)
            stored = None if is_minor is None else Version(b"stored", *labels[4:])
            yield Pair(Version(b"incoming", *labels[:4]), stored, is_minor=bool(is_minor), id=key)

    def stored_rows() -> Iterator[Row]:
        for key, origin, audience, line in streamed(connection, _STORED, 5000):
            name = key
            if line:
                with suppress(InvalidRecord):
                    record = parse_line(line.encode())
                    name, origin = record.id, record.pack.get("origin", "")
                keys[name] = key
            yield name, origin, audience, True

    def records() -> Iterator[Record]:
        query = "SELECT record FROM hotmem_pack.records"
        for (line,) in streamed(connection, query, 100, cursor_name="selected"):
            with suppress(InvalidRecord):
                yield parse_line(line.encode())

    origins = schema.origins(connection)
    plan = export.reconcile(
        () if is_new else pairs(), stored_rows(), origins, keep=keep, mirror=mirror, records=records
    )
    actions = list(zip(incoming_keys, plan.actions, strict=True))
    if older := sum(action == "skip" for _, action in actions):
        message = f"the mirror has newer versions of {older:,} records; --force replaces them"
        export.warn("older", message)
    if unwanted := [key for key, action in actions if action in ("skip", "stale")]:
        connection.execute("DELETE FROM pg_temp.incoming WHERE id = ANY(%s)", [unwanted])
    storable = {name: one for name, one in plan.origins.items() if key_of(name) == name}
    schema.store_origins(connection, storable)
    gone = [keys.get(name, name) for name in plan.removals]
    return connection.execute("DELETE FROM hotmem_pack.records WHERE id = ANY(%s)", [gone]).rowcount


def _store_attachments(connection: Connection, export: Export) -> None:
    connection.execute(_DROP_UNUSED_ATTACHMENTS)
    missing = connection.execute(
        "SELECT attachment FROM hotmem_pack.records WHERE attachment IS NOT NULL "
        "EXCEPT SELECT checksum FROM hotmem_pack.attachments"
    ).fetchall()
    statement = "COPY hotmem_pack.attachments (checksum, part, bytes) FROM STDIN (FORMAT BINARY)"
    with connection.cursor().copy(statement) as copy:
        copy.set_types(["text", "int4", "bytea"])

        def store(attachment: Attachment) -> None:
            parts = count()
            attachment.copy_to(lambda data: copy.write_row((checksum, next(parts), data)))
            if next(parts) == 0:
                copy.write_row((checksum, 0, b""))

        for (checksum,) in missing:
            if attachment := export.attachment(checksum):
                store(attachment)
