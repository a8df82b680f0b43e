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
_LABEL = r"""(audience|visibility|private)["']?[ \t]*(?:::?|=)"""
_LABEL_LINE = rf"""(\W{{0,40}}){_LABEL}(.*)"""
_JSON_LABEL = r'"(audience|visibility|private)\\?"\s*:\s*\[?\s*\\?"?(\w+)'
_FIELD_LINE = r"""\s*(["']?[\w.-]+( [\w.-]+)?["']?\s*[:=]|\[[\w.\[\]"-]+\]\s*$)"""
_DELIMITER = r"(-{3,}|\+{3}|;{3}|[—–]-?)(yaml|toml|json)?"
_PREAMBLE = (" ", "\t", "#", "<", "%", "/", "*", "-", "{", "}", "[", "]", ";", "import ", "export ")


def narrowest(*audiences: Audience | None) -> Audience | None:
    return min(filter(None, audiences), key=AUDIENCES.index, default=None)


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
    words = (re.split(r"\W", word, maxsplit=1)[0] for word in _words(value))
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


def written_audience(text: str, start: int = 0) -> Audience | None:
    """The audience that a text with LF line ends states. No parser is needed, so none can fail.

    A label counts in the fields and comments that the text opens with, which reach at least to
    `start`, and in any block of frontmatter: YAML or TOML, broken, repeated or misplaced.
    """
    has_block = text.find("\n---", start) >= 0 or ("+" in text and "\n+++" in text)
    if not has_block and (opening := _opening()(text, start)):
        text = text[: opening.end()]
    text = text.lower()
    if not ("visibility" in text or "audience" in text or "private" in text):
        return None
    if not re.search(_LABEL, text):
        return None
    own: dict[str, list[str]] = {}
    for key, value, is_own in _labels(text.split("\n")):
        if says_private(key, value):
            return "private"
        if is_own:
            own.setdefault(key, []).append(value)
    return stated_audience(own)[0]


@cache
def _opening() -> Callable[[str, int], re.Match[str] | None]:
    """Passes over lines up to the first that is plainly prose, in a part of a microsecond each."""
    return re.compile(r"(?:\n|(?:[\W_]|[^:=\n]{1,80}+[:=]|import |export ).*+)*+").match


def _labels(lines: list[str]) -> Iterator[tuple[str, str, bool]]:
    """Each label's key and value, and whether it is a top-level one of a block at the very top."""
    # "fields" holds for the opening lines, and from a delimiter to the first line of prose.
    state, fence, has_begun = "fields", "", False
    for number, line in enumerate(lines):
        if not (bare := line.strip(" \t\ufeff\u200b\xa0")):
            continue
        if fence:
            fence = "" if bare.startswith(fence) else fence
        elif bare.startswith(("```", "~~~")):
            # A model often wraps the whole of a page in a fence.
            fence = bare[:3] if has_begun and state == "prose" else ""
        elif re.fullmatch(_DELIMITER, bare):
            state = "fields" if has_begun else "top"
        elif state != "prose":
            if bare.startswith("{"):
                yield from ((key, value, False) for key, value in re.findall(_JSON_LABEL, bare))
            if label := re.match(_LABEL_LINE, line):
                value = _value(label[3], lines[number + 1 : number + 20])
                yield label[2], value, state in ("top", "block") and not label[1].strip("\"'")
            if label or re.match(_FIELD_LINE, line):
                state = "block" if state == "top" else state
            elif state != "block" and not line.startswith(_PREAMBLE):
                state = "prose"
        has_begun = True


def _value(written: str, following: list[str]) -> str:
    """Without quotes, brackets or a comment, and with the items of a list on the next lines."""
    parts = [written]
    if not written.strip(" >|-["):
        for line in following:
            if not re.match(r"\s+\S|- ", line) or re.match(_FIELD_LINE, line):
                break
            parts.append(line)
    bare = (re.sub(r"""\s#.*|-->|[!&]\S+|["'\[\]]""", "", part).strip(" \t>|-,") for part in parts)
    return ",".join(part for part in bare if part not in ("null", "~"))
