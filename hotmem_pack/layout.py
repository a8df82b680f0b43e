"""What `backup`, `restore` and `sync` need to know of a format whose files they write in place."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from .record import Record
from .system.machine import private_folder as private_folder
from .system.staging import stage as stage
from .system.writable import Writable as Writable, is_plain_path as is_plain_path


class Project(Struct, omit_defaults=True):
    """A project that an agent has memory of. None of this is ever used as a path on its own."""

    folder: str  # The name of its folder in `projects/` or `tmp/`, on the machine that says so.
    remote: str = ""  # Its git remote, without scheme, user or password.
    root_commit: str = ""
    subfolder: str = ""  # Gemini CLI has a memory for each folder in which it is started.


class Layout(Protocol):
    """One folder, which need not exist yet. It is made as `Layout(format, root, include)`.

    A *path* is a file's as the reader names it. A *key* names the same file on every machine.
    """

    root: Path

    def takes(self, path: str) -> bool:
        """Whether a file of this name is the format's to write. The path stays inside `root`."""

    def content_of(self, record: Record) -> bytes | None:
        """The file that a record was read from, if the record alone gives it."""

    def as_private(self, path: str, content: bytes) -> bytes | None:
        """The file with a private label, if it can have one. As it is, if private already."""

    def is_list(self, path: str) -> bool:
        """Whether the file gathers lines, so that two with no common past may be joined."""
        return False

    def separator(self, path: str) -> str:
        """What stands between the entries of a file of several records, for merging it."""
        return ""

    def without(self, content: bytes, records: Sequence[Record]) -> bytes | None:
        """A file of several records without some of them. None if nothing is left."""
        return None

    def locate(self, path: str) -> tuple[Path, str]:
        """A real folder and the file's path in it. The user may keep some files outside `root`."""
        return self.root, path

    def writing(self, paths: Sequence[str]) -> AbstractContextManager[object]:
        """Held while these files are replaced, for the program's locks and its own bookkeeping."""
        return nullcontext()

    def shared_name(self, namespace: str) -> str:
        """The name by which this folder matches those of other machines.

        For one project's memory folder, an earlier `match_projects` gives it the hints.
        """
        return namespace

    def match_projects(
        self, own: Mapping[str, Project], others: Mapping[str, Project], hints: Sequence[Path]
    ) -> dict[str, Project]:
        """The projects here, by the start of their files' keys. It comes before any use of keys.

        `own` is what this gave the last time, and `others` what other machines have. `hints` are
        folders that may be checkouts.
        """
        return {}

    def key_of(self, path: str) -> str:
        return path

    def path_of(self, key: str, *, anywhere: bool = False) -> str | None:
        """None if it has no place here, as when its project is not here.

        With `anywhere`, such a project gets the folder that `others` gave it, if that is free. A
        new folder learns from the first key whether it is a home or one project's memory.
        """
        return key
