"""The report as HTML. It has no script, and its policy forbids loading anything."""

from collections import Counter
from collections.abc import Mapping
from importlib.resources import files
from pathlib import PurePath

from ...pipeline.label_counts import OTHER
from ...report import Finding
from ..check import Checker
from ..inspect import InspectReport
from .graph import summarise
from .markup import text
from .picture import draw

OPENING = '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
OPENING += '<meta name="generator" content="hotmem-pack">'
SHOWN_LABELS = 6
SHOWN_FINDINGS = 100
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_COUNTED = ("namespace", "kind", "role", "trust", "audience", "status")
_MEANINGS = {
    "ambiguous-link": "A link fits several files",
    "bad-frontmatter": "Frontmatter could be read only in part",
    "dangling-link": "A link leads nowhere",
    "duplicate": "The same text is stored twice",
    "invalid-record": "A record cannot be loaded",
    "not-in-index": "No index lists the page",
    "okf": "The bundle breaks the OKF specification",
    "orphan": "Nothing links to the page",
    "stale": "The date for a review has passed",
}


def render(report: InspectReport, kinds: Counter[str], checker: Checker) -> str:
    source = checker.source
    name = text(PurePath(source.name).name or source.namespace)
    style = files(__package__).joinpath("page.css").read_text("utf-8")
    counts = {**report.counts, "kind": kinds}
    panels = "".join(_panel(group, counts.get(group, {}), report.records) for group in _COUNTED)
    return f"""{OPENING}
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{name}: memory report</title><style>{style}</style></head><body>
<header><h1>{name}</h1><p>{text(report.format)} · digest <code>{report.digest}</code></p></header>
{_notices(report)}<div class="figures">{_figures(report, checker)}</div>
<h2>What it holds</h2><div class="panels">{panels}</div>
<h2>How it connects</h2>{_connections(checker)}
<h2>Findings</h2>{_findings(checker)}
<footer>Made by hotmem-pack. Trust is what the source claims, not a verdict.</footer>
</body></html>
"""


def _notices(report: InspectReport) -> str:
    notices = []
    if report.counts.get("audience", {}).get("private"):
        notices.append(
            "This page describes private records. To share it, make it with "
            "<code>--audience team</code>."
        )
    if report.withheld:
        notices.append(f"Left out of this page for their audience: {report.withheld:,}.")
    return "".join(f'<p class="notice">{notice}</p>' for notice in notices)


def _figures(report: InspectReport, checker: Checker) -> str:
    nodes = checker.nodes
    figures = (
        ("records", report.records, ""),
        ("links", sum(name in nodes for node in nodes.values() for name in node.targets), ""),
        ("attachments", report.attachments, ""),
        ("private", report.counts.get("audience", {}).get("private", 0), "warning"),
        ("errors", checker.errors, "error"),
        ("warnings", sum(one.severity == "warning" for one in checker.findings), "warning"),
    )
    return "".join(
        f'<div><b class="{mood if count else ""}">{count:,}</b>{label}</div>'
        for label, count, mood in figures
    )


def _panel(group: str, counts: Mapping[str, int], total: int) -> str:
    rows = sorted(counts.items(), key=lambda item: (item[0] == OTHER, -item[1], item[0]))
    if len(rows) > SHOWN_LABELS:
        rows = rows[: SHOWN_LABELS - 1]
        rows.append(("(all others)", total - sum(count for _, count in rows)))
    listed = "".join(
        f'<li style="--share:{count / total:.1%}"><span title="{text(label)}">'
        f"{text(label or '(none)')}</span>{count:,}</li>"
        for label, count in rows
    )
    return f'<section id="{group}"><h3>{group.title()}</h3><ul>{listed}</ul></section>'


def _connections(checker: Checker) -> str:
    graph = summarise(checker.nodes)
    if graph is None:
        return "<p>No live record links to another.</p>"
    groups = "folders" if graph.by_folder else "kinds"
    return (
        f"<figure>{draw(graph)}</figure><p>Left: links between {groups}. Middle: where the links "
        "to each page come from. Right: links among those pages. Thicker means more, and only the "
        "strongest are drawn: point at a box for all of its links."
        f"{'' if graph.counts_lists else ' Indexes and logs are left out.'}</p>"
    )


def _findings(checker: Checker) -> str:
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in checker.findings:
        groups.setdefault((finding.severity, finding.code), []).append(finding)
    shown_files = None
    if checker.intake.withheld:
        pages = [node for node in checker.nodes.values() if node.path]
        shown_files = {name for n in pages for name in (n.path, f"{n.namespace}/{n.path}")}
    sections = []
    for (severity, code), found in sorted(groups.items(), key=lambda g: (g[0][0], -len(g[1]))):
        listed = [one for one in found if shown_files is None or _is_safe(one, shown_files)]
        rows = "".join(_row(one, checker.source.name) for one in listed[:SHOWN_FINDINGS])
        if more := len(found) - len(listed[:SHOWN_FINDINGS]):
            rows += f'<tr><td colspan="2">{more:,} more: run hotmem-pack check</td></tr>'
        meaning = _MEANINGS.get(code) or _MEANINGS.get(code.partition("-")[0], "")
        sections.append(
            f"<details{' open' if len(found) <= 5 else ''}><summary>"
            f'<b class="{severity}">{len(found):,} {severity}{"s" * (len(found) > 1)}</b>'
            f"<code>{text(code)}</code>{meaning}</summary>"
            f"<table>{rows}</table></details>"
        )
    return "".join(sections) or "<p>Nothing was found.</p>"


def _is_safe(finding: Finding, shown_files: set[str]) -> bool:
    """Whether it cannot name a withheld record, as one about an ambiguous link may."""
    return finding.file in shown_files and finding.code != "ambiguous-link"


def _row(finding: Finding, source_name: str) -> str:
    where, message, path = finding.where, finding.message, PurePath(source_name)
    # A page that is passed on should not tell where on a disk its source lay.
    if path.is_absolute():
        where, message = (part.replace(source_name, path.name) for part in (where, message))
    return f"<tr><td><code>{text(where)}</code></td><td>{text(message)}</td></tr>"
