"""LLM wikis, Obsidian vaults and any other folder of Markdown."""

from hotmem_pack.registry import Format, Match
from hotmem_pack.source import Source

from ..markdown.reading.sampling import some_pages


def detect(source: Source) -> Match:
    return Match.FALLBACK if any(some_pages(source, 1, 5000)) else Match.NO


FORMAT = Format(
    name="wiki",
    summary="LLM wiki, Obsidian vault or any folder of Markdown",
    carries="everything; its own files byte for byte",
    tested="real files",
    detect=detect,
    reader=f"{__name__}.reader:read",
    writer=f"{__name__}.writer:write",
    output="folder",
    files=".*",
    marks_hidden=True,
    marks_expiry=True,
)
