"""The items of a JSON array of any size, one at a time.

msgspec finds where a sound item ends, and decodes it. The end of any other item is found by its
brackets or, if those are damaged, by the next place that opens as the first item did.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any

import msgspec

from ..errors import InvalidRecord
from .files import CHUNK_BYTES

MAX_ITEM_BYTES = 64 << 20
_MAX_OPEN_BRACKETS = 1000
_LOOKAHEAD = 4096
_CUT = "is cut short; get a new copy"

_IN_STRING = rb'(?:[^"\\]++|\\[\s\S])*+'
_STRING = rb'"%b"' % _IN_STRING
_string_body = re.compile(_IN_STRING).match
_space = re.compile(rb"\s*+").match
_word = re.compile(rb'[^\s,"\[\]{}]*+').match
_up_to_bracket = re.compile(rb'(?:[^"\[\]{}]++|%b(?=\s*+[,:\]}]))*+' % _STRING).match
# A key cannot follow an item. If one does, a stray brace has closed the item early.
_after_item = re.compile(rb"\s*+(?:,\s*+(?!%b\s*+:)|(?=[\]{])|\Z)" % _STRING).match
_first_keys = re.compile(rb'\{\s*+("[^"]*+")\s*+:\s*+(?:%b|[-+.\w]++)\s*+,\s*+("[^"]*+")' % _STRING)
_HALF_PAIR = re.compile(
    rb"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(u[dD][89a-fA-F][0-9a-fA-F]{2}))"
)
_NOT_FINITE = re.compile(rb"%b|(NaN)|(-?Infinity)" % _STRING)
_skip_value = msgspec.json.Decoder(msgspec.Raw).decode
_trailing_at = re.compile(r"trailing characters \(byte (\d+)\)").search


def json_items(
    file: IO[bytes], key: str = "", *, shape: Any = Any, or_object: bool = False
) -> Iterator[Any]:
    """Of the array that is the whole file, or that its object has under `key`.

    A bad item, or one that does not fit `shape`, is yielded as an `InvalidRecord`. One is raised,
    after the items before it, if no more can be read. Its message follows the name of the item or
    file. Half a surrogate pair becomes U+FFFD, NaN becomes None, and Infinity becomes text.
    With `or_object`, a file that is one object is that one item.
    """
    text, decode = _Text(file), msgspec.json.Decoder(shape).decode
    head = bytes(text.view(0)[:4])
    if b"\0" in head and head.strip(b"\0"):
        raise InvalidRecord("is UTF-16; save it as UTF-8")
    at = text.after_space(len(BOM_UTF8) * head.startswith(BOM_UTF8))
    if or_object and not key and text.byte(at) == b"{":
        yield _decoded(text, at, text.size, decode)
        return
    at = _value_of(text, at, key) if key else at
    if text.byte(at) != b"[":
        raise InvalidRecord(f"has no array under {key!r}" if key else "is not a JSON array")
    at = text.after_space(at + 1)
    opening = _opening_like(text.view(at))
    while (first := text.byte(at)) != b"]":
        if not first:
            raise InvalidRecord(_CUT)
        end = text.end_of_sound_value(at) or text.end_by_brackets(at)
        if end and (gap := _after_item(text.view(end))):
            yield _decoded(text, at, end, decode)
            at = text.after_space(end + gap.end())
        elif opening and (following := text.find(opening, at + 1)):
            yield InvalidRecord(f"is not valid JSON, so bytes {at} to {following} are skipped")
            at = following
        else:
            raise InvalidRecord(f"is cut short or not valid JSON from byte {at} on")
    at = text.after_space(at + 1)
    if not re.match(rb'\}|,\s*+"' if key else rb"\Z", text.view(at)):
        raise InvalidRecord(f"is not valid JSON after the array that ends before byte {at}")


class _Text:
    """A seekable file, of which one window is in memory. Places count from the file's start."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.size = file, file.seek(0, 2)
        self.start, self.end, self.window = 0, 0, memoryview(b"")

    def view(self, at: int, least: int = _LOOKAHEAD) -> memoryview:
        """The bytes from `at` on: at least so many, unless the file ends first."""
        if at < self.start or (at + least > self.end and self.end < self.size):
            self.window = memoryview(b"")  # Freed first, as it may be large.
            self.file.seek(at)
            self.window = memoryview(self.file.read(wanted := max(least, CHUNK_BYTES)))
            self.start, self.end = at, at + len(self.window)
            if len(self.window) < wanted:
                self.size = self.end
        return self.window[at - self.start :]

    def byte(self, at: int) -> bytes:
        return bytes(self.view(at)[:1])

    def after(self, run: Callable[[memoryview], re.Match[bytes] | None], at: int) -> int:
        while (found := run(self.view(at))) and found.end():
            at += found.end()
        return at

    def after_space(self, at: int) -> int:
        return self.after(_space, at)

    def find(self, pattern: re.Pattern[bytes], at: int) -> int | None:
        while not (found := pattern.search(self.view(at, 2 * _LOOKAHEAD))):
            if self.end == self.size:
                return None
            at = self.end - _LOOKAHEAD
        return at + found.end()

    def end_of_sound_value(self, at: int) -> int | None:
        """msgspec has no call for this, but says where the characters after a value begin."""
        least = _LOOKAHEAD
        while True:
            try:
                _skip_value(self.view(at, least))
            except (msgspec.DecodeError, RecursionError) as error:
                if found := _trailing_at(str(error)):
                    return at + int(found[1]) - 1
                if "truncated" not in str(error):
                    return None
            if self.end == self.size or self.end - at > MAX_ITEM_BYTES:
                return None
            least = min(2 * (self.end - at), MAX_ITEM_BYTES + 1)

    def end_by_brackets(self, at: int) -> int | None:
        """For a value of any size. None at the first sign that a quote or bracket is missing."""
        if self.byte(at) == b'"':
            return self.end_of_string(at)
        if self.byte(at) not in b"[{":
            return stop if (stop := self.after(_word, at)) > at else None
        closers: list[bytes] = []
        previous = b""
        while len(closers) <= _MAX_OPEN_BRACKETS and (byte := self.byte(at)):
            if byte in b"[{":
                if closers and closers[-1] == b"}" and previous != b":":
                    return None
                closers.append(b"]" if byte == b"[" else b"}")
            elif byte in b"]}":
                if byte != closers.pop():
                    return None
                if not closers:
                    return at + 1
            elif (found := _up_to_bracket(self.view(at)[:CHUNK_BYTES])) and found.end():
                at, previous = at + found.end(), found[0].rstrip()[-1:] or previous
                continue
            elif (end := self.end_of_string(at)) and self.byte(self.after_space(end)) in b",:]}":
                at = end - 1
            else:
                return None
            at, previous = at + 1, byte
        return None

    def end_of_string(self, at: int) -> int | None:
        end = self.after(_string_body, at + 1)
        return end + 1 if self.byte(end) == b'"' else None


def _value_of(text: _Text, at: int, key: str) -> int:
    """Where the value under `key` begins, in the object at `at`."""
    separator = b"{"
    while text.byte(at) == separator:
        at, separator = text.after_space(at + 1), b","
        if text.byte(at) != b'"' or not (end := text.end_of_string(at)):
            break
        name = _decoded(text, at, end, msgspec.json.decode)
        at = text.after_space(text.after_space(end) + 1)
        if name == key:
            return at
        if not (end := text.end_of_sound_value(at) or text.end_by_brackets(at)):
            raise InvalidRecord(f"is cut short or not valid JSON from byte {at} on")
        at = text.after_space(end)
    raise InvalidRecord(f"has no array under {key!r}")


def _opening_like(item: memoryview) -> re.Pattern[bytes] | None:
    """Matches up to an item with the same first two keys. Nested objects often share just one."""
    if not (found := _first_keys.match(item)):
        return None
    first, second = map(re.escape, found.groups())
    return re.compile(
        rb",\s*+(?=\{\s*+%b\s*+:\s*+(?:%b|[-+.\w]++)\s*+,\s*+%b)" % (first, _STRING, second)
    )


def _decoded(text: _Text, at: int, end: int, decode: Callable[[Any], Any]) -> Any:
    if end - at > MAX_ITEM_BYTES:
        return InvalidRecord(f"is over the limit of {MAX_ITEM_BYTES >> 20} MiB")
    try:
        with suppress(msgspec.DecodeError):
            return decode(text.view(at, end - at)[: end - at])
        return decode(_mended(text.view(at, end - at)[: end - at]))
    except UnicodeDecodeError:
        return InvalidRecord("is not UTF-8")
    except RecursionError:
        return InvalidRecord("is nested too deep")
    except msgspec.DecodeError as error:
        return InvalidRecord(f"cannot be read ({error})")


def _mended(value: bytes | memoryview) -> bytes:
    """Valid JSON in place of what Python and JavaScript write beyond it."""
    value = _HALF_PAIR.sub(lambda found: rb"\ufffd" if found[1] else found[0], value)
    if b"NaN" not in value and b"Infinity" not in value:
        return value
    return _NOT_FINITE.sub(
        lambda found: b"null" if found[1] else b'"%b"' % found[2] if found[2] else found[0], value
    )
