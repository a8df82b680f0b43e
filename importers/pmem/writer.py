"""Appending records to a pmem store, or making a new one."""

from pathlib import Path

from hotmem_pack.destination import Export
from hotmem_pack.errors import UsageError
from hotmem_pack.record import Record

from . import FILE_NAME, SIZE_LIMITS
from .catalog import Catalog
from .composing import compose, original_file, withdrawal
from .planning import Plan, Step
from .restoring import restore_own_files


def write(export: Export) -> None:
    root = export.path
    if export.url or root.is_file():
        raise UsageError(f"{export.name} is not a folder; name a project or its kb folder")
    records = None
    if export.mirror:
        records = restore_own_files(export, export.spooled())
        if export.dry_run or not any(records):
            return
    own_tree = _own_tree(root)
    existing = Catalog(export.existing()) if root.is_dir() else None
    has_tree = own_tree is not None and (root / own_tree).exists()
    if existing and not existing.entries and not has_tree:
        export.check_place(root, force=export.force, folder=True)
    records = export.spooled() if records is None else records
    plan = Plan(export, existing, own_tree)
    plan.make(records)
    with export.adding_to(root, all_or_none=True) as update:
        added, folders = 0, set()
        for record, step in zip(records, plan.steps, strict=True):
            if (data := _content(export, plan, record, step)) is None:
                continue
            if (folder := step.tree + step.folder) not in folders:
                folders.add(folder)
                (update.staged / folder).mkdir(parents=True, exist_ok=True)
            with open(f"{update.staged}/{folder}/{step.name}.md", "xb") as file:
                file.write(data)
            added += 1
        export.changes["added"] = export.changes.get("added", 0) + added


def _own_tree(root: Path) -> str | None:
    """The destination's kb/ tree, relative to it. None if it has none yet."""
    if (root / "kb").is_dir():
        return "kb/"
    return "" if root.name == "kb" or any((root / s).is_dir() for s in SIZE_LIMITS) else None


def _content(export: Export, plan: Plan, record: Record, step: Step) -> bytes | None:
    """The file to add for a step, if any. One that is too large for short/ goes to long/."""
    if step.action == "keep":
        return None
    if step.action == "withhold":
        export.withhold(step.reason)
        return None
    if step.action == "withdraw":
        export.withhold("hidden")
        return withdrawal(step.name, step.replaces)
    original = original_file(export, record)
    links = record.pack.get("links", [])
    links_to_moved = any(link.get("id") in plan.moved for link in links)
    must_relink = links_to_moved and FILE_NAME.fullmatch(f"{step.name}.md")
    if original and step.action == "copy" and not must_relink:
        return original.data
    data = compose(record, step.name, original, plan.names, step.replaces)
    if len(data) > SIZE_LIMITS["long"]:
        export.withhold("over pmem's limit of 512 KiB")
        return None
    if len(data) > SIZE_LIMITS["short"]:
        step.folder = "long"
    if export.attachment(record):
        export.lose("attachment")
    return data
