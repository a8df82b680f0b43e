"""Merging frontmatter field by field, as the lines that were written. Nothing is respelled."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Literal

from ..errors import InvalidRecord
from ..lifecycle import parse_instant
from ..record import AUDIENCE_KEYS
from ..source import read_json
from .line_merge import Conflict, Lines, changed, merged_lines

Side = Literal[0, 1]
_Fields = dict[str, list[str]]

_MAX_CHARS = 1 << 20
_KEY = r"""([ \t]*+)(?:"([^"]*+)"|'([^']*+)'|(\w[^:=]{0,200}?))[ \t]*+(?::(?=\s|$)|=|(?<="):)"""
_key = re.compile(_KEY).match
_section = re.compile(r"\[[^][]++\]").fullmatch  # Of TOML.
_CLOSINGS = {"---": r"---|\.\.\.", "+++": r"\+\+\+", "{": r"\}"}
_opening = re.compile(r"\n*+(---|\+\+\+|\{)[ \t]*+(?=\n)").match
is_timestamp = re.compile(
    r"(?i)(last|date)?[-_ ]?(updated?|modified|mod|edited|changed)([-_ ]?(at|on|date|time))?"
    r"|timestamp|at"
).fullmatch


def split(text: str) -> tuple[list[str], str]:
    """The lines of the frontmatter, with its delimiters, and the rest. Each line ends in LF."""
    if opening := _opening(text):
        closing = re.compile(rf"\n(?:{_CLOSINGS[opening[1]]})[ \t]*+\n")
        if found := closing.search(text, opening.end(), _MAX_CHARS):
            inner = text[opening.end() : found.end() - 1].split("\n")[1:]
            filled = (line for line in inner[:-1] if line.strip() and line[0] != "#")
            # Prose between two rules is none.
            if (line := next(filled, None)) is None or _key(line) or _section(line):
                return [opening[0], *inner], text[found.end() :]
    return [], text


def merged_head(base: Lines, first: Lines, second: Lines, narrower: Side | None) -> list[str]:
    """The labels are those of the `narrower` side, if one is. Raises `Conflict`."""
    heads = first, second
    openings = {head[0].strip() for head in heads if head}
    if first == second or (narrower is None and base in heads):
        return list(changed(base, first, second))
    if len(openings) > 1:
        raise Conflict
    is_json = openings == {"{"}
    before, own, other = (_fields(head[1:-1], is_json) for head in (base, *heads))
    if narrower is not None:
        for key in AUDIENCE_KEYS:
            before.pop(key, None)
            (other, own)[narrower].pop(key, None)
    fields = _merged_fields(before, own, other, is_json)
    if not fields and not all(heads):
        return []
    frame = min((head[0], head[-1]) for head in heads if head)
    return [frame[0], *_checked(fields, is_json), frame[1]]


def later(first: str, second: str) -> str:
    """Of two times, or of two lines that end in one. Raises `Conflict`."""
    return max((_instant(text), text) for text in (first, second))[1]


def _instant(text: str) -> datetime:
    found = re.search(r"\d{4}-\d\d-\d\d([T ]\d[\d:.]++ ?(Z|[-+][\d:]++)?)?", text[:300])
    if not (found and (instant := parse_instant(found[0]))):
        raise Conflict
    return instant


def _fields(lines: Lines, is_json: bool) -> _Fields:
    """Each outermost field's lines. What comes before the first has the key ""."""
    fields: _Fields = {}
    name, indent = "", None
    for line in lines:
        found = None if name.startswith("[") else _key(line)
        if _section(line) or (found and indent in (None, found[1])):
            name = found[2] or found[3] or found[4] or "" if found else line
            indent = found[1] if found else None
            if name in fields:
                raise Conflict
        fields.setdefault(name, []).append(line)
    for own in fields.values() if is_json else ():
        own[-1] = own[-1].removesuffix(",")
    return fields


def _merged_fields(base: _Fields, first: _Fields, second: _Fields, is_json: bool) -> list[str]:
    names = list(dict.fromkeys([*first, *second]))
    with suppress(Conflict):
        order = merged_lines(list(base), list(first), list(second))
        names = list(dict.fromkeys([*order, *names]))
    lines: list[str] = []
    # In TOML, a key after a section would belong to it.
    for name in sorted(names, key=lambda name: (bool(name), name.startswith("["))):
        versions = (fields.get(name, []) for fields in (base, first, second))
        if own := _merged_field(name, *versions):
            if is_json and lines:
                lines[-1] += ","
            lines += own
    return lines


def _merged_field(name: str, base: Lines, first: Lines, second: Lines) -> Lines:
    with suppress(Conflict):
        return changed(base, first, second)
    if len(first) == len(second) == 1 and is_timestamp(name):
        return [later(first[0], second[0])]
    if min(len(first), len(second)) < 2 or first[0] != second[0]:
        raise Conflict
    is_parent = first[0].rstrip().endswith(":") or _section(first[0])
    if is_parent and all(_key(side[1]) for side in (first, second)):
        before, own, other = (_fields(side[1:], False) for side in (base, first, second))
        return [first[0], *_merged_fields(before, own, other, False)]
    if not base:
        raise Conflict
    lines = merged_lines(base, first, second)
    # Items that two sides added between brackets may lack a comma between them.
    if first[0].rstrip().endswith(("[", "{")) and not all(one[-1:] == "," for one in lines[1:-2]):
        raise Conflict
    return lines


def _checked(lines: list[str], is_json: bool) -> list[str]:
    """JSON allows no comma after the last item, which a merge can leave there."""
    try:
        if is_json:
            read_json("\n".join(["{", *lines, "}"]).encode())
    except InvalidRecord:
        raise Conflict from None
    return lines
