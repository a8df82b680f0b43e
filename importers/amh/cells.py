"""Database values as JSON, and the order of a table's rows."""

from base64 import b64decode, b64encode
from contextlib import suppress
from math import isfinite
from typing import Any

import msgspec

_PLAIN_TYPES = frozenset({str, int, type(None)})


def storable(row: dict[str, Any]) -> dict[str, Any]:
    """The row, with the values that JSON cannot hold wrapped in an object."""
    if _PLAIN_TYPES.issuperset(map(type, row.values())):
        return row
    return {name: _wrapped(value) for name, value in row.items()}


def _wrapped(value: Any) -> Any:
    if isinstance(value, bytes | memoryview):
        return {"$blob": b64encode(value).decode()}
    if isinstance(value, float) and not isfinite(value):
        return {"$real": str(value)}
    return msgspec.to_builtins(value, enc_hook=str)


def sql_value(value: Any) -> Any:
    """What `storable` was given. Any other object or array becomes JSON text."""
    with suppress(ValueError):
        match value:
            case {"$blob": str(encoded)}:
                return b64decode(encoded, validate=True)
            case {"$real": str(text)}:
                return float(text)
    is_too_large = type(value) is int and not -(2**63) <= value < 2**63
    if is_too_large or isinstance(value, dict | list):
        return msgspec.json.encode(value).decode()
    return value


class Order:
    """Sort keys that give a table's rows back in the order in which they were seen.

    A key is the latest time so far and a count of the rows since. Unlike a row number it does not
    change when a row far before it is deleted, and most rows need none: their own time is enough.
    """

    def __init__(self) -> None:
        self.latest = ""
        self.ties = 0

    def key(self, time: Any) -> list[Any] | None:
        if type(time) is str and time > self.latest:
            self.latest, self.ties = time, 0
            return None
        self.ties += 1
        return [self.latest, self.ties]


def sort_key(key: Any, time: Any) -> tuple[str, int]:
    """The place of a row with this time, for which `Order` gave this key."""
    match key:
        case [str(latest), int(ties)] if 0 <= ties < 2**63:
            return latest, ties
    return time if isinstance(time, str) else "", 0
