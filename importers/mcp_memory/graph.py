"""What the reader and the writer agree on: the keys of a line, and the text of its record."""

ENTITY_KEYS = frozenset({"type", "name", "entityType", "observations"})
RELATION_KEYS = frozenset({"type", "from", "to", "relationType"})
# Our one extra key. The server ignores it; it keeps a private line private when we read it again.
AUDIENCE_KEY = "hotmem_audience"
EMPTY_OBSERVATION = "(empty observation)"


def entity_text(name: str, kind: str) -> str:
    return f"{name} ({kind})"


def relation_text(start: str, kind: str, end: str) -> str:
    return f"{start} {kind} {end}"
