"""The memory files of an OpenClaw workspace, and the ledger: the files that exports wrote."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from hotmem_pack.coverage import StoredOrigin
from hotmem_pack.errors import InvalidRecord
from hotmem_pack.source import read_json

from .homes import VISIBLE_NAME

WORKSPACE = "workspace/"  # In the state folder.
IMPORTS = "memory/imports/hotmem/"
LEDGER = f"{IMPORTS}.ledger.json"
ORIGINS = f"{IMPORTS}.origins.json"
PERSONA_FILES = ("AGENTS.md", "IDENTITY.md", "SOUL.md")
FOLDERS = rf"memory(/{VISIBLE_NAME})*/|memory"
is_memory = re.compile(
    rf"(MEMORY|USER|DREAMS|dreams|memory(/{VISIBLE_NAME})+)\.md|{IMPORTS[:-1]}(/{VISIBLE_NAME})+"
).fullmatch
_is_excerpt = re.compile(r"memory/\d{4}-\d\d-\d\d-\d{4}\.md").fullmatch


class LedgerEntry(msgspec.Struct, omit_defaults=True):
    """What an export wrote for a record: each file's SHA-256 by path, with the page first."""

    origin: str
    files: dict[str, str]
    # Neither is in a ledger of version 1.
    fingerprint: str = ""
    audience: str = "private"


def role_of(path: str) -> str:
    if path in PERSONA_FILES:
        return "instructions"
    if path.lower() == "dreams.md" or path.startswith("memory/dreaming/"):
        return "log"
    return "source" if _is_excerpt(path) else "memory"


def read_ledger(workspace: Path) -> dict[str, LedgerEntry]:
    """By record id. Without a ledger, every page counts as the owner's own."""
    ledger = _read_or_empty(workspace, LEDGER, dict[str, LedgerEntry])
    return {
        name: entry
        for name, entry in ledger.items()
        if entry.files and all(map(_is_import, entry.files))
    }


def read_origins(workspace: Path) -> dict[str, StoredOrigin]:
    return _read_or_empty(workspace, ORIGINS, dict[str, StoredOrigin])


def _read_or_empty(workspace: Path, name: str, shape: object) -> dict[str, Any]:
    """A file that is missing, damaged or behind a link counts as empty."""
    path = workspace.resolve() / name
    if os.path.realpath(path) == str(path) and path.is_file():
        with suppress(InvalidRecord):
            return dict(read_json(path, shape))
    return {}


def _is_import(path: str) -> bool:
    return path.startswith(IMPORTS) and bool(is_memory(path)) and not re.search(r"[\\\0]", path)
