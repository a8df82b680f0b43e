"""The repository: snapshots as ordinary packages and deltas. See docs/repository.md."""

from contextlib import suppress

from ..errors import PackError
from ..registry import Format, Match
from ..source import Source
from ..system.signatures import is_repository, marks_repository, may_be_repository


def detect(source: Source) -> Match:
    if not source.url:
        return Match.CERTAIN if not source.head and is_repository(source.path) else Match.NO
    if may_be_repository(source.url):
        from ..system.remote import RemoteFolder

        with suppress(PackError):  # Reading it as a package says what is wrong.
            if any(map(marks_repository, RemoteFolder(source.url).sizes())):
                return Match.CERTAIN
    return Match.NO


FORMAT = Format(
    name="repository",
    summary="Snapshots written by `backup` or `sync`; `R@ID` or `R@DATE` chooses one",
    carries="every field, attachments, and a folder's files byte for byte",
    tested="real program",
    detect=detect,
    reader=f"{__name__}.reader:read",
    written_by="hotmem-pack backup SOURCE --repo DIR",
    has_checksums=True,
    is_signed=True,
)
