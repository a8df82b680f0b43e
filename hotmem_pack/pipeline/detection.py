"""Telling which format a source is in."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from dataclasses import replace

from ..errors import UsageError
from ..registry import Format, Match, built_in, find_format, formats
from ..source import Source
from .opened import OpenedSource


def detect_format(source: OpenedSource) -> Format:
    """The format named by `--from`, or else the one that is surest of the source."""
    if source.items:
        if source.options.get("format") not in (None, "jsonl"):
            raise UsageError("dicts are read as records, so `format` cannot apply to them")
        return replace(built_in()[0], reader=f"{__package__}.python_data:read")
    if name := source.options.get("format"):
        return find_format(name)
    for entry in built_in():
        if entry.detect(source) is Match.CERTAIN:
            return entry
    _refuse_utf16_json(source)
    matches = [(entry.match(source), entry) for entry in formats()]
    best = max(match for match, _ in matches)
    surest = [entry for match, entry in matches if match == best]
    if not best and source.narrow_to_only_file():
        return detect_format(source)
    if not best:
        for path in [] if source.url else sorted(source.path.glob("*.json*")):
            _refuse_utf16_json(source.preview(path), f"{source.name}/{path.name}")
        raise UsageError(
            f"{source.name} is in no format that hotmem-pack knows; "
            "see `hotmem-pack formats`, and name one with --from",
            source.report.warnings,
        )
    if len(surest) > 1:
        names = " or ".join(entry.name for entry in surest)
        raise UsageError(f"{source.name} could be {names}; name one with --from")
    if surest[0].has_columns and source.is_compressed:
        _refuse_compressed(source)
    return surest[0]


def _refuse_compressed(source: Source) -> None:
    """Read as a table, another format's file would lose its privacy and its hidden states."""
    inner = source.preview()
    inner.head = source.plain_head or source.head
    for entry in formats():
        if entry.match(inner) > Match.GENERIC:
            raise UsageError(f"{source.name} is a compressed {entry.name} file; unpack it")


def _refuse_utf16_json(source: Source, name: str = "") -> None:
    """Windows PowerShell saves output so. No format could tell its own keys in it."""
    if source.head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) and re.match(
        r'[\s\[]*\{\s*"', source.head.decode("utf-16", "replace")
    ):
        raise UsageError(f"{name or source.name} is UTF-16; save it as UTF-8")
