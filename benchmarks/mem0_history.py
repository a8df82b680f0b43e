"""Write a seeded history.db as Mem0 would: python -m benchmarks.mem0_history COUNT OUT."""

import argparse
import random
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import count as numbers
from pathlib import Path
from uuid import UUID

from .workload import Prose

UPDATED_SHARE = 0.05
DELETED_SHARE = 0.03
SCHEMA = """
    CREATE TABLE history (
        id TEXT PRIMARY KEY, memory_id TEXT, old_memory TEXT, new_memory TEXT, event TEXT,
        created_at DATETIME, updated_at DATETIME, is_deleted INTEGER, actor_id TEXT, role TEXT
    )
"""
Row = tuple[str | int | None, ...]


def write_history(count: int, out: Path, seed: int = 1) -> None:
    """`count` live memories, some of them updated, and some more that were deleted."""
    out.unlink(missing_ok=True)
    with closing(sqlite3.connect(out)) as connection, connection:
        connection.execute(SCHEMA)
        rows = _Events(seed).rows(count)
        connection.executemany("INSERT INTO history VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)


class _Events:
    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)
        self.prose = Prose(self.rng)
        self.serial = numbers()
        start = datetime(2026, 1, 1, tzinfo=UTC)
        self.clock = ((start + timedelta(seconds=n, microseconds=1)).isoformat() for n in numbers())

    def rows(self, count: int) -> Iterator[Row]:
        rng, live = self.rng, 0
        later: list[tuple[str, str, str, bool]] = []
        while live < count:
            name, text, created = self._uuid(), self._text(), next(self.clock)
            yield self._row(name, None, text, "ADD", created, created)
            roll = rng.random()
            live += roll >= DELETED_SHARE
            if roll < DELETED_SHARE + UPDATED_SHARE:
                later.append((name, text, created, roll < DELETED_SHARE))
            # A change comes some time after the memory was added.
            while later and (len(later) > 50 or live == count):
                name, text, created, is_deleted = later.pop(rng.randrange(len(later)))
                new, event = (None, "DELETE") if is_deleted else (self._text(), "UPDATE")
                yield self._row(name, text, new, event, created, next(self.clock))

    def _row(
        self, name: str, old: str | None, new: str | None, event: str, created: str, updated: str
    ) -> Row:
        # HotMem orders a memory's events by their ids, so ids that rise let it replay them rightly.
        event_id = f"{next(self.serial):08x}{self._uuid()[8:]}"
        return event_id, name, old, new, event, created, updated, int(new is None), None, "user"

    def _uuid(self) -> str:
        return str(UUID(int=self.rng.getrandbits(128), version=4))

    def _text(self) -> str:
        """A sentence or two, as Mem0's memories are. The number keeps each text distinct."""
        return f"{self.prose.text(self.rng.randint(6, 30))} ({next(self.serial)})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    write_history(args.count, args.out, args.seed)
