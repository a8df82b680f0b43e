"""Appending records to a pmem store, or making a new one."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from hotmem_pack.errors import RefusedError, UsageError
from hotmem_pack.exporting import Export
from hotmem_pack.record import Record
from hotmem_pack.report import Report
from hotmem_pack.source import Source, is_within
from hotmem_pack.spool import Spool
from hotmem_pack.staging import check_destination, restrict, stage, sync, sync_tree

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
    files = _files(export, plan, records)
    if export.dry_run:
        export.report.changes["added"] = sum(1 for _ in files)
        return
    # Staged inside a store that exists, since only that is sure to be writable.
    with stage(root / "new" if there else root) as staged:
        staged.path.mkdir()
        paths = _write_all(staged.path, files)
        export.report.changes["added"] = len(paths)
        if there is None:
            staged.publish(private=export.is_private)
        else:
            if export.is_private:
                restrict(staged.path)
            _append(staged.path, root, paths)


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


def _write_all(folder: Path, files: Iterator[tuple[str, bytes]]) -> list[str]:
    paths, made = [], set()
    for path, data in files:
        if (shelf := os.path.dirname(path)) not in made:
            made.add(shelf)
            (folder / shelf).mkdir(parents=True, exist_ok=True)
        with open(f"{folder}/{path}", "xb") as file:
            file.write(data)
        paths.append(path)
    return paths


def _append(staged: Path, root: Path, paths: list[str]) -> None:
    """Move the new files in: all of them, or none."""
    shelves = {root / os.path.dirname(path) for path in paths}
    if outside := [shelf for shelf in shelves if not is_within(shelf, root)]:
        raise UsageError(f"{min(outside)} leads outside {root}; name the folder that it leads to")
    sync_tree(staged)
    with ExitStack() as undo:
        for shelf in shelves:
            shelf.mkdir(parents=True, exist_ok=True)
        for path in paths:
            if os.path.lexists(root / path):
                raise RefusedError(f"{root / path} is in the way; move it, or try again")
            os.rename(staged / path, root / path)
            undo.callback(os.remove, root / path)
        undo.pop_all()
    for shelf in shelves:
        sync(shelf)
