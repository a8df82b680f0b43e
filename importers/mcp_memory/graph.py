"""What the reader and the writer share: the keys of a line, and the text of its record."""

ENTITY_KEYS = frozenset({"type", "name", "entityType", "observations"})
RELATION_KEYS = frozenset({"type", "from", "to", "relationType"})
# The only key that we add. The server ignores it, and our reader takes the line as private.
AUDIENCE_KEY = "hotmem_audience"
EMPTY_OBSERVATION = "(empty observation)"


def entity_text(name: str, kind: str) -> str:
    return f"{name} ({kind})"


def relation_text(start: str, kind: str, end: str) -> str:
    return f"{start} {kind} {end}"
