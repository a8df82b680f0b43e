"""Finding, reading and writing a page's frontmatter. A fault in it never costs the page."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from .yaml_values import FrontmatterError, load

if TYPE_CHECKING:
    from frontmatter.default_handlers import BaseHandler

MAX_FRONTMATTER_CHARS = 1 << 20
_START_CHARS = 1 << 16
CARRY_KEY = "hotmem"
OKF_CARRY_KEY = "x-hotmem-record"  # OKF 0.3 wants a producer's keys named so. Read as `CARRY_KEY`.
CARRY_OPENING = re.compile(f"\n(?:{CARRY_KEY}|{OKF_CARRY_KEY}): '")

_OPENINGS = ("---", "+++", "{")  # How the frontmatter of each of `handlers` begins.
_QUOTE = "quote the value on this line"
_LANGUAGES = {"-": ("YAML", _QUOTE), "+": ("TOML", _QUOTE), "{": ("JSON", "check its commas")}
_KEY = r"""(?:[^\s#:\-"'\[{][^:\n]{0,200}|"[^"\n]{1,200}"|'[^'\n]{1,200}')"""
_ENTRY = re.compile(rf"^({_KEY}):(?=\s|\Z)", re.MULTILINE)
_LABEL = re.compile(r"(?im)^(?:audience|visibility|private|status|expires_at|stale_after):.*")
_misplaced = re.compile(r"\s*(?:(?:```|~~~|# ).*\n\s*)?---[ \t]*\n[\w-]+:\s").match
_is_plain = re.compile(r"[^\W\d_](?:[\w ./@()+-]*[\w.)])?").fullmatch
_YAML_WORDS = frozenset({"true", "false", "null", "yes", "no", "on", "off", "y", "n"})
# What YAML forbids, or reads as a line break, and JSON leaves as it is.
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_to_json = json.JSONEncoder(ensure_ascii=False).encode


class Problem(NamedTuple):
    line: int
    message: str
    is_unreadable: bool = True  # Otherwise the block itself is good YAML.


class Frontmatter(NamedTuple):
    head: str  # All that comes before the body, as written.
    fields: dict[str, Any]
    problems: list[Problem]


def read(text: str) -> Frontmatter:
    """The frontmatter of a text with LF line ends."""
    # Splitting copies the text, so the first lines of a long one are tried alone.
    if (cut := text.find("\n", _START_CHARS)) > 0:
        found = _read(text[:cut])
        if 0 < len(found.head) < _START_CHARS // 2:
            return found
    return _read(text)


def _read(text: str) -> Frontmatter:
    stripped = "\n" + text.lstrip()
    if not (handler := _handler_for(stripped)):
        if _misplaced(text):
            message = "this looks like frontmatter, but is not at the very top; it is kept as text"
            return Frontmatter("", _labels(text[:4096]), [Problem(1, message)])
        return Frontmatter("", {}, [])
    try:
        block, rest = handler.split(stripped)
    except ValueError:
        rest = "" if stripped[1] == "{" else stripped[1:].partition("\n")[2]
        return _never_closed(_as_yaml(rest, stripped))
    line = 1 + text.count("\n", 0, len(text) + 1 - len(stripped))
    fields, problems = _read_block(handler, f"{block}\n", line, stripped)
    # Prose between two rules, or a page that is all JSON.
    if fields is None or (stripped[1] == "{" and "title" not in fields and not rest.strip()):
        return Frontmatter("", _labels(block), problems)
    # A blank line after the frontmatter is no part of the body.
    head = text[: len(text) - len(rest) + (2 if rest.startswith("\n\n") else 1)]
    if _misplaced(text, len(head)):
        message = "a second frontmatter block is kept as text; merge it into the first"
        second = rest[:4096].partition("---")[2].partition("\n---")[0]
        fields = {k: v for k, v in _labels(second).items() if k != "status"} | fields
        problems.append(Problem(head.count("\n") + 1, message, is_unreadable=False))
    return Frontmatter(head, fields, problems)


def carry_field(text: str) -> Any:
    """The value of `CARRY_KEY`. If it stands as an export wrote it, no YAML is parsed."""
    if handler := _handler_for(stripped := "\n" + text.lstrip()):
        with suppress(ValueError):
            rest, carried = _without_carry(handler.split(stripped)[0] + "\n")
            if carried and len(rest) <= MAX_FRONTMATTER_CHARS:
                return carried[CARRY_KEY]
    return read(text).fields.get(CARRY_KEY)


def _as_yaml(block: str, text: str) -> str:
    """Near enough to save the keys of a block that cannot be parsed."""
    if text[1] == "{":
        return re.sub(r'(?m)^[ \t]*+"([\w-]+)" *: *|,$', lambda m: f"{m[1]}: " * bool(m[1]), block)
    return re.sub(r"(?m)^([\w-]+) *= *", r"\1: ", block) if text[1] == "+" else block


def _handler_for(text: str) -> "BaseHandler | None":
    return _detector()(text) if text.startswith(_OPENINGS, 1) else None


@cache
def _detector() -> Callable[[str], "BaseHandler | None"]:
    # python-frontmatter imports PyYAML, which takes 10 ms.
    from .handlers import detect

    return detect


def _never_closed(rest: str) -> Frontmatter:
    if not _ENTRY.match(rest):
        return Frontmatter("", {}, [])
    message = "the frontmatter is never closed, so it is kept as text; end it as it begins"
    return Frontmatter("", _labels(rest.partition("\n\n")[0]), [Problem(1, message)])


def _read_block(
    handler: "BaseHandler", block: str, line: int, text: str
) -> tuple[dict[str, Any] | None, list[Problem]]:
    """`block` starts with the line break of `line`."""
    block, carried = _without_carry(block)
    if len(block) > MAX_FRONTMATTER_CHARS:
        message = "the frontmatter is over the limit of 1 MiB, so it is kept as text"
        return None, [Problem(line, message)]
    try:
        fields: Any = handler.load(block)
    except FrontmatterError as error:
        language, fix = _LANGUAGES[text[1]]
        message = f"the frontmatter is not valid {language} ({error}); {fix}"
        fields = _salvaged(_as_yaml(block, text))
        return (fields | carried) or None, [Problem(line + error.line, message)]
    if fields is None and (carried or "#" not in block):
        return carried, []
    if type(fields) is not dict:
        return None, []
    if OKF_CARRY_KEY in fields:
        fields[CARRY_KEY] = fields.pop(OKF_CARRY_KEY)
    return (fields | carried if carried else fields), []


def _without_carry(block: str) -> tuple[str, dict[str, Any]]:
    """Take out a carried record. It is one line of JSON, which needs no parser and no limit."""
    if "hotmem" in block and (opening := CARRY_OPENING.search(block)):
        start, end = opening.start(), block.index("\n", opening.end())
        quoted = block[opening.end() : end]
        if quoted.endswith("}'") and not block.startswith(" ", end + 1):
            return f"{block[:start]}\n{block[end:]}", {CARRY_KEY: quoted[:-1].replace("''", "'")}
    return block, {}


def _labels(text: str) -> dict[str, Any]:
    """A private or hidden page stays so, even if its frontmatter is not taken as such."""
    return _salvaged("\n".join(_LABEL.findall(text)[:100]))


def _salvaged(block: str) -> dict[str, Any]:
    """Each top-level key by itself. A value that is not YAML is taken as the text it is."""
    fields: dict[str, Any] = {}
    entries = list(_ENTRY.finditer(block))
    ends = [entry.start() for entry in entries[1:]] + [len(block)]
    for entry, end in zip(entries, ends, strict=False):
        written = block[entry.start() : end]
        try:
            # Aliases are bounded for each block, and these are many blocks.
            value = None if "&" in written and "*" in written else load(written)
        except FrontmatterError:
            value = None
        if type(value) is not dict:
            value = {entry[1].strip("\"' "): _as_text(block[entry.end() : end])}
        fields |= value
    return fields


def _as_text(written: str) -> str | list[str]:
    lines = [line for line in map(str.strip, written.split("\n")) if line]
    if lines and all(line.startswith("- ") for line in lines):
        return [_unquoted(line[2:].strip()) for line in lines]
    return _unquoted(" ".join(lines))


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def write(fields: dict[str, Any], carried: str | None = None, key: str = CARRY_KEY) -> str:
    """A head that YAML 1.1 and 1.2 parsers read alike. `carried` is JSON text."""
    lines = ["---", *(f"{_flow(name)}: {_flow(value)}" for name, value in fields.items())]
    if carried is not None:
        lines.append(f"{key}: '" + _printable(carried).replace("'", "''") + "'")
    return "\n".join([*lines, "---", "", ""])


def _flow(value: Any) -> str:
    if type(value) is list:
        return f"[{', '.join(map(_flow, value))}]"
    if type(value) is dict:
        return "{" + ", ".join(f"{_flow(k)}: {_flow(v)}" for k, v in sorted(value.items())) + "}"
    if type(value) is str and _is_plain(value) and value.lower() not in _YAML_WORDS:
        return value
    return _printable(_to_json(value))


def _printable(json_text: str) -> str:
    if json_text.isascii() and "\x7f" not in json_text:
        return json_text
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", json_text)
