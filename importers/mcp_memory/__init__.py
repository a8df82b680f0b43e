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
has_graph_line = re.compile(rb'(?m)^\{"type": ?"(?:entity|relation)".*\}\s*(?:\{|\Z)').search


def detect(source: Source) -> Match:
    head, is_named = source.head, source.path.suffix.lower() in ("", ".json", ".jsonl")
    # A folder of pages that also holds a graph is not the graph.
    if source.has(STORE) and not any(source.path.rglob("*.md")):
        with suppress(OSError, UsageError):
            head, is_named = source.preview(source.inside(STORE)).head, True
    head = head.removeprefix(BOM_UTF8)
    # Its first line may be damaged, but a page may quote a graph.
    is_graph = _starts_as_graph(head) or (is_named and has_graph_line(head))
    return Match.LIKELY if is_graph and _has_graph_key(head) else Match.NO


FORMAT = Format(
    name=NAME,
    summary="The MCP memory server's knowledge graph, memory.jsonl",
    carries="entities, observations and relations; no ids, times or status",
    tested="real program",
    detect=detect,
    reader=f"{__name__}.reader:read",
    writer=f"{__name__}.writer:write",
)
