"""Merging lists of lines three ways. Unlike in git, changes to neighbouring lines merge too."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, product
from typing import Any, TypeVar

from merge3 import Merge3

Lines = Sequence[str]
Pair = tuple[int, int]
Value = TypeVar("Value")
# The old line and what each side made of it, as one line. Raises `Conflict`.
Resolve = Callable[[str, str, str], str]

_MAX_COMPARED_PAIRS = 2500
_words = re.compile(r"\w+").findall
_has_word = re.compile(r"\w").search
_is_item = re.compile(r"[-*+] ").match


class Conflict(Exception):
    """Both sides changed the same thing, differently."""


def changed(base: Value, first: Value, second: Value) -> Value:
    """The value of the side that changed it. Raises `Conflict`."""
    if first == second or second == base:
        return first
    if first == base:
        return second
    raise Conflict


def merged_lines(
    base: Lines, first: Lines, second: Lines, *, is_list: bool = False, resolve: Resolve = changed
) -> list[str]:
    """Raises `Conflict`."""
    lines: list[str] = []
    sides = {"unchanged": base, "same": first, "a": first, "b": second}
    matcher: Any = _Matcher
    region: Any
    for region in Merge3(base, first, second, sequence_matcher=matcher).merge_regions():
        kind, start, end, *rest = region
        if kind == "conflict":
            parts = base[start:end], first[rest[0] : rest[1]], second[rest[2] : rest[3]]
            lines += _line_by_line(*parts, is_list, resolve)
        else:
            lines += sides[kind][start:end]
    _check_counts(base, first, second, lines)
    return lines


def merged_in_any_order(base: Lines, first: Lines, second: Lines, *, is_list: bool) -> list[str]:
    """Machines that merged the same additions in another order must still be able to merge.

    So in a run of distinct lines, with no blank one or heading among them, the order may give way.
    """
    try:
        return merged_lines(base, first, second, is_list=is_list)
    except Conflict:
        for side in base, first, second:
            if len(set(side)) < len(side) or any(line[:1] in "# \t" for line in side):
                raise
    second = _ordered_like(second, first)
    base = _ordered_like(_ordered_like(base, second), first)
    return merged_lines(base, first, second, is_list=is_list)


def _ordered_like(lines: Lines, model: Lines) -> list[str]:
    """The lines, of which those that `model` has too change places to be in its order."""
    known = set(lines).intersection(model)
    in_order = (line for line in model if line in known)
    return [next(in_order) if line in known else line for line in lines]


def union(first: Lines, second: Lines) -> list[str]:
    """The lines of two lists with no common past, around those that they share."""
    first, second = sorted((first, second), key=list)
    counts, lines = Counter(second), list[str]()
    # A heading, an indented line or a repeated one has its meaning from where it stands.
    known = {one for one in first if counts[one] == 1 and one[:1] not in "# \t" and _has_word(one)}
    for own, other in _gaps(_equal_pairs(first, second), len(first), len(second)):
        lines += first[own]
        lines += [line for line in second[other] if line not in known]
        lines += first[own.stop : own.stop + 1]
    return lines


def contains(larger: Lines, smaller: Lines) -> bool:
    """Whether it has all of the other's lines, in order."""
    rest = iter(larger)
    return all(line in rest for line in smaller)


def _line_by_line(
    base: Lines, first: Lines, second: Lines, is_list: bool, resolve: Resolve
) -> Iterator[str]:
    (own, own_added), (other, other_added) = _changes(base, first), _changes(base, second)
    for place in range(len(base) + 1):
        yield from _both(own_added.get(place, ()), other_added.get(place, ()), is_list)
        if place in own and place in other:
            yield resolve(base[place], own[place], other[place])
        elif place < len(base):
            changed(base[place], own.get(place), other.get(place))


def _both(first: Lines, second: Lines, is_list: bool) -> Lines:
    """What two sides added at one place."""
    if contains(first, second) or contains(second, first):
        return max(first, second, key=len)
    first, second = sorted((first, second), key=list)
    is_plain_list = is_list and all(map(_is_item, (*first, *second)))
    known = set(first) if is_plain_list else ()
    return [*first, *(line for line in second if line not in known)]


def _changes(old: Lines, new: Lines) -> tuple[dict[int, str], dict[int, Lines]]:
    """By the number of an old line: what became of it if it stays, and what was added before it."""
    pairs = _with_more(_equal_pairs(old, new), old, new, _similar_pairs)
    pairs = _with_more(pairs, old, new, lambda a, b: [(n, n) for n in range(min(len(a), len(b)))])
    added = {own.stop: new[other] for own, other in _gaps(pairs, len(old), len(new))}
    return {own: new[other] for own, other in pairs}, added


def _check_counts(base: Lines, first: Lines, second: Lines, merged: Lines) -> None:
    """A line that one side moved would return if the other deleted it, or double if it moved it."""
    before, own, other, after = map(Counter, (base, first, second, merged))
    for line, count in before.items():
        gains = own[line] - count, other[line] - count
        least = max(gains, key=abs) if gains[0] * gains[1] > 0 else sum(gains)
        low, high = sorted((least, sum(gains)))
        if not low <= after[line] - count <= high and _has_word(line):
            raise Conflict


class _Matcher:
    """In place of difflib's, whose time grows with the square of the lines, or faster."""

    def __init__(self, _: None, old: Lines, new: Lines) -> None:
        self.pairs = _equal_pairs(old, new)

    def get_matching_blocks(self) -> list[tuple[int, int, int]]:
        return [(own, other, 1) for own, other in self.pairs]


def _equal_pairs(old: Lines, new: Lines) -> list[Pair]:
    """The numbers of lines that stayed. Unique ones come first, so blank ones cannot mislead."""
    pairs = _unique_pairs(old, new)
    for find in (_leading_pairs, _trailing_pairs, _unique_pairs, _repeated_pairs):
        pairs = _with_more(pairs, old, new, find)
    return pairs


def _gaps(pairs: list[Pair], old_size: int, new_size: int) -> Iterator[tuple[slice, slice]]:
    """What lies before each pair, and after the last."""
    for before, after in pairwise([(-1, -1), *pairs, (old_size, new_size)]):
        yield slice(before[0] + 1, after[0]), slice(before[1] + 1, after[1])


def _with_more(
    pairs: list[Pair], old: Lines, new: Lines, find: Callable[[Lines, Lines], list[Pair]]
) -> list[Pair]:
    more = [
        (own.start + found[0], other.start + found[1])
        for own, other in _gaps(pairs, len(old), len(new))
        if own.start < own.stop and other.start < other.stop
        for found in find(old[own], new[other])
    ]
    return sorted(pairs + more)


def _leading_pairs(old: Lines, new: Lines) -> list[Pair]:
    size = min(len(old), len(new))
    return [(n, n) for n in range(next((n for n in range(size) if old[n] != new[n]), size))]


def _trailing_pairs(old: Lines, new: Lines) -> list[Pair]:
    return [(len(old) - 1 - n, len(new) - 1 - n) for n, _ in _leading_pairs(old[::-1], new[::-1])]


def _unique_pairs(old: Lines, new: Lines) -> list[Pair]:
    before, after = Counter(old), Counter(new)
    places = {line: n for n, line in enumerate(new) if before[line] == after[line] == 1}
    return _in_order(
        [(n, places[line]) for n, line in enumerate(old) if line in places and _has_word(line)]
    )


def _repeated_pairs(old: Lines, new: Lines) -> list[Pair]:
    places: dict[str, list[int]] = {}
    for number in reversed(range(len(new))):
        places.setdefault(new[number], []).append(number)
    return _in_order([(n, places[line].pop()) for n, line in enumerate(old) if places.get(line)])


def _similar_pairs(old: Lines, new: Lines) -> list[Pair]:
    """Which new line is an edit of which old one, among others that were added or deleted."""
    if not 1 < len(old) * len(new) <= _MAX_COMPARED_PAIRS:
        return []
    words = ([(n, set(_words(line))) for n, line in enumerate(side)] for side in (old, new))
    scores = [(-len(a & b) / len(a | b), m, n) for (m, a), (n, b) in product(*words) if a & b]
    pairs: list[Pair] = []
    for _, own, other in sorted(scores):
        if all((own - m) * (other - n) > 0 for m, n in pairs):
            pairs.append((own, other))
    return pairs


def _in_order(pairs: list[Pair]) -> list[Pair]:
    """The most pairs that do not cross, by patience sorting."""
    ends: list[int] = []
    chains: list[Any] = [None]  # By length: the last pair, and the chain before it.
    for pair in pairs:
        size = bisect_left(ends, pair[1])
        ends[size : size + 1] = [pair[1]]
        chains[size + 1 : size + 2] = [(pair, chains[size])]
    found, chain = [], chains[-1]
    while chain:
        pair, chain = chain
        found.append(pair)
    return found[::-1]
