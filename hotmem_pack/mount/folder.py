"""The mount as a folder, changed all at once or not at all."""

import json
import os
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from operator import itemgetter
from pathlib import Path

from ..errors import RefusedError, UsageError
from ..pipeline.intake import Intake
from ..pipeline.plans import Rules
from ..record import is_sha256
from ..report import Report
from ..source import Attachment
from ..system.sets import Fingerprints
from ..system.signatures import ATTACHMENTS, DATABASE, MANIFEST, SWAP
from ..system.staging import WORKSPACE_PREFIX, restrict, stage, sync, sync_tree, workspace
from .access import exclusive, writing
from .report import HydrateReport
from .schema import VERSION
from .states import require_signers

_CLUTTER = {".DS_Store", ".gitignore", ".gitkeep", "lost+found"}
_RECEIVED = "SELECT received FROM pack_rows WHERE received NOT NULL AND fingerprint NOT NULL"
_AS_RECEIVED = "SELECT received FROM pack_rows WHERE received = fingerprint"


def is_mount(folder: Path) -> bool:
    """Whether a folder is a mount, or no more than the beginnings of one."""
    names = {entry.name for entry in folder.iterdir()} - _CLUTTER
    names -= {name for name in names if name.startswith(WORKSPACE_PREFIX)}
    if DATABASE in names:
        return True
    if MANIFEST in names and b"hotmem" not in (folder / MANIFEST).read_bytes():
        return False
    return names <= {ATTACHMENTS, MANIFEST, SWAP, f"{DATABASE}-wal", f"{DATABASE}-shm"}


def create_mount(
    folder: Path, intake: Intake, rules: Rules, report: HydrateReport, verified: bool = False
) -> None:
    from .building import build

    # A folder that exists is filled, never replaced: whatever is not the mount's stays.
    fills, replaces = folder.exists(), verified and (folder / DATABASE).is_file()
    if replaces:
        with exclusive(folder):
            pass  # To be refused before the work, not after it.
    if not (verified or report.dry_run):
        intake.refresh(())  # For the next hydrate to know what this one has read.
    with stage(folder / WORKSPACE_PREFIX if fills else folder) as staged:
        (staged.path / ATTACHMENTS).mkdir(parents=True)
        build(staged.path / DATABASE, intake, rules, report)
        if report.dry_run:
            return
        _stage_files(staged.path, None if verified else folder, intake.attachments)
        if verified:
            _verify(staged.path, intake)
        if replaces:
            from .forgetting import hand_down

            hand_down(folder, staged.path, report)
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
    with exclusive(folder) as old:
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
        if file_size(folder / SWAP):  # A server would load the old records from it.
            (folder / SWAP).unlink()
            (folder / SWAP).touch(0o600 if intake.has_private else 0o666)


def merge_into_mount(folder: Path, intake: Intake, rules: Rules, report: HydrateReport) -> None:
    from .history import finish_erasing
    from .merging import Merge
    from .sources import follow_moves, remember_sources
    from .transaction import Transaction

    with writing(folder) as connection:
        require_signers(connection, intake, rules.force)
        follow_moves(connection, intake)
        transaction = Transaction(connection, report, intake.audiences, rules.re_embed)
        _refresh(connection, folder, intake, rules)
        Merge(transaction, intake, rules).run()
        remember_sources(connection, intake, rules)
        if report.dry_run:
            return
        if report.problems:
            _forget_unloaded_files(connection, intake)
        store_attachments(folder, intake.attachments, private=intake.has_private)
        connection.execute("COMMIT")
        finish_erasing(connection, folder)


def _refresh(connection: sqlite3.Connection, folder: Path, intake: Intake, rules: Rules) -> None:
    """Let readers pass over the records that a merge would skip at first sight."""
    held = Fingerprints()
    can_pass = any(source.format == "mount" or source.path.is_dir() for source in intake.sources)
    if can_pass and not rules.re_embed:
        rows = connection.execute(_AS_RECEIVED if rules.mirror else _RECEIVED)
        held.update(map(itemgetter(0), rows))
    intake.refresh(held, partial(_has_attachment, folder))


def store_attachments(folder: Path, files: Mapping[str, Attachment], *, private: bool) -> None:
    """Call it before the commit: until then no row names them, so a crash is harmless."""
    with workspace(folder) as scratch:
        (scratch / "new" / ATTACHMENTS).mkdir(parents=True)
        _stage_files(scratch / "new", folder, files)
        _move_in(scratch / "new", folder, private)


def _has_attachment(folder: Path, checksum: str, size: int) -> bool:
    path = folder / ATTACHMENTS / checksum
    return path.is_file() and path.stat().st_size == size


def _forget_unloaded_files(connection: sqlite3.Connection, intake: Intake) -> None:
    """An older copy that is not loaded must not bring back the bytes of what was erased."""
    if intake.attachments:
        named = connection.execute(
            "SELECT source_checksum FROM memories WHERE source_checksum > ''"
        )
        used = {checksum for (checksum,) in named if checksum in intake.attachments}
        intake.attachments = {checksum: intake.attachments[checksum] for checksum in used}


def _stage_files(staged: Path, folder: Path | None, files: Mapping[str, Attachment]) -> None:
    """Write the mount's small files, and the attachments that `folder` lacks."""
    (staged / MANIFEST).write_bytes(_manifest(VERSION))
    # `hotmem serve` commits its start-up, and so lets go of the lock, only if it finds this file.
    (staged / SWAP).touch()
    for checksum, attachment in files.items():
        if not (folder and _has_attachment(folder, checksum, attachment.size)):
            with (staged / ATTACHMENTS / checksum).open("wb") as file:
                attachment.copy_to(file.write)


def _manifest(version: int) -> bytes:
    text = json.dumps({"format": "hotmem-pack-mount", "version": version}, indent=2)
    return f"{text}\n".encode()


def file_size(path: Path) -> int:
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
    if file_size(folder / MANIFEST) < 100 and staged / MANIFEST not in files:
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


def _verify(staged: Path, intake: Intake) -> None:
    digest, attachments = intake.digest, intake.attachments.keys()
    intake.forget_records()
    with Intake(staged, {"format": "mount"}, Report()) as copy:
        for _ in copy.batches() if intake.count else ():
            pass
        if copy.digest != digest or copy.attachments.keys() != attachments:
            raise RefusedError("the new mount does not read back as its source; it was discarded")
