"""Knowing a text again after an edit, from hashes that do not give its words away.

A sketch has two kinds. Each of the first covers all of the text but one part, so it outlasts any
edit in that part, and only confirms a guess at all the rest. The second, for scattered edits of a
long text, is 12 bits each of a few of its phrases, which is too little to tell what they were.
"""

import re
from collections.abc import Set
from heapq import nsmallest
from itertools import pairwise
from zlib import crc32

from blake3 import blake3

_PARTS = 8
_MIN_WORDS_FOR_PARTS = 5
_MIN_SAMPLE, _MAX_SAMPLE = 6, 16
words_of = re.compile(r"[\u2e80-\u9fff]|\w+").findall


def phrases_of(words: list[str], salt: str) -> set[int]:
    """A number for each run of three words."""
    start = crc32(salt.encode())
    runs = zip(words, words[1:], words[2:], strict=False)
    return {crc32(" ".join(run).encode(), start) for run in runs}


def sketch_of(words: list[str], salt: str, common: Set[int]) -> str:
    """`common` has the phrases of other texts, such as a template's, which prove nothing."""

    def is_telling(start: int, end: int) -> bool:
        if not common or len(words) < 3:
            return bool(words)
        sides = phrases_of(words[:start], salt) | phrases_of(words[end:], salt)
        return not sides or not sides <= common

    hashes = (
        _hash(words[:start] + words[end:], salt) if is_telling(start, end) else "-"
        for start, end in _gaps(len(words))
    )
    own = phrases_of(words, salt) - common
    size = min(_MAX_SAMPLE, len(own) // 4)
    sample = _sample(own, size) if size >= _MIN_SAMPLE else ()
    return f"{len(words)}/{' '.join(hashes)}/{' '.join(sample)}"


def is_like(sketch: str, words: list[str], salt: str) -> bool:
    length, hashes, sample = sketch.split("/")
    for (start, end), wanted in zip(_gaps(count := int(length)), hashes.split(), strict=True):
        # What followed the gap is still at the end, or else still in its place.
        for rest in words[max(start, len(words) - count + end) :], words[end:count]:
            if _hash(words[:start] + rest, salt) == wanted:
                return True
    if not (known := sample.split()):
        return False
    found = set(_sample(phrases_of(words, salt), 8 * len(known)))
    return 4 * sum(one in found for one in known) >= 3 * len(known)


def _gaps(count: int) -> list[tuple[int, int]]:
    """The spans of words that may each be edited. The first is the end, where lines are added."""
    parts = min(_PARTS, count) if count >= _MIN_WORDS_FOR_PARTS else 1
    edges = [count * part // parts for part in range(parts + 1)]
    return [(count, count), *(pairwise(edges) if parts > 1 else ())]


def _hash(words: list[str], salt: str) -> str:
    return blake3(" ".join([salt, *words]).encode()).hexdigest(4)


def _sample(phrases: set[int], size: int) -> list[str]:
    return [f"{phrase & 0xFFF:03x}" for phrase in nsmallest(size, phrases)]
