"""A time as people and their programs spell it, as ISO 8601."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_CHARS = 100
# By the number of digits before the point, how many of a Unix time's units make a second.
_UNITS = {9: 1, 10: 1, 12: 10**3, 13: 10**3, 15: 10**6, 16: 10**6, 18: 10**9, 19: 10**9}
_unix_time = re.compile(r"([0-9]{9,19})(?:\.([0-9]+))?").fullmatch
_is_compact = re.compile(r"(19|20)[0-9]{10}([0-9]{2})?").fullmatch  # As in a Zettelkasten.
_year_last = re.compile(r"(?<![\d:./-])(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d./])").search
_UNREADABLE = "is no time; write it as 2026-01-31 or 2026-01-31T10:00:00Z"


class UnclearTime(ValueError):
    """Its message follows the value, and names the fix."""

    is_ambiguous = False  # Whether `day_first` would settle it.


class _AmbiguousDate(UnclearTime):
    is_ambiguous = True


def iso_time(value: object, *, day_first: bool | None = None) -> str:
    """ISO 8601 comes back as written. `day_first` says how to read 01/02/2026.

    Raises `UnclearTime`.
    """
    if type(value) not in (str, int, float) or len(text := str(value).strip()) > _MAX_CHARS:
        raise UnclearTime(_UNREADABLE)
    if "-" not in text and (found := _unix_time(text)):
        if _is_compact(text):
            with suppress(ValueError):
                return datetime.fromisoformat(f"{text[:8]}T{text[8:]}").isoformat()
        if not (unit := _UNITS.get(len(found[1]))):
            raise UnclearTime(_UNREADABLE)
        microseconds = int(found[1] + (found[2] or "").ljust(6, "0")[:6]) // unit
        return _in_utc(_EPOCH + timedelta(microseconds=microseconds))
    try:
        datetime.fromisoformat(text)
    except ValueError:
        return _respelled(text, day_first)
    return text


def _in_utc(instant: datetime) -> str:
    return instant.astimezone(UTC).isoformat().replace("+00:00", "Z")


@lru_cache(maxsize=4096)
def _respelled(text: str, day_first: bool | None) -> str:
    from dateutil.parser import parse

    # Around a link to a daily note; a zone's name after its offset; and the GMT before an offset,
    # by which dateutil would turn its sign.
    text = re.sub(r"^[\[<]+|[\]>]+$|(?<=[-+]\d{4}) \(?[A-Z].*|(GMT|UTC)(?=[-+])", "", text)
    text = re.sub(r"(\d+)[年년] ?(\d+)[月월] ?(\d+)[日일]", r"\1-\2-\3 ", text)
    text = _as_english(text)
    if found := _year_last(text):
        text = text[: found.start()] + _year_first(found, day_first) + text[found.end() :]
    try:
        # What differs between these two was not written.
        first, second = (
            parse(text, default=default, yearfirst=bool(found), tzinfos=_offset)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 2, 1))
        )
        if first.date() != second.date() or str(first.year) not in text:
            raise UnclearTime(_UNREADABLE)
        if first.tzinfo:
            return _in_utc(first)
    except UnclearTime:
        raise
    except (ValueError, ArithmeticError):
        raise UnclearTime(_UNREADABLE) from None
    return first.isoformat() if first == second else first.date().isoformat()


def _as_english(text: str) -> str:
    """The ways in which Excel saves a time in some locales."""
    text = re.sub(r"(?:上午|午前|오전) ?([\d:]+)|([\d:]+) ?πμ", r"\1\2 AM", text)
    text = re.sub(r"(?:下午|午後|오후) ?([\d:]+)|([\d:]+) ?μμ", r"\1\2 PM", text)
    text = re.sub(r"(?<=\d{4}) ?г\.", "", text)
    text = re.sub(r"(?<=\.\d{4} )\d\d?(\.\d\d){1,2}$", lambda t: t[0].replace(".", ":"), text)
    return re.sub(r"^(\d\d?-[A-Za-z]{3}-)(\d\d)\b", lambda t: f"{t[1]}{_full_year(t[2])}", text)


def _full_year(digits: str) -> int:
    year = int(digits)
    if 2500 < year < 2599:  # Of the Buddhist era, as Excel saves it in Thailand.
        return year - 543
    return year if len(digits) > 2 else year + (2000 if year < 69 else 1900)  # As POSIX has it.


def _year_first(found: re.Match[str], day_first: bool | None) -> str:
    day, month, year = int(found[1]), int(found[3]), _full_year(found[4])
    if day_first is None and found[2] == ".":  # No country that uses dots puts the month first.
        day_first = True
    if day_first is None and found[2] == "-" and len(found[4]) == 2:
        raise _AmbiguousDate("could have its year, day or month first; write it as 2026-01-31")
    if day_first is None and day != month and max(day, month) <= 12:
        raise _AmbiguousDate("could have its day or its month first; write it as 2026-01-31")
    if month > 12 if day_first is None else not day_first:
        day, month = month, day
    return f"{year}-{month:02}-{day:02}"


def _offset(name: str | None, seconds: int | None) -> int | None:
    if name and seconds is None:
        raise UnclearTime(f"has the zone {name}, which names no one offset; write it as +01:00")
    return seconds
