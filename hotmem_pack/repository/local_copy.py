"""What this machine remembers of a folder or store: the snapshot that it is in step with."""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from ..errors import RefusedError
from ..layout import Project
from ..record import to_json
from ..system.files import is_url
from ..system.machine import private_folder
from .entries import REMOVED
from .repository import Repository
from .snapshots import Snapshot, Vector, folder_for
from .tables import Index, Row

_ACTIONS = """
    SELECT key, CASE
        WHEN length(old.digest) IS NOT 32 THEN iif(length(new.digest) = 32, 'added', NULL)
        WHEN length(new.digest) != 32 THEN 'removed'
        WHEN new.digest != old.digest THEN 'updated'
    END AS action FROM staged AS new LEFT JOIN entries AS old USING (key) WHERE action NOT NULL
"""


def new_writer() -> str:
    return os.urandom(4).hex()


class State(Struct):
    place: bytes  # The source's path, or its URL without secrets.
    name: str
    format: str
    has_files: bool
    options: dict[str, Any] = {}  # For reading it.
    is_synced: bool = False
    writer: str = field(default_factory=new_writer)
    base: str = ""  # The id of the snapshot that the table `entries` describes.
    file: str = ""  # Of that snapshot.
    generation: int = 0
    vector: Vector = {}
    is_exact: bool = True  # False once the snapshot has been written anew by `forget`.
    heads_seen: list[str] = []  # Snapshots that look unmerged by their names, but are not.
    forgets: list[str] = []  # Those whose records the source is known to lack.
    forgets_heard: list[str] = []
    forgets_erased: list[str] = []  # From this machine's caches too.
    projects: dict[str, Project] = {}
    other_projects: dict[str, Project] = {}
    signature: str | None = None  # Of the source, when it was last read.
    records: int = 0

    @property
    def is_gone(self) -> bool:
        return not (is_url(os.fsdecode(self.place)) or os.path.lexists(self.place))

    def folder_in(self, repository: Repository) -> str:
        is_secret = bool(repository.settings.recipients)
        return folder_for(self.name, self.format, self.has_files, is_secret=is_secret)


class LocalCopy:
    """Changes wait in `staged` until the snapshot that has them is in the repository."""

    def __init__(self, repository: Repository, token: str, state: State) -> None:
        """`state` is for a source that is new here."""
        self.folder = state.folder_in(repository)
        self.path = repository.state_folder / f"{token}_{self.folder}.sqlite"
        self.kept = self.path.with_suffix(".kept")
        if not repository.dry_run:
            private_folder("state", "repositories", repository.settings.id)
        self.database = database = sqlite3.connect("" if repository.dry_run else self.path)
        repository.cleanup.enter_context(closing(database))
        if repository.dry_run and self.path.exists():
            with closing(sqlite3.connect(self.path)) as real:
                real.backup(database)
        database.executescript(
            "PRAGMA secure_delete=FAST; PRAGMA cache_size=-16000;"
            "CREATE TABLE IF NOT EXISTS states(name TEXT PRIMARY KEY, value BLOB)"
        )
        self.entries, self.staged = Index(database, "entries"), Index(database, "staged")
        # What a merge is writing into the source, which a rerun must not take for local edits.
        self.arriving = Index(database, "arriving")
        self.state = _state_in(database, "current") or state
        self._saved = to_json(self.state) if self.state is not state else b""
        self._finish_publishing(repository)

    def _finish_publishing(self, repository: Repository) -> None:
        query = "SELECT name FROM states WHERE name != 'current'"
        for (file,) in self.database.execute(query).fetchall():
            if file in repository.storage.sizes and (state := _state_in(self.database, file)):
                self.adopt(state)
            else:  # It may have been seen and pruned, so its writer's number is not used again.
                self.state.writer = new_writer()
        if self.staged or self.database.execute(query).fetchone():
            self.discard()

    def promise(self, snapshot: Snapshot, state: State) -> None:
        """If the run is killed, the next one adopts `state` if the snapshot got there."""
        self.database.execute("REPLACE INTO states VALUES (?, ?)", (snapshot.file, to_json(state)))
        self.save()

    def adopt(self, state: State) -> None:
        execute = self.database.execute
        execute("DELETE FROM states WHERE name != 'current'")
        if self.staged and not self.entries:
            execute("DROP TABLE entries")
            execute("ALTER TABLE staged RENAME TO entries")
            self.staged.create()
        elif self.staged:
            execute("REPLACE INTO entries SELECT * FROM staged")
            gone = "SELECT key FROM staged WHERE digest = x'' AND local_digest = x''"
            execute(f"DELETE FROM entries WHERE key IN ({gone})")
        self.arriving.clear()
        self.state = state
        self.discard()

    def discard(self) -> None:
        self.database.execute("DELETE FROM states WHERE name != 'current'")
        self.staged.clear()
        self.save()

    def save(self) -> None:
        if (text := to_json(self.state)) != self._saved:
            self.database.execute("REPLACE INTO states VALUES ('current', ?)", (text,))
        self.database.commit()
        self._saved = text

    def counts(self) -> tuple[int, int, int]:
        """How many entries the staged rows add, update and remove."""
        if not self.entries:
            return self.staged.count("length(digest) = 32"), 0, 0
        found = dict(self.database.execute(f"SELECT action, count(*) FROM ({_ACTIONS}) GROUP BY 1"))
        return found.get("added", 0), found.get("updated", 0), found.get("removed", 0)

    def changes(self, limit: int) -> list[tuple[str, str]]:
        """The keys of the first of those, each with its action."""
        return self.database.execute(f"{_ACTIONS} LIMIT ?", (limit,)).fetchall()

    def note_written(self, blocked: Iterable[str]) -> None:
        """The source now has all that was arriving, but for these keys."""
        self.database.executemany("DELETE FROM arriving WHERE key = ?", zip(blocked))
        self.database.execute(
            "UPDATE staged SET local_digest = iif(length(digest) = 32, digest, x'') "
            "WHERE key IN (SELECT key FROM arriving)"
        )

    def note_arrivals(self, digest_of: Callable[[str], bytes]) -> None:
        """After a merge that was not finished: what it did write is no local edit."""
        for row in self.arriving.rows():
            if (digest := row.digest if row.is_there else REMOVED) == digest_of(row.key):
                old = self.entries.get(row.key) or Row(row.key, REMOVED)
                self.entries.put([old._replace(local_digest=digest, local_fingerprints=None)])
        self.arriving.clear()
        self.state.signature = None
        self.discard()


def keep_copies(folder: Path, files: dict[str, Path]) -> None:
    """Have copies of these files and no others, so that a merge finds them after a prune."""
    folder.mkdir(exist_ok=True)
    wanted = {file.rpartition("/")[2]: path for file, path in files.items()}
    present = set(os.listdir(folder))
    for name in wanted.keys() - present:
        shutil.copyfile(wanted[name], arriving := folder / "arriving")
        arriving.replace(folder / name)
    for name in present - wanted.keys():
        (folder / name).unlink(missing_ok=True)


def _state_in(database: sqlite3.Connection, name: str) -> State | None:
    row = database.execute("SELECT value FROM states WHERE name = ?", (name,)).fetchone()
    return msgspec.json.decode(row[0], type=State) if row else None


def remembered(repository: Repository, token: str = "*") -> Iterator[State]:
    """The sources that this machine has used with the repository, the last used first."""
    return (state for _, state in state_files(repository, token))


def state_files(repository: Repository, token: str = "*") -> Iterator[tuple[Path, State]]:
    files = repository.state_folder.glob(f"{token}_*.sqlite")
    for path in sorted(files, key=lambda path: -path.stat().st_mtime_ns):
        try:
            with closing(sqlite3.connect(path)) as database:
                has_states = database.execute("SELECT 1 FROM sqlite_master WHERE name = 'states'")
                state = _state_in(database, "current") if has_states.fetchone() else None
        except sqlite3.OperationalError:
            raise
        except (sqlite3.DatabaseError, msgspec.DecodeError):
            message = "a source's state is damaged; delete this file, and give its filters again"
            if token != "*":
                raise RefusedError(f"{path}: {message}") from None
            repository.report.warn(str(path), "state-damaged", message)
        else:
            yield from [(path, state)] if state else ()


def move_state(file: Path, token: str | None) -> None:
    """To the token of another place or, with None, nowhere."""
    kept = file.with_suffix(".kept")
    if token is None:
        shutil.rmtree(kept, ignore_errors=True)
        file.unlink()
        return
    for path in filter(Path.exists, (kept, file)):
        path.replace(path.with_name(f"{token}_{path.name.partition('_')[2]}"))
