"""Reads Mem0's files directly. Opening them through Mem0 could change or erase them."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from hotmem_pack.errors import UsageError
from hotmem_pack.mount.access import reading
from hotmem_pack.mount.layout import DATABASE
from hotmem_pack.record import Record
from hotmem_pack.source import Source
from hotmem_pack.stores import SQLITE_MAGIC

from . import NAME, saved
from .history import History
from .layout import HISTORY_FILE, QDRANT_FOLDER, Parts, find_parts
from .memories import Memories


def read(source: Source) -> Iterator[Record]:
    if source.head and not source.head.startswith(SQLITE_MAGIC):
        items = saved.load(source)
        if not saved.is_history(items):
            return saved.records(source, items)
        return _history_alone(source, History(source, saved.as_log(source, items)))
    parts = find_parts(source)
    if not any(parts):
        raise UsageError(
            f"{source.name} is no store of Mem0's; give a folder with {HISTORY_FILE} and "
            f"{QDRANT_FOLDER}/, one of those, or saved get_all JSON"
        )
    history = History(source, source.open_store(parts.history)) if parts.history else None
    origin = history.origin if history else f"{NAME}:{source.namespace}"
    source.saw_all_of(origin)
    if history and not (parts.collections or parts.vectors):
        _point_at(source, parts.history)
        return _history_alone(source, history)
    return _store(source, parts, history, origin)


def _history_alone(source: Source, history: History) -> Iterator[Record]:
    known = set() if source.force else _known_better(source.destination)
    if known and not known.isdisjoint(history.memory_ids()):
        raise UsageError(
            "the mount has these memories with their owners and expiry, which Mem0's history "
            "lacks; give a folder that holds the vector store too, or --force to lose those"
        )
    source.warn(
        "history-only",
        "Mem0's history has no owners, metadata or expiry: all users' memories are in one "
        "namespace, and expired ones look live. To keep them, give a folder that holds both the "
        f"history and the vector store ({QDRANT_FOLDER}/ or vector_store.db)",
    )
    return history.replay(None)


def _known_better(destination: Path | None) -> set[str]:
    """The memories of which a mount holds more than a history can tell."""
    if not (destination and (destination / DATABASE).is_file()):
        return set()
    query = "SELECT id FROM memories WHERE source = ?1 AND identifier != ?1"
    with reading(destination) as mount:
        return {name for (name,) in mount.execute(query, (NAME,))}


def _store(source: Source, parts: Parts, history: History | None, origin: str) -> Iterator[Record]:
    memories = Memories(source, origin, history.deleted() if history else set())
    for path in chain(parts.collections, [parts.vectors] if parts.vectors else []):
        _point_at(source, path)
        yield from (memories.of_javascript if path == parts.vectors else memories.of_qdrant)(path)
    if history:
        _point_at(source, parts.history)
        yield from history.replay(memories.stored)


def _point_at(source: Source, path: Path | None) -> None:
    if path and path != source.path:
        source.file = path.relative_to(source.path).as_posix()
