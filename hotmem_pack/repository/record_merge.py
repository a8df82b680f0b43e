"""Merging two versions of a mount's row. The result is the same whichever is given first."""

from contextlib import suppress
from typing import Any

from msgspec.structs import asdict, replace

from ..lifecycle import (
    TRUST_TIERS,
    annotate,
    audience_of,
    drop_trust,
    narrowest,
    parse_instant,
    trust_of,
)
from ..record import AUDIENCE_KEYS, AUDIENCES, Audience, Record, content_hash, to_json
from .frontmatter_merge import is_timestamp, later
from .line_merge import Conflict, changed
from .text_merge import merged_text

_ABSENT: Any = object()
_VECTOR = ("embedding", "embedding_dim", "embedding_model")
_BOOKKEEPING = ("promotion_candidate", "schema_version", "snapshot_id")
_SETS = ("tags", "related_memories", "links")


def narrowed(record: Record, audience: Audience) -> Record:
    """The record, or a labelled copy of it, that nobody outside `audience` may see."""
    is_narrow = narrowest(own := audience_of(record), audience) == own
    return record if is_narrow else annotate(replace(record), audience=audience)


def merged_record(base: Record | None, first: Record, second: Record) -> Record | None:
    """None is a conflict. `base` is None if the two have no common past."""
    if first == second:
        return first
    # From here on, `first` is the narrower.
    first, second = sorted(
        (first, second), key=lambda one: (AUDIENCES.index(audience_of(one)), to_json(asdict(one)))
    )
    try:
        record = _Merge(audience_of(first) != audience_of(second)).record(base, first, second)
    except Conflict:
        return None
    record.content_hash = content_hash(record)
    _keep_what_fits_text(record, base, first, second)
    return narrowed(record, audience_of(first))


class _Merge:
    def __init__(self, is_first_narrower: bool) -> None:
        self.is_first_narrower = is_first_narrower

    def record(self, base: Record | None, first: Record, second: Record) -> Record:
        old, own, other = asdict(base) if base else {}, asdict(first), asdict(second)
        fields: dict[str, Any] = {}
        for name in own.keys() - {*_VECTOR, "content_hash"}:
            versions = old.get(name, _ABSENT), own[name], other[name]
            if name == "updated_at":
                fields[name] = _by_time(own[name], other[name])[-1]
                continue
            try:
                fields[name] = self.value(name, *versions) if base else changed(*versions)
            except Conflict:
                fields[name] = _bookkeeping(name, first, second, has_past=base is not None)
        return Record(**fields)

    def value(self, name: str, base: Any, first: Any, second: Any) -> Any:
        if first == second:
            return first
        if name in AUDIENCE_KEYS and self.is_first_narrower:
            return first
        kinds = {type(first), type(second)}
        if kinds == {dict}:
            old = base if type(base) is dict else {}
            merged = {
                key: self.value(key, *(side.get(key, _ABSENT) for side in (old, first, second)))
                for key in first | second
            }
            return {key: value for key, value in merged.items() if value is not _ABSENT}
        # A page's `head` is its frontmatter, where a label may not widen either.
        if not (name == "head" and kinds == {str}):
            with suppress(Conflict):
                return changed(base, first, second)
        if kinds == {list} and name in _SETS:
            return _merged_set(base if type(base) is list else [], first, second)
        if kinds == {str} and name in ("fact_text", "head"):
            old_text = base.encode() if type(base) is str else b""
            text = merged_text(old_text, first.encode(), second.encode(), is_list=False)
            if text is not None:
                return text.decode()
        elif kinds == {str} and is_timestamp(name):
            return later(first, second)
        raise Conflict


def _merged_set(base: list[Any], first: list[Any], second: list[Any]) -> list[Any]:
    old, own, other = ({to_json(item): item for item in side} for side in (base, first, second))
    removed = old.keys() - (own.keys() & other.keys())
    return [item for key, item in (own | other).items() if key not in removed]


def _by_time(*times: str | None) -> list[str | None]:
    """Those that are given, from the earliest."""
    given = [(instant.timestamp() if (instant := parse_instant(t)) else 0, t) for t in times if t]
    return [time for _, time in sorted(given)] or [None]


def _bookkeeping(name: str, first: Record, second: Record, *, has_past: bool) -> Any:
    """For a field that both changed, and that says nothing a user wrote. Raises `Conflict`."""
    values = getattr(first, name), getattr(second, name)
    if name == "created_at":
        return _by_time(*values)[0]
    if name in _BOOKKEEPING or (name == "promotion_state" and "ARCHIVED" not in values):
        return max(values)
    if name == "source_checksum" and has_past and not (first.attachment or second.attachment):
        return ""  # No file has the merged text.
    raise Conflict


def _keep_what_fits_text(record: Record, base: Record | None, *sides: Record) -> None:
    """A vector or a trust tier counts only from a side that has the resulting text."""
    owners = [side for side in sides if _text(side) == _text(record)]
    if not owners:
        drop_trust(record)
        return
    trust = max(map(trust_of, owners), key=TRUST_TIERS.index)
    if TRUST_TIERS.index(trust_of(record)) > TRUST_TIERS.index(trust):
        annotate(record, trust=trust)
    old = base.embedding if base else None
    is_old_stale = base is not None and _text(base) != _text(record)
    fitting = [
        one for one in owners if one.embedding and not (is_old_stale and one.embedding == old)
    ]
    if fitting:
        best = max(fitting, key=lambda one: (one.has_foreign_vector, one.embedding != old))
        for name in _VECTOR:
            setattr(record, name, getattr(best, name))


def _text(record: Record) -> tuple[str | None, ...]:
    is_file = record.memory_type == "file"
    return record.fact_text or record.fact_summary, record.source_checksum if is_file else ""
