"""Telling which format a source is in."""

from dataclasses import replace

from ..errors import UsageError
from ..registry import Format, Match, built_in, find_format, formats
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
    matches = [(entry.match(source), entry) for entry in formats()]
    best = max(match for match, _ in matches)
    surest = [entry for match, entry in matches if match == best]
    if not best:
        raise UsageError(
            f"{source.name} is in no format that hotmem-pack knows; "
            "see `hotmem-pack formats`, and name one with --from",
            source.report.warnings,
        )
    if len(surest) > 1:
        names = " or ".join(entry.name for entry in surest)
        raise UsageError(f"{source.name} could be {names}; name one with --from")
    return surest[0]
