"""Appending records to a pmem store, or making a new one."""

import os
from collections.abc import Iterator
from pathlib import Path

from hotmem_pack.errors import RefusedError, UsageError
from hotmem_pack.exporting import Export
from hotmem_pack.folder_update import FolderUpdate
from hotmem_pack.record import Record
from hotmem_pack.report import Report
from hotmem_pack.source import Source
from hotmem_pack.spool import Spool
from hotmem_pack.staging import check_destination

from . import NAME, SHELVES
from .catalog import Catalog
from .composing import compose, first_form, withdrawal
from .planning import Plan, Step


def write(export: Export) -> None:
    root = export.path
    if export.url or root.is_file():
        raise UsageError(f"{export.name} is not a folder; name a project or its kb folder")
    home = _home(root)
    there = (
        Catalog(Source(export.name, root, {}, Report(), export.cleanup)) if root.is_dir() else None
    )
    if there and not there.entries and not (home is not None and (root / home).exists()):
        check_destination(root, [], force=export.force, folder=True)
    records = export.spooled()
    plan = Plan(export, there, home)
    plan.make(records)
    with export.staged(root) as staged:
        staged.path.mkdir()
        export.report.changes["added"] = _write_all(staged.path, _files(export, plan, records))
        if there:
            _append(export, staged.path)
        elif not export.dry_run:
            staged.publish(private=export.is_private)


def _home(root: Path) -> str | None:
    """Where in the destination its records lie, if that can be told."""
    if (root / "kb").is_dir():
        return "kb/"
    return "" if root.name == "kb" or any((root / s).is_dir() for s in SHELVES) else None


def _files(export: Export, plan: Plan, records: Spool) -> Iterator[tuple[str, bytes]]:
    for record, step in zip(records, plan.steps, strict=True):
        if step.action == "withhold":
            export.withhold(step.reason)
        elif step.action == "withdraw":
            export.withhold("hidden")
            yield _path(step), withdrawal(step.name, step.replaces)
        elif step.action != "keep":
            data = _content(export, plan, record, step)
            if data is not None:
                yield _path(step), data


def _content(export: Export, plan: Plan, record: Record, step: Step) -> bytes | None:
    first, data = first_form(export, record) or (None, b"")
    links = record.pack.get("links", [])
    follows_a_move = any(link.get("id") in plan.moved for link in links)
    if step.action == "copy" and not (follows_a_move and NAME.fullmatch(f"{step.name}.md")):
        return data
    data = compose(record, step.name, first, plan.names, step.replaces)
    if len(data) > SHELVES["long"]:
        export.withhold("over pmem's limit of 512 KiB")
        return None
    if len(data) > SHELVES["short"]:
        step.shelf = "long"
    if export.attachment(record):
        export.lose("attachment")
    return data


def _path(step: Step) -> str:
    return f"{step.tree}{step.shelf}/{step.name}.md"


def _write_all(folder: Path, files: Iterator[tuple[str, bytes]]) -> int:
    count, made = 0, set()
    for path, data in files:
        if (shelf := os.path.dirname(path)) not in made:
            made.add(shelf)
            (folder / shelf).mkdir(parents=True, exist_ok=True)
        with open(f"{folder}/{path}", "xb") as file:
            file.write(data)
        count += 1
    return count


def _append(export: Export, staged: Path) -> None:
    """No file is allowed to be replaced, and if any is in the way, none is added."""
    update = FolderUpdate(export.path)
    update.plan(staged)
    for path, reason in update.blocked.items():
        raise RefusedError(
            f"{export.path / path} cannot be written: {reason}; move it, or try again"
        )
    if not export.dry_run:
        update.apply(staged, private=export.is_private)
    update.tell(export.report)
