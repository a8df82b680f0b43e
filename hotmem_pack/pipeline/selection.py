"""`--select KEY=VALUE`: which records a command works on."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple
from unicodedata import normalize

from ..errors import UsageError
from ..lifecycle import parse_instant
from ..record import Record, Select

_VALUES_OF: dict[str, Callable[[Record], list[str]]] = {
    "namespace": lambda record: [record.namespace],
    "id": lambda record: [record.id],
    "identifier": lambda record: [record.identifier],
    "tag": lambda record: [above for tag in record.tags for above in _tag_and_parents(str(tag))],
    "kind": lambda record: [record.pack.get("kind", "")],
    "role": lambda record: [record.pack.get("role", "memory")],
}
KEYS = (*_VALUES_OF, "path", "after", "before")
_IGNORE_CASE = ("tag", "kind", "role")


class Condition(NamedTuple):
    """A record meets it by having any of the values or, unless `is_wanted`, none of them."""

    key: str
    values: list[str]
    is_wanted: bool


class Selection:
    """Each group has the terms of one command, and a record must fit all. False if empty."""

    def __init__(self, *groups: Sequence[str]) -> None:
        self.groups = [sorted(set(terms)) for terms in groups if terms]
        self.conditions = [one for terms in self.groups for one in _conditions(terms)]
        self._tests = [(_test(one), one.is_wanted) for one in self.conditions]

    def __bool__(self) -> bool:
        return bool(self.groups)

    def matches(self, record: Record) -> bool:
        return all(test(record) == is_wanted for test, is_wanted in self._tests)

    @property
    def survives_edits(self) -> bool:
        """Whether a record that fits can stop fitting only by being deleted."""
        return all(one.key in ("id", "namespace", "path") for one in self.conditions)


def _tag_and_parents(tag: str) -> list[str]:
    """As in Obsidian, `studio/kiln` is also tagged `studio`."""
    parts = tag.split("/", 20)
    return ["/".join(parts[:end]) for end in range(len(parts), 0, -1)]


def terms_of(select: Select) -> list[str]:
    if not isinstance(select, Mapping):
        return [select] if isinstance(select, str) else list(select or ())
    terms = []
    for key, given in select.items():
        values = [given] if isinstance(given, str) or not isinstance(given, Iterable) else [*given]
        # Passing over the key would select every record.
        if (not values and not key.endswith("!")) or any(value is None for value in values):
            raise UsageError(f"select has no value for {key!r}")
        terms += [f"{key}={value}" for value in values]
    return terms


def date_of(record: Record) -> datetime | None:
    """When the record was last changed or, if it does not say, made."""
    return parse_instant(record.updated_at or record.created_at)


def _conditions(terms: list[str]) -> list[Condition]:
    values: dict[tuple[str, bool], list[str]] = {}
    for term in terms:
        written, sign, value = term.encode(errors="replace").decode().partition("=")
        key = written.removesuffix("!").strip().lower()
        if not sign or key not in KEYS or (key == "path" and not value.strip()):
            raise UsageError(
                f"--select takes KEY=VALUE or KEY!=VALUE, not {term!r}; "
                f"the keys are {', '.join(KEYS)}"
            )
        # Spaces around the sign are not part of the value.
        value = value.strip() if written.removesuffix("!").endswith(" ") else value
        values.setdefault((key, not written.endswith("!")), []).append(value)
    return [Condition(key, given, is_wanted) for (key, is_wanted), given in values.items()]


def _test(condition: Condition) -> Callable[[Record], bool]:
    key, values, _ = condition
    if key == "path":
        from ..system.ignoring import matcher

        # A pattern is never a comment or an exception here.
        fits = matcher([re.sub(r"^\./", "/", re.sub("^(?=[#!])", r"\\", one)) for one in values])
        return lambda record: bool(record.source_uri) and fits(record.source_uri)
    if key in ("after", "before"):
        limit = date_limit(condition)
        compare = limit.__le__ if key == "after" else limit.__gt__
        return lambda record: (own := date_of(record)) is not None and compare(own)

    def folded(text: str) -> str:
        return normalize("NFC", text.lower() if key in _IGNORE_CASE else text)

    wanted, values_of = set(map(folded, values)), _VALUES_OF[key]
    return lambda record: not wanted.isdisjoint(map(folded, values_of(record)))


def date_limit(condition: Condition) -> datetime:
    """Of the dates of `after` or `before`, the one that lets the most records through."""
    instants = []
    for value in condition.values:
        if (instant := parse_instant(value)) is None:
            raise UsageError(
                f"--select {condition.key} takes a date such as 2026-03-01, or a time such as "
                f"2026-03-01T09:30Z, not {value!r}"
            )
        instants.append(instant)
    return min(instants) if condition.key == "after" else max(instants)
