"""Appending records to a pmem store, or making a new one."""

import os
from collections.abc import Iterator
from pathlib import Path

from hotmem_pack.destination import Export, Spool
from hotmem_pack.errors import UsageError
from hotmem_pack.record import Record

from . import NAME, SHELVES
from .catalog import Catalog
from .composing import compose, first_form, withdrawal
from .planning import Plan, Step


def write(export: Export) -> None:
    root = export.path
    if export.url or root.is_file():
        raise UsageError(f"{export.name} is not a folder; name a project or its kb folder")
    home = _home(root)
    there = Catalog(export.existing()) if root.is_dir() else None
    if there and not there.entries and not (home is not None and (root / home).exists()):
        export.check_place(root, force=export.force, folder=True)
    records = export.spooled()
    plan = Plan(export, there, home)
    plan.make(records)
    with export.adding_to(root, all_or_none=True) as update:
        export.changes["added"] = _write_all(update.staged, _files(export, plan, records))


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
