"""What `pack_fts` holds of a record: all that HotMem's own index of the text cannot find."""

import re
import sqlite3
from collections.abc import Sequence
from itertools import compress

from ..record import Record
from .bulk import Columns, insert_columns
from .schema import SEARCH_COLUMNS

# Scripts written without spaces, or with particles joined to their words: Han, kana, Hangul, Thai.
UNSPACED = (
    "\u0e00-\u0e7f\u1100-\u11ff\u3005-\u3007\u3040-\u30ff\u3130-\u318f\u3400-\u4dbf\u4e00-\u9fff"
    "\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
)
_RUN = re.compile(f"([{UNSPACED}]+)")
_FIRST_WORD = re.compile(r"\w{1,64}").match


def spaced(text: str) -> str:
    """The text with each unspaced character as a word, so that a phrase finds any run of them."""
    parts = _RUN.split(text)
    parts[1::2] = map(" ".join, parts[1::2])
    return " ".join(parts)


def unspaced_words(text: str) -> str:
    """`spaced`, less the ordinary words that the index of the text already has."""
    parts = _RUN.split(text)
    if len(parts) == 1:
        return ""
    parts[1::2] = map(" ".join, parts[1::2])
    parts[::2] = map(_edges, parts[::2])
    return " ".join(parts)


def _edges(gap: str) -> str:
    """The words at both ends of a gap, which that index has only as part of a longer word."""
    if len(gap) < 16:
        return gap
    first, last = _FIRST_WORD(gap), _FIRST_WORD(gap[:-65:-1])
    return f"{first[0] if first else ''} {last[0][::-1] if last else ''}"


def search_entries(records: list[Record]) -> Columns:
    """The records' values for `SEARCH_COLUMNS`, less the columns that all leave empty."""
    titles = [r.pack.get("title", "") if "pack" in r.metadata else "" for r in records]
    summaries = [r.fact_summary or "" for r in records]
    tags = [" ".join(map(str, r.tags)) if r.tags else "" for r in records]
    columns = [
        *([t if t.isascii() else spaced(t) for t in texts] for texts in (titles, summaries, tags)),
        ["" if r.fact_text.isascii() else unspaced_words(r.fact_text) for r in records],
    ]
    return {name: texts for name, texts in zip(SEARCH_COLUMNS, columns, strict=True) if any(texts)}


def index_entries(connection: sqlite3.Connection, rowids: Sequence[int], entries: Columns) -> None:
    wanted = list(map(any, zip(*entries.values(), strict=True)))
    if any(wanted):
        columns: Columns = {"rowid": rowids, **entries}
        used = {name: list(compress(values, wanted)) for name, values in columns.items()}
        insert_columns(connection, "pack_fts", used)
