"""The memory files of an OpenClaw workspace, and the ledger of those that an export wrote."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from hotmem_pack.coverage import StoredOrigin

Value = TypeVar("Value")
WORKSPACE = "workspace/"  # In the state folder.
IMPORTS = "memory/imports/hotmem/"
LEDGER = f"{IMPORTS}.ledger.json"
ORIGINS = f"{IMPORTS}.origins.json"
PERSONA_FILES = ("AGENTS.md", "IDENTITY.md", "SOUL.md")
_PART = r"[^./][^/]*"
FOLDERS = rf"memory(/{_PART})*/|memory"
is_memory = re.compile(
    rf"MEMORY\.md|USER\.md|DREAMS\.md|dreams\.md|memory(/{_PART})+\.md|{IMPORTS[:-1]}(/{_PART})+"
).fullmatch
_is_excerpt = re.compile(r"memory/\d{4}-\d\d-\d\d-\d{4}\.md").fullmatch


class Written(msgspec.Struct, omit_defaults=True):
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


def read_ledger(workspace: Path) -> dict[str, Written]:
    """By record id. Without a ledger, every page counts as the owner's own."""
    ledger = _read_own(workspace, LEDGER, dict[str, Written])
    return {
        name: written
        for name, written in ledger.items()
        if written.files and all(map(_is_import, written.files))
    }


def read_origins(workspace: Path) -> dict[str, StoredOrigin]:
    return _read_own(workspace, ORIGINS, dict[str, StoredOrigin])


def _read_own(workspace: Path, name: str, shape: type[dict[str, Value]]) -> dict[str, Value]:
    path = workspace.resolve() / name
    if os.path.realpath(path) == str(path) and path.is_file():
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return msgspec.json.decode(path.read_bytes(), type=shape)
    return {}


def _is_import(path: str) -> bool:
    return path.startswith(IMPORTS) and bool(is_memory(path)) and not re.search(r"[\\\0]", path)
