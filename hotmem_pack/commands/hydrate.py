"""`hydrate` and `clone`: sources into a mount."""

import os
from pathlib import Path
from typing import Unpack, cast

from msgspec.structs import replace

from ..errors import PackError, UsageError, explained
from ..mount.access import reading
from ..mount.folder import create_mount, file_size, is_mount, merge_into_mount
from ..mount.report import HydrateReport
from ..mount.schema import get_meta
from ..mount.sources import sources_to_refresh
from ..pipeline.intake import Intake
from ..pipeline.locate import Sources
from ..pipeline.plans import Rules
from ..report import Notice
from ..source import ReadOptions
from ..system.files import Place, is_url
from ..system.signatures import ATTACHMENTS, DATABASE, SWAP
from ..system.staging import check_destination
from ..system.threads import quick_switching

_FOR_ANY_SOURCE = ("identity", "trust", "progress")


@explained()
def hydrate(
    source: Sources | None,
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
    """Load sources, or one delta, into a mount, which is made if need be. Idempotent.

    With None for `source`, it loads again each local source that the mount remembers.
    """
    rules, folder = Rules(keep, mirror, force, rewind, strict, re_embed), _local(mount)
    if source is None:
        return _refresh(folder, rules, options, dry_run)
    return load(source, folder, rules, options, dry_run)


def load(
    source: Sources, folder: Path, rules: Rules, options: ReadOptions, dry_run: bool
) -> HydrateReport:
    report, force = HydrateReport(dry_run=dry_run), rules.force
    load = merge_into_mount if _has_database(folder) else create_mount
    intake = Intake(source, options, report, force=force, destination=folder, accept_delta=True)
    with intake, quick_switching():
        check_destination(folder, intake.paths, force=force, folder=True, is_own_kind=is_mount)

        load(folder, intake, rules, report)
        _complete_report(folder, intake, report)
    return report


def _refresh(folder: Path, rules: Rules, options: ReadOptions, dry_run: bool) -> HydrateReport:
    """One source at a time, so that one which fails leaves the others loaded."""
    given = [key for key, value in options.items() if value and key not in _FOR_ANY_SOURCE]
    if refused := [*given, *(key for key in ("mirror", "rewind") if getattr(rules, key))]:
        option = refused[0].replace("format", "from").replace("_", "-")
        raise UsageError(f"--{option} needs a SOURCE; with none, each is read as it was before")
    with reading(folder) as connection:
        sources = sources_to_refresh(connection)
    if not sources:
        raise UsageError(f"{folder} remembers no local source; name one")
    total = HydrateReport(dry_run=dry_run)
    for path, one in sources.items():
        if not os.path.exists(path):
            # A package is often deleted once it is loaded, but a folder is expected to stay.
            message = "it is gone, so its records stay as they are"
            notices = total.problems if one.namespace else total.warnings
            notices.append(Notice(path, "source-gone", message))
            continue
        own = cast(ReadOptions, {**options, **one.options})
        try:
            with explained():
                keeps = replace(rules, keep=rules.keep or one.keep)
                _add(total, load(path, folder, keeps, own, dry_run))
        except PackError as error:
            total.fail(Notice(path, "not-refreshed", str(error)))
    if not total.digest:
        with reading(folder) as connection:
            total.digest = str(get_meta(connection, "digest") or "")
    return total


def _add(total: HydrateReport, part: HydrateReport) -> None:
    # A mount remembers every package that it was given, and is expected to outgrow them.
    part.warnings += [notice for notice in part.problems if notice.code == "older-copy"]
    part.problems = [notice for notice in part.problems if notice.code != "older-copy"]
    for whole, own in ((total, part), (total.vectors, part.vectors)):
        for name, value in vars(own).items():
            if type(value) in (int, list):
                setattr(whole, name, getattr(whole, name) + value)
    total.digest = part.digest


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
