"""Agent Memory Hall: its SQLite, JSON and PostgreSQL stores."""

import os
import re
import sqlite3
from codecs import BOM_UTF8
from contextlib import suppress
from pathlib import Path

from hotmem_pack.errors import PackError
from hotmem_pack.registry import Format, Match, PostgresTable
from hotmem_pack.source import Source, read_json

STORE_NAMES = ("memory.db", "memory.json")
_JSON_STORE = re.compile(rb'\s*\{\s*"(records|audit)"\s*:\s*\[')
_SAVED_READ = re.compile(rb'\s*\[\s*\{\s*"(amh_version|agent_id)"')


def detect(source: Source) -> Match:
    try:
        if not source.url and source.path.is_dir():
            is_home = stores_in(source) and not any(source.path.glob("*.md"))
            return Match.LIKELY if is_home else Match.NO
        if {"amh_version", "content_value"} <= set(source.tables.get("memories", ())):
            return Match.CERTAIN
    except (OSError, sqlite3.Error, PackError):
        return Match.NO
    head = source.head.removeprefix(BOM_UTF8)
    if _JSON_STORE.match(head):
        if b'"amh_version"' in head:
            return Match.CERTAIN
        return Match.LIKELY if b'"audit"' in head else Match.NO
    return Match.LIKELY if _SAVED_READ.match(head) and b'"amh_version"' in head else Match.NO


def stores_in(folder: Source) -> list[Source]:
    """The stores in AMH's home. Its config.json, which can hold a token, is never packed."""
    names = [name for name in STORE_NAMES if (folder.path / name).is_file()]
    return [file for name in names if detect(file := folder.preview(folder.inside(name)))]


def usual_places() -> list[Path]:
    """The home if it has one store, or else each store; and the one that its settings name."""
    home = Path.home() / ".amh"
    stores = [home / name for name in STORE_NAMES if os.path.isfile(home / name)]
    places = [home] if len(stores) == 1 else [*stores]
    with suppress(OSError, PackError):
        named = read_json((home / "config.json").read_bytes(), dict[str, object]).get("store_path")
        path = Path(os.path.expanduser(named if type(named) is str else ""))
        if path.is_absolute() and os.path.isfile(path) and not any(map(path.samefile, stores)):
            places.append(path)
    return places


FORMAT = Format(
    name="amh",
    summary="Agent Memory Hall: memory.db or memory.json",
    carries="every field, the audit log and all other tables; no attachments",
    tested="real files",
    detect=detect,
    reader=f"{__name__}.reader:read",
    writer=f"{__name__}.writer:write",
    finder=f"{__name__}:usual_places",
    lock_suffixes=(".lock",),
    marks_hidden=True,
    marks_expiry=True,
    postgres_tables=(
        PostgresTable(
            "memories",
            ("amh_version", "content_value", "memory_id", "created_at"),
            order_by='created_at::text COLLATE "C", memory_id::text COLLATE "C"',
        ),
        PostgresTable(
            "audit_log",
            ("event_id", "memory_id", "timestamp"),
            order_by='"timestamp"::text COLLATE "C", ctid',
        ),
    ),
    postgres_reader=f"{__name__}.rows:records_from_rows",
)
