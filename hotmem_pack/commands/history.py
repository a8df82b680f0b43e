"""`history`: the versions that hydrating replaced or removed, and erasing them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import explained
from ..mount.access import reading, writing
from ..mount.history import OldVersion, erase_versions, finish_erasing, old_versions
from ..mount.schema import create_triggers, is_tracked
from ..record import Select
from ..system.files import Place


@dataclass(frozen=True)
class PurgeReport:
    purged: int
    attachments: int


def history(
    mount: Place, name: str | None = None, *, select: Select = None
) -> Iterator[OldVersion]:
    """Old versions, the newest first: all, or those with this id, path or identifier."""
    with explained(), reading(Path(mount)) as connection:
        if is_tracked(connection):
            yield from (version for _, version in old_versions(connection, name, select))


@explained()
def purge_history(mount: Place, name: str | None = None, *, select: Select = None) -> PurgeReport:
    """Erase old versions for good: their rows, words in the indexes, events and files."""
    folder = Path(mount).expanduser()
    with writing(folder) as connection:
        count = erase_versions(connection, old_versions(connection, name, select))
        create_triggers(connection)
        connection.execute("COMMIT")
        return PurgeReport(count, finish_erasing(connection, folder))
