"""The package: one file of zstd frames with a checksummed manifest. See docs/package.md."""

from ..registry import Format, Match
from ..source import Source
from ..system.signatures import is_package


def detect(source: Source) -> Match:
    if source.url:
        return Match.FALLBACK
    if source.head and (source.path.suffix.lower() == ".hmpack" or is_package(source.path)):
        return Match.CERTAIN
    return Match.NO


PACKAGE = Format(
    name="hmpack",
    summary="A hotmem-pack package or delta, written by `pack`",
    carries="every field, attachments and complete origins",
    tested="real program",
    detect=detect,
    reader=f"{__name__}.reader:read",
    written_by="hotmem-pack pack SOURCE -o FILE",
    has_checksums=True,
    is_signed=True,
)
