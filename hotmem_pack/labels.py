"""Audience labels as people write them: in parsed fields, or anywhere in a file's frontmatter."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

from .record import Audience

# From the narrowest to the widest.
AUDIENCES: tuple[Audience, ...] = ("private", "team", "public")
AUDIENCE_KEYS = frozenset(
    spelling
    for key in ("audience", "visibility", "private")
    for spelling in (key, key.title(), key.upper())
)
_WORDS: dict[str, Audience] = {
    **dict.fromkeys(("private", "personal", "secret", "confidential", "restricted"), "private"),
    **dict.fromkeys(("team", "internal", "shared"), "team"),
    "public": "public",
}
# The patterns are compiled on first use, since most searches need none of them.
# Many wikis say under `audience` whom a page is written for, which restricts nobody.
_READERSHIP = (
    r"all|any(one)?|every(one|body)|general|(non-)?technical|intermediate|advanced"
    r"|(beginner|newcomer|expert|student|reader|(end[ -])?user|customer|developer|dev|engineer"
    r"|contributor|maintainer|operator|analyst|researcher|designer|human|agent|llm)s?"
)
_LABEL = r"""(?<![^\W_])(?<!\w[_-])(audience|visibility|private)["'*_]*+[ \t]*+(?:::?|=)"""
_JSON_LABEL = r'"(audience|visibility|private)\\?"\s*+:\s*+\[?\s*+\\?"?(\w++)(?! )'
_FIELD_LINE = r"\s*+(\[.*\]$|[{#]|[^\s:=]++( [^\s:=]++){0,3}\s*+[:=])"
_DELIMITER = r"(-{3,}|\+{3}|;{3}|[—–]-?)(yaml|toml|json)?"
_OPENING_LINES = 8


def narrowest(*audiences: Audience | None) -> Audience | None:
    return min(filter(None, audiences), key=AUDIENCES.index, default=None)


def widest(*audiences: Audience) -> Audience:
    return max(audiences, key=AUDIENCES.index)


def stated_audience(fields: Mapping[str, Any]) -> tuple[Audience | None, bool]:
    """The narrowest audience that fields state, and whether it is private for being unclear."""
    if AUDIENCE_KEYS.isdisjoint(fields):
        return None, False
    stated: list[Audience] = []
    unclear: set[str] = set()
    for key in AUDIENCE_KEYS.intersection(fields):
        name = key.lower()
        for word in _words(fields[key]):
            if name == "private":
                stated += [] if word in ("false", "no", "off", "0") else ["private"]
            elif word in _WORDS:
                stated.append(_WORDS[word])
            elif name == "visibility" or not re.fullmatch(_READERSHIP, word):
                unclear.add(name)
    # Beside a clear `visibility`, any other `audience` is a readership.
    if "visibility" in unclear or (unclear and not _words(fields.get("visibility"))):
        return "private", "private" not in stated
    return narrowest(*stated), False


def says_private(key: str, value: Any) -> bool:
    """Whether a field plainly says so. This is for places where the key may mean something else."""
    # A remark may follow the word, but "personal trainers" is no label.
    words = (re.split(r"\s*+[^\w\s]", word, maxsplit=1)[0] for word in _words(value))
    if key.lower() == "private":
        return any(word in ("true", "yes", "on", "1") for word in words)
    return any(_WORDS.get(word) == "private" for word in words)


def _words(value: Any) -> list[str]:
    items = value if type(value) is list else [value]
    words = (word for item in items if item is not None for word in str(item).split(","))
    return [word.strip().lower() for word in words if word.strip()]


def json_says_private(text: str) -> bool:
    """Whether JSON, whole or damaged, has a private label at any depth."""
    return any(says_private(*found) for found in re.findall(_JSON_LABEL, text.lower()))


def written_audience(text: str, *, is_page: bool = True) -> Audience | None:
    """The audience that a text with LF line ends states. No parser is needed, so none can fail.

    In a page, a label counts in the opening lines and in any block of frontmatter: YAML or TOML,
    broken, repeated or misplaced. In any other file it counts on any line. Fenced code has none.
    """
    if not (_may_have_label(":")(text) or ("=" in text and _may_have_label("=")(text))):
        return None
    if not re.search(_LABEL, text := text.lower()):
        return None
    own: dict[str, list[str]] = {}
    for key, value, is_own in _labels(text.split("\n"), is_page):
        if says_private(key, value):
            return "private"
        if is_own:
            own.setdefault(key, []).append(value)
    return stated_audience(own)[0]


@cache
def _may_have_label(sign: str) -> Callable[[str], object]:
    """Starting from one character is several times as quick as looking for three words."""
    endings = (f"(?<=(?i:ity|nce|ate){gap}{sign})" for gap in ("", r"[\W_]", r"[\W_]{2}"))
    return re.compile(rf"{sign}(?:{'|'.join(endings)}|(?<=[\W_]{{3}}{sign}))").search


def _labels(lines: list[str], is_page: bool) -> Iterator[tuple[str, str, bool]]:
    """Each label's key and value, and whether it is a top-level one of a block at the very top."""
    # A block runs from a delimiter that a field follows, to the next delimiter.
    in_block = is_top = follows_delimiter = False
    opening = _OPENING_LINES
    for count, (number, bare) in enumerate(_unfenced(lines)):
        if re.fullmatch(_DELIMITER, bare):
            follows_delimiter, in_block, is_top = True, False, count == 0
            continue
        line, is_field = lines[number], re.match(_FIELD_LINE, bare)
        in_block |= follows_delimiter and bool(is_field) and (is_top or bare[0] != "#")
        opening -= not (in_block or (is_field and opening > 0))
        follows_delimiter = False
        # Four spaces make a line of a page code.
        if in_block or not is_page or (opening > 0 and not line.startswith(("    ", "\t"))):
            for label in re.finditer(_LABEL, bare[:2000]):
                before = bare[: label.start()]
                if not re.search(r"\w", before) or before.rstrip("\"' ").endswith(("{", ",", ".")):
                    value = _value(bare[label.end() :][:200], lines[number + 1 : number + 20])
                    is_own = in_block and is_top and line.lstrip("\"'").startswith(label[1])
                    yield label[1], value, is_own


def _unfenced(lines: list[str]) -> Iterator[tuple[int, str]]:
    """The lines that are neither blank nor code, with their numbers."""
    stripped = ((n, line.strip(" \t\ufeff\u200b\xa0")) for n, line in enumerate(lines))
    filled = [(number, bare) for number, bare in stripped if bare]
    fence = ""
    for count, (number, bare) in enumerate(filled):
        if fence:
            fence = "" if bare.startswith(fence) and not bare.strip(fence[0]) else fence
        elif opened := re.fullmatch(r"(`{3,}|~{3,})([^`]*)", bare):
            # A model often wraps the whole of a page in a fence, after a word of its own.
            is_wrapper = (
                opened[2] in ("markdown", "md") and count < 2 and filled[-1][1] == opened[1]
            )
            is_wrapper |= count == 0 and bare != filled[-1][1] and filled[1][1] == "---"
            fence = "" if is_wrapper else opened[1]
        else:
            yield number, bare


def _value(written: str, following: list[str]) -> str:
    """Without quotes, brackets or a comment, and with the items of a list on the next lines."""
    parts = [written]
    if not written.strip(" >|-["):
        for line in following:
            if not re.match(r"""\s+\S|- |["']""", line) or re.match(r"\s*[\w-]+\s*[:=]", line):
                break
            parts.append(line)
    bare = (re.sub(r"""\s#.*|-->|\}.*|[!&]\S+|["'\[\]*`]""", "", part) for part in parts)
    items = (part.strip(" \t>|-,_") for part in bare)
    return ",".join(item for item in items if item not in ("null", "~"))
