"""LLM wikis, Obsidian vaults and any other folder of Markdown."""

from hotmem_pack.registry import Format, Match
from hotmem_pack.source import Source

from ..markdown import MARKDOWN_SUFFIXES, TEXT_SUFFIXES
from ..markdown.reading.sampling import some_pages


def detect(source: Source) -> Match:
    suffixes = MARKDOWN_SUFFIXES + TEXT_SUFFIXES
    if not source.head:
        return Match.FALLBACK if any(some_pages(source, 1, 5000, suffixes)) else Match.NO
    if (suffix := source.path.suffix.lower()) == ".txt":  # Any data may be saved under that name.
        return Match.NO if source.head.lstrip().startswith(b"{") else Match.FALLBACK
    return Match.LIKELY if suffix in suffixes else Match.NO


FORMAT = Format(
    name="wiki",
    summary="LLM wiki, Obsidian vault, Logseq graph, or any Markdown or text files",
    carries="everything; its own files byte for byte",
    tested="real files",
    detect=detect,
    reader=f"{__name__}.reader:read",
    writer=f"{__name__}.writer:write",
    output="folder",
    files=".*",
    layout="hotmem_pack.importers.markdown.writing.in_place:PageLayout",
    marks_hidden=True,
    marks_expiry=True,
)
