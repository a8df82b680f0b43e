"""Mem0: its local stores, its history, and lists of memories saved as JSON."""

import json
import os
import re
import sqlite3
from codecs import BOM_UTF8
from contextlib import suppress
from pathlib import Path

from hotmem_pack.errors import PackError
from hotmem_pack.registry import Format, Match
from hotmem_pack.source import Source

from .layout import DEFAULT_COLLECTION, HISTORY_FILE, find_parts, qdrant_in

NAME = "mem0"
_starts_as_list = re.compile(rb'\s*(?:\[\s*\{|\{(?:[^\[]*?)"results"\s*:\s*\[)').match
# Keys of a memory, of a row of history, and of a Qdrant point.
_ITEM_KEYS = (
    (b"id", b"memory", b"(?:hash|user_id|agent_id|run_id)"),
    (b"memory_id", b"new_memory", b"event"),
    (b"payload", b"data", b"hash"),
)

DEFAULT_VECTORS = Path("/tmp/qdrant")


def detect(source: Source) -> Match:
    head = source.head.removeprefix(BOM_UTF8)
    if _starts_as_list(head):
        return Match.LIKELY if _has_item_keys(head) else Match.NO
    if _starts_with_item(head):
        return Match.LIKELY
    try:
        parts = find_parts(source)
    except (OSError, sqlite3.Error, PackError):
        # Claimed by its name alone, so that the reader can say what is wrong with it.
        is_named = source.path.name == HISTORY_FILE or source.has(HISTORY_FILE)
        return Match.LIKELY if is_named else Match.NO
    if not any(parts):
        return Match.NO
    if not source.path.is_dir():
        return Match.CERTAIN
    # A project or an agent's home may hold Mem0's files beside its own.
    return Match.FALLBACK if any(source.path.glob("*.md")) else Match.LIKELY


def _starts_with_item(head: bytes) -> bool:
    """As a list that was saved with an item on each line does."""
    with suppress(ValueError, RecursionError):
        first = json.JSONDecoder().raw_decode(head.decode(errors="replace").lstrip())[0]
        if type(first) is dict and "fact_text" not in first:
            inner = first["payload"] if type(first.get("payload")) is dict else {}
            return _has_item_keys(json.dumps(dict.fromkeys([*first, *inner])).encode())
    return False


def _has_item_keys(text: bytes) -> bool:
    return any(all(re.search(rb'"%b"\s*:' % key, text) for key in keys) for keys in _ITEM_KEYS)


def usual_places() -> list[Path]:
    """Mem0's own folder, and the default vector store, which has owners and expiry."""
    home = Path(os.path.abspath(os.environ.get("MEM0_DIR") or Path.home() / ".mem0"))
    if not any(os.path.isfile(home / name) for name in (HISTORY_FILE, "vector_store.db")):
        return []
    vectors = DEFAULT_VECTORS
    # Any user of the machine could have made that folder.
    is_own = os.path.isdir(vectors / "collection" / DEFAULT_COLLECTION) and (
        vectors.lstat().st_uid == home.stat().st_uid
    )
    return [home, vectors] if is_own and qdrant_in(vectors) and not qdrant_in(home) else [home]


FORMAT = Format(
    name=NAME,
    summary="Mem0: a local store with its history, history.db alone, or saved get_all JSON",
    carries="owners, metadata, expiry and vectors in; every field but vectors out, if not hidden",
    tested="real program",
    detect=detect,
    reader=f"{__name__}.reader:read",
    writer=f"{__name__}.writer:write",
    finder=f"{__name__}:usual_places",
    output="store",
    marks_private=True,
    marks_expiry=True,
    is_home=True,
    settings=("embedder", "model", "base_url", "collection", "user_id"),
)
