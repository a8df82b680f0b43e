"""Finding the store, and reading it as SQLite or JSON."""

from collections.abc import Iterator

from hotmem_pack.errors import UsageError
from hotmem_pack.record import Record
from hotmem_pack.source import SQLITE_MAGIC, Source

from . import STORE_NAMES, json_store, sqlite_store, stores_in


def read(source: Source) -> Iterator[Record]:
    if source.url:
        raise UsageError("--from amh reads a file; leave it out to read a URL")
    store = source
    if source.path.is_dir():
        stores = stores_in(source)
        if len(stores) != 1:
            which = "both {} and {}" if stores else "neither {} nor {}"
            raise UsageError(
                f"{source.name} has {which.format(*STORE_NAMES)}; name the store's file"
            )
        store = stores[0]
        source.file = store.path.name
    if store.head.startswith(SQLITE_MAGIC):
        return sqlite_store.read(source, store.path)
    return json_store.read(source, store.path)
