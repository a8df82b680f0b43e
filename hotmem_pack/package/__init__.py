"""The package: one file of zstd frames with a checksummed manifest. See docs/package.md."""

import os
from pathlib import Path

from ..registry import Format, Match
from ..source import Source
from .layout import END_MARK, PREAMBLE

AGE_MAGICS = (b"age-encryption.org/v1\n", b"-----BEGIN AGE ENCRYPTED FILE-----")


def is_package(path: Path) -> bool:
    """Whether a file is a package, whole or damaged, or is encrypted as packages are."""
    with path.open("rb") as file:
        head = file.read(64)
        if head.startswith((*AGE_MAGICS, PREAMBLE)) or (head and PREAMBLE.startswith(head)):
            return True
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(END_MARK)))
        return file.read() == END_MARK


def detect(source: Source) -> Match:
    if source.url:
        return Match.FALLBACK
    if source.head and (source.path.suffix.lower() == ".hmpack" or is_package(source.path)):
        return Match.CERTAIN
    return Match.NO


FORMAT = Format(
    name="hmpack",
    summary="A hotmem-pack package or delta, written by `pack`",
    carries="every field, attachments and complete origins",
    tested="real program",
    detect=detect,
    reader=f"{__name__}.reader:read",
    written_by="hotmem-pack pack SOURCE -o FILE",
    has_checksums=True,
)
