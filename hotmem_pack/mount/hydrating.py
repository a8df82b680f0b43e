"""`hydrate` and `clone`: the mount as a folder, changed all at once or not at all."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Unpack

from ..errors import RefusedError, UsageError, explained
from ..intake import Intake, Places
from ..locate import is_url
from ..plans import Rules
from ..record import is_sha256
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
from .access import alone, writing
from .layout import ATTACHMENTS, DATABASE, MANIFEST, SWAP, VERSION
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
    rewind: bool = False,
    force: bool = False,
    re_embed: bool = False,
    **options: Unpack[ReadOptions],
) -> HydrateReport:
    """Load sources, or one delta, into a mount, which is made if need be. Idempotent."""
    rules = Rules(keep=keep, mirror=mirror, force=force, rewind=rewind)
    report = HydrateReport(dry_run=dry_run)
    folder = _local(mount)
    exists = (folder / DATABASE).is_file()
    intake = Intake(source, options, report, force=force, destination=folder, accept_delta=True)
    with intake, quick_switching():
        check_destination(folder, intake.paths, force=force, folder=True, is_own_kind=_is_mount)
        load = _merge_into if exists else _create
        load(folder, intake, rules, report, strict=strict, re_embed=re_embed)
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
        _create(folder, intake, Rules(mirror=True, force=force), report, strict=strict, proven=True)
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
    folder: Path,
    intake: Intake,
    rules: Rules,
    report: HydrateReport,
    *,
    strict: bool,
    re_embed: bool = False,
    proven: bool = False,
) -> None:
    from .building import build

    # A folder that exists is filled, never replaced: whatever is not the mount's stays.
    fills, replaces = folder.exists(), proven and (folder / DATABASE).is_file()
    if replaces:
        with alone(folder):
            pass  # To be refused before the work, not after it.
    with stage(folder / WORKSPACE_PREFIX if fills else folder) as staged:
        (staged.path / ATTACHMENTS).mkdir(parents=True)
        build(staged.path / DATABASE, intake, rules, report, strict=strict, re_embed=re_embed)
        if report.dry_run:
            return
        _stage_files(staged.path, None if proven else folder, intake)
        if proven:
            _prove(staged.path, intake)
        if replaces:
            _replace(staged.path, folder, intake)
        elif fills:
            _move_in(staged.path, folder, intake.has_private)
            _link_database(staged.path, folder)
        elif folder.exists():
            raise UsageError(f"another process made {folder} meanwhile; try again")
        else:
            staged.publish(private=intake.has_private)


def _replace(staged: Path, folder: Path, intake: Intake) -> None:
    """Copy the new database into the old one's file, so that no program can hold a stale one."""
    with alone(folder) as old:
        _move_in(staged, folder, intake.has_private)
        if old is None:
            (folder / DATABASE).unlink()
            _link_database(staged, folder)
        else:
            old.execute("PRAGMA journal_mode=DELETE")  # With a log, the page size could not change.
            with closing(sqlite3.connect(staged / DATABASE)) as new:
                new.backup(old)
            old.execute("PRAGMA journal_mode=WAL")
            # Under an exclusive lock, SQLite leaves the spent journal with all the old pages in it.
            Path(f"{folder / DATABASE}-journal").unlink(missing_ok=True)
        for path in (folder / ATTACHMENTS).iterdir():
            if is_sha256(path.name) and path.name not in intake.attachments:
                path.unlink()
        if _size(folder / SWAP):  # A server would load the old records from it.
            (folder / SWAP).unlink()
            (folder / SWAP).touch(0o600 if intake.has_private else 0o666)


def _merge_into(
    folder: Path,
    intake: Intake,
    rules: Rules,
    report: HydrateReport,
    *,
    strict: bool,
    re_embed: bool,
) -> None:
    from .history import finish_erasing
    from .merging import Merge
    from .sources import follow_moves, remember_sources
    from .transaction import Transaction

    with writing(folder) as connection:
        hold_to_signers(connection, intake, rules.force)
        follow_moves(connection, intake)
        Merge(
            Transaction(connection, report, re_embed=re_embed), intake, rules, strict=strict
        ).run()
        remember_sources(connection, intake)
        if report.dry_run:
            return
        if report.problems:
            _forget_unloaded_files(connection, intake)
        with workspace(folder) as scratch:
            (scratch / "new" / ATTACHMENTS).mkdir(parents=True)
            _stage_files(scratch / "new", folder, intake)
            # Files first: until the commit no row names them, so a crash in between is harmless.
            _move_in(scratch / "new", folder, intake.has_private)
        connection.execute("COMMIT")
        finish_erasing(connection, folder)


def _forget_unloaded_files(connection: sqlite3.Connection, intake: Intake) -> None:
    """An older copy that is not loaded must not bring back the bytes of what was erased."""
    if intake.attachments:
        named = connection.execute(
            "SELECT source_checksum FROM memories WHERE source_checksum != ''"
        )
        used = {checksum for (checksum,) in named if checksum in intake.attachments}
        intake.attachments = {checksum: intake.attachments[checksum] for checksum in used}


def _stage_files(staged: Path, folder: Path | None, intake: Intake) -> None:
    """Write the mount's small files, and the attachments that `folder` lacks."""
    (staged / MANIFEST).write_bytes(_manifest(VERSION))
    # `hotmem serve` commits its start-up, and so lets go of the lock, only if it finds this file.
    (staged / SWAP).touch()
    for checksum, attachment in intake.attachments.items():
        present = folder / ATTACHMENTS / checksum if folder else None
        if not (present and present.is_file() and present.stat().st_size == attachment.size):
            with (staged / ATTACHMENTS / checksum).open("wb") as file:
                attachment.copy_to(file.write)


def _manifest(version: int) -> bytes:
    return (
        json.dumps({"format": "hotmem-pack-mount", "version": version}, indent=2).encode() + b"\n"
    )


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def _move_in(staged: Path, folder: Path, private: bool) -> None:
    if (folder / ATTACHMENTS).is_symlink():
        raise UsageError(f"{folder / ATTACHMENTS} is a link; nothing is written through it")
    if private:
        restrict(staged)
        folder.chmod(0o700)
        for own in (*folder.glob(f"{DATABASE}*"), *folder.glob(ATTACHMENTS), *folder.glob(SWAP)):
            own.chmod(0o700 if own.is_dir() else 0o600)
    files = [staged / name for name in (MANIFEST, SWAP) if not os.path.lexists(folder / name)]
    if _size(folder / MANIFEST) < 100 and staged / MANIFEST not in files:
        files += [staged / MANIFEST] * ((folder / MANIFEST).read_bytes() == _manifest(1))
    files += (staged / ATTACHMENTS).iterdir()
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
    if (report.updated or report.removed) and _size(folder / SWAP):
        message = "`hotmem serve` loads this file at each start, old records too; delete it"
        report.warn(str(folder / SWAP), "swap-file", message)
