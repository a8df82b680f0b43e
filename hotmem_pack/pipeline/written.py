"""The list that an export leaves in a folder of carried pages, by which a deleted page is known."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from ..coverage import Coverage, hashed_name
from ..record import to_json

# In a folder that an export wrote: the hashed ids of the records that were written into it.
WRITTEN_LIST = ".hotmem-pack-written"


class _Written(msgspec.Struct):
    """Hashed, since the list also has what earlier exports wrote, which may be private by now."""

    origins: set[str] = set()
    ids: set[str] = set()
    dropped: set[str] = set()  # What earlier exports wrote, and the last one did not.


def write_list(staged: Path, earlier: Path, origins: Iterable[str], ids: Iterable[str]) -> None:
    """`earlier` is the folder that the export goes to, which may have a list already."""
    old, now = _read(earlier / WRITTEN_LIST), set(map(hashed_name, ids))
    dropped = (old.ids | old.dropped) - now
    written = _Written(old.origins.union(map(hashed_name, origins)), now, dropped)
    (staged / WRITTEN_LIST).write_bytes(to_json(written) + b"\n")


def cover_written(folder: Path, coverage: Coverage, origin: str, present: Iterable[str]) -> None:
    """Add to the coverage of `origin`. A page that could not be read could be any record."""
    written, read = _read(folder / WRITTEN_LIST), coverage.origins.get(origin)
    if read and written.ids:
        read.hosts = sorted(written.origins)
        if not (coverage.unread or coverage.partial):
            there = set(map(hashed_name, present))
            read.deleted = sorted(written.ids - there)
            read.dropped = sorted(written.dropped - there)


def written_ids(folder: Path) -> set[str]:
    return _read(folder / WRITTEN_LIST).ids


def _read(path: Path) -> _Written:
    """A list that is missing or damaged covers nothing."""
    if path.is_file() and not path.is_symlink():
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return msgspec.json.decode(path.read_text("utf-8-sig"), type=_Written)
    return _Written()
