"""This machine's time and identity."""

import os
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from blake3 import blake3

from ..errors import UsageError


def timestamp(seconds: float | None = None) -> str:
    """An instant, by default now. Timestamps have one length, so they sort as text."""
    instant = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return instant.isoformat(timespec="microseconds").replace("+00:00", "Z")


def source_date_epoch() -> str | None:
    """The time that a reproducible build asks for, if it does."""
    if not (seconds := os.environ.get("SOURCE_DATE_EPOCH")):
        return None
    if not (seconds.isascii() and seconds.isdigit() and len(seconds) < 12):
        raise UsageError("SOURCE_DATE_EPOCH must be a whole number of seconds since 1970")
    return timestamp(int(seconds))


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
