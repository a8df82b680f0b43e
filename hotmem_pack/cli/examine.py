"""The commands that describe sources and mounts."""

import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

import hotmem_pack as api

from . import options as opt
from .options import FILTERS, SOURCE, Json, argument, flag, takes, value
from .printing import counted, finish, one_line, out, print_json, progress, say
from .retrieval import label
from .transfer import package_summary

if TYPE_CHECKING:
    from ..commands.diff import DiffReport, Entry


_Record = Annotated[str | None, argument("[RECORD]", "An id, path or identifier. Default: all.")]


@takes("select", purge=flag("--purge", "Erase the versions for good."))
def history(mount: opt.Mount, name: _Record = None, as_json: Json = False, **options: Any) -> None:
    """Print replaced and removed versions as JSONL, newest first."""
    from ..record import canonical

    if options.pop("purge", False):
        report = api.purge_history(mount, name, **options)
        if as_json:
            print_json(report)
        else:
            files = counted(report.attachments, "attachment")
            say(f"erased {counted(report.purged, 'version')} and {files}")
    elif as_json:
        print_json({"versions": list(api.history(mount, name, **options))})
    else:
        count = 0
        for version in api.history(mount, name, **options):
            sys.stdout.buffer.write(canonical(version.record) + b"\n")
            count += 1
        sys.stdout.flush()
        say(f"{counted(count, 'version')} in history")


@takes(*SOURCE, html=value("--html", "FILE", "Also write a self-contained report page."))
def inspect(source: opt.Source, as_json: Json = False, **options: Any) -> None:
    """Show a source's format, counts and digest."""
    with progress("Reading") as options["progress"]:
        if html := options.pop("html", None):
            report = api.write_overview(source, html, **options)
        else:
            report = api.inspect(source, **options)
    if not as_json:
        out(f"{report.format}: {package_summary(report)}")
        for group, counts in report.counts.items():
            listed = ", ".join(f"{label or '(none)'} {n:,}" for label, n in counts.items())
            out(one_line(f"{group}: {listed}"))
        for origin, instant in report.as_of.items():
            out(one_line(f"{origin} is as of {instant or 'an unknown time'}"))
    finish(report, "", as_json=as_json)


@takes(*FILTERS, patch=flag("--patch", "Show the text of each change."))
def diff(
    old: Annotated[str, argument("OLD", "Any source.")],
    new: Annotated[str, argument("NEW", "Any source.")],
    as_json: Json = False,
    **options: Any,
) -> None:
    """List what changed between two sources; exit 1 if anything did."""
    with progress("Comparing") as options["progress"]:
        report = api.diff(old, new, **options)
    if not as_json:
        for line in _diff_lines(report):
            out(line)
    summary = (
        f"{len(report.added):,} added, {len(report.changed):,} changed, "
        f"{len(report.removed):,} removed, {len(report.renamed):,} renamed, "
        f"{counted(len(report.broken_links), 'link')} newly broken"
    )
    finish(report, summary, as_json=as_json, failed=report.differs)


def _diff_lines(report: "DiffReport") -> Iterator[str]:
    yield from _entry_lines("added", report.added)
    for change in report.changed:
        yield one_line(f"changed  {change.name or change.id} ({', '.join(change.fields)})")
        if change.patch:
            yield change.patch
    yield from _entry_lines("removed", report.removed)
    yield from (one_line(f"renamed  {move.old_name} -> {move.name}") for move in report.renamed)
    yield from (one_line(f"broken   {link.name} -> {link.target}") for link in report.broken_links)


def _entry_lines(action: str, entries: "list[Entry]") -> Iterator[str]:
    for entry in entries:
        shown_id = f"  (id {entry.id})" if entry.patch else ""
        yield one_line(f"{action:8} {entry.name or entry.id}{shown_id}")
        if entry.patch:
            yield entry.patch


@takes(*SOURCE, limit=value("--limit -n", "N", "Only the newest N records.", int))
def list_(sources: opt.Sources, as_json: Json = False, **options: Any) -> None:
    """List a source's records, newest first."""
    from ..commands.listing import newest_first

    # Not `list_records`, which holds all the results.
    report = api.RecordsReport()
    with progress("Listing") as options["progress"]:
        results = newest_first(sources, report, **options)
        results = chain(list(islice(results, 1)), results)
    if as_json:
        print_json(report, results=results)
        raise typer.Exit(bool(report.problems))
    for one in results:
        place = f"  (id {one.id})" * (not one.source_uri)
        print(one_line(f"{(one.date or '')[:10]:10}  {label(one, place)}"))
        print(one_line(f"{'':12}{one.snippet}"))
    sys.stdout.flush()
    finish(report, counted(report.records, "record"), as_json=False)


def formats(as_json: Json = False) -> None:
    """List the formats: what each reads, writes and carries."""
    rows: list[dict[str, Any]] = [
        {
            "name": entry.name,
            "read": entry.reader is not None,
            "write": bool(entry.writer or entry.written_by),
            "summary": entry.summary,
            "carries": entry.carries,
            "tested": entry.tested,
        }
        for entry in api.formats()
    ]
    if as_json:
        print_json({"formats": rows})
        return
    from rich.box import SIMPLE
    from rich.console import Console
    from rich.table import Column, Table

    name = Column("Format", no_wrap=True)
    table = Table(name, "Read", "Write", "What it is", "Carries", "Tested against", box=SIMPLE)
    for row in rows:
        table.add_row(*({True: "yes", False: "no"}.get(cell, cell) for cell in row.values()))
    Console(markup=False, width=None if sys.stdout.isatty() else 160).print(table)


@takes(*SOURCE)
def check(source: opt.Source, as_json: Json = False, **options: Any) -> None:
    """List a source's faults; exit 1 if any is an error."""
    with progress("Checking") as options["progress"]:
        report = api.check(source, **options)
    findings = report.findings
    if not as_json:
        if findings:
            lines = (f"{f.where}: {f.severity}: {f.message} [{f.code}]" for f in findings)
            out("\n".join(map(one_line, lines)))
        report = replace(report, problems=[], warnings=[])  # They are among the findings.
    warnings = sum(finding.severity == "warning" for finding in findings)
    summary = (
        f"{report.format}: {counted(report.records, 'record')}, "
        f"{counted(report.errors, 'error')}, {counted(warnings, 'warning')}"
    )
    if codes := Counter(finding.code for finding in findings):
        summary += "\n" + ", ".join(f"{code} {count:,}" for code, count in codes.most_common())
    finish(report, summary, as_json=as_json, failed=bool(report.errors))
