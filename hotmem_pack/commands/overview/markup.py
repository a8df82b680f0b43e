"""Users' text as text in HTML and SVG."""

import html
import re
from unicodedata import east_asian_width

# Control characters, and those that would turn the text around them backwards.
_UNSHOWABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")


def text(value: str, limit: int = 300) -> str:
    shown = value if len(value) <= limit else f"{value[:limit]}…"
    return html.escape(_UNSHOWABLE.sub(" ", shown))


def fitted(value: str, room: float, *, keep_end: bool = False) -> str:
    """Cut to about `room` small letters, since SVG does not cut or wrap a label itself."""
    step = -1 if keep_end else 1
    letters = value[::step]
    for length, letter in enumerate(letters):
        is_wide = east_asian_width(letter) in "WF"
        room -= 1.9 if is_wide else 1.3 if letter.isupper() or letter in "mwшщжмю" else 1
        if room < 0:
            return text(f"{letters[: length - 1]}…"[::step])
    return text(value)
