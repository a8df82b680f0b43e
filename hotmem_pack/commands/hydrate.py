"""`hydrate` and `clone`: sources into a mount."""

import os
from pathlib import Path
from typing import Unpack

from ..errors import UsageError, explained
from ..mount.folder import create_mount, file_size, is_mount, merge_into_mount
from ..mount.report import HydrateReport
from ..pipeline.intake import Intake
from ..pipeline.locate import Sources
from ..pipeline.plans import Rules
from ..source import ReadOptions
from ..system.files import Place, is_url
from ..system.signatures import ATTACHMENTS, DATABASE, SWAP
from ..system.staging import check_destination
from ..system.threads import quick_switching


@explained()
def hydrate(
    source: Sources,
    mount: Place,
    *,
    dry_run: bool = False,
    strict: bool = False,
    keep: bool = False,
    mirror: bool = False,
    rewind: bool = False,
    force: bool = False,
    re_embed: bool = False,
    **options: Unpack[ReadOptions],
) -> HydrateReport:
    """Load sources, or one delta, into a mount, which is made if need be. Idempotent."""
    rules = Rules(keep, mirror, force, rewind, strict, re_embed)
    report, folder = HydrateReport(dry_run=dry_run), _local(mount)
    load = merge_into_mount if _has_database(folder) else create_mount
    intake = Intake(source, options, report, force=force, destination=folder, accept_delta=True)
    with intake, quick_switching():
        check_destination(folder, intake.paths, force=force, folder=True, is_own_kind=is_mount)

        load(folder, intake, rules, report)
        _complete_report(folder, intake, report)
    return report


@explained()
def clone(
    source: Sources,
    mount: Place,
    *,
    strict: bool = False,
    force: bool = False,
    **options: Unpack[ReadOptions],
) -> HydrateReport:
    """Build a new mount, read it back, and publish it only if it has the source's digest."""
    rules = Rules(mirror=True, force=force, strict=strict)
    report, folder = HydrateReport(), _local(mount)
    intake = Intake(source, options, report, force=force, destination=folder)
    with intake, quick_switching():
        if _has_database(folder) and not force:
            raise UsageError(
                f"{mount} is already a mount; refresh it with `hydrate --mirror`, "
                "or use --force to replace its database, which erases its history and its own edits"
            )
        check_destination(folder, intake.paths, force=force, folder=True, is_own_kind=_has_database)
        create_mount(folder, intake, rules, report, verified=True)
        _complete_report(folder, intake, report)
    return report


def _local(mount: Place) -> Path:
    if is_url(mount) or os.fspath(mount) in ("", "-"):
        raise UsageError("a mount is a local folder; name one")
    return Path(mount).expanduser()


def _has_database(folder: Path) -> bool:
    return (folder / DATABASE).is_file()


def _complete_report(folder: Path, intake: Intake, report: HydrateReport) -> None:
    report.skipped += intake.repeats
    intake.warn_of_lacking_attachments(folder / ATTACHMENTS)
    report.signature = intake.sources[0].signature
    if (report.updated or report.removed) and file_size(folder / SWAP):
        message = "`hotmem serve` loads this file at each start, old records too; delete it"
        report.warn(str(folder / SWAP), "swap-file", message)
