"""What `get_all`, `search` or `history` returned, saved as JSON. It is never all of a store."""

import sqlite3
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from typing import Any

import msgspec

from hotmem_pack.errors import InvalidRecord, RefusedError, UsageError
from hotmem_pack.record import Record
from hotmem_pack.source import MAX_DOCUMENT_BYTES, Source, scratch_database

from . import NAME
from .memories import Memories
from .payloads import Payload, from_javascript

# Where a list ends without a word: Mem0's defaults for `top_k`, and its stores' own caps.
_CAPS = (20, 100, 1_000, 10_000)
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
    if source.head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise UsageError(f"{source.name} is UTF-16; save it as UTF-8")
    try:
        # Pages that were appended to one file are several documents.
        pages = msgspec.json.Decoder().decode_lines(source.path.read_text("utf-8-sig"))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise RefusedError(
            f"{source.name} is neither a database of Mem0's nor valid JSON in UTF-8 ({error}); "
            "save it again"
        ) from error
    pages = list(map(_as_page, pages))
    if not pages or any(type(page.get("results")) is not list for page in pages):
        raise UsageError(f'{source.name} has no list of "results"; save what get_all returns')
    items = [item for page in pages for item in page["results"]]
    _warn_of_gaps(source, pages, len(items))
    return items


def _as_page(document: Any) -> dict[str, Any]:
    if type(document) is not dict:
        return {"results": document}
    is_item = "results" not in document and document.keys() & {"memory", "new_memory", "payload"}
    return {"results": [document]} if is_item else document


def _warn_of_gaps(source: Source, pages: list[dict[str, Any]], size: int) -> None:
    page, total = pages[-1], pages[-1].get("count")
    # Lists that were appended to one file, such as one for each user, may each have been cut.
    sizes = [len(one["results"]) for one in pages if one.get("count") is None]
    if page.get("next"):
        source.warn("partial", "the input is partial: it names a next page; save that too")
    elif type(total) is int and total > size:
        source.warn("partial", f"the input is partial: it holds {size} of {total} memories")
    elif cap := next((cap for cap in _CAPS if cap in sizes or (sizes and cap == size)), None):
        source.warn(
            "partial",
            f"the input may be partial: a list has exactly {cap:,} memories, where get_all or its "
            "store stops; raise top_k, or save each user's memories apart",
        )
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
