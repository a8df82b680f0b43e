"""PostgreSQL: a mirror of any source, and other formats' tables as a source."""

from hotmem_pack.registry import Format, Match
from hotmem_pack.source import Source

SCHEMES = ("postgresql://", "postgres://")


def detect(source: Source) -> Match:
    return Match.CERTAIN if source.url and source.url.startswith(SCHEMES) else Match.NO


FORMAT = Format(
    name="postgres",
    summary="A searchable mirror in PostgreSQL, or another format's tables there",
    carries="every field, attachments and complete origins",
    tested="real program",
    detect=detect,
    reader=f"{__name__}.reader:read",
    writer=f"{__name__}.writer:write",
    output="store",
    marks_private=True,
    marks_hidden=True,
    marks_expiry=True,
    settings=("mirror", "keep"),
)
