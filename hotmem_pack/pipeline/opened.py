"""A source as the core holds it: all that its reader has reported, and where it came from."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from ..coverage import Coverage, Delta, Origin
from ..errors import InvalidRecord
from ..folders import File, FolderSource, Notes, Recall
from ..registry import Format
from ..report import MAX_NOTICES, Finding, Report, Signature
from ..source import Attachment, ReadOptions, Source, Value
from ..system.archives import Unpacker
from ..system.machine import place_token, timestamp
from ..system.schemas import schema_faults
from ..system.staging import workspace
from .memo import Memo
from .selection import Selection
from .walking import Walk
from .written import cover_written


@dataclass(eq=False, repr=False)
class OpenedSource(FolderSource):
    name: str
    path: Path
    options: ReadOptions
    report: Report
    cleanup: ExitStack
    url: str | None = None
    force: bool = False
    format: str = ""
    named_path: Path | None = None  # What the user named. None for a URL or a stream.
    items: Iterator[object] | None = None  # Records that a Python program gave.
    destination: Path | None = None  # Never read, should it lie inside the source.
    signers: bytes | None = None  # An allowed-signers file that a package must satisfy.
    as_of: str = field(default_factory=timestamp)  # Taken before anything is read.
    is_in_home: bool = False  # Whether it lies in an agent's home.
    is_undated: bool = False  # Whether it is a stream with no file, whose age nothing shows.
    unpacker: Unpacker | None = None
    snapshot: str = ""  # What follows a repository's name: `@ID` or `@DATE`, and `#SOURCE`.

    def __post_init__(self) -> None:
        self.entry: Format  # Set once it is detected.
        self.done = self.total = 0
        self.findings: list[Finding] = []
        self.attachments: dict[str, Attachment] = {}
        self.coverage = Coverage()
        self.downloads: set[str] = set()  # The origins of which it is a whole download.
        self.delta: Delta | None = None
        # A reader may pass over what does not fit this, and then says so.
        self.selection = Selection()
        self.skips_unselected = False
        self.walked: list[File] | None = None
        # The namespace and path of each file whose record was withheld for its audience.
        self.withheld_files: set[tuple[str, str]] = set()
        self.is_altered = False  # Whether any of a copy's records was left out or changed.
        # For a mount: the origins whose folders are gone, and the hashed ids that it has removed.
        self.lost_origins: set[str] = set()
        self.removed_ids: Callable[[], set[str]] = set
        # For a package. `lines` has its records as canonical lines, if none has a vector.
        self.lines: Iterator[list[bytes]] | None = None
        self.claimed_digest: str | None = None
        self.signature: Signature | None = None
        self.is_screened = False
        # For a refresh. Given a record's id, fingerprint, origin and whether it is private,
        # `pass_over` counts it as read if the caller holds it, and says whether it did.
        self.memo: Memo | None = None
        self.pass_over: Callable[[str, bytes, str, bool], bool] | None = None

    @property
    def is_copy(self) -> bool:
        """Whether `path` is a scratch copy: of a stream, or an unpacked archive."""
        return self.path != self.named_path

    def rename(self, namespace: str) -> None:
        """Read a folder as if it had this name."""
        self.options, self.namespace = {**self.options, "namespace": namespace}, namespace

    def narrow_to_only_file(self) -> bool:
        """Let an archive of one file, such as a table, stand for that file."""
        files = list(self.path.iterdir()) if self.is_copy and self.path.is_dir() else []
        if len(files) != 1 or files[0].is_symlink() or not files[0].is_file():
            return False
        self.path = files[0]
        for cached in ("head", "plain_head", "tables", "namespace"):
            vars(self).pop(cached, None)
        return True

    def keep_open(self, resource: AbstractContextManager[Value]) -> Value:
        return self.cleanup.enter_context(resource)

    def unpack(self, path: Path) -> Path:
        self.unpacker = self.unpacker or Unpacker(self.keep_open(workspace()))
        root = self.unpacker.unpack(path, f"{self.name}:{path.name}", "zip")
        self.report_unpacking(self.unpacker)
        return root

    def report_unpacking(self, unpacker: Unpacker) -> None:
        self.report.left_out += unpacker.left_out
        for problem in unpacker.problems:
            self.reject(problem.code, problem.message, problem.where)
        for warning in unpacker.warnings:
            self.warn(warning.code, warning.message, warning.where)
        unpacker.left_out, unpacker.problems, unpacker.warnings = 0, [], []

    def preview(self, path: Path | None = None) -> Source:
        return replace(self, path=path or self.path, report=Report())

    def progress(self, done: int, total: int = 0) -> None:
        self.done, self.total = done, total or self.total

    def attach(self, attachment: Attachment) -> None:
        self.attachments[attachment.checksum] = attachment

    def reject(
        self,
        code: str,
        reason: str | InvalidRecord,
        where: str | None = None,
        *,
        id: str | None = None,
    ) -> None:
        if code == "invalid-record" and self.is_for_others:
            reason = "it may be private, so the reason is shown only without --audience"
            where = self.name if id and where and id in where else where
        elif isinstance(reason, InvalidRecord) and len(self.report.problems) < MAX_NOTICES:
            reason = _with_every_fault(reason)
        self.invalid += 1
        self.report.reject(where or self.where, code, str(reason))
        if id:
            self.coverage.unread.add(id)
        else:
            self.coverage.partial = True
            for origin in self.coverage.origins.values():
                origin.partial = True

    def warn(self, code: str, message: str, where: str | None = None) -> None:
        self.warned += 1
        self.report.warn(where or self.where, code, message)

    def lint(self, code: str, message: str, where: str | None = None, error: bool = False) -> None:
        if self.is_checked:
            severity: Literal["error", "warning"] = "error" if error else "warning"
            self.findings.append(Finding(where or self.where, code, message, severity))

    def leave_out(self, *, withheld: bool = False) -> None:
        self.left_out += 1
        self.report.withheld += withheld
        self.report.left_out += not withheld

    def saw_all_of(
        self,
        origin: str,
        *,
        lacks: str = "",
        group: str = "",
        partial: bool = False,
        saved_at: float = 0,
    ) -> None:
        if saved_at and self.is_undated:
            return  # It may be older than what it would replace, so it only adds.
        # Each download lands under a new name, so its place says nothing of whose it is.
        place = None if saved_at else self.name if self.url else self.named_path
        self.coverage.origins[origin] = Origin(
            as_of=timestamp(saved_at) if saved_at else self.as_of,
            read_from=place_token(place) if place else None,
            partial=partial or self.coverage.partial,
            lacks=lacks,
            group=group,
        )
        if saved_at and not partial:
            self.downloads.add(origin)
        is_archive = self.named_path and self.is_copy
        if not (saved_at or is_archive):  # Those were made some time ago.
            is_folder = not self.is_copy and self.path.is_dir()
            self.coverage.direct[origin] = os.path.realpath(self.path) if is_folder else ""

    def declare(self, contents: Coverage | Delta) -> None:
        if isinstance(contents, Delta):
            self.delta = contents
        else:
            contents.unread |= self.coverage.unread
            contents.partial |= self.coverage.partial
            self.coverage = contents

    def list_files(
        self, include: Sequence[str], admit: Callable[[str], bool] | None, parsed: tuple[str, ...]
    ) -> list[File]:
        walk = Walk(self, include, admit, parsed, self.destination, self.is_copy, self.memo)
        self.walked = walk.files()
        self.total = len(self.walked)
        return list(self.walked)

    def recall(
        self, files: Sequence[File], shape: type[Notes], setting: object
    ) -> Recall[Notes] | None:
        setting = [setting, self.homes, self.is_in_home]
        return self.memo.recall(files, shape, setting) if self.memo else None

    def cover_exported(self, origin: str, present: Iterable[str]) -> None:
        cover_written(self.path, self.coverage, origin, present)


def _with_every_fault(error: InvalidRecord) -> str:
    faults = schema_faults("record", error.fields, is_part=True) if error.fields else []
    return f"does not fit the record schema: {'; '.join(faults)}" if faults else str(error)
