"""What `get_all`, `search` or `history` returned, saved as JSON. It is never all of a store."""

import sqlite3
from collections.abc import Iterator
from typing import Any

import msgspec

from hotmem_pack.errors import InvalidRecord, RefusedError, UsageError
from hotmem_pack.record import Record
from hotmem_pack.source import MAX_DOCUMENT_BYTES, Source, scratch_database

from . import NAME
from .memories import Memories
from .payloads import Payload, from_javascript

DEFAULT_TOP_K = 20
_EVENT_KEYS = (
    *("id", "memory_id", "old_memory", "new_memory", "event"),
    *("created_at", "updated_at", "is_deleted", "actor_id", "role"),
)
_NOT_PAYLOAD = frozenset({"id", "memory", "metadata", "score"})


def load(source: Source) -> list[Any]:
    """The items of the list. Warns if the list shows that some are missing."""
    if source.path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise UsageError(
            f"{source.name} is over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB for a saved list; "
            "save it in pages, or give the store itself"
        )
    try:
        # Pages that were appended to one file are several documents.
        pages = msgspec.json.Decoder().decode_lines(source.path.read_text("utf-8-sig"))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise RefusedError(
            f"{source.name} is neither a database of Mem0's nor valid JSON in UTF-8 ({error}); "
            "save it again"
        ) from error
    pages = [page if type(page) is dict else {"results": page} for page in pages]
    if not pages or any(type(page.get("results")) is not list for page in pages):
        raise UsageError(f'{source.name} has no list of "results"; save what get_all returns')
    items = [item for page in pages for item in page["results"]]
    _warn_of_gaps(source, pages[-1], len(items))
    return items


def _warn_of_gaps(source: Source, page: dict[str, Any], size: int) -> None:
    total = page.get("count")
    if page.get("next"):
        source.warn("partial", "the input is partial: it names a next page; save that too")
    elif type(total) is int and total > size:
        source.warn("partial", f"the input is partial: it holds {size} of {total} memories")
    elif total is None and size == DEFAULT_TOP_K:
        message = f"the input may be partial: get_all stops at {size} unless top_k is raised"
        source.warn("partial", message)
    if page.get("relations"):
        source.warn("relations", "the relations of Mem0's graph store are not read")


def is_history(items: list[Any]) -> bool:
    return bool(items) and all(type(item) is dict and "new_memory" in item for item in items)


def as_log(source: Source, items: list[Any]) -> sqlite3.Connection:
    """Saved events as the table that they came from."""
    log = source.keep_open(scratch_database())
    log.execute(f"CREATE TABLE history ({', '.join(_EVENT_KEYS)})")
    log.executemany(
        f"INSERT INTO history VALUES ({', '.join('?' * len(_EVENT_KEYS))})",
        ([_cell(item.get(key)) for key in _EVENT_KEYS] for item in items),
    )
    return log


def _cell(value: Any) -> Any:
    return value if value is None or type(value) in (str, bool) else str(value)


def records(source: Source, items: list[Any]) -> Iterator[Record]:
    memories = Memories(source, f"{NAME}:saved", set())
    for done, item in enumerate(items):
        source.progress(done, len(items))
        source.file = f"{source.name}, item {done + 1}"
        fields = item if type(item) is dict else {}
        try:
            yield memories.record(fields.get("id"), _payload(fields))
        except InvalidRecord as error:
            memories.reject(fields.get("id"), error)
    source.file = ""


def _payload(item: Payload) -> Any:
    if "payload" in item and "memory" not in item:
        return item["payload"]
    metadata = item.get("metadata")
    if type(metadata) is not dict:
        metadata = {} if metadata is None else {"metadata": metadata}
    own = {k: v for k, v in item.items() if k not in _NOT_PAYLOAD and v is not None}
    return metadata | from_javascript(own) | {"data": item.get("memory")}
