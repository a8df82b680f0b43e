"""Knowing a folder or mount under a new path, so that it keeps its past and its filters."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from ..registry import find_format
from .folder_target import FolderTarget
from .local_copy import State, state_files
from .repository import Repository
from .snapshots import family_of
from .targets import Target

_SAMPLE = "SELECT key, local_digest FROM entries WHERE length(local_digest) = 32 LIMIT 64"


def moved_from(repository: Repository, path: Path, new: State, *, is_named: bool) -> Path | None:
    """The state file of a source whose place is gone, and most of whose entries are at `path`.

    Failing that, `new` gets the options of one that had its name.
    """
    for file, old in state_files(repository):
        is_same_kind = (family_of(old.format), old.has_files) == (
            family_of(new.format),
            new.has_files,
        )
        if not (is_same_kind and old.is_gone) or (is_named and old.name != new.name):
            continue
        if path.exists() and _has_most_of(file, old, path):
            return file
        if old.name == new.name:
            new.options = old.options | new.options
    return None


def _has_most_of(file: Path, old: State, path: Path) -> bool:
    target: Target
    if old.has_files and (layout := find_format(old.format).layout_of(path)):
        layout.match_projects(old.projects, old.other_projects, [])
        target = FolderTarget(layout, is_home=False, is_private=True)
    elif old.format == "mount" and os.path.isdir(path):
        from .mount_target import MountTarget

        target = MountTarget(path, dry_run=True)
    else:
        return False
    with closing(sqlite3.connect(file)) as database, target.viewing():
        same = [target.digest_of(key) == digest for key, digest in database.execute(_SAMPLE)]
    return any(same) and 2 * sum(same) >= len(same)
