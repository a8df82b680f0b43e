"""Merging two versions of a text file. The result is the same whichever is given first."""

from codecs import BOM_UTF8
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..folders import written_audience
from ..record import AUDIENCES
from .frontmatter_merge import Side, merged_head, split
from .line_merge import Conflict, changed, contains, merged_in_any_order, merged_lines, union

# From the first line that differs to the last. Two versions that span more are a conflict.
MAX_LINES = 200_000
_ENTRY_SEPARATOR = "\n§\n"


class _Form(NamedTuple):
    """How a text was saved. None is for what it is too short to show."""

    has_bom: bool
    has_crlf: bool | None
    has_last_end: bool | None


def merged_text(
    base: bytes | None, first: bytes, second: bytes, *, is_list: bool, separator: str = ""
) -> bytes | None:
    """None is a conflict. `base` is None if the two have no common past.

    `separator` stands between the entries of a file that has them, as `Layout.separator` says.
    """
    if first == second:
        return first
    try:
        return _merged(base, min(first, second), max(first, second), is_list, separator)
    except (Conflict, UnicodeDecodeError):
        return None


def _merged(base: bytes | None, first: bytes, second: bytes, is_list: bool, gap: str) -> bytes:
    (old, old_form), (own, own_form), (other, other_form) = map(_read, (base or b"", first, second))
    widths = _widths(own), _widths(other)
    narrower: Side | None = None if widths[0] == widths[1] else 0 if widths[0] < widths[1] else 1
    if is_list and any(_ENTRY_SEPARATOR in text for text in (old, own, other)):
        gap = gap or _ENTRY_SEPARATOR
    if base is None and (whole := _the_larger(own, other, gap)) is not None:
        old = other if whole is own else own
    elif base is None and not is_list:
        raise Conflict
    has_past = base is not None or bool(old)
    if gap:
        text = _merged_entries(old if has_past else None, own, other, gap)
    else:
        text = _merged_page(old if has_past else None, own, other, is_list, narrower)
    if any(width > min(limits) for width, *limits in zip(_widths(text), *widths, strict=True)):
        raise Conflict
    has_bom, has_crlf, has_last_end = map(_habit, old_form, own_form, other_form)
    text = text if has_last_end else text.removesuffix("\n")
    return BOM_UTF8 * has_bom + (text.replace("\n", "\r\n") if has_crlf else text).encode()


def _read(data: bytes) -> tuple[str, _Form]:
    """The text with an LF after each line."""
    if b"\0" in data:
        raise Conflict
    text = data.decode("utf-8-sig")
    ends, is_ended = text.count("\n"), text.endswith("\n") if text else None
    has_crlf = 2 * text.count("\r\n") > ends if ends else None
    text = text.replace("\r\n", "\n") + "\n" * (is_ended is False)
    return text, _Form(data.startswith(BOM_UTF8), has_crlf, is_ended)


def _habit(base: bool | None, first: bool | None, second: bool | None) -> bool:
    shown = {first, second} - {None}
    return bool(shown.pop() if len(shown) == 1 else not base if shown else base)


def _widths(text: str) -> list[int]:
    """Of its audience as a page, and as any other file: its name is not known here."""
    text = text.replace("\r", "\n")
    labels = (written_audience(text, is_page=is_page) for is_page in (True, False))
    return [AUDIENCES.index(label or "team") for label in labels]


def _the_larger(first: str, second: str, gap: str) -> str | None:
    """The one that has all of the other's lines or entries."""
    smaller, larger = sorted((first, second), key=len)
    if gap:
        return larger if contains(_entries(larger, gap), _entries(smaller, gap)) else None
    _, (few, many), _ = _trimmed(smaller, larger)
    return larger if contains(many, few) else None


def _merged_page(
    base: str | None, first: str, second: str, is_list: bool, narrower: Side | None
) -> str:
    heads, bodies = zip(*map(split, (base or "", first, second)), strict=True)
    if len(heads[0]) > 2 and base not in (first, second):
        # One side wrote above the frontmatter, which would make the other's fields plain text.
        opening = "\n".join(heads[0][:2])
        if bool(heads[1]) != bool(heads[2]) and opening in bodies[2 if heads[1] else 1]:
            raise Conflict
    head = "".join(f"{line}\n" for line in merged_head(heads[0], heads[1], heads[2], narrower))
    if base is None:
        start, (own, other), end = _trimmed(*bodies[1:])
        lines = union(own, other)
    elif len(set(bodies)) < 3:
        return head + str(changed(*bodies))
    else:
        start, (old, own, other), end = _trimmed(*bodies)
        lines = merged_in_any_order(old, own, other, is_list=is_list)
    return "".join([head, start, *(f"{line}\n" for line in lines), end])


def _merged_entries(base: str | None, first: str, second: str, gap: str) -> str:
    """Entries move as wholes, so that no separator is lost, doubled or left at an end."""
    own, other = _entries(first, gap), _entries(second, gap)
    if base is None:
        entries = union(own, other)
    else:
        entries = merged_lines(_entries(base, gap), own, other, resolve=_merged_entry)
    return gap.join(dict.fromkeys(entries)) + "\n" * bool(entries)


def _merged_entry(base: str, first: str, second: str) -> str:
    return "\n".join(merged_lines(base.split("\n"), first.split("\n"), second.split("\n")))


def _entries(text: str, gap: str) -> list[str]:
    if text.count("\n") > MAX_LINES:
        raise Conflict
    return list(filter(None, map(str.strip, text.split(gap))))


def _trimmed(*texts: str) -> tuple[str, list[list[str]], str]:
    """The lines that all begin with, each one's own lines, and the lines that all end with."""
    first, limit = texts[0], min(map(len, texts))
    start = _shared(texts, limit, lambda text, done, size: text[done : done + size])
    start = first.rfind("\n", 0, start) + 1
    tail = _shared(
        texts, limit - start, lambda text, done, size: text[-done - size : -done or None]
    )
    if any(text[: len(text) - tail][-1:] not in "\n" for text in texts):
        tail = max(0, len(first) - first.find("\n", len(first) - tail) - 1) if tail else 0
    if any(text.count("\n", start, len(text) - tail) > MAX_LINES for text in texts):
        raise Conflict
    middles = [text[start : len(text) - tail].split("\n")[:-1] for text in texts]
    return first[:start], middles, first[len(first) - tail :]


def _shared(texts: Sequence[str], limit: int, part: Callable[[str, int, int], str]) -> int:
    """How many characters agree, found in ever smaller steps."""
    done, size = 0, 1 << 20
    while size:
        if done + size <= limit and len({part(text, done, size) for text in texts}) == 1:
            done += size
        else:
            size //= 2
    return done
