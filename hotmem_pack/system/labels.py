"""Finding audience labels in a text as people write it. No parser is needed, so none can fail."""

import re
from collections.abc import Callable, Iterator
from functools import cache

_LABEL = r"""(?<![^\W_])(?<!\w[_-])(audience|visibility|private)["'*_]*+[ \t]*+(?:::?|=)"""
_FIELD_LINE = r"\s*+(\[.*\]$|[{#]|[^\s:=]++( [^\s:=]++){0,3}\s*+[:=])"
_DELIMITER = r"(-{3,}|\+{3}|;{3}|[—–]-?)(yaml|toml|json)?"
_OPENING_LINES = 8


@cache
def _may_have_label(sign: str) -> Callable[[str], object]:
    """Starting from one character is several times as quick as looking for three words."""
    endings = (f"(?<=(?i:ity|nce|ate){gap}{sign})" for gap in ("", r"[\W_]", r"[\W_]{2}"))
    return re.compile(rf"{sign}(?:{'|'.join(endings)}|(?<=[\W_]{{3}}{sign}))").search


def labels_in(text: str, is_page: bool) -> Iterator[tuple[str, str, bool]]:
    """Each label's key and value, and whether it is a top-level one of a block at the very top."""
    if not (_may_have_label(":")(text) or ("=" in text and _may_have_label("=")(text))):
        return
    text = text.lower()
    lines = text.split("\n") if re.search(_LABEL, text) else []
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
