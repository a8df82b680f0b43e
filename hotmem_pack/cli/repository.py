"""The commands that keep memory in a repository, and bring it back."""

import sys
from contextlib import nullcontext
from typing import Annotated, Any

import typer

import hotmem_pack as api

from ..errors import UsageError
from .options import Json, Source, argument, flag, option, takes, value, values
from .printing import SHOWN_NOTICES, counted, finish, one_line, out, progress, say

_REPOSITORY = "A folder or a URL, such as s3://bucket/memory."
_Repository = Annotated[str, option("--repo -r", "REPOSITORY", _REPOSITORY)]
_AnyRepository = value("--repo -r", "REPOSITORY", _REPOSITORY)
_NO_ENCRYPT = flag("--no-encrypt", "Let private records go to a URL unencrypted.")
_PROJECTS = values("--project", "PATH", "A checkout here, for a coding agent's memory of it.")
_READING = ("format", "namespace", "audience", "include", "exclude", "allow_secrets")
_KEYS = ("sign", "identity", "trust")
_Found = Annotated[
    list[str] | None,
    argument(
        "[SOURCE...]", "Folders, agents' homes, mounts or stores. Default: every agent's here."
    ),
]


@takes(
    *("dry_run", *_READING, "select", "map", "dates", "encrypt_to", *_KEYS, "force"),
    no_encrypt=_NO_ENCRYPT,
    full=flag("--full", "Read every byte and write a whole package, changed or not."),
)
def backup(
    sources: _Found = None,
    repo: Annotated[str | None, option("--repo -r", "REPOSITORY", _REPOSITORY)] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Add a snapshot to a repository, if anything has changed."""
    with progress("Backing up") as options["progress"]:
        report = api.backup(sources or None, repo, **options)
    lines = []
    for one in report.sources:
        counts = f": {counted(one.records, 'record')}, {_changes(one)}" if repo else ""
        lines.append(one_line(f"{one.path} ({one.format}){counts}"))
    if report.snapshot:
        size = counted(sum(one.size for one in report.sources), "byte")
        lines.append(f"added the snapshot {report.snapshot}, {size}")
    else:
        lines.append("dry run: nothing is written" if report.dry_run else "nothing has changed")
    finish(report, "\n".join([lines.pop(), *lines]), as_json=as_json)


def _changes(counts: Any) -> str:
    return f"{counts.added:,} added, {counts.changed:,} changed, {counts.removed:,} removed"


def log(repo: _Repository, as_json: Json = False) -> None:
    """List the snapshots of a repository, newest first."""
    report = api.log(repo)
    lines = [
        f"{one.id}  {one.time[:19]}Z  {one.machine}  {one_line(', '.join(one.sources))}: "
        + _changes(one)
        + " (a merge)" * (len(one.parents) > len(one.sources))
        + " (incomplete)" * (not one.is_complete)
        for one in report.snapshots
    ]
    if lines and not as_json:
        out("\n".join(lines))
    finish(report, counted(len(lines), "snapshot"), as_json=as_json)


@takes(
    *("dry_run", *_READING, "select", "identity", "trust", "force"),
    to=value("--to", "FORMAT", "The destination's format, if it is new or not detected."),
    projects=_PROJECTS,
)
def restore(
    source: Source,
    destination: Annotated[str, argument("DEST", "A folder, an agent's home, a mount or a store.")],
    as_json: Json = False,
    **options: Any,
) -> None:
    """Make a destination equal to a source or snapshot, in place and with a way back."""
    with progress("Restoring") as options["progress"]:
        report = api.restore(source, destination, **options)
    for change in report.files if report.dry_run and not as_json else ():
        out(one_line(f"{change.action:8} {change.path}"))
    counts = f"{report.added:,} added, {report.updated:,} updated, {report.removed:,} removed"
    lines = [f"{'dry run: ' if report.dry_run else ''}restored as {report.format}: {counts}"]
    if report.losses:
        lines.append("lost: " + ", ".join(f"{key} {n:,}" for key, n in report.losses.items()))
    if report.undo:
        lines.append(f"to undo this: {report.undo}")
    finish(report, "\n".join(lines), as_json=as_json)


@takes(
    *("dry_run", *_READING, "encrypt_to", *_KEYS, "force"),
    no_encrypt=_NO_ENCRYPT,
    projects=_PROJECTS,
    stop=flag("--stop", "No longer sync these sources from this machine. No file is changed."),
)
def sync(repo: _Repository, sources: _Found = None, as_json: Json = False, **options: Any) -> None:
    """Merge folders, agents' homes or mounts with other machines', through a repository."""
    with progress("Syncing") as options["progress"]:
        report = api.sync(sources or None, repo, **options)
    for one in report.changes if report.dry_run and not as_json else ():
        way = "send" if one.direction == "sent" else "receive"
        out(one_line(f"{way:8} {one.action:8} {one.source}: {one.name}"))
    summary = (
        f"{'dry run: ' if report.dry_run else ''}"
        f"sent {report.sent:,}, received {report.received:,}, "
        f"merged {report.merged:,}, conflicts {report.conflicts:,}"
    ) + f"; erased {report.erased:,} that were forgotten" * bool(report.erased)
    if options.get("stop"):
        summary = f"{counted(len(report.sources), 'source')} will no longer be synced"
    found = [] if sources else [one_line(f"{one.path} ({one.format})") for one in report.sources]
    finish(report, "\n".join([summary, *found]), as_json=as_json)


def _keep(name: str, what: str) -> Any:
    return value(f"--keep-{name}", "N", f"Keep {what}.", int)


@takes(
    *("dry_run", *_KEYS, "force"),
    keep_last=_keep("last", "the last N snapshots of each source"),
    keep_daily=_keep("daily", "the last snapshot of each of the last N days that have one"),
    keep_weekly=_keep("weekly", "the same for weeks"),
    keep_monthly=_keep("monthly", "the same for months"),
)
def prune(repo: _Repository, as_json: Json = False, **options: Any) -> None:
    """Remove old snapshots from a repository."""
    with progress("Pruning") as options["progress"]:
        report = api.prune(repo, **options)
    for one in report.snapshots if report.dry_run and not as_json else ():
        fate = f"keep ({one.reason})" if one.reason else "remove"
        out(f"{one.id}  {one.time[:19]}Z  {one.source}: {fate}")
    summary = f"kept {counted(report.kept, 'snapshot')}, removed {report.removed:,}"
    summary = (
        f"dry run: {summary}" if report.dry_run else f"{summary}; freed {report.freed:,} bytes"
    )
    finish(report, summary, as_json=as_json)


@takes(
    *("select", "dry_run", *_KEYS),
    mount=value("--mount -m", "DIR", "Erase them from this mount."),
    repo=_AnyRepository,
    yes=flag("--yes", "Do not ask. Needed where there is no terminal."),
)
def forget(as_json: Json = False, **options: Any) -> None:
    """Erase records for good, from a mount or from every snapshot of a repository."""
    confirm = None if options.pop("yes", False) else _confirm
    # A bar would be drawn over the question.
    with nullcontext() if confirm else progress("Erasing") as options["progress"]:
        report = api.forget(options.pop("select", None), confirm=confirm, **options)
    if options.get("dry_run") and not as_json:
        for name in (*report.names, *report.files):
            out(one_line(name))
    lines = [
        f"{'nothing was erased; selected:' if report.dry_run else 'erased'} {_selected(report)}"
    ]
    if not (report.records or report.old_versions):
        lines = ["no record fits the selection, so there is nothing to erase"]
    lines += [one_line(f"still held by {place}") for place in report.still_held_by]
    if not report.dry_run and (report.records or report.old_versions):
        if options.get("repo"):
            lines.append("every machine erases them from its own sources at its next `sync`")
        lines.append("git, versioned storage and other backups keep their own copies")
    finish(report, "\n".join(lines), as_json=as_json)


def _selected(report: "api.ForgetReport") -> str:
    others = f", and {counted(report.old_versions, 'old version')} of others"
    return counted(report.records, "record") + others * bool(report.old_versions)


def _confirm(report: "api.ForgetReport") -> bool:
    for name in report.names[:SHOWN_NOTICES]:
        say(one_line(name))
    if report.records > SHOWN_NOTICES:
        say(f"and {report.records - SHOWN_NOTICES:,} more; --dry-run lists them")
    for path in report.files[:SHOWN_NOTICES]:
        say(one_line(f"{path} (a file that tells of them)"))
    for notice in report.warnings[:SHOWN_NOTICES]:
        say(one_line(f"{notice.where}: {notice.message}"))
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise UsageError(f"this would erase {_selected(report)} for good; confirm it with --yes")
    return typer.confirm(f"Erase {_selected(report)} for good?", err=True)
