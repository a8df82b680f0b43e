"""This machine's time and identity."""

import errno
import os
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Literal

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


def user_folder(kind: Literal["state", "cache"]) -> Path:
    """Ours among the user's folders. It may not exist yet; see `private_folder`."""
    import platformdirs

    find = platformdirs.user_state_path if kind == "state" else platformdirs.user_cache_path
    return find("hotmem-pack", appauthor=False)


def private_folder(kind: Literal["state", "cache"], *names: str, must_write: bool = False) -> Path:
    """A folder in `user_folder`, made if need be. Only its owner may enter it."""
    top = user_folder(kind)
    try:
        top.mkdir(0o700, parents=True, exist_ok=True)
        (folder := top.joinpath(*names)).mkdir(parents=True, exist_ok=True)
        if must_write and not os.access(folder, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    except OSError as error:
        raise OSError(
            error.errno,
            f"{top}, where hotmem-pack keeps this machine's {kind}, cannot be written "
            f"({error.strerror}); mend that, or name another folder in XDG_{kind.upper()}_HOME",
        ) from None
    return folder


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
