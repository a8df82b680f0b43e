"""Chroma, a vector database: the folder of a persistent client."""

import sqlite3
from contextlib import suppress

from hotmem_pack.errors import PackError
from hotmem_pack.registry import Format, Match
from hotmem_pack.source import Source

NAME = "chroma"
DATABASE = "chroma.sqlite3"
_README = "README.md"
TABLES = frozenset({"collections", "segments", "embeddings", "embedding_metadata"})


def detect(source: Source) -> Match:
    with suppress(OSError, sqlite3.Error, PackError):
        if source.has(DATABASE):
            # A folder of pages, or another program's, may keep a search index in Chroma.
            if any(page.name != _README for page in source.path.rglob("*.md")):
                return Match.NO
            files = (path.name for path in source.path.iterdir() if path.is_file())
            is_alone = all(name.startswith((DATABASE, _README, ".")) for name in files)
            return Match.LIKELY if is_alone else Match.FALLBACK
        if TABLES.issubset(source.tables):
            return Match.CERTAIN
    # Claimed by its name alone, so that the reader can say what is wrong with it.
    return Match.LIKELY if source.path.name == DATABASE else Match.NO


FORMAT = Format(
    name=NAME,
    summary="A Chroma folder, or its chroma.sqlite3",
    carries="documents, ids, metadata and collections' names; no vectors",
    tested="real program",
    detect=detect,
    reader=f"{__name__}.reader:read",
)
