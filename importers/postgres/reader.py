"""A database as a source: the mirror in it, or AMH's tables."""

from collections.abc import Iterator
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO

from hotmem_pack.coverage import Coverage
from hotmem_pack.errors import InvalidRecord, UsageError
from hotmem_pack.record import Record, parse_line
from hotmem_pack.source import CHUNK_BYTES, Attachment, Source

from . import schema
from .amh_tables import has_amh_tables, read_amh_tables
from .connection import Connection, explaining, transaction

# Long lines are fetched one by one, so that a batch of rows has a bounded size.
_LINES = """
    SELECT id, CASE WHEN octet_length(record) < 32768 THEN record END
    FROM hotmem_pack.records ORDER BY id
"""
_SIZES = "SELECT checksum, sum(octet_length(bytes)) FROM hotmem_pack.attachments GROUP BY checksum"
_PARTS = "SELECT bytes FROM hotmem_pack.attachments WHERE checksum = %s ORDER BY part"


def read(source: Source) -> Iterator[Record]:
    url = source.url or ""
    chosen = next((name for name in ("mirror", "amh") if url.endswith(f"#{name}")), None)
    url = url.removesuffix(f"#{chosen}") if chosen else url
    # It stays open until the command ends, for attachments to come from the same snapshot.
    connection = source.keep_open(transaction(url, writing=False))
    with explaining(url):
        has_mirror = chosen != "amh" and schema.has_mirror(connection, source.name)
        has_amh = chosen != "mirror" and has_amh_tables(connection)
        if has_mirror and has_amh:
            raise UsageError(
                f"{source.name} has a mirror and AMH's tables; end the URL with #mirror or #amh"
            )
        if has_mirror:
            yield from _read_mirror(source, connection, url)
        elif has_amh:
            yield from read_amh_tables(source, connection)
        else:
            raise UsageError(
                f"{source.name} has no mirror or AMH tables to read; check the database's name, "
                "or make a mirror with `export --to postgres`"
            )


def _read_mirror(source: Source, connection: Connection, url: str) -> Iterator[Record]:
    execute = connection.execute
    # A role that policies may hide rows from cannot tell a hidden record from a removed one.
    if execute("SELECT row_security_active('hotmem_pack.records')").fetchall() == [(False,)]:
        source.declare(Coverage.of_store(schema.origins(connection)))
    else:
        source.warn(
            "partial-view",
            "row security may hide records from this role, so a mount removes none for being "
            "absent; `hydrate --mirror` does",
        )
    for checksum, size in execute(_SIZES):
        opener = partial(_open_attachment, connection, url, checksum)
        where = f"attachment {checksum} of {source.name}"
        source.attach(Attachment(checksum, size, opener, where))
    source.progress(0, execute("SELECT count(*) FROM hotmem_pack.records").fetchall()[0][0])
    with connection.cursor("lines") as cursor:
        cursor.itersize = 1000
        for done, (key, line) in enumerate(cursor.execute(_LINES)):
            source.progress(done)
            if line is None:
                query = "SELECT record FROM hotmem_pack.records WHERE id = %s"
                line = execute(query, [key]).fetchall()[0][0]
            try:
                yield parse_line(line.encode())
            except InvalidRecord as error:
                source.reject("invalid-record", str(error), f"{source.name}:{key}", id=key)


def _open_attachment(connection: Connection, url: str, checksum: str) -> IO[bytes]:
    file = SpooledTemporaryFile(CHUNK_BYTES)  # noqa: SIM115
    with explaining(url):
        for (part,) in connection.cursor(binary=True).stream(_PARTS, [checksum]):
            file.write(part)
    file.seek(0)
    return file
