"""Compact sets of hashes and names: a million of each take some 80 MB together."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import chain, islice
from struct import unpack
from typing import Any

from blake3 import blake3

_PLAIN_IDS = 110_000
_MAX_UNPACKED = 110_000


class Fingerprints:
    """32-byte values. When many, they are packed into buckets that sort one at a time."""

    def __init__(self, values: Iterable[bytes] = ()) -> None:
        self._buckets: defaultdict[int, bytearray] = defaultdict(bytearray)
        self._unpacked: list[bytes] = []
        self._lookup: set[bytes] = set()  # The first `_looked_up` unpacked ones.
        self._looked_up = 0
        self.update(values)

    def update(self, values: Iterable[bytes]) -> None:
        remaining = iter(values)
        self._unpacked += islice(remaining, _MAX_UNPACKED)
        while len(self._unpacked) >= _MAX_UNPACKED:
            self._pack()
            self._unpacked += islice(remaining, _MAX_UNPACKED)

    def _pack(self) -> None:
        buckets = self._buckets
        for value in self._unpacked:
            buckets[value[0] << 6 | value[1] >> 2] += value
        self._unpacked, self._lookup, self._looked_up = [], set(), 0

    def __contains__(self, value: Any) -> bool:
        if self._looked_up < len(self._unpacked):
            self._lookup.update(self._unpacked[self._looked_up :])
            self._looked_up = len(self._unpacked)
        if value in self._lookup:
            return True
        return value in self._buckets.get(value[0] << 6 | value[1] >> 2, b"")

    def __len__(self) -> int:
        return len(self._unpacked) + sum(map(len, self._buckets.values())) // 32

    def discard_all(self, values: set[bytes]) -> None:
        self._unpacked = [value for value in self._unpacked if value not in values]
        self._lookup, self._looked_up = set(), 0
        for key in {value[0] << 6 | value[1] >> 2 for value in values} & self._buckets.keys():
            members = unpack("32s" * (len(self._buckets[key]) // 32), self._buckets[key])
            self._buckets[key] = bytearray().join(one for one in members if one not in values)
            if not self._buckets[key]:
                del self._buckets[key]

    def sorted_runs(self) -> Iterator[list[bytes]]:
        if self._buckets:
            self._pack()
        elif self._unpacked:
            self._unpacked.sort()
            self._lookup, self._looked_up = set(), 0
            yield self._unpacked
        for _, bucket in sorted(self._buckets.items()):
            yield sorted(unpack("32s" * (len(bucket) // 32), bucket))

    def lowest(self, count: int) -> list[bytes]:
        return list(islice(chain.from_iterable(self.sorted_runs()), count))

    def digest(self) -> str:
        """The digest of a set of records: BLAKE3 over their sorted fingerprints."""
        hasher = blake3()
        for run in self.sorted_runs():
            hasher.update(b"".join(run))
        return hasher.hexdigest()


def split(packed: bytes) -> tuple[bytes, ...]:
    """32-byte values that were joined."""
    return unpack("32s" * (len(packed) // 32), packed)


def fingerprints_in(
    database: sqlite3.Connection, table: str, column: str, condition: str = "1"
) -> Fingerprints:
    """Many to a row of the result, which is twice as quick as one. No argument is a user's text."""
    found, execute = Fingerprints(), database.execute
    (last,) = execute(f"SELECT coalesce(max(rowid), 0) FROM {table}").fetchone()
    query = (
        f"SELECT group_concat(hex({column}), '') FROM {table} "
        f"WHERE rowid BETWEEN ? AND ? AND {condition}"
    )
    for first in range(1, last + 1, 4096):
        found.update(
            split(bytes.fromhex(execute(query, (first, first + 4095)).fetchone()[0] or ""))
        )
    return found


class Ids:
    """An exact set of strings. Past the first ones, each takes a third of what a `set` needs."""

    def __init__(self) -> None:
        self._first: set[str] = set()
        self._has_overflowed = False
        # 0xFF never occurs in UTF-8, so it can stand between the members of a bucket.
        self._buckets = [b"\xff"] * 0x10000

    def add(self, name: str) -> bool:
        """Add `name`, and say whether it is new."""
        if name in self._first:
            return False
        if not self._has_overflowed:
            self._first.add(name)
            self._has_overflowed = len(self._first) >= _PLAIN_IDS
            return True
        slot = hash(name) & 0xFFFF
        bucket = self._buckets[slot]
        member = name.encode() + b"\xff"
        if b"\xff" + member in bucket:
            return False
        self._buckets[slot] = bucket + member
        return True

    def discard(self, name: str) -> None:
        self._first.discard(name)
        slot = hash(name) & 0xFFFF
        self._buckets[slot] = self._buckets[slot].replace(b"\xff%b\xff" % name.encode(), b"\xff")

    def __bool__(self) -> bool:
        return bool(self._first) or self._has_overflowed

    def __contains__(self, name: Any) -> bool:
        if name in self._first or not self._has_overflowed:
            return name in self._first
        return b"\xff" + name.encode() + b"\xff" in self._buckets[hash(name) & 0xFFFF]


class LogicalId:
    """HotMem's name for a set of records: SHA-256 over their sorted content hashes."""

    def __init__(self) -> None:
        self._usual = Fingerprints()
        # The first ones, and any that is not 64 hex digits: HotMem accepts any string.
        self._texts: list[str] = []

    def update(self, content_hashes: list[str]) -> None:
        if len(self._texts) < _MAX_UNPACKED:
            self._texts += content_hashes
        elif packed := _as_bytes(content_hashes):
            self._usual.update(unpack("32s" * len(content_hashes), packed))
        elif len(content_hashes) == 1:
            self._texts += content_hashes
        else:
            for one in content_hashes:
                self.update([one])

    def hexdigest(self) -> str:
        hasher = sha256()
        waiting = sorted(self._texts, reverse=True)
        for run in self._usual.sorted_runs():
            if waiting:
                texts = [value.hex() for value in run]
                while waiting and waiting[-1] <= run[-1].hex():
                    texts.append(waiting.pop())
                hasher.update("".join(sorted(texts)).encode())
            else:
                hasher.update(b"".join(run).hex().encode())
        hasher.update("".join(reversed(waiting)).encode())
        return hasher.hexdigest()


def _as_bytes(content_hashes: list[str]) -> bytes | None:
    """The hashes in binary, if each is 64 lower-case hex digits."""
    joined = "".join(content_hashes)
    try:
        packed = bytes.fromhex(joined)
    except ValueError:
        return None
    return packed if set(map(len, content_hashes)) == {64} and packed.hex() == joined else None


class Occurrences:
    """Counts names that seldom repeat. It is small, as only repeats take a count."""

    def __init__(self) -> None:
        self._seen = Ids()
        self._repeats: Counter[str] = Counter()

    def count(self, name: str) -> int:
        """Note `name`, and say how often it came before."""
        if self._seen.add(name):
            return 0
        self._repeats[name] += 1
        return self._repeats[name]

    def __contains__(self, name: str) -> bool:
        return name in self._seen
