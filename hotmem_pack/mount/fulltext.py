"""What `pack_fts` holds of a record: all that HotMem's own index of the text cannot find."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import compress

from ..lifecycle import any_labelled, audience_of
from ..record import Record
from ..system.scripts import UNSPACED
from .bulk import Columns, Executor, insert_columns
from .schema import SEARCH_COLUMNS

_FIRST_WORD = re.compile(r"\w{1,64}").match
_is_hex = re.compile(r"[0-9a-f]+").fullmatch


@cache
def _run() -> re.Pattern[str]:
    """Compiled on first use, as that takes milliseconds which most searches can save."""
    # `re` skips to a leading range several times faster than it tries `[...]+` at each place.
    return re.compile(f"([\u0e00-\U0003ffff](?<=[{UNSPACED}])[{UNSPACED}]*)")


def runs(text: str) -> list[str]:
    """The text in parts, of which every second one is a run of an unspaced script."""
    return _run().split(text)


def spaced(text: str) -> str:
    """The text with each unspaced character as a word, so that a phrase finds any run of them."""
    parts = runs(text)
    parts[1::2] = map(" ".join, parts[1::2])
    return " ".join(parts)


def unspaced_words(text: str) -> str:
    """`spaced`, less the ordinary words that the index of the text already has."""
    parts = runs(text)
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


def link_token(target: str) -> str:
    """One token for "links to this id". The last digit keeps the stemmer away from it."""
    return f"toh{target}0" if _is_hex(target) else f"tox{target.encode().hex()}0"


def link_target(token: str) -> str:
    return token[3:-1] if token[2] == "h" else bytes.fromhex(token[3:-1]).decode(errors="replace")


def names_of(record: Record) -> list[str]:
    """A page's title, and then its other names: that of its file, and its aliases."""
    if not (info := record.pack):
        return []
    names = [info.get("title", "")]
    if record.source_format in ("md", "mdx"):
        names.append(record.source_uri.rpartition("/")[2].removesuffix(f".{record.source_format}"))
        frontmatter = record.metadata.get("frontmatter")
        if type(frontmatter) is dict and (aliases := frontmatter.get("aliases")):
            names += map(str, aliases if type(aliases) is list else [aliases])
    return names


def _tokens(record: Record, audience: str) -> str:
    """The column `marks`: tokens that find a record by its links, its audience, or as an index."""
    info = record.pack
    labels = ("" if audience == "team" else audience) + " index" * (info.get("role") == "index")
    if "links" not in info:
        return labels
    fingerprints = [link_token(target) for link in info["links"] if (target := link.get("id"))]
    return " ".join([*fingerprints, labels]).rstrip()


def search_entries(records: list[Record], audiences: Sequence[str] = ()) -> Columns:
    """The records' values for `SEARCH_COLUMNS`, less the columns that all leave empty.

    `audiences` spares working those out again.
    """
    columns = {
        "description": [r.fact_summary or "" for r in records],
        "tags": [" ".join(map(str, r.tags)) if r.tags else "" for r in records],
    }
    has_labels = bool(audiences) or any_labelled(records)
    if has_labels:
        columns["title"] = [" ".join(names_of(r)) for r in records]
    for name, texts in columns.items():
        columns[name] = [text if text.isascii() else spaced(text) for text in texts]
    columns["cjk"] = ["" if r.fact_text.isascii() else unspaced_words(r.fact_text) for r in records]
    if has_labels:
        columns["marks"] = list(map(_tokens, records, audiences or map(audience_of, records)))
    return {name: columns[name] for name in SEARCH_COLUMNS if any(columns.get(name, ()))}


def index_entries(connection: Executor, rowids: Sequence[int], entries: Columns) -> None:
    wanted = list(map(any, zip(*entries.values(), strict=True)))
    if any(wanted):
        columns: Columns = {"rowid": rowids, **entries}
        used = {name: list(compress(values, wanted)) for name, values in columns.items()}
        insert_columns(connection, "pack_fts", used)
