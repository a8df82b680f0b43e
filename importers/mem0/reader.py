"""Reads Mem0's files directly. Opening them through Mem0 could change or erase them."""

from collections.abc import Iterator
from pathlib import Path

from hotmem_pack.errors import UsageError
from hotmem_pack.record import Record
from hotmem_pack.source import SQLITE_MAGIC, Source

from . import NAME, saved
from .history import History
from .layout import HISTORY_FILE, QDRANT_FOLDER, Parts, find_parts
from .memories import Memories


def read(source: Source) -> Iterator[Record]:
    if source.head and not source.head.startswith(SQLITE_MAGIC):
        items = saved.load(source)
        if not saved.is_history(items):
            return saved.records(source, items)
        # It may be one memory's history.
        return _history_alone(source, History(source, saved.as_log(source, items)), partial=True)
    parts = find_parts(source)
    if not any(parts):
        raise UsageError(
            f"{source.name} is not a Mem0 store; give a folder with {HISTORY_FILE} and "
            f"{QDRANT_FOLDER}/, one of those, or saved get_all JSON"
        )
    history = History(source, source.open_store(parts.history)) if parts.history else None
    origin = history.origin if history else f"{NAME}:{source.namespace}"
    if history and not (parts.collections or parts.vectors):
        _set_file(source, parts.history)
        return _history_alone(source, history)
    source.saw_all_of(origin)
    return _store(source, parts, history, origin)


def _history_alone(source: Source, history: History, partial: bool = False) -> Iterator[Record]:
    source.saw_all_of(
        history.origin, lacks="owners and expiry, as in the vector store", partial=partial
    )
    source.warn(
        "history-only",
        "Mem0's history has no owners, metadata or expiry: all users' memories are in one "
        "namespace, and expired ones look live. To keep them, give a folder that holds both the "
        f"history and the vector store ({QDRANT_FOLDER}/ or vector_store.db)",
    )
    return history.replay(None)


def _store(source: Source, parts: Parts, history: History | None, origin: str) -> Iterator[Record]:
    memories = Memories(source, origin, history.deleted() if history else set())
    for path in parts.collections:
        _set_file(source, path)
        yield from memories.of_qdrant(path)
    if parts.vectors:
        _set_file(source, parts.vectors)
        yield from memories.of_javascript(parts.vectors)
    if history:
        _set_file(source, parts.history)
        yield from history.replay(memories.stored)


def _set_file(source: Source, path: Path | None) -> None:
    if path and path != source.path:
        source.file = path.relative_to(source.path).as_posix()
