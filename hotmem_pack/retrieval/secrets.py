"""Whether a record that is about to be served holds a secret."""

import re
import sqlite3
from functools import cached_property

from ..mount.schema import is_tracked
from ..record import Record, to_json

# The scanner takes longer to start than a search takes, so it waits for one of these: a word too
# long for prose, a password in a URL, or a private key.
_KEY_SHAPED = re.compile(rb"[A-Za-z0-9]{16}|[\w-]{32}|://[^\s/@]*:[^\s/@]+@|PRIVATE KEY")


class SecretCheck:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def withholds(self, record: Record) -> bool:
        if not _KEY_SHAPED.search(_words(record)) or self.was_screened(record):
            return False
        from ..pipeline.secret_scan import secrets_in

        return bool(secrets_in([record]))

    def was_screened(self, record: Record) -> bool:
        return bool(origin := record.pack.get("origin")) and origin in self._scanned_origins

    @cached_property
    def _scanned_origins(self) -> set[str]:
        """What was loaded for a team was scanned then, so what was released stays released."""
        from ..mount.states import stored_origins

        origins = stored_origins(self._connection) if is_tracked(self._connection) else {}
        return {name for name, one in origins.items() if one.as_of and one.narrowest != "private"}


def _words(record: Record) -> bytes:
    """What people and agents wrote, without the ids and hashes that we added."""
    info = {key: value for key, value in record.pack.items() if key not in ("links", "origin")}
    named = (record.identifier, record.source_uri, record.source, record.tags)
    written = (record.fact_text, record.fact_summary, record.provenance)
    return to_json((named, written, record.metadata | {"pack": info} if info else record.metadata))
