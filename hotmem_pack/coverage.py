"""What a source covered, when and where it was read. Nothing outside that is ever removed."""

import os
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import msgspec
from blake3 import blake3
from msgspec.structs import replace

from .errors import UsageError
from .labels import AUDIENCES, widest
from .record import Audience


class Origin(msgspec.Struct, omit_defaults=True):
    """One reading of the whole of an origin."""

    audience: Audience = "private"  # The narrowest that was read.
    as_of: str | None = None
    read_from: str | None = None
    edited_as_of: str | None = None  # When a mount was read that had changed it since.
    partial: bool = False  # Something could not be read, and it could be any record.
    trimmed: bool = False  # `--exclude` was given.
    lacks: str = ""  # What a fuller reading of the same records has.
    # Origins of one group that were read from one place are all that the place holds.
    group: str = ""
    # For a folder that an export wrote: its records' origins and the deleted ones' ids, veiled.
    hosts: list[str] = []
    deleted: list[str] = []
    dropped: list[str] = []  # Those that a later export into it left out.


class Scope(Protocol):
    """The keys under which a manifest holds a coverage. Version 1.0 has no `readings`."""

    origins: dict[str, Audience]
    readings: dict[str, Origin]
    unread: list[str]
    audience: Audience
    partial: bool


class Coverage(msgspec.Struct):
    origins: dict[str, Origin] = {}
    # The origins that were read directly, each with its local folder, or else "".
    direct: dict[str, str] = {}
    # The ids, plain or veiled, of records that are there but could not be read.
    unread: set[str] = set()
    partial: bool = False  # Whether anything with no id could not be read.
    audience: Audience = "private"  # What a copy was filtered for.
    is_trimmed: bool = False  # Whether this very command was given `--exclude`.

    def take(self, scope: Scope) -> None:
        """Take over what the manifest of a copy says."""
        self.origins = {name: Origin(label) for name, label in scope.origins.items()}
        self.origins |= scope.readings
        self.unread.update(scope.unread)
        self.audience = scope.audience
        self.partial |= scope.partial

    def is_unread(self, name: str) -> bool:
        return bool(self.unread) and (name in self.unread or veiled(name) in self.unread)

    def as_scope(self, visible: set[str]) -> dict[str, Any]:
        """The keys of `Scope` for a copy whose records have the `visible` origins."""
        is_shared, epoch = self.audience != "private", source_date_epoch()

        def shown(name: str) -> str:
            return veiled(name) if is_shared and name and name not in visible else name

        readings = {}
        for name, origin in sorted(self.origins.items()):
            origin = replace(origin, trimmed=origin.trimmed or self.is_trimmed)
            readings[shown(name)] = (
                replace(origin, as_of=epoch, read_from=None, edited_as_of=None) if epoch else origin
            )
        return {
            "origins": {name: one.audience for name, one in readings.items() if not one.partial},
            "readings": readings,
            "unread": sorted(map(veiled, self.unread) if is_shared else self.unread),
            "audience": self.audience,
            "partial": self.partial,
        }


def combined(parts: Iterable[Coverage], audience: Audience) -> Coverage:
    """What several sources cover together, once they are filtered for `audience`."""
    whole = Coverage(audience="public")
    for part in parts:
        for name, origin in part.origins.items():
            origin = replace(origin, audience=widest(origin.audience, audience))
            other = whole.origins.get(name)
            # Two readings of one origin are together as old as the older.
            if other is None or (origin.as_of or "") < (other.as_of or ""):
                whole.origins[name] = origin
                whole.direct.pop(name, None)
                whole.direct |= {name: part.direct[name]} if name in part.direct else {}
            whole.origins[name].partial |= origin.partial or bool(other and other.partial)
        whole.unread |= part.unread
        whole.partial |= part.partial
        whole.audience = min(whole.audience, widest(part.audience, audience), key=AUDIENCES.index)
    return whole


def veiled(name: str) -> str:
    """Stands for an id or an origin in a copy whose readers may not learn the name."""
    is_veiled = len(name) == 17 and name[0] == "?"
    return name if is_veiled else f"?{blake3(name.encode(errors='replace')).hexdigest(8)}"


def state_of(total: int) -> str:
    """The name of an origin's state, from the sum of its records' fingerprints as numbers."""
    return f"{total % (1 << 96):024x}"


NO_RECORDS = state_of(0)


def stamp(seconds: float | None = None) -> str:
    """An instant, by default now. Stamps have one length, so they sort as text."""
    instant = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return instant.isoformat(timespec="microseconds").replace("+00:00", "Z")


def source_date_epoch() -> str | None:
    """The time that a reproducible build asks for, if it does."""
    if not (seconds := os.environ.get("SOURCE_DATE_EPOCH")):
        return None
    if not (seconds.isascii() and seconds.isdigit() and len(seconds) < 12):
        raise UsageError("SOURCE_DATE_EPOCH must be a whole number of seconds since 1970")
    return stamp(int(seconds))


def place_token(place: Path | str) -> str:
    """Stands for a path on this machine, or for a URL, and tells nothing of either."""
    name = _machine() + os.fsencode(os.path.realpath(place)) if isinstance(place, Path) else b""
    return blake3(name or os.fsencode(place)).hexdigest(8)


@cache
def _machine() -> bytes:
    """The id that systemd gives a machine, which outlasts its name; or else the name."""
    try:
        own = Path("/etc/machine-id").read_bytes()
    except OSError:
        own = b""
    if own:
        return own
    from platform import node

    return os.fsencode(node()) + b"\0"
