"""The place in a record that best answers a query: its heading, its line and a snippet."""

import re
from bisect import bisect_right
from collections import Counter
from itertools import takewhile
from typing import NamedTuple

from ..record import Record
from .query import Term, fold
from .scoring import Scorer

SNIPPET_CHARACTERS = 200
_LEAD = 50
_MOST_MARKED_CHARACTERS = 200_000  # The time that FTS5 takes to mark a text grows as its square.
_MARKER = "\ufdd0"  # A noncharacter, which Unicode keeps for such internal use.
_HEADING_OR_FENCE = re.compile(r"^ {0,3}(?:(#{1,6})[ \t]+|(`{3,}|~{3,}))(.*)", re.MULTILINE)

Mention = tuple[int, Term]


class Passage(NamedTuple):
    """`line` counts from 1, as in the page's file. It is None if the text has no match."""

    snippet: str
    heading: str = ""
    line: int | None = None


def best_passage(scorer: Scorer, rowid: int, record: Record) -> Passage:
    text = record.fact_text
    mentions = _mentions(scorer, rowid, text)
    if not mentions:
        return Passage(snippet(record.fact_summary or text))
    starts, headings = _sections(text)
    by_section: dict[int, list[Mention]] = {}
    for mention in mentions:
        by_section.setdefault(bisect_right(starts, mention[0]) - 1, []).append(mention)

    def worth(section: int) -> tuple[float, int]:
        found = by_section[section]
        return _weight(scorer, found) + _densest(scorer, found)[0], len(found)

    section = max(by_section, key=worth)
    position = _densest(scorer, by_section[section])[1]
    line_start = text.rfind("\n", 0, position) + 1
    start = max(line_start, position - _LEAD)
    if start > line_start:
        start = text.find(" ", start, position) + 1 or start
    # A match in a heading is shown with what follows it, even if that is a deeper heading.
    is_in_heading = section > 0 and line_start == starts[section]
    end = [*starts, len(text), len(text)][section + 1 + is_in_heading]
    shown = "…" * (start > line_start) + snippet(text[start:end])
    line = 1 + record.head.count("\n") + text.count("\n", 0, position)
    return Passage(shown, headings[section], line)


def _mentions(scorer: Scorer, rowid: int, text: str) -> list[Mention]:
    """Where the terms are, in order."""
    is_long = len(text) > _MOST_MARKED_CHARACTERS
    found = {} if is_long else _marked_by_index(scorer, rowid)
    if is_long or not text.isascii():
        # That index sees neither unspaced words nor the words that touch them.
        marked = set(found.values())
        for term in (term for term in scorer.weights if term not in marked):
            # A term holds no character that is special in a pattern.
            stem = term.text[: max(5, len(term.text) - 3)]
            pattern = term.text if term.is_unspaced else f"(?<![a-z0-9]){stem}"
            for match in re.finditer(pattern, text, re.IGNORECASE):
                found.setdefault(match.start(), term)
    return sorted(found.items())


def _marked_by_index(scorer: Scorer, rowid: int) -> dict[int, Term]:
    """Only the index knows which words have the stem of a term."""
    words = [term for term in scorer.weights if not term.is_unspaced]
    if not words:
        return {}
    index = scorer.indexes.text
    query = index.select(f"highlight({index.name}, 0, '{_MARKER}', '{_MARKER}')")
    expression = " OR ".join(term.expression for term in words)
    marked = scorer.view.values(f"{query} AND rowid = ?", expression, rowid)
    parts = marked[0].split(_MARKER) if marked and marked[0] else []
    found: dict[int, Term] = {}
    terms: dict[str, Term] = {}
    position = 0
    for before, word in zip(parts[::2], parts[1::2], strict=False):
        if word not in terms:
            terms[word] = max(words, key=lambda term: _likeness(fold(term.text), fold(word)))
        found[position + len(before)] = terms[word]
        position += len(before) + len(word)
    return found


def _likeness(first: str, second: str) -> tuple[int, int]:
    return sum(takewhile(bool, map(str.__eq__, first, second))), -len(first)


def _sections(text: str) -> tuple[list[int], list[str]]:
    """Where each section starts, and its heading. A `#` in fenced code starts none."""
    starts, headings, fence = [0], [""], ""
    for match in _HEADING_OR_FENCE.finditer(text):
        hashes, ticks, rest = match.groups()
        if fence:
            fence = "" if ticks and ticks.startswith(fence) and not rest.strip() else fence
        elif hashes:
            starts.append(match.start())
            title, _, closing = rest.strip().rpartition(" ")
            headings.append(rest.strip() if closing.strip("#") else title.strip())
        elif "`" not in rest:
            fence = ticks
    return starts, headings


def _weight(scorer: Scorer, mentions: list[Mention]) -> float:
    return sum(scorer.weights[term] for term in dict.fromkeys(term for _, term in mentions))


def _densest(scorer: Scorer, mentions: list[Mention]) -> tuple[float, int]:
    """The weight and start of the snippet-sized stretch that has the most of the query."""
    best, end = (0.0, mentions[0][0]), 0
    inside: Counter[Term] = Counter()
    for position, term in mentions:
        while end < len(mentions) and mentions[end][0] < position + SNIPPET_CHARACTERS - _LEAD:
            inside[mentions[end][1]] += 1
            end += 1
        weight = sum(scorer.weights[found] for found, count in inside.items() if count)
        if weight > best[0]:
            best = weight, position
        inside[term] -= 1
    return best


def snippet(text: str) -> str:
    end = SNIPPET_CHARACTERS
    if end < len(text):
        end = max(text.rfind(" ", end - 20, end + 1), 0) or end
    return " ".join(text[:end].split()) + "…" * bool(text[end : end + 80].strip())
