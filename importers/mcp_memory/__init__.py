"""The knowledge graph of the MCP memory server: memory.jsonl, or what `read_graph` returned."""

import re
from codecs import BOM_UTF8
from contextlib import suppress

from hotmem_pack.errors import UsageError
from hotmem_pack.registry import Format, Match
from hotmem_pack.source import Source

NAME = "mcp-memory"
STORE = "memory.jsonl"
_starts_as_graph = re.compile(
    rb'[\s\[]*\{\s*"(?:type|name|entityType|observations|from|to|relationType|entities|relations)"'
).match
_has_graph_key = re.compile(rb'"(?:entityType|relationType)"\s*:').search


def detect(source: Source) -> Match:
    head = source.head
    # A folder of pages that also holds a graph is not the graph.
    if source.has(STORE) and not any(source.path.rglob("*.md")):
        with suppress(OSError, UsageError):
            head = source.preview(source.inside(STORE)).head
    head = head.removeprefix(BOM_UTF8)
    return Match.LIKELY if _starts_as_graph(head) and _has_graph_key(head) else Match.NO


FORMAT = Format(
    name=NAME,
    summary="The MCP memory server's knowledge graph, memory.jsonl",
    carries="entities, observations and relations; no ids, times or status",
    tested="real program",
    detect=detect,
    reader=f"{__name__}.reader:read",
    writer=f"{__name__}.writer:write",
)
