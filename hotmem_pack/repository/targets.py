"""What `sync` needs of the place that it writes into: a folder, or a mount."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

from ..pipeline.forgotten import Forgotten
from ..source import Attachment
from .entries import Entry

Attachments = Mapping[str, Attachment]
# Why an entry is not written. The second is worth a new attempt, and the third is a problem.
NOT_READ_HERE = "what is there is ignored, withheld or unreadable"
CHANGED = "it has changed since it was read"
UNSAFE = "no file may have such a path, so the snapshot was not made by hotmem-pack"
NOT_TAKEN = "it is ignored here, or is no file that the format reads; --include names more"


class Target(Protocol):
    def viewing(self) -> AbstractContextManager[object]:
        """For many questions in a row, with no `write` among them."""
        return nullcontext()

    def name_of(self, entry: Entry) -> str:
        """As the user knows it."""

    def digest_of(self, key: str) -> bytes:
        """Of what is there now, or `REMOVED`."""

    def has(self, key: str) -> bool:
        """Whether anything is there, or could be for all that is known."""

    def is_read(self, key: str) -> bool:
        """Whether a reading would take it, if nothing withheld or ignored it."""
        return True

    def obstacle(self, key: str, *, is_new: bool) -> str | None:
        """Why it cannot be written, if that is known without its content."""
        return NOT_READ_HERE if is_new and self.has(key) else None

    def present(self, key: str) -> tuple[Entry, Attachments]:
        """What is there now."""

    def merged(
        self, base: Entry | None, first: Entry, second: Entry, files: Attachments
    ) -> Entry | None:
        """Both sides' changes in one version, unless they conflict."""

    def copy_of(self, entry: Entry, winner: Entry, files: Attachments) -> Entry | None:
        """The conflict copy that keeps a version beside the one that has won its place."""

    def write(self, changes: Iterable[tuple[Entry, bytes]], files: Attachments) -> dict[str, str]:
        """Each entry comes with the digest that it replaces. Gives the reasons for any left out."""

    def make_private(self, key: str) -> bool: ...

    def erase(self, forgotten: Forgotten) -> None:
        """Erase what a reading does not show, such as history."""
        return None
