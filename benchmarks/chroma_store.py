"""Write a seeded chroma.sqlite3, with the tables and indexes of the sample that Chroma wrote."""

import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from uuid import UUID

from .workload import Prose

SAMPLE = Path(__file__).resolve().parent.parent / "samples/chroma/chroma.sqlite3"
_ITEM = "INSERT INTO embeddings (segment_id, embedding_id, seq_id, created_at) VALUES (?, ?, ?, ?)"
_FIELD = "INSERT INTO embedding_metadata (id, key, string_value, int_value) VALUES (?, ?, ?, ?)"
_TAG = "INSERT INTO embedding_metadata_array (id, key, string_value) VALUES (?, 'tags', ?)"
_WORDS = "INSERT INTO embedding_fulltext_search (rowid, string_value) VALUES (?, ?)"


def write_chroma(count: int, out: Path, seed: int = 1) -> None:
    """`count` more items, each a passage with three fields, and a tenth of them with a list."""
    rng = random.Random(seed)
    prose = Prose(rng)
    shutil.copyfile(SAMPLE, out)
    with closing(sqlite3.connect(out)) as connection, connection:
        connection.executescript("PRAGMA page_size=4096; VACUUM; PRAGMA cache_size=-200000")
        execute = connection.execute
        (segment,) = execute("SELECT segment_id FROM embeddings ORDER BY id").fetchone()
        for number in range(count):
            key, text = str(UUID(int=rng.getrandbits(128))), prose.text(rng.randint(15, 80))
            row = execute(_ITEM, (segment, key, number, "2026-01-01 00:00:00")).lastrowid
            fields = {"chroma:document": text, "room": prose.name(), "user": f"user-{number % 20}"}
            connection.executemany(_FIELD, ((row, *field, None) for field in fields.items()))
            execute(_FIELD, (row, "chunk", None, number % 12))
            execute(_WORDS, (row, text))
            if number % 10 == 0:
                execute(_TAG, (row, prose.name()))
