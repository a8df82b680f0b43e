"""The mount: a folder with a database that HotMem can serve. See docs/mount.md."""

from ..registry import Format, Match
from ..source import Source
from ..system.signatures import DATABASE


def detect(source: Source) -> Match:
    if source.has(DATABASE):
        # An agent's home may keep a database beside its own memories.
        return Match.LIKELY if source.has("memories") else Match.CERTAIN
    columns = source.tables.get("memories", ())
    return Match.CERTAIN if {"id", "identifier", "fact_text"}.issubset(columns) else Match.NO


FORMAT = Format(
    name="mount",
    summary="A mount, written by `hydrate` or `clone`, or a HotMem database of any age",
    carries="every field and attachments; history stays behind",
    tested="real program",
    detect=detect,
    reader=f"{__name__}.reader:read",
    written_by="hotmem-pack hydrate SOURCE --mount DIR",
    knows_homes=True,
)
