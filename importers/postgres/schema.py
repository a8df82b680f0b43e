"""The mirror's tables: making them, and telling them from anyone else's."""

from importlib.resources import files

from hotmem_pack.errors import RefusedError, UsageError
from hotmem_pack.mount.fulltext import UNSPACED
from hotmem_pack.record import Audience

from .connection import Connection

SCHEMA = "hotmem_pack"
VERSION = 1

_COLUMNS = """
    SELECT attname FROM pg_attribute JOIN pg_class AS t ON t.oid = attrelid
    JOIN pg_namespace AS n ON n.oid = relnamespace
    WHERE n.nspname = %s AND t.relname = 'mirror'
"""
_INDEXES = """
    CREATE INDEX ON hotmem_pack.records USING gin (words);
    CREATE INDEX ON hotmem_pack.records (attachment) WHERE attachment IS NOT NULL;
    CREATE INDEX ON hotmem_pack.links (target_id);
    ANALYZE hotmem_pack.records, hotmem_pack.links, hotmem_pack.attachments
"""


def has_mirror(connection: Connection, name: str) -> bool:
    if ("hotmem_pack_version",) not in connection.execute(_COLUMNS, [SCHEMA]):
        return False
    versions = connection.execute("SELECT hotmem_pack_version FROM hotmem_pack.mirror").fetchall()
    if versions != [(VERSION,)]:
        raise RefusedError(
            f"the mirror in {name} is not of version {VERSION}; upgrade hotmem-pack, or drop the "
            f"schema {SCHEMA} and export again"
        )
    return True


def origins(connection: Connection) -> dict[str, Audience]:
    """The origins that the mirror holds whole, each with the narrowest audience it was given."""
    rows = connection.execute("SELECT origin, audience FROM hotmem_pack.origins ORDER BY origin")
    return {row[0]: row[1] for row in rows}


def create_tables(connection: Connection, name: str) -> None:
    """In a schema that is new, or that an administrator has made and left empty."""
    if connection.info.parameter_status("server_encoding") != "UTF8":
        raise UsageError(f"{name} cannot hold all text; use a database with ENCODING 'UTF8'")
    found = connection.execute(
        "SELECT EXISTS (SELECT FROM pg_class WHERE relnamespace = n.oid) "
        "FROM pg_namespace AS n WHERE nspname = %s",
        [SCHEMA],
    ).fetchone()
    if found is None:
        connection.execute("CREATE SCHEMA hotmem_pack")
    elif found[0]:
        raise UsageError(
            f"the schema {SCHEMA} in {name} has tables that are not a mirror's; "
            "move them, or name another database"
        )
    script = files(__package__).joinpath("schema.sql").read_text("utf-8")
    connection.execute(script.replace(":UNSPACED:", UNSPACED))
    connection.execute("INSERT INTO hotmem_pack.mirror VALUES (%s)", [VERSION])


def create_indexes(connection: Connection) -> None:
    """After the first load, when building them is quickest."""
    connection.execute(_INDEXES)
