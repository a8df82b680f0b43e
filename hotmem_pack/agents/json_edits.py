"""Adding and removing one value in a JSON text, so that every other byte stays as it was."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

Route = Sequence[str | int]
BLANK = "{\n}\n"
_GAP = re.compile(r"[ \t\r\n,:]*")
_INDENT = re.compile(r"^[ \t]+", re.MULTILINE)
_decode = json.JSONDecoder().raw_decode


class _Item(NamedTuple):
    """Positions in the text. In an object, `start` is that of the key."""

    key: str | int
    start: int
    value: int
    end: int


def _after_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _items(text: str, opening: int) -> list[_Item]:
    items: list[_Item] = []
    start = _after_gap(text, opening + 1)
    while text[start] not in "]}":
        key, value = len(items), start
        if text[opening] == "{":
            key, key_end = _decode(text, start)
            value = _after_gap(text, key_end)
        items.append(_Item(key, start, value, _decode(text, value)[1]))
        start = _after_gap(text, items[-1].end)
    return items


def _opening(text: str, route: Route) -> int:
    position = _after_gap(text, 0)
    for key in route:
        position = {item.key: item.value for item in _items(text, position)}[key]
    return position


def append(text: str, route: Route, value: Any, key: str | None = None) -> str:
    """Valid JSON with one more value in the object or array at `route`."""
    opening = _opening(text, route)
    items = _items(text, opening)
    step = found[0] if (found := _INDENT.search(text)) else "  "
    newline = ("\r\n" if "\r\n" in text else "\n") + step * (len(route) + 1)
    new = f"{json.dumps(key)}: " * (key is not None) + json.dumps(value, indent=step)
    at = items[-1].end if items else opening + 1
    return text[:at] + "," * bool(items) + f"\n{new}".replace("\n", newline) + text[at:]


def remove(text: str, route: Route) -> str:
    """The reverse of `append`."""
    opening = _opening(text, route[:-1])
    items = _items(text, opening)
    place = {item.key: number for number, item in enumerate(items)}[route[-1]]
    if place:
        return text[: items[place - 1].end] + text[items[place].end :]
    if len(items) > 1:
        return text[: items[0].start] + text[items[1].start :]
    return text[: opening + 1] + text[items[0].end :]


def is_emptied(text: str, route: Route) -> bool:
    """Whether `remove` left this list or object empty. One typed empty has no line break."""
    opening = _opening(text, route)
    return not _items(text, opening) and "\n" in text[opening : _after_gap(text, opening + 1)]
