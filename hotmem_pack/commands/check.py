"""`check`: what a source's reader finds wrong with it, and what its records show as a set."""

import posixpath
import re
from array import array
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import pairwise
from typing import Unpack

import msgspec

from ..destination import Spool
from ..errors import explained
from ..lifecycle import COPY_OF, is_live, is_stale
from ..pipeline.intake import Intake
from ..pipeline.locate import AnySource
from ..pipeline.selection import Selection
from ..record import Link, Record
from ..report import Finding, RecordsReport
from ..source import ReadOptions

# Each search for a link's line may pass over the whole page.
MAX_LOCATED_LINKS = 200
# The file and line that the reader was at. Either may be unknown.
Position = tuple[str, int]


@dataclass(kw_only=True)
class CheckReport(RecordsReport):
    """`findings` has the `problems` and `warnings` too. `errors` counts every invalid record."""

    format: str = ""
    errors: int = 0
    findings: list[Finding] = field(default_factory=list)


class Node(msgspec.Struct, gc=False):
    """What is remembered of a live record that has `metadata.pack`."""

    namespace: str
    path: str  # Empty unless the record stands for a file, or a part of one.
    where: str
    title: str
    role: str
    kind: str
    targets: dict[str, str]  # By id, each resolved link as it was written.


@explained()
def check(source: AnySource, *, force: bool = False, **options: Unpack[ReadOptions]) -> CheckReport:
    """Lint any source. Only invalid records and breaches of a specification are errors."""
    report = CheckReport()
    with Intake(source, options, report, force=force) as intake:
        checker = Checker(intake)
        for _ in checker.batches():
            pass
        report.format, report.findings = intake.sources[0].format, checker.findings
        report.records, report.digest, report.errors = intake.count, intake.digest, checker.errors
    return report


class Checker:
    """Looks at the records of one source as they pass. `findings` is whole once all have."""

    def __init__(self, intake: Intake) -> None:
        self.intake = intake
        self.source = intake.sources[0]
        self.nodes: dict[str, Node] = {}
        self.findings: list[Finding] = []
        self.errors = 0
        self._linted: list[Finding] = []
        for source in intake.sources:
            # All records are looked at, since a link to one that is not selected is no fault.
            source.is_checked, source.findings, source.selection = True, self._linted, Selection()
        self._now = datetime.now(UTC)
        self._found: list[tuple[Node, Finding]] = []
        self._duplicates = _Duplicates(self.source.cleanup.enter_context(Spool()))

    def batches(self) -> Iterator[list[Record]]:
        for batch in self.intake.batches():
            for record, place in zip(batch.records, batch.file_lines, strict=True):
                if is_live(record, self._now):
                    self._look_at(record, place)
            self._duplicates.flush()
            yield batch.records
        self._conclude()

    def _look_at(self, record: Record, position: Position) -> None:
        info = record.pack
        is_file = info and (record.source_format or record.source_uri == position[0])
        path = record.source_uri if is_file else ""
        file, line = position
        if path and file != path:
            where = f"{path}:1"
        elif file or line:
            where = f"{file or self.source.name}:{line or 1}"
        else:
            where = f"record {record.id}"
        role = info.get("role", "memory")
        if role in ("page", "memory") and (text := record.fact_text.strip()):
            # Two people may like tea: only a file says the same whatever it is called.
            self._duplicates.add((record.namespace, text if path else record.content_hash), where)
        if not info:
            return
        title = info.get("title") or record.fact_summary or record.fact_text[:200]
        node = Node(record.namespace, path, where, title[:200], role, info.get("kind", ""), {})
        self.nodes[record.id] = node
        if is_stale(record, self._now):
            self._note(node, "stale", f"it was due for review on {info['stale_after']}")
        if originals := [link for link in info.get("links", ()) if link.get("rel") == COPY_OF]:
            message = f"it is a backup or conflict copy of {originals[0].get('target')}"
            self._note(node, "conflict-copy", f"{message}; merge what it adds, and delete it")
            return
        missing = []
        for link in info.get("links", ()):
            target, name = link.get("target", ""), link.get("id")
            if name and name != record.id:
                node.targets[name] = target
            # Nobody may mend the links of preserved material.
            elif not name and target and "://" not in target and role != "source":
                missing.append(link)
        for number, link in enumerate(missing):
            line = _line_of(link, record) if path and number < MAX_LOCATED_LINKS else 0
            self._dangling(node, link["target"], f"{path}:{line}" if line else where)

    def _note(self, node: Node, code: str, message: str, where: str = "") -> None:
        self._found.append((node, Finding(where or node.where, code, message)))

    def _dangling(self, node: Node, target: str, where: str = "") -> None:
        what = "file" if node.path else "record"
        self._note(node, "dangling-link", f"the link to {target} leads to no {what}", where)

    def _conclude(self) -> None:
        report = self.intake.report
        self._check_targets()
        self._check_pages()
        told = {one.file for one in self._linted if one.code == "dangling-link"}
        is_mixed = len({node.namespace for node in self.nodes.values() if node.path}) > 1
        self.intake.withheld.drop_warnings()
        self._linted[:] = filter(self.intake.withheld.may_show, self._linted)
        findings = [Finding(n.where, n.code, n.message, "error") for n in report.problems]
        findings += [Finding(n.where, n.code, n.message) for n in report.warnings]
        findings += self._linted
        for node, one in self._found:
            if is_mixed and node.path:
                one = Finding(f"{node.namespace}/{one.where}", one.code, one.message)
            if one.code != "dangling-link" or node.path not in told:
                findings.append(one)
        findings += self._duplicates.findings()
        self.findings = sorted(findings, key=_order)
        self.errors = report.invalid + sum(one.severity == "error" for one in self._linted)

    def _check_targets(self) -> None:
        """A link that was resolved once may since have lost its record, in a mount or a part."""
        intake, coverage = self.intake, self.intake.coverage
        for node in self.nodes.values():
            for name, target in node.targets.items() if node.role != "source" else ():
                is_there = name in self.nodes or name in intake.ids or coverage.is_unread(name)
                if not is_there and name not in intake.withheld:
                    self._dangling(node, target or name)

    def _check_pages(self) -> None:
        linked: set[str] = set()
        indexed: set[str] = set()
        links_in: Counter[str] = Counter()
        indexes: dict[tuple[str, str], str] = {}
        for node in self.nodes.values():
            linked.update(node.targets)
            links_in[node.namespace] += len(node.targets)
            if node.role == "index" and node.targets:
                indexed.update(node.targets)
                indexes[node.namespace, posixpath.dirname(node.path)] = node.path
        for name, node in self.nodes.items():
            if node.role != "page" or re.fullmatch(r"readme\.md|.*\.txt", node.path.lower()):
                continue
            # Where nothing links to anything, pages are not meant to be found by links.
            if name not in linked and links_in[node.namespace]:
                self._note(node, "orphan", "no page links to it")
            if name not in indexed and (index := _nearest(indexes, node)):
                self._note(node, "not-in-index", f"no index lists it; add it to {index}")


class _Duplicates:
    """Finds records with equal keys. Memory holds a hash of each, and a file its place."""

    def __init__(self, places: Spool) -> None:
        self._places = places
        self._waiting: list[bytes] = []
        self._hashes = array("q")

    def add(self, key: tuple[str, str], where: str) -> None:
        self._hashes.append(hash(key))
        self._waiting.append(where.encode("unicode_escape"))

    def flush(self) -> None:
        self._places.extend(self._waiting)
        self._waiting = []

    def findings(self) -> Iterator[Finding]:
        ranked = sorted(self._hashes)
        repeated = {one for one, other in pairwise(ranked) if one == other}
        first: dict[int, str] = {}
        for key, line in zip(self._hashes, self._places.lines(), strict=True) if repeated else ():
            if key in repeated:
                where = line.decode("unicode_escape")
                if key in first:
                    yield Finding(where, "duplicate", f"it has the same text as {first[key]}")
                else:
                    first[key] = where


def _nearest(indexes: dict[tuple[str, str], str], node: Node) -> str | None:
    """The index in the page's folder, or the closest above it."""
    folder = node.path
    while folder:
        folder = folder.rpartition("/")[0]
        if index := indexes.get((node.namespace, folder)):
            return index
    return None


def _line_of(link: Link, record: Record) -> int:
    """The line of its file that has a link, or 0."""
    head, text = record.head, record.fact_text
    target = link["target"]
    if link.get("rel") != "link" and (start := head.find(target)) >= 0:
        return head.count("\n", 0, start) + 1
    for opening in ("[[", "](", "](<", "]: "):
        if (start := text.find(opening + target)) >= 0:
            return head.count("\n") + text.count("\n", 0, start) + 1
    return 0


def _order(finding: Finding) -> tuple[str, int, str, str]:
    """By file and line: the line follows by its length, then by its digits."""
    return finding.file, len(finding.where), finding.where, finding.code
