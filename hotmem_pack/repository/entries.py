"""Entries, the units that a snapshot holds and `sync` merges: a file, or a record of a store."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from hashlib import sha256
from itertools import chain, islice

import msgspec
from blake3 import blake3
from msgspec import Struct

from ..errors import RefusedError
from ..layout import Layout
from ..package.reader import Package
from ..pipeline.forgotten import Forgotten
from ..record import Record, canonical, fingerprint_of, to_json
from ..source import Attachment
from .snapshots import Header

# In place of a digest.
REMOVED = b""
WITHDRAWN = b"private"  # In a repository for others, it has turned private.
MAX_INLINE_BYTES = 1 << 20
decode_record = msgspec.json.Decoder(Record).decode
_are_writes = lru_cache(4096)(re.compile(r"(\w{1,20}:[0-9]{1,12}( |\Z))*").fullmatch)


class Entry(Struct, gc=False):
    key: str  # A file's path, or a record's id.
    digest: bytes  # The SHA-256 of the file, or the BLAKE3 of the record's line.
    writes: str = ""  # The changes that made this version.
    records: list[Record] = []
    lines: list[bytes] = []
    # A file that its record does not give: its text, or True if it is attached.
    verbatim: str | bool = False
    known_fingerprints: bytes | None = None

    @classmethod
    def of_record(cls, record: Record) -> "Entry":
        line = canonical(record)
        return cls(record.id, blake3(line).digest(), "", [record], [line])

    @classmethod
    def of_file(cls, key: str, content: bytes) -> "Entry":
        """One whose records are not known yet. The content must be UTF-8."""
        return cls(key, sha256(content).digest(), verbatim=content.decode())

    @property
    def is_there(self) -> bool:
        return len(self.digest) == 32

    @property
    def fingerprints(self) -> bytes:
        """Those of the records, joined."""
        if self.known_fingerprints is None:
            self.known_fingerprints = b"".join(
                fingerprint_of(record) if record.embedding else blake3(line).digest()
                for record, line in zip(self.records, self.lines, strict=True)
            )
        return self.known_fingerprints

    @property
    def attachments(self) -> list[str]:
        own = [r.attachment for r in self.records if r.source_checksum and r.attachment]
        return [*filter(None, own), self.digest.hex()] if self.verbatim is True else own

    def content(self, layout: Layout, attachments: Mapping[str, Attachment]) -> bytes | Attachment:
        """The file. An attachment is checked as it is read."""
        if isinstance(self.verbatim, str):
            content: bytes | None = self.verbatim.encode()
        elif attachment := attachments.get(self.digest.hex()):
            return attachment
        else:
            content = layout.content_of(self.records[0]) if self.records else None
        if content is None or sha256(content).digest() != self.digest:
            raise RefusedError(f"the snapshot is damaged: it does not give the file {self.key}")
        return content


class _Line(Struct, array_like=True, gc=False):
    """A line of a snapshot's index. What the entry's first record says too is left out."""

    writes: str
    count: int = 1  # Of its records, which follow those of the line before.
    key: str = ""
    digest: str = ""  # In hex, or "removed" or "private".
    verbatim: str | bool = False


_decode_line = msgspec.json.Decoder(_Line).decode
_LABELS = {REMOVED: "removed", WITHDRAWN: "private"}
_MEANINGS = {label: digest for digest, label in _LABELS.items()}


def index_line(entry: Entry, *, has_files: bool) -> bytes:
    if entry.records and not has_files:
        return b'["%b"]' % entry.writes.encode()
    key, digest = entry.key, _LABELS.get(entry.digest) or entry.digest.hex()
    for first in entry.records[:1]:
        key, digest = key * (key != first.source_uri), digest * (digest != first.source_checksum)
    return to_json([entry.writes, len(entry.records), key, digest, entry.verbatim])


def entries_in(package: Package, header: Header) -> Iterator[Entry]:
    lines = chain.from_iterable(map(package.lines, package.frames_of("records")))
    try:
        with package.attachments()[header.index].open() as index:
            for writes, count, key, digest, verbatim in map(_fields, index):
                own = list(islice(lines, count))
                records = list(map(decode_record, own))
                if own and not header.has_files:
                    key, checksum = records[0].id, blake3(own[0]).digest()
                elif digest in _MEANINGS:
                    checksum = _MEANINGS[digest]
                else:
                    key = key or records[0].source_uri
                    checksum = bytes.fromhex(digest or records[0].source_checksum)
                is_odd = len(checksum) != 32 if digest not in _MEANINGS else own
                if len(own) != count or is_odd or not _are_writes(writes):
                    raise ValueError("an entry does not fit its records")
                yield Entry(key, checksum, writes, records, own, verbatim)
        if next(lines, None) is not None:
            raise ValueError("it lists too few records")
    except (ValueError, LookupError, RecursionError, msgspec.DecodeError) as error:
        raise package.damaged(f"its index cannot be read ({error})") from None


def _fields(line: bytes) -> tuple[str, int, str, str, str | bool]:
    one = _decode_line(line)
    return one.writes, one.count, one.key, one.digest, one.verbatim


def name_in(entry: Entry, record: Record) -> str:
    """What `forget` knows a record by. The id of a project's file differs between machines."""
    return entry.key if record.source_checksum else record.id


def without_forgotten(
    entry: Entry, forgets: Iterable[tuple[Forgotten, bool]], layout: Callable[[], Layout | None]
) -> Entry:
    """The very same entry, unless it has something forgotten. See `Forgotten.has` for the flags."""
    for forgotten, or_edited in forgets if entry.is_there else ():
        records = entry.records
        gone = [r for r in records if forgotten.has(name_in(entry, r), r, or_edited=or_edited)]
        file = entry.key, entry.digest.hex(), str(entry.verbatim)
        if not gone and (records or not forgotten.has_file(*file, or_edited=or_edited)):
            continue
        rest = None
        if len(gone) < len(records) and isinstance(entry.verbatim, str) and (own := layout()):
            rest = own.without(entry.verbatim.encode(), gone)
        if rest is None:
            return Entry(entry.key, REMOVED)
        staying = [record for record in records if record not in gone]
        lines = list(map(canonical, staying))
        entry = Entry(entry.key, sha256(rest).digest(), entry.writes, staying, lines, rest.decode())
    return entry
