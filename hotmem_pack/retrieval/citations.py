"""How a record is named and qualified wherever it is served."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ..lifecycle import audience_of, is_expired, is_hidden, is_stale, status_of, trust_of
from ..record import Record


@dataclass(kw_only=True)
class Citation:
    """`checksum` is the SHA-256 of the source file or, without one, HotMem's content hash."""

    id: str
    identifier: str
    namespace: str
    source_uri: str
    title: str
    checksum: str
    role: str
    kind: str
    status: str
    trust: str
    audience: str
    stale: bool
    stated_status: str = ""  # The page's own word, if that hides it and is not `status`.

    @property
    def path(self) -> str:
        return self.source_uri or self.identifier

    @property
    def cautions(self) -> list[str]:
        """Why the record may not be today's truth."""
        status = [self.status, self.stated_status] * (self.status != "active")
        return [*filter(None, status), *["stale"] * self.stale, *["copy"] * (self.role == "copy")]


def title_of(record: Record) -> str:
    return record.pack.get("title") or record.identifier


def cite(record: Record, now: datetime) -> dict[str, Any]:
    """The fields of a `Citation`."""
    has_run_out = not is_hidden(record) and is_expired(record, now)
    fields = record.metadata.get("frontmatter") if is_hidden(record) else None
    stated = str(fields.get("status") or "")[:100] if type(fields) is dict else ""
    return {
        "id": record.id,
        "identifier": record.identifier,
        "namespace": record.namespace,
        "source_uri": record.source_uri,
        "title": title_of(record),
        "checksum": record.source_checksum or record.content_hash,
        "role": record.pack.get("role", ""),
        "kind": record.pack.get("kind", ""),
        "status": "expired" if has_run_out else status_of(record),
        "trust": trust_of(record),
        "audience": audience_of(record),
        "stale": is_stale(record, now),
        "stated_status": stated if stated.lower() != status_of(record) else "",
    }
