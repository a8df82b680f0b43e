"""Exporting into a folder that exists: which of its files the export may replace or remove.

The folder is read in the export's format, for the input's audience. What that takes, and nothing
else, makes way for the export.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from hashlib import file_digest
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from .coverage import Coverage, place_token, stamp
from .errors import PackError, UsageError
from .folder_update import CHANGED, FolderUpdate, identity_of
from .folders import WRITTEN_LIST, walk
from .intake import Intake
from .lifecycle import AUDIENCES
from .record import Audience, Record, to_json
from .report import Report
from .source import File, ReadOptions, Source
from .staging import is_empty

if TYPE_CHECKING:
    from .exporting import Export

# Half written, a folder with a manifest cannot be read for its labels. So while it is written,
# this file says which files a rerun may replace.
UNFINISHED = ".hotmem-pack-unfinished"


def write_back(export: "Export") -> None:
    """Bring `export.destination` into step with the files that the writer has staged."""
    coverage, update = export.intake.coverage, FolderUpdate(export.destination)
    present = _Present(export, coverage, update.root)
    for file in present.files.values():
        if file.path not in present.protected:
            update.allow(file.path, file.location)
    update.allow(WRITTEN_LIST)
    is_short = coverage.partial or any(o.partial or o.trimmed for o in coverage.origins.values())
    if not is_short:
        update.removals = (
            present.removable() + [WRITTEN_LIST] * (update.root / WRITTEN_LIST).exists()
        )
    elif present.files:
        message = (
            "no file is removed, since the input has invalid records or was read with --exclude"
        )
        export.warn("not-removed", message)
    update.plan(export.path)
    since, is_own = _read_at(export, coverage, update.root)
    for change in update.changes:
        old = present.files.get(change.path)
        if old and _is_newer(old, since, export, may_be_as_read=change.action == "updated"):
            advice = "; hydrate it first, or go back with --rewind" * is_own
            update.hold_back(change.path, CHANGED + advice)
    if export.target.is_sealed and update.changes and (update.blocked or present.protected):
        raise UsageError(
            f"{export.name} has files that this export must leave as they are, such as "
            f"{min(update.blocked, default='a private one')}, and its manifest would no longer "
            "fit them; name another folder"
        )
    if not export.dry_run:
        if export.target.is_sealed and update.changes:
            (update.root / UNFINISHED).unlink(missing_ok=True)
            (update.root / UNFINISHED).write_bytes(to_json(update.identities(export.path)))
        update.apply(export.path, private=export.is_private)
        (update.root / UNFINISHED).unlink(missing_ok=True)
    update.tell(export.report)
    for change in export.report.files:
        export.report.changes[change.action] = export.report.changes.get(change.action, 0) + 1


class _Present:
    """The files that reading the folder takes, and those of them that are beyond the input."""

    def __init__(self, export: "Export", coverage: Coverage, root: Path) -> None:
        self.export = export
        self.files_of: dict[str, list[str]] = {}  # By id, the files that a record comes from.
        self.files: dict[str, File] = {}
        self.protected: set[str] = set()
        self.is_whole = True
        if not is_empty(root):
            self._read(coverage, root)

    def _read(self, coverage: Coverage, root: Path) -> None:
        export, given = self.export, self.export.intake.options
        options: ReadOptions = {
            "format": export.target.name,
            "namespace": min(export.namespaces) if len(export.namespaces) == 1 else None,
            "audience": _audience_of(export.intake, coverage),
            "include": given.get("include", ()),
            "exclude": given.get("exclude", ()),
            "allow_secrets": given.get("allow_secrets", ()),
        }
        with Intake(root, options, Report(), force=True) as intake:
            source, has_failed = intake.sources[0], False
            try:
                for _ in intake.batches(self._noted(source)):
                    pass
            except PackError:
                has_failed = True
            self.files = {file.path: file for file in self._taken(source)}
        beyond = (
            name for name in self.files_of if name not in intake.ids or coverage.is_unread(name)
        )
        self.protected = {path for name in beyond for path in self.files_of[name]}
        # Nothing that an agent wrote is replaced, nor is what may be private but was not read.
        is_in_doubt = has_failed and source.walked and intake.screens
        homes = ("",) if source.is_in_home or is_in_doubt else source.homes
        self.protected |= {path for path in self.files if path.startswith(homes)}
        if ours := _unfinished(root):
            self.protected -= {p for p, f in self.files.items() if identity_of(f.location) in ours}
        self.is_whole = not intake.report.invalid

    def _noted(self, source: Source) -> Iterator[Record]:
        for record in self.export.target.read(source):
            self.files_of[record.id] = files = [source.file]
            attachment = source.attachments.get(record.attachment or "")
            if attachment and attachment.where != source.file:  # It lies beside its page.
                files.append(attachment.where)
            yield record

    def _taken(self, source: Source) -> list[File]:
        if (pattern := self.export.target.files) is None:
            own = {path for paths in self.files_of.values() for path in paths}
            return [file for file in source.walked or _named(source, own) if file.path in own]
        if source.walked is None:
            walk(source, admit=lambda path: bool(re.fullmatch(pattern, path)))
        return source.walked or []

    def removable(self) -> list[str]:
        """Pages last, so that a rerun still finds the pages that refer to the files."""
        owned = {path: name for name, paths in self.files_of.items() for path in paths}
        # A file with no record, such as an index or a sidecar, may belong to one that stays.
        has_strays = self.is_whole and not self.protected
        return [
            path
            for path in sorted(self.files, key=lambda path: path.endswith(".md"))
            if path not in self.protected and (has_strays or path in owned)
            if owned.get(path) not in self.export.ids_without_bytes
        ]


def _unfinished(root: Path) -> set[tuple[int, int, int]]:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((root / UNFINISHED).read_bytes(), type=set[tuple[int, int, int]])
    return set()


def _named(source: Source, paths: set[str]) -> list[File]:
    return walk(source, admit=lambda path: path.endswith("/") or path in paths)


def _audience_of(intake: Intake, coverage: Coverage) -> Audience:
    """The narrowest audience for which the input is known to lack nothing."""
    is_for_owner = intake.has_private or intake.options.get("audience") == "private"
    floor: Audience = "private" if coverage.origins or is_for_owner else "team"
    read = (origin.audience for origin in coverage.origins.values())
    return max([floor, coverage.audience, *read], key=AUDIENCES.index)


def _read_at(export: "Export", coverage: Coverage, root: Path) -> tuple[str, bool]:
    """When the input last saw the folder, and whether it was made from it."""
    token = place_token(root)
    times = [o.as_of for o in coverage.origins.values() if o.read_from == token and o.as_of]
    return (min(times), True) if times and not export.rewind else (export.began, False)


def _is_newer(file: File, since: str, export: "Export", *, may_be_as_read: bool) -> bool:
    status = os.lstat(file.location)
    times = (stamp(seconds) for seconds in (status.st_mtime, status.st_ctime))
    if not any(since < time <= stamp() for time in times):
        return False
    if not may_be_as_read:
        return True
    with open(file.location, "rb") as stream:
        return file_digest(stream, "sha256").hexdigest() not in export.checksums
