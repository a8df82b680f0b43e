"""YAML as JSON values, with each scalar as it was typed.

A plain scalar is a number, a boolean or null only if JSON spells that value the same way, so
`1.10`, `NO`, `007` and dates stay text. A key without a value is null.
"""

import json
import re
from typing import Any

import yaml_rs

from hotmem_pack.record import MAX_DEPTH

# The record itself puts two levels around the frontmatter.
MAX_LEVELS = MAX_DEPTH - 2
MAX_ALIASED = 1 << 20  # Values and characters that aliases may add to one block.
_QUICK_CHARS = 4096
_CONSTANTS = {"true": True, "false": False, "null": None, "": None}
_is_number = re.compile(r"-?[0-9]{1,18}(\.[0-9]{1,18})?(e[-+][0-9]{1,3})?").fullmatch


class YamlError(ValueError):
    def __init__(self, reason: str, line: int = 0) -> None:
        super().__init__(reason)
        self.line = line  # From 0.


def load(text: str) -> Any:
    """Raises `YamlError`."""
    # The Rust parser is four times as fast, but forgets how a number was spelled, and recurses.
    is_simple = len(text) <= _QUICK_CHARS and text.count("- ") + text.count("[") < 256
    if is_simple and "&" not in text and "<<" not in text and not _is_disputed(text):
        try:
            value = yaml_rs.loads(text, parse_datetime=False)
        except (ValueError, TypeError):
            pass
        else:
            if type(value) is dict and _is_all_text(value, MAX_LEVELS):
                return value
    return load_exactly(text)


def _is_disputed(text: str) -> bool:
    """Whether it has a character that the two parsers take differently."""
    return (
        "\0" in text or "\x85" in text or "\u2028" in text or "\u2029" in text or "\ufeff" in text
    )


def _is_all_text(value: Any, levels: int) -> bool:
    level = [value]
    for _ in range(levels):
        below = []
        for parent in level:
            if type(parent) is dict:
                for key in parent:
                    if type(key) is not str:
                        return False
                parent = parent.values()
            elif type(parent) is not list:
                return False
            for item in parent:
                if type(item) is not str:
                    below.append(item)
        if not (level := below):
            return True
    return False


def load_exactly(text: str) -> Any:
    """From libyaml's events, which still have each scalar's spelling."""
    import yaml

    try:
        return _Builder(text).document()
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark or error.problem_mark
        raise YamlError(error.problem or "not YAML", mark.line if mark else 0) from None
    except yaml.YAMLError:
        raise YamlError("control characters are not allowed") from None


def typed(plain: str) -> Any:
    if plain in _CONSTANTS:
        return _CONSTANTS[plain]
    if _is_number(plain):
        number = int(plain) if plain.lstrip("-").isdigit() else float(plain)
        if json.dumps(number) == plain:
            return number
    return plain


class _Builder:
    def __init__(self, text: str) -> None:
        import yaml

        self.yaml = yaml
        self.next_event: Any = yaml.CBaseLoader(text).get_event
        self.anchors: dict[str, tuple[Any, int, int]] = {}  # The value, its size and its height.
        self.size = self.aliased = self.deepest = 0

    def document(self) -> Any:
        self.next_event()
        if type(self.next_event()) is self.yaml.StreamEndEvent:
            return None
        value = self.value(self.next_event(), 0)
        self.next_event()
        if type(last := self.next_event()) is not self.yaml.StreamEndEvent:
            raise YamlError("a second document begins", last.start_mark.line)
        return value

    def value(self, event: Any, level: int) -> Any:
        kind, yaml = type(event), self.yaml
        if kind is yaml.AliasEvent:
            return self.alias(event, level)
        size_before, deepest_before = self.size, self.deepest
        self.size, self.deepest = self.size + 1, level
        if kind is yaml.ScalarEvent:
            self.size += len(event.value)
            value = event.value if event.style or event.tag else typed(event.value)
        else:
            self.reach(level + 1, event)
            is_list = kind is yaml.SequenceStartEvent
            value = self.sequence(level + 1) if is_list else self.mapping(level + 1)
        if event.anchor:
            self.anchors[event.anchor] = value, self.size - size_before, self.deepest - level
        self.deepest = max(self.deepest, deepest_before)
        return value

    def reach(self, level: int, event: Any) -> None:
        if level > MAX_LEVELS:
            raise YamlError(f"nested more than {MAX_LEVELS} levels deep", event.start_mark.line)
        self.deepest = max(self.deepest, level)

    def alias(self, event: Any, level: int) -> Any:
        if event.anchor not in self.anchors:
            raise YamlError("an alias names no anchor", event.start_mark.line)
        value, size, height = self.anchors[event.anchor]
        self.reach(level + height, event)
        self.size, self.aliased = self.size + size, self.aliased + size
        if self.aliased > MAX_ALIASED:
            raise YamlError("aliases expand to over 1 MiB", event.start_mark.line)
        return value

    def sequence(self, level: int) -> list[Any]:
        items = []
        while type(event := self.next_event()) is not self.yaml.SequenceEndEvent:
            items.append(self.value(event, level))
        return items

    def mapping(self, level: int) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        while type(event := self.next_event()) is not self.yaml.MappingEndEvent:
            if type(event) is not self.yaml.ScalarEvent:
                raise YamlError("a key is not text", event.start_mark.line)
            self.value(event, level)
            value = self.value(self.next_event(), level)
            merged = value if type(value) is list else [value]
            if event.value == "<<" and not event.style and all(type(m) is dict for m in merged):
                for key, inherited in (entry for other in merged for entry in other.items()):
                    entries.setdefault(key, inherited)
            else:
                entries[event.value] = value
        return entries
