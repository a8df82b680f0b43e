"""`diff`: what was added, changed, removed and renamed, and which links that broke."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import unified_diff
from typing import Any, Unpack

import msgspec
from blake3 import blake3

from ..destination import Spool
from ..errors import explained
from ..pipeline.changes import Comparison, compare
from ..pipeline.intake import Intake
from ..pipeline.locate import AnySource
from ..record import Record, to_json
from ..report import Report
from ..source import ReadOptions

# Past this, matching lines takes too long, and the whole of the changed part is shown.
MAX_PATCH_LINES = 5000
_decode_links = msgspec.json.Decoder(tuple[str, str, list[tuple[str, str]]]).decode


@dataclass(frozen=True, slots=True)
class Entry:
    id: str
    name: str
    patch: str | None = None


@dataclass(frozen=True, slots=True)
class Changed:
    id: str
    name: str
    fields: list[str]
    patch: str | None = None


@dataclass(frozen=True, slots=True)
class Renamed:
    id: str
    name: str
    old_id: str
    old_name: str


@dataclass(frozen=True, slots=True)
class BrokenLink:
    id: str
    name: str
    target: str


@dataclass(kw_only=True)
class DiffReport(Report):
    old_digest: str = ""
    new_digest: str = ""
    added: list[Entry] = field(default_factory=list)
    changed: list[Changed] = field(default_factory=list)
    removed: list[Entry] = field(default_factory=list)
    renamed: list[Renamed] = field(default_factory=list)
    broken_links: list[BrokenLink] = field(default_factory=list)

    @property
    def differs(self) -> bool:
        return bool(self.added or self.changed or self.removed or self.renamed)


@explained()
def diff(
    old: AnySource, new: AnySource, *, patch: bool = False, **options: Unpack[ReadOptions]
) -> DiffReport:
    """Compare any two sources. With `patch`, each entry shows how its text changed."""
    report = DiffReport()
    with Intake(new, options, report) as later, later.earlier(old) as earlier, Spool() as links:
        _share_namespace(earlier, later)
        with compare(earlier, later, watch_new=lambda b: links.extend(_links(b))) as changes:
            _classify(changes, report, patch)
            report.broken_links = list(_broken_links(changes, links))
        report.old_digest, report.new_digest = earlier.digest, later.digest
    return report


def _share_namespace(earlier: Intake, later: Intake) -> None:
    """Two folders of one format are compared by their paths, whatever each is called."""
    first, second = earlier.sources[0], later.sources[0]
    if first.format == second.format and first.path.is_dir() and second.path.is_dir():
        first.namespace = second.namespace


def _name(record: Record) -> str:
    return record.source_uri if record.pack and record.source_uri else record.identifier


def _content(record: Record) -> bytes:
    if record.fact_text:
        return blake3(record.fact_text.encode()).digest(16)
    return (record.source_checksum or record.id).encode()


def _classify(changes: Comparison, report: DiffReport, patch: bool) -> None:
    gone: defaultdict[bytes, list[Entry]] = defaultdict(list)
    for record in changes.removals():
        gone[_content(record)].append(_entry(record, "-" * patch))
    for old, new in changes.upserts():
        if old:
            text = _patch(old, new) if patch and old.fact_text != new.fact_text else None
            report.changed.append(Changed(new.id, _name(new), _changed_fields(old, new), text))
        elif same := gone.get(_content(new)):
            was = same.pop()
            report.renamed.append(Renamed(new.id, _name(new), was.id, was.name))
        else:
            report.added.append(_entry(new, "+" * patch))
    report.removed = [entry for entries in gone.values() for entry in entries]
    for listed in (report.added, report.changed, report.removed, report.renamed):
        listed.sort(key=lambda entry: entry.name)


def _entry(record: Record, sign: str) -> Entry:
    """With a `sign`, it has the text as lines of a patch."""
    lines = (record.fact_text or record.fact_summary or "").splitlines() if sign else []
    return Entry(record.id, _name(record), "\n".join(sign + line for line in lines) or None)


def _changed_fields(old: Record, new: Record) -> list[str]:
    before, after = _flat(old), _flat(new)
    names = before.keys() | after.keys()
    return sorted(n for n in names if to_json(before.get(n)) != to_json(after.get(n)))


def _flat(record: Record) -> dict[str, Any]:
    fields = msgspec.structs.asdict(record)
    if record.pack:
        fields["metadata"] = {key: v for key, v in record.metadata.items() if key != "pack"}
    return fields | {f"pack.{key}": value for key, value in record.pack.items()}


def _patch(old: Record, new: Record) -> str:
    before, after = old.fact_text.split("\n"), new.fact_text.split("\n")
    names = f"old/{_name(old)}", f"new/{_name(new)}"
    if len(before) + len(after) <= 2 * MAX_PATCH_LINES:
        return "\n".join(unified_diff(before, after, *names, lineterm=""))
    start = _common_length(before, after)
    end = _common_length(before[start:][::-1], after[start:][::-1])
    before, after = before[start : len(before) - end], after[start : len(after) - end]
    head = f"--- {names[0]}\n+++ {names[1]}\n"
    head += f"@@ -{start + bool(before)},{len(before)} +{start + bool(after)},{len(after)} @@"
    return "\n".join([head, *(f"-{line}" for line in before), *(f"+{line}" for line in after)])


def _common_length(first: list[str], second: list[str]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


def _links(records: list[Record]) -> list[bytes]:
    """Links that name a record; those that name none are found among the changed records."""
    return [
        to_json((record.id, _name(record), resolved))
        for record in records
        if "pack" in record.metadata and (resolved := _resolved(record))
    ]


def _resolved(record: Record) -> list[tuple[str, str]]:
    links = record.pack.get("links", [])
    return [(link.get("target", ""), name) for link in links if (name := link.get("id"))]


def _broken_links(changes: Comparison, links: Spool) -> Iterator[BrokenLink]:
    """Links that led to a record, and are still there but lead to none."""
    for old, new in changes.upserts():
        led_somewhere = {target for target, _ in _resolved(old)} if old else set()
        dangling = {k.get("target", "") for k in new.pack.get("links", []) if not k.get("id")}
        for target in sorted(dangling & led_somewhere):
            yield BrokenLink(new.id, _name(new), target)
    removed = {record.id for record in changes.removals()} if len(links) else set()
    for source_id, name, resolved in map(_decode_links, links.lines()):
        for target, target_id in resolved:
            if target_id in removed:
                yield BrokenLink(source_id, name, target)
