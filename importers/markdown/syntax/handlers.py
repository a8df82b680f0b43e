"""A python-frontmatter handler for each language that frontmatter is read in.

The library's `parse` strips the text, and its own handlers swallow blank lines and convert dates.
A boundary here is a delimiter line with the line break before it, so `split` drops nothing else.
The text must therefore be given with a line break in front. `load` raises `FrontmatterError`.
"""

import re
from datetime import date, time
from math import isfinite
from typing import Any

from frontmatter import detect_format
from frontmatter.default_handlers import BaseHandler

from hotmem_pack.errors import InvalidRecord
from hotmem_pack.source import read_json

from . import yaml_values
from .yaml_values import MAX_LEVELS, FrontmatterError


class YamlHandler(BaseHandler):
    FM_BOUNDARY = re.compile(r"\n(?:---|\.\.\.)[ \t]*(?=\n|\Z)")

    def load(self, fm: str) -> Any:
        return yaml_values.load(fm)


class TomlHandler(BaseHandler):
    FM_BOUNDARY = re.compile(r"\n\+\+\+[ \t]*(?=\n|\Z)")

    def load(self, fm: str) -> Any:
        import tomllib

        try:
            return _as_json(tomllib.loads(fm))
        except (ValueError, RecursionError) as error:
            place = re.search(r"at line (\d+)", str(error))
            raise FrontmatterError("a bad value", int(place[1]) - 1 if place else 0) from None


class JsonHandler(BaseHandler):
    """An object whose braces have lines of their own, as Hugo reads it."""

    FM_BOUNDARY = re.compile(r"\A\n\{[ \t]*(?=\n)|\n\}[ \t]*(?=\n|\Z)")

    def load(self, fm: str) -> Any:
        try:
            return _as_json(read_json(f"{{{fm}}}".encode()))
        except (InvalidRecord, ValueError):
            if re.match(r'\s*+"[\w-]+" *:', fm):
                raise FrontmatterError("a bad value") from None
            return ""  # Text that begins with a brace.


def _as_json(value: Any, levels: int = MAX_LEVELS) -> Any:
    """With text for what JSON or SQLite could not hold."""
    if type(value) in (dict, list) and not levels:
        raise ValueError("nested too deep")
    if type(value) is dict:
        return {key: _as_json(item, levels - 1) for key, item in value.items()}
    if type(value) is list:
        return [_as_json(item, levels - 1) for item in value]
    if isinstance(value, date | time):
        return value.isoformat().replace("+00:00", "Z")
    is_odd = isinstance(value, int | float) and not (abs(value) < 2**63 and isfinite(value))
    return str(value) if is_odd else value


_HANDLERS = (YamlHandler(), TomlHandler(), JsonHandler())


def detect(text: str) -> BaseHandler | None:
    return detect_format(text, _HANDLERS)
