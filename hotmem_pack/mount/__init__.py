"""The mount: a folder with a database that HotMem can serve. See docs/mount.md."""

from pathlib import Path

from ..registry import Format, Match, find_format
from ..source import Source
from ..system.signatures import DATABASE


def detect(source: Source) -> Match:
    if source.has(DATABASE):
        # An agent's home may keep a database beside its own memories.
        return Match.LIKELY if source.has("memories") else Match.CERTAIN
    columns = source.tables.get("memories", ())
    return Match.CERTAIN if {"id", "identifier", "fact_text"}.issubset(columns) else Match.NO


def usual_places() -> list[Path]:
    """The database in each of Hermes's homes. HotMem's own default is a temporary file."""
    databases = (home / DATABASE for home in find_format("hermes").usual_places())
    return [database for database in databases if database.is_file()]


FORMAT = Format(
    name="mount",
    summary="A mount, written by `hydrate` or `clone`, or a HotMem database of any age",
    carries="every field and attachments; history stays behind",
    tested="real program",
    detect=detect,
    reader=f"{__name__}.reader:read",
    written_by="hotmem-pack hydrate SOURCE --mount DIR",
    finder=f"{__name__}:usual_places",
    knows_homes=True,
)
