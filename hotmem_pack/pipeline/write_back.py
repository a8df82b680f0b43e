"""Exporting into a folder that exists: which of its files the export may replace or remove.

The folder is read in the export's format, for the input's audience. Only the files that this
reading takes may be replaced or removed.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from ..coverage import Coverage, hashed_name
from ..errors import PackError, UsageError
from ..folders import File, walk
from ..lifecycle import widest
from ..record import Audience, Record, to_json
from ..registry import Match
from ..report import Report
from ..source import ReadOptions
from ..system.folder_update import FolderUpdate, identity_of
from ..system.staging import is_empty
from .exporting import ExportJob, selection_of
from .intake import Intake
from .opened import OpenedSource
from .overwriting import OverwriteCheck, mark_as_exported
from .written import WRITTEN_LIST, written_ids

# Half written, a folder with a manifest cannot be read for its labels. So while it is written,
# this file says which files a rerun may replace.
UNFINISHED = ".hotmem-pack-unfinished"


def write_back(export: ExportJob) -> None:
    """Bring `export.destination` into step with the files that the writer has staged."""
    coverage, update = export.intake.coverage, FolderUpdate(export.destination, export.path)
    existing = _ExistingFiles(export, coverage, update.root)
    for file in existing.files.values():
        if file.path not in existing.protected:
            update.allow(file.path, file.location)
    update.allow(WRITTEN_LIST)
    if coverage.partial or any(one.partial or one.trimmed for one in coverage.origins.values()):
        message = "the input is one file, has invalid records or was read with --exclude"
        if existing.files:
            export.warn("not-removed", f"{message}, so no file is removed")
    else:
        update.removals = existing.removable(coverage, update.root)
    update.plan()
    check = OverwriteCheck(export, coverage)
    for change in update.changes:
        old = existing.files.get(change.path)
        owner = existing.owners.get(change.path)
        if old and (reason := check.reason_to_keep(old, owner, change.action)):
            update.blocked[change.path] = reason
    stays = update.blocked or existing.protected or existing.uncovered
    if export.target.is_sealed and update.changes and stays:
        raise UsageError(
            f"{export.name} has files that this export must leave as they are, such as "
            f"{min(update.blocked, default='one that the input does not cover')}, and its "
            "manifest would no longer fit them; name another folder"
        )
    if not export.dry_run:
        for change in update.changes:
            if change.action != "removed":
                mark_as_exported(export.path / change.path)
        if export.target.is_sealed and update.changes:
            (update.root / UNFINISHED).unlink(missing_ok=True)
            (update.root / UNFINISHED).write_bytes(to_json(update.identities()))
        update.apply(private=export.is_private)
        (update.root / UNFINISHED).unlink(missing_ok=True)
    update.add_to(export.report)
    for change in export.report.files:
        export.report.changes[change.action] = export.report.changes.get(change.action, 0) + 1


class _ExistingFiles:
    """The files that reading the folder takes, and those of them that are beyond the input."""

    def __init__(self, export: ExportJob, coverage: Coverage, root: Path) -> None:
        self.export = export
        self.files_of: dict[str, list[str]] = {}  # By id, the files that a record comes from.
        self.files: dict[str, File] = {}
        self.protected: set[str] = set()
        self.owners: dict[str, str] = {}  # By path, the id of the record that the file is for.
        self.uncovered: set[str] = set()
        self.is_whole = True
        self._selection = selection_of(coverage)
        self._beyond: set[str] = set()  # The ids of the records that the input does not cover.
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
        self.owners = {path: name for name, paths in self.files_of.items() for path in paths}
        self._beyond |= {n for n in self.files_of if n not in intake.ids or coverage.is_unread(n)}
        self.protected = {path for name in self._beyond for path in self.files_of[name]}
        # Nothing that an agent wrote is replaced, nor is what could not be read.
        is_ours = not intake.is_for_others and export.target.match(source) is Match.CERTAIN
        is_in_doubt = has_failed and not is_ours
        homes = ("",) if source.is_in_home or is_in_doubt else source.homes
        self.protected |= {path for path in self.files if path.startswith(homes)}
        if ours := _unfinished(root):
            self.protected -= {p for p, f in self.files.items() if identity_of(f.location) in ours}
        self.is_whole = not intake.report.invalid

    def _noted(self, source: OpenedSource) -> Iterator[Record]:
        export, selection = self.export, self._selection
        for record in export.target.read(source):
            if selection and not export.has(record.id):
                is_deleted = export.intake.is_deleted(record.id, selection)
                self._beyond.update(() if is_deleted and selection.matches(record) else [record.id])
            self.files_of[record.id] = files = [source.file]
            attachment = source.attachments.get(record.attachment or "")
            if attachment and attachment.where != source.file:  # It lies beside its page.
                files.append(attachment.where)
            yield record

    def _taken(self, source: OpenedSource) -> list[File]:
        if (pattern := self.export.target.files) is None:
            own = {path for paths in self.files_of.values() for path in paths}
            return [file for file in source.walked or _named(source, own) if file.path in own]
        if source.walked is None:
            walk(source, admit=lambda path: bool(re.fullmatch(pattern, path)))
        return source.walked or []

    def removable(self, coverage: Coverage, root: Path) -> list[str]:
        """Pages last, so that a rerun still finds the pages that refer to the files."""
        if not (coverage.origins or self.export.target.has_checksums):
            # Plain JSONL may be any part of a whole. It removes only what an export wrote.
            written = written_ids(root)
            others = (p for p, name in self.owners.items() if hashed_name(name) not in written)
            self.uncovered = {p for p in others if not (self.export.path / p).exists()}
        # A file with no record, such as an index or a sidecar, may belong to one that stays.
        may_remove_unowned = self.is_whole and not (self.protected or self.uncovered)
        paths = [
            path
            for path in sorted(self.files, key=lambda path: path.endswith(".md"))
            if path not in self.protected and path not in self.uncovered
            if may_remove_unowned or path in self.owners
            if self.owners.get(path) not in self.export.ids_without_bytes
        ]
        return paths + [WRITTEN_LIST] * (root / WRITTEN_LIST).exists()


def _unfinished(root: Path) -> set[tuple[int, int, int]]:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((root / UNFINISHED).read_bytes(), type=set[tuple[int, int, int]])
    return set()


def _named(source: OpenedSource, paths: set[str]) -> list[File]:
    return walk(source, admit=lambda path: path.endswith("/") or path in paths)


def _audience_of(intake: Intake, coverage: Coverage) -> Audience:
    """The narrowest audience for which the input is known to lack nothing."""
    is_for_owner = intake.has_private or intake.options.get("audience") == "private"
    floor: Audience = "private" if coverage.origins or is_for_owner else "team"
    read = (origin.audience for origin in coverage.origins.values())
    return widest(floor, coverage.audience, *read)
