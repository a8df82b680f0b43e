"""`hydrate` and `clone`: the mount as a folder, changed all at once or not at all."""

import json
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Unpack

from ..errors import RefusedError, UsageError, explained
from ..intake import Intake, Places
from ..locate import is_url
from ..report import HydrateReport, Report
from ..source import Place, ReadOptions
from ..staging import (
    WORKSPACE_PREFIX,
    check_destination,
    restrict,
    stage,
    sync,
    sync_tree,
    workspace,
)
from ..threads import quick_switching
from .access import locked, writing
from .layout import ATTACHMENTS, DATABASE, MANIFEST, SWAP, VERSION
from .rules import Rules
from .states import hold_to_signers

_CLUTTER = {".DS_Store", ".gitignore", ".gitkeep", "lost+found"}


@explained()
def hydrate(
    source: Places,
    mount: Place,
    *,
    dry_run: bool = False,
    strict: bool = False,
    keep: bool = False,
    mirror: bool = False,
    force: bool = False,
    re_embed: bool = False,
    **options: Unpack[ReadOptions],
) -> HydrateReport:
    """Load sources, or one delta, into a mount, which is made if need be. Idempotent."""
    rules = Rules(strict=strict, keep=keep, mirror=mirror, force=force, re_embed=re_embed)
    report = HydrateReport(dry_run=dry_run)
    folder = _local(mount)
    exists = (folder / DATABASE).is_file()
    intake = Intake(source, options, report, force=force, destination=folder, accept_delta=True)
    with intake, quick_switching():
        check_destination(folder, intake.paths, force=force, folder=True, is_own_kind=_is_mount)
        if exists:
            _merge_into(folder, intake, rules, report)
        else:
            _create(folder, intake, rules, report)
        _sum_up(folder, intake, report)
    return report


@explained()
def clone(
    source: Places,
    mount: Place,
    *,
    strict: bool = False,
    force: bool = False,
    **options: Unpack[ReadOptions],
) -> HydrateReport:
    """Build a new mount, read it back, and publish it only if it has the source's digest."""
    report = HydrateReport()
    folder = _local(mount)
    with (
        Intake(source, options, report, force=force, destination=folder) as intake,
        quick_switching(),
    ):
        if (folder / DATABASE).is_file() and not force:
            raise UsageError(
                f"{mount} is already a mount; refresh it with `hydrate --mirror`, "
                "or replace it, history and all, with --force"
            )
        own_kind = _is_mount if (folder / DATABASE).is_file() else _is_never
        check_destination(folder, intake.paths, force=force, folder=True, is_own_kind=own_kind)
        _create(folder, intake, Rules(strict=strict, mirror=True, force=force), report, proven=True)
        _sum_up(folder, intake, report)
    return report


def _local(mount: Place) -> Path:
    if is_url(mount) or os.fspath(mount) in ("", "-"):
        raise UsageError("a mount is a local folder; name one")
    return Path(mount).expanduser()


def _is_mount(folder: Path) -> bool:
    """Whether a folder is a mount, or no more than the beginnings of one."""
    names = {entry.name for entry in folder.iterdir()} - _CLUTTER
    names -= {name for name in names if name.startswith(WORKSPACE_PREFIX)}
    if DATABASE in names:
        return True
    if MANIFEST in names and b"hotmem" not in (folder / MANIFEST).read_bytes():
        return False
    return names <= {ATTACHMENTS, MANIFEST, SWAP, f"{DATABASE}-wal", f"{DATABASE}-shm"}


def _is_never(folder: Path) -> bool:
    return False


def _create(
    folder: Path, intake: Intake, rules: Rules, report: HydrateReport, *, proven: bool = False
) -> None:
    from .building import build

    replaces = proven and rules.force and folder.exists() and any(folder.iterdir())
    # A folder that exists is filled, not replaced: it may be a volume, or someone's current one.
    fills = folder.exists() and not replaces
    with ExitStack() as stack:
        place = folder / DATABASE if fills else folder
        if replaces and (folder / DATABASE).is_file():
            stack.enter_context(locked(folder))
        staged = stack.enter_context(stage(place))
        (staged.path / ATTACHMENTS).mkdir(parents=True)
        build(staged.path / DATABASE, intake, rules, report)
        if report.dry_run:
            return
        _stage_files(staged.path, None if replaces else folder, intake)
        if proven:
            _prove(staged.path, intake)
        if fills:
            _move_in(staged.path, folder, intake.has_private)
            _link_database(staged.path, folder)
        elif folder.exists() and not replaces:
            raise UsageError(f"another process made {folder} meanwhile; try again")
        else:
            staged.publish(private=intake.has_private, replace_folder=replaces)


def _merge_into(folder: Path, intake: Intake, rules: Rules, report: HydrateReport) -> None:
    from .merging import Merge

    with writing(folder) as connection:
        hold_to_signers(connection, intake, rules.force)
        Merge(connection, intake, rules, report).run()
        if report.dry_run:
            return
        with workspace(folder) as scratch:
            (scratch / "new" / ATTACHMENTS).mkdir(parents=True)
            _stage_files(scratch / "new", folder, intake)
            # Files first: until the commit no row names them, so a crash in between is harmless.
            _move_in(scratch / "new", folder, intake.has_private)
        connection.execute("COMMIT")


def _stage_files(staged: Path, folder: Path | None, intake: Intake) -> None:
    """Write the manifest and the attachments that `folder` lacks."""
    if not (folder and (folder / MANIFEST).exists()):
        manifest = {"format": "hotmem-pack-mount", "version": VERSION}
        (staged / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
    for checksum, attachment in intake.attachments.items():
        present = folder / ATTACHMENTS / checksum if folder else None
        if not (present and present.is_file() and present.stat().st_size == attachment.size):
            with (staged / ATTACHMENTS / checksum).open("wb") as file:
                attachment.copy_to(file.write)


def _move_in(staged: Path, folder: Path, private: bool) -> None:
    if (folder / ATTACHMENTS).is_symlink():
        raise UsageError(f"{folder / ATTACHMENTS} is a link; nothing is written through it")
    if private:
        restrict(staged)
        folder.chmod(0o700)
        for own in (*folder.glob(f"{DATABASE}*"), *folder.glob(ATTACHMENTS)):
            own.chmod(0o700 if own.is_dir() else 0o600)
    files = [*staged.glob(MANIFEST), *(staged / ATTACHMENTS).iterdir()]
    if files or (staged / DATABASE).exists():
        sync_tree(staged)
        (folder / ATTACHMENTS).mkdir(exist_ok=True, mode=0o700 if private else 0o777)
        for path in files:
            os.replace(path, folder / path.relative_to(staged))
        sync(folder / ATTACHMENTS)


def _link_database(staged: Path, folder: Path) -> None:
    database = folder / DATABASE
    taken = UsageError(f"another process made {database} meanwhile; try again")
    if database.exists():
        raise taken
    # The log of a database that was deleted by hand would be played into the new one.
    for suffix in ("-wal", "-shm"):
        Path(f"{database}{suffix}").unlink(missing_ok=True)
    try:
        os.link(staged / DATABASE, database)  # Unlike a rename, it never replaces.
    except FileExistsError:
        raise taken from None
    except OSError:  # A file system without links.
        os.replace(staged / DATABASE, database)
    sync(folder)


def _prove(staged: Path, intake: Intake) -> None:
    digest, attachments = intake.digest, intake.attachments.keys()
    intake.forget_records()
    with Intake(staged, {"format": "mount"}, Report()) as copy:
        for _ in copy.batches() if intake.count else ():
            pass
        if copy.digest != digest or copy.attachments.keys() != attachments:
            raise RefusedError("the new mount does not read back as its source; it was discarded")


def _sum_up(folder: Path, intake: Intake, report: HydrateReport) -> None:
    report.skipped += intake.repeats
    intake.warn_of_lacking_attachments(folder / ATTACHMENTS)
    report.signature = intake.sources[0].signature
    if (report.updated or report.removed) and (folder / SWAP).exists():
        message = "`hotmem serve` loads this file at each start, old records too; delete it"
        report.warn(str(folder / SWAP), "swap-file", message)
