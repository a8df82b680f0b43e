"""What a cell says, in whichever way a person, a spreadsheet or a data frame has spelled it."""

import re
from array import array
from ast import literal_eval
from base64 import b64decode
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from math import isfinite, nan
from typing import Any
from unicodedata import normalize

from hotmem_pack.lifecycle import HIDDEN_STATUSES, stated_audience
from hotmem_pack.record import Audience, as_object, stored_json, to_json

# As Excel writes them in its languages.
_TRUE = "true wahr vrai verdadero verdadeiro vero waar sant sann sand tosi prawda pravda igaz doğru"
_FALSE = "false falsch faux falso onwaar falskt usann falsk epätosi fałsz nepravda hamis yanlış"
_BOOLEANS = {
    **dict.fromkeys(f"{_TRUE} истина".upper().split(), True),
    **dict.fromkeys(f"{_FALSE} ложь".upper().split(), False),
}
_NOTHING = frozenset({"", "NULL", "NONE", "NAN", "NAT", "NA", "N/A", "\\N"})
_NO = _NOTHING | {"0", "0.0", "NO", "N", "F", "OFF", "NEIN", "NON", "NEE", "NEJ", "НЕТ", "否"}
_STATUSES = {
    **{status.upper(): status for status in (*HIDDEN_STATUSES, "draft")},
    **dict.fromkeys(("ARCHIVED", "INACTIVE", "OBSOLETE", "OUTDATED", "HIDDEN"), "deprecated"),
    **dict.fromkeys(("DELETED", "REMOVED", "TRASHED", "RETRACTED", "FORGOTTEN"), "revoked"),
    "DISABLED": "deprecated",
    "REPLACED": "superseded",
}
_split_tags = re.compile("[,;|\n，、]").split
_is_number = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:([.,])([0-9]+))?").fullmatch


def as_text(cell: Any) -> str:
    if type(cell) is str:
        return cell
    return "" if cell is None else to_json(cell).decode()


def _word(cell: Any) -> str:
    return normalize("NFKC", as_text(cell)).strip(" \t\r\n.!-–—").upper()


def is_nothing(cell: Any) -> bool:
    return _word(cell) in _NOTHING or _word(cell) == "NEVER"


def typed(text: str, separator: str) -> Any:
    """A cell of a CSV as a number or a truth value, unless that would lose how it is written."""
    return text if len(text) > 24 else _typed(text, separator)


@lru_cache(maxsize=4096)
def _typed(text: str, separator: str) -> Any:
    if not (number := _is_number(text)):
        return _BOOLEANS.get(text.upper(), text)
    if not number[1]:
        return text if text == "-0" else int(text)
    # Where commas are decimal, Excel separates by semicolons. Elsewhere 1,234 may be a thousand.
    if number[1] == "," and separator != ";" and len(number[2]) == 3:
        return text
    text = text.replace(",", ".")
    return value if repr(value := float(text)) == text else text


@lru_cache(maxsize=1024)
def label(field: str, cell: str) -> tuple[str | None, Audience | None, bool]:
    """The status or audience that a cell states, and whether it is private for being unclear."""
    word = _word(cell)
    if word in _NOTHING:
        return None, None, False
    is_no = word in _NO or _BOOLEANS.get(word) is False
    if field == "status":
        return _STATUSES.get(word), None, False
    if field in ("deleted", "active"):
        is_hidden = (is_no or word in _STATUSES) if field == "active" else not is_no
        return "deprecated" if is_hidden else None, None, False
    if field == "private":
        return None, None if is_no else "private", False
    stated = stated_audience({"audience" if field == "audience" else "visibility": tags(word)})
    if field == "public":
        return None, "private" if is_no or stated == ("private", False) else None, False
    return None, *stated


def text(cell: Any) -> str:
    if type(cell) in (list, dict):
        raise ValueError("is not text")
    return as_text(cell)


def own_id(cell: Any) -> Any:
    """A column with a gap makes pandas write 7 as 7.0."""
    if type(cell) is str:
        return cell[:-2] if cell.endswith(".0") and cell[:-2].isdigit() else cell
    return int(cell) if type(cell) is float and cell.is_integer() else cell


def tags(cell: Any) -> list[Any]:
    if type(cell) is list:
        return cell
    listed = as_text(cell)
    if listed[:1] == "[" and listed[-1] == "]":
        if type(value := stored_json(listed)) is list:
            return value
        # As pandas, numpy and DuckDB print a list.
        items = re.findall(r"""'([^']*)'|"([^"]*)"|([^,\s][^,]*)""", listed[1:-1])
        return [tag for item in items if (tag := "".join(item).strip())]
    parts = _split_tags(listed.replace(" #", ",#") if listed.startswith("#") else listed)
    return [tag for part in parts if (tag := part.strip())]


def number(cell: Any) -> float:
    if type(cell) is not float:
        spelled = normalize("NFKC", as_text(cell)).replace(",", ".")
        try:
            cell = float(spelled[:-1]) / 100 if spelled[-1:] == "%" else float(spelled)
        except ValueError:
            cell = nan
    if not isfinite(cell):
        raise ValueError("is no number")
    return float(cell)


def spreadsheet_time(cell: Any) -> str | None:
    """A date that lost its format is a count of days. These run from 1982 to 2091."""
    if not re.fullmatch(r"[3-6][0-9]{4}([.,][0-9]+)?", as_text(cell)):
        return None
    time = datetime(1899, 12, 30) + timedelta(seconds=round(number(cell) * 86_400))
    return time.isoformat().removesuffix("T00:00:00")


def seconds(cell: Any) -> int:
    if not re.fullmatch(r"-?[0-9]{1,18}", spelled := as_text(own_id(cell))):
        raise ValueError("is no whole number of seconds")
    return int(spelled)


def vector(cell: Any) -> bytes:
    with suppress(ValueError, TypeError, OverflowError):
        if type(cell) is not str:
            return array("f", cell).tobytes()
        if cell.startswith(("[", "{")):
            return array("f", map(float, cell[1:-1].replace(",", " ").split())).tobytes()
        if len(packed := b64decode(cell, validate=True)) % 4 == 0:
            return packed
    raise ValueError("is no list of numbers")


def json_object(cell: Any) -> dict[str, Any]:
    value = stored_json(cell)
    if type(value) is str and value.startswith("{'") and len(value) < 1 << 16:
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            value = stored_json(as_text(literal_eval(value)))  # As pandas prints a dict.
    return dict(as_object(value))


def as_cell(value: Any) -> str:
    """The value in a CSV. A list of words has commas, if it can be read back from that."""
    if type(value) is not list:
        return as_text(value)
    try:
        if ("".join(value).isalnum() and all(value)) or tags(", ".join(value)) == value:
            return ", ".join(value)
    except TypeError:  # It is not all text.
        pass
    return as_text(value)


def as_cells(row: dict[str, Any]) -> dict[str, str]:
    return {
        column: value if type(value) is str else "" if value is None else as_cell(value)
        for column, value in row.items()
    }
