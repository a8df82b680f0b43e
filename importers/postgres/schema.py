"""Creating and recognising the mirror's tables."""

from importlib.resources import files

from hotmem_pack.coverage import StoredOrigin, origin_from_json
from hotmem_pack.destination import UNSPACED
from hotmem_pack.errors import RefusedError, UsageError
from hotmem_pack.record import to_json

from .connection import Connection

SCHEMA = "hotmem_pack"
VERSION = 1

_COLUMNS = """
    SELECT attname FROM pg_attribute JOIN pg_class AS t ON t.oid = attrelid
    JOIN pg_namespace AS n ON n.oid = relnamespace
    WHERE n.nspname = %s AND t.relname = %s
"""
_INDEXES = """
    CREATE INDEX ON hotmem_pack.records USING gin (words);
    CREATE INDEX ON hotmem_pack.records (attachment) WHERE attachment IS NOT NULL;
    CREATE INDEX ON hotmem_pack.links (target_id);
    ANALYZE hotmem_pack.records, hotmem_pack.links, hotmem_pack.attachments
"""


def has_mirror(connection: Connection, name: str) -> bool:
    if ("hotmem_pack_version",) not in connection.execute(_COLUMNS, [SCHEMA, "mirror"]):
        return False
    versions = connection.execute("SELECT hotmem_pack_version FROM hotmem_pack.mirror").fetchall()
    if versions != [(VERSION,)]:
        raise RefusedError(
            f"the mirror in {name} is not of version {VERSION}; upgrade hotmem-pack, or drop the "
            f"schema {SCHEMA} and export again"
        )
    return True


def origins(connection: Connection) -> dict[str, StoredOrigin]:
    """The origins that the mirror has all records of. An earlier mirror has no column `held`."""
    rows = connection.execute(
        "SELECT origin, to_jsonb(o) ->> 'held', audience "
        "FROM hotmem_pack.origins AS o ORDER BY origin"
    )
    return {origin: origin_from_json(text, audience) for origin, text, audience in rows}


def store_origins(connection: Connection, stored: dict[str, StoredOrigin]) -> None:
    if ("held",) not in connection.execute(_COLUMNS, [SCHEMA, "origins"]):
        connection.execute("ALTER TABLE hotmem_pack.origins ADD COLUMN held text")
    connection.execute("DELETE FROM hotmem_pack.origins")
    rows = [(name, one.audience, to_json(one).decode()) for name, one in stored.items()]
    connection.cursor().executemany("INSERT INTO hotmem_pack.origins VALUES (%s, %s, %s)", rows)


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
