"""Whether a record that is about to be served holds a secret."""

import re
import sqlite3

from ..mount.schema import is_tracked
from ..record import Record, to_json

# The scanner takes longer to start than a search takes, so it waits for one of these: a word too
# long for prose, a password in a URL, or a private key.
_KEY_SHAPED = re.compile(rb"[A-Za-z0-9]{16}|[\w-]{32}|://[^\s/@]*:[^\s/@]+@|PRIVATE KEY")


def holds_unreleased_secret(connection: sqlite3.Connection, record: Record) -> bool:
    """What was loaded for a team was scanned then, so what was released there stays released."""
    if not _KEY_SHAPED.search(_words(record)):
        return False
    from ..mount.states import held_origins

    if origin := record.pack.get("origin"):
        held = held_origins(connection).get(origin) if is_tracked(connection) else None
        if held and held.as_of and held.narrowest != "private":
            return False
    from ..secret_scan import secrets_in

    return bool(secrets_in([record]))


def _words(record: Record) -> bytes:
    """What people and agents wrote, without the ids and hashes that we added."""
    info = record.pack
    metadata = {key: value for key, value in record.metadata.items() if key != "pack"}
    named = (record.identifier, record.source_uri, record.source, info.get("title"), record.tags)
    written = (record.fact_text, record.fact_summary, record.provenance, info.get("native"))
    return to_json((named, written, metadata))
