"""Finding Mem0's files in a source, by their contents."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from hotmem_pack.errors import InvalidRecord, RefusedError
from hotmem_pack.source import Source, open_store, read_json, table_columns

HISTORY_FILE = "history.db"
QDRANT_FOLDER = "qdrant"
DEFAULT_COLLECTION = "mem0"
_DATABASES = (HISTORY_FILE, "memory.db", "vector_store.db")
# By table, the columns for the text before and after an event, and for the event's kind.
HISTORY_TABLES = {
    "history": ("old_memory", "new_memory", "event"),
    "memory_history": ("previous_value", "new_value", "action"),
}


class Parts(NamedTuple):
    history: Path | None = None
    vectors: Path | None = None  # The JavaScript edition's store.
    collections: tuple[Path, ...] = ()  # Qdrant's databases.


class _Vectors(msgspec.Struct):
    size: int | None = None


class _Collection(msgspec.Struct):
    vectors: _Vectors | None = None


class _Meta(msgspec.Struct):
    collections: dict[str, _Collection]


def find_parts(source: Source) -> Parts:
    if source.url:
        return Parts()
    if source.path.is_dir():
        paths = [source.inside(name) for name in _DATABASES if (source.path / name).is_file()]
        databases = {path: _tables(path) for path in paths}
    else:
        databases = {source.path: source.tables}
    history = [path for path, tables in databases.items() if history_table(tables)]
    vectors = [
        path
        for path, tables in databases.items()
        if tables.get("vectors") == ["id", "vector", "payload"]
    ]
    return Parts(next(iter(history), None), next(iter(vectors), None), _collections(source))


def history_table(tables: dict[str, list[str]]) -> str | None:
    for name, columns in HISTORY_TABLES.items():
        if {"memory_id", *columns} <= set(tables.get(name, ())):
            return name
    return None


def qdrant_in(folder: Path) -> Path | None:
    """Qdrant's folder: this one, or the one in it."""
    for place in (folder, folder / QDRANT_FOLDER):
        if (place / "collection").is_dir() and (place / "meta.json").is_file():
            return place
    return None


def vector_sizes(meta: Path) -> dict[str, int | None]:
    """The collections that Qdrant's meta.json lists, each with the size of its vectors."""
    try:
        collections = read_json(meta, _Meta).collections
    except InvalidRecord as error:
        raise RefusedError(f"{meta} is damaged: it {error}; restore a copy") from error
    return {
        name: entry.vectors.size if entry.vectors else None for name, entry in collections.items()
    }


def _tables(path: Path) -> dict[str, list[str]]:
    with open_store(path) as connection:
        return table_columns(connection)


def _collections(source: Source) -> tuple[Path, ...]:
    if not (folder := qdrant_in(source.path)):
        return ()
    prefix = folder.relative_to(source.path).as_posix()
    found = []
    for name in sorted(vector_sizes(source.inside(f"{prefix}/meta.json"))):
        # These are Mem0's telemetry, and an index that it derives from the memories.
        if name == "mem0migrations" or name.endswith("_entities"):
            continue
        path = source.inside(f"{prefix}/collection/{name}/storage.sqlite")
        if not path.is_file():
            raise RefusedError(f"{path} is missing, though meta.json lists it; restore a copy")
        if name == DEFAULT_COLLECTION or _holds_memories(path):
            found.append(path)
    return tuple(found)


def _holds_memories(path: Path) -> bool:
    """Whether a point has Mem0's keys, as pickled. Other programs use Qdrant too."""
    query = "SELECT 1 FROM points WHERE instr(point, ?) AND instr(point, ?) LIMIT 1"
    with open_store(path) as connection:
        return bool(connection.execute(query, (b"\x8c\x04data", b"\x8c\x04hash")).fetchone())
