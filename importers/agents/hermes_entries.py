"""The text of Hermes's memory files: entries with a line of `§` between them."""

import re
from collections.abc import Iterable, Iterator

from ..markdown import with_lf

SEPARATOR = "\n§\n"
# Hermes reads in text mode, where any line end will do.
_separators = re.compile(r"(?:\r\n|\r|\n)§(?:\r\n|\r|\n)").finditer
_lone_sign = re.compile(r"\n(?=§(?:\n|\Z))")


def tidy(text: str) -> str:
    """As Hermes would load it."""
    return with_lf(text).strip()


def slices(text: str) -> list[tuple[str, str]]:
    """Each entry, repeats included, with its part of the text. The parts add up to the text."""
    found: list[tuple[str, str]] = []
    taken = 0
    for start, end in _spans(text):
        if entry := tidy(text[start:end]):
            found.append((entry, text[taken:end]))
            taken = end
    if found:
        found[-1] = (found[-1][0], found[-1][1] + text[taken:])
    return found


def _spans(text: str) -> Iterator[tuple[int, int]]:
    start = int(text.startswith("\ufeff"))
    for separator in _separators(text):
        yield start, separator.start()
        start = separator.end()
    yield start, len(text)


def entries(text: str) -> list[str]:
    """Each entry once, as Hermes would load them."""
    parts = with_lf(text.removeprefix("\ufeff")).split(SEPARATOR)
    return list(dict.fromkeys(filter(None, map(str.strip, parts))))


def as_entry(text: str) -> str:
    """Any text as one entry: a line of `§` inside it is indented, or it would end the entry."""
    text = tidy(text)
    return _lone_sign.sub("\n ", text) if "§" in text else text


def joined(texts: Iterable[str]) -> str:
    """The one form that Hermes goes on editing. It backs any other up, and stops."""
    return SEPARATOR.join(map(as_entry, texts))
