"""A database as a source: the mirror in it, or another format's tables."""

from collections.abc import Iterator
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO

from hotmem_pack.coverage import Coverage
from hotmem_pack.errors import InvalidRecord, UsageError
from hotmem_pack.record import Record, parse_line
from hotmem_pack.registry import formats
from hotmem_pack.source import CHUNK_BYTES, Attachment, Source

from . import schema
from .connection import Connection, explaining, streamed, transaction
from .other_formats import has_table, read_tables

# Long lines are fetched one by one, so that a batch of rows has a bounded size.
_LINES = """
    SELECT id, CASE WHEN octet_length(record) < 32768 THEN record END
    FROM hotmem_pack.records ORDER BY id
"""
_SIZES = "SELECT checksum, sum(octet_length(bytes)) FROM hotmem_pack.attachments GROUP BY checksum"
_PARTS = "SELECT bytes FROM hotmem_pack.attachments WHERE checksum = %s ORDER BY part"


def read(source: Source) -> Iterator[Record]:
    others = {entry.name: entry for entry in formats() if entry.postgres_tables}
    url, names = source.url or "", ["mirror", *others]
    base, _, chosen = url.rpartition("#")
    if chosen in names:
        url, names = base, [chosen]
    # It stays open until the command ends, for attachments to come from the same snapshot.
    connection = source.keep_open(transaction(url, writing=False))

    def is_there(name: str) -> bool:
        if name == "mirror":
            return schema.has_mirror(connection, source.name)
        return has_table(connection, others[name].postgres_tables[0])

    with explaining(url):
        match list(filter(is_there, names)):
            case ["mirror"]:
                yield from _read_mirror(source, connection, url)
            case [name]:
                yield from read_tables(source, connection, others[name])
            case []:
                raise UsageError(
                    f"{source.name} has no {' or '.join(names)} tables to read; check the "
                    "database's name, or make a mirror with `export --to postgres`"
                )
            case found:
                choices = " or ".join(f"#{name}" for name in found)
                raise UsageError(f"{source.name} has several stores; end the URL with {choices}")


def _read_mirror(source: Source, connection: Connection, url: str) -> Iterator[Record]:
    execute = connection.execute
    # Under row security, a role cannot tell a hidden record from a removed one.
    if execute("SELECT row_security_active('hotmem_pack.records')").fetchall() == [(False,)]:
        source.declare(Coverage.of_store(schema.origins(connection)))
    else:
        source.warn(
            "partial-view",
            "row security may hide records from this role, so a mount keeps the records that "
            "are missing here; `hydrate --mirror` removes them",
        )
    for checksum, size in execute(_SIZES):
        opener = partial(_open_attachment, connection, url, checksum)
        where = f"attachment {checksum} of {source.name}"
        source.attach(Attachment(checksum, size, opener, where))
    source.progress(0, execute("SELECT count(*) FROM hotmem_pack.records").fetchall()[0][0])
    for done, (key, line) in enumerate(streamed(connection, _LINES, 1000)):
        source.progress(done)
        if line is None:
            [(line,)] = execute("SELECT record FROM hotmem_pack.records WHERE id = %s", [key])
        try:
            yield parse_line(line.encode())
        except InvalidRecord as error:
            source.reject("invalid-record", error, f"{source.name}:{key}", id=key)


def _open_attachment(connection: Connection, url: str, checksum: str) -> IO[bytes]:
    file = SpooledTemporaryFile(CHUNK_BYTES)  # noqa: SIM115
    with explaining(url):
        for (part,) in connection.cursor(binary=True).stream(_PARTS, [checksum]):
            file.write(part)
    file.seek(0)
    return file
