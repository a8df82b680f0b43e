"""YAML 1.2 as JSON values, with each scalar as it was typed.

A plain scalar is a number, a boolean or null only if JSON spells that value the same way, so
`1.10`, `NO`, `007` and dates stay text. A key without a value is null.

The parser, yaml-rs, makes 1.1 of `1.10`. If it converts any value, it is run again with a marker
after each scalar that it could convert. They all come back as text, and are typed here.
"""

import json
import os
import re
from contextlib import suppress
from typing import Any

import yaml_rs

from hotmem_pack.record import MAX_DEPTH

from .. import with_lf

# The record itself puts two levels around the frontmatter.
MAX_LEVELS = MAX_DEPTH - 2
_TOO_DEEP = f"nested more than {MAX_LEVELS} levels deep"
_NOT_TEXT = "a key is not text"
# The parser copies what an alias names, and recurses. It limits only the depth of brackets itself.
_MAX_ALIASED_VALUES = 2000
_MAX_REPAIRS = 50
_MAX_ALIASED_CHARS = 8 << 20
_deep_line = re.compile(r"\n(?=[-?: \t]{250})(?:[-?:]?[ \t]){250}").search

_MARKER = f"z{os.urandom(8).hex()}"  # No number has a z, and no input has the rest.
_CONVERTIBLE = r"""(?x)
    [ \t\n\[{,:] (?=[-+._0-9~<!%nNtTfF]) (?<!\w:)  # Where a plain scalar may start.
    (?:
        # The word after a tag or a directive, which is left alone.
        (?P<after_tag> [!%][^\s,\]}"']*+ (?<!:) [ \t]++ (?:&\w++[ ]++)? [-+.~\w]*+ )
    |
        # A number in any spelling, a constant or a merge key, where a plain scalar may end.
        (?: [-+._]*+[0-9](?:[\w.]|(?<=[eE])[-+])*+ | (?i:null|true|false|[-+]?\.inf|\.nan) | ~ | <<)
        (?= [ \t]*+ (?: [\n,\]}] | :[\s,\]}] | :?\Z ) | [ \t]++\# )
    )"""
_LAST_WINS = yaml_rs.DuplicateKeyPolicy.LastWins
_CONSTANTS = {"true": True, "false": False, "null": None}
_is_number = re.compile(r"-?[0-9]{1,18}(\.[0-9]{1,18})?(e[-+][0-9]{1,3})?").fullmatch


class FrontmatterError(ValueError):
    def __init__(self, reason: str, line: int = 0) -> None:
        super().__init__(reason)
        self.line = line  # From 0.
        self.key = ""  # The top-level key of the faulty value, if the line is not known.


def load(text: str) -> Any:
    """Raises `FrontmatterError`."""
    text = "\n" + with_lf(text)  # The patterns find the start of a line by its line break.
    if "\0" in text:  # The parser would take it for the end.
        raise FrontmatterError("control characters are not allowed")
    if deep := _deep_line(text):
        raise FrontmatterError(_TOO_DEEP, text.count("\n", 0, deep.start()))
    if "\t" in text:  # A tab after a key is valid YAML, but the parser rejects it.
        text = re.sub(r"(\n[\w-]+:)\t", r"\1 ", text)
    # Most blocks are all text, and markers would make them half again as slow.
    if "!!" not in text and "<<" not in text:
        parsed = _parsed(text)
        if type(parsed) is dict and _is_all_text(parsed, MAX_LEVELS):
            return parsed
    parsed = _parsed(marked := _with_markers(text))
    # The parser makes null of an alias inside its own anchor. As text, that alias is no null.
    if "&" in text and _has_more_nulls(parsed, _parsed(marked.replace("*", "z"))):
        raise FrontmatterError("an alias has no value, or stands inside its own anchor")
    # Several documents come as a list too.
    if type(parsed) is list and (second := text.rfind("\n---")) > 0:
        raise FrontmatterError("a second document begins", text.count("\n", 0, second))
    try:
        return _without_markers(parsed, MAX_LEVELS)
    except FrontmatterError as error:
        error.line = text.count("\n", 0, max(text.find(f"\n{error.key}:"), 0))
        raise


def _parsed(text: str, repairs: int = _MAX_REPAIRS) -> Any:
    limits = None
    if "&" in text:  # Any one value may be as long as the text.
        limits = yaml_rs.AliasLimits(min(_MAX_ALIASED_VALUES, _MAX_ALIASED_CHARS // len(text)))
    try:
        return yaml_rs.loads(
            text, parse_datetime=False, alias_limits=limits, duplicate_key_policy=_LAST_WINS
        )
    except TypeError:
        raise FrontmatterError(_NOT_TEXT) from None
    except ValueError as error:
        place = re.match(r"YAML parse error at line (\d+)", str(error))
        # The lines before the last quote the input, which may be private.
        line, reason = int(place[1]) - 1 if place else 1, str(error).rpartition("\n")[2]
    if repairs and reason.startswith("invalid indentation"):
        # People do not indent the rest of a value in quotes or brackets, and PyYAML accepts that.
        lines = text.split("\n")
        lines[line : line + 1] = [" " * 100 + one for one in lines[line : line + 1]]
        with suppress(FrontmatterError):
            return _parsed("\n".join(lines), repairs - 1)
    raise FrontmatterError(reason, line - 1)


def _is_all_text(value: Any, levels: int) -> bool:
    if type(value) is dict:
        value = [*value, *value.values()]
    elif type(value) is not list:
        return False
    for item in value:
        if type(item) is not str and not (levels > 1 and _is_all_text(item, levels - 1)):
            return False
    return True


def _has_more_nulls(value: Any, other: Any) -> bool:
    if type(value) is type(other) is dict:
        value, other = [*value.values()], [*other.values()]
    if type(value) is type(other) is list:
        return any(map(_has_more_nulls, value, other))
    return value is None and other is not None


def _with_markers(text: str) -> str:
    # A plain scalar loses the tab and a `|` block keeps it, so only the first ends in the marker.
    text = re.sub(_CONVERTIBLE, lambda m: m[0] if m["after_tag"] else f"{m[0]}{_MARKER}\t", text)
    return text.replace("!!", f"!{_MARKER}")  # The value of an unknown tag stays text.


def _without_markers(value: Any, levels: int) -> Any:
    if type(value) is str:
        return _typed(_text(value)) if value.endswith(_MARKER) else _text(value)
    if value is None:
        return None
    if not levels:
        raise FrontmatterError(_TOO_DEEP)
    if type(value) is list:
        return [_without_markers(item, levels - 1) for item in value]
    if type(value) is not dict or any(type(key) is not str for key in value):
        raise FrontmatterError(_NOT_TEXT)
    entries: dict[str, Any] = {}
    for key, item in value.items():
        try:
            item = _without_markers(item, levels - 1)
        except FrontmatterError as error:
            error.key = _text(key)
            raise
        merged = item if type(item) is list else [item]
        if key == f"<<{_MARKER}" and all(type(mapping) is dict for mapping in merged):
            for mapping in merged:
                entries |= {name: mapping[name] for name in mapping if name not in entries}
        else:
            entries[_text(key)] = item
    return entries


def _text(scalar: str) -> str:
    return scalar.replace(f"!{_MARKER}", "!!").replace(f"{_MARKER}\t", "").replace(_MARKER, "")


def _typed(plain: str) -> Any:
    if _is_number(plain):
        number = int(plain) if plain.lstrip("-").isdigit() else float(plain)
        return number if json.dumps(number) == plain else plain
    return _CONSTANTS.get(plain, plain)
