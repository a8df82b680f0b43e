"""The text of Hermes's memory files: entries with a line of `§` between them."""

import re
from collections.abc import Iterable
from itertools import chain

from ..markdown import with_lf

SEPARATOR = "\n§\n"
# Hermes reads in text mode, where any line end will do.
_separators = re.compile(r"(?:\r\n|\r|\n)§(?:\r\n|\r|\n)").finditer
_before_separator_line = re.compile(r"\n(?=§(?:\n|\Z))")


def normalized(text: str) -> str:
    """The text as Hermes would load it."""
    return with_lf(text).strip()


def slices(text: str) -> list[tuple[str, str]]:
    """Each entry, repeats included, with its part of the text. The parts add up to the text."""
    found: list[tuple[str, str]] = []
    start, taken = int(text.startswith("\ufeff")), 0
    gaps = (separator.span() for separator in _separators(text))
    for end, next_start in chain(gaps, [(len(text), 0)]):
        if entry := normalized(text[start:end]):
            found.append((entry, text[taken:end]))
            taken = end
        start = next_start
    if found:
        found[-1] = (found[-1][0], found[-1][1] + text[taken:])
    return found


def entries(text: str) -> list[str]:
    """Each entry once, as Hermes would load them."""
    parts = with_lf(text.removeprefix("\ufeff")).split(SEPARATOR)
    return list(dict.fromkeys(filter(None, map(str.strip, parts))))


def as_entry(text: str) -> str:
    """Any text as one entry: a line of `§` inside it is indented, or it would end the entry."""
    text = normalized(text)
    return _before_separator_line.sub("\n ", text) if "§" in text else text


def joined(texts: Iterable[str]) -> str:
    """Entries in Hermes's own form. Hermes backs up a file in any other, and will not edit it."""
    return SEPARATOR.join(map(as_entry, texts))
