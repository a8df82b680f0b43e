"""Records added to an OpenClaw workspace. No file of the workspace's own is ever replaced."""

import os
import posixpath
import re
from functools import partial
from hashlib import sha256
from pathlib import Path

from hotmem_pack.destination import Action, Export, FolderUpdate, Pair, Spool, Version
from hotmem_pack.errors import UsageError
from hotmem_pack.record import Record, line_and_fingerprint, to_json

from ..markdown.writing.carrying import carried_page
from ..markdown.writing.folder import ASSET_FIELDS, Style, own_page, put, write_carried
from ..markdown.writing.names import stays_inside
from ..markdown.writing.placing import Contents, Place, Placer, is_file
from .detection import is_openclaw_state
from .homes import adding_to_home, checked_path, home_of, own_checksum
from .openclaw_layout import (
    IMPORTS,
    LEDGER,
    ORIGINS,
    PERSONA_FILES,
    WORKSPACE,
    LedgerEntry,
    is_memory,
    read_ledger,
    read_origins,
)
from .openclaw_reader import label_private

# OpenClaw halves the score of a file with such a name every 30 days.
_is_dated = re.compile(r"\d{4}-\d\d-\d\d").match


def write(export: Export) -> None:
    home = home_of(export)
    workspace = home / WORKSPACE if is_openclaw_state(home) else home
    if workspace != home and workspace.is_symlink():
        raise UsageError(f"{workspace} is a link; name the folder that it leads to")
    others = export.keep_open(Spool())
    incoming: dict[str, Version] = {}
    with adding_to_home(export, workspace) as update:
        export.path = update.staged  # The Markdown helpers write to `export.path`.
        for record in export.records():
            if not _write_own(export, record, workspace):
                line, fingerprint = line_and_fingerprint(record)
                others.extend([line])
                incoming[record.id] = Version.of(record, fingerprint[:16].hex().encode())
        _ImportedPages(export, workspace, update).write(others, incoming)


def _write_own(export: Export, record: Record, workspace: Path) -> bool:
    """Write a file that came from a workspace to its old path. False if that is not possible."""
    path = record.source_uri.removeprefix(WORKSPACE)
    is_own = record.pack.get("format") == "openclaw" and is_file(record) and stays_inside(path)
    if not (is_own and (is_memory(path) or path in PERSONA_FILES)):
        return False
    attachment, data = export.attachment(record), b""
    if record.memory_type != "file":
        own = own_page(record, partial(label_private, path=path))
        attachment, data = None, carried_page(record, path) if own is None else own
    elif not attachment:
        return False
    checksum = attachment.checksum if attachment else sha256(data).hexdigest()
    present = next(
        (root for root in (export.path, workspace) if os.path.lexists(root / path)), None
    )
    if present is None:
        put(export, path, attachment or data)
    elif own_checksum(present / path) != checksum:
        export.warn("kept", f"the one that is there stays; this one goes to {IMPORTS}", path)
        return False
    if attachment:
        export.lose_all_but(record, (*ASSET_FIELDS, "pack.kind"))
    return True


class _ImportedPages(Placer):
    """The pages below `IMPORTS`. A record keeps its page from one export to the next."""

    def __init__(self, export: Export, workspace: Path, update: FolderUpdate) -> None:
        super().__init__(Contents(), (), ())
        self.export, self.workspace, self.update = export, workspace, update
        self.ledger = read_ledger(workspace)
        self.placed: dict[str, Place] = {}
        taken = {path for entry in self.ledger.values() for path in entry.files}
        for path in (LEDGER, ORIGINS, *taken):
            update.allow(path)
        for root in (workspace, export.path):
            files = (path for path in (root / IMPORTS).rglob("*") if not path.is_dir())
            taken.update(path.relative_to(root).as_posix() for path in files)
        for path in sorted(taken):
            self.names.claim(path.removeprefix(IMPORTS))

    def place(self, record: Record, has_attachment: bool) -> Place:
        earlier = list(self.ledger[record.id].files) if record.id in self.ledger else []
        if len(earlier) == 1 + has_attachment:
            place = Place(*earlier)
        else:
            page, attachment = super().place(record, has_attachment)
            folder, name = posixpath.split(page)
            if _is_dated(name):
                page = self.names.claim(f"{folder}/note-{name}")
            place = Place(IMPORTS + page, attachment and IMPORTS + attachment)
        self.placed[record.id] = place
        return place

    def write(self, records: Spool, incoming: dict[str, Version]) -> None:
        """A page is removed only if we wrote it, it is unedited, and it is hidden or withheld."""
        export, before = self.export, dict(self.ledger)
        stored_origins = read_origins(self.workspace)
        stored = {
            name: Version(entry.fingerprint.encode(), entry.origin, entry.audience)
            for name, entry in before.items()
        }
        hidden = [name for name in before if name not in incoming and export.has(name)]
        versions = incoming | {name: Version(b"hidden", before[name].origin, "") for name in hidden}
        pairs = [Pair(version, stored.get(name)) for name, version in versions.items()]
        rows = ((name, entry.origin, entry.audience, True) for name, entry in before.items())
        plan = export.reconcile(pairs, rows, stored_origins, keep=True)
        actions = dict(zip(versions, plan.actions, strict=True))
        write_carried(export, records, self, Style(wikilinks=False, indexes=lambda entries: ()))
        for name, version in incoming.items():
            files = {path: own_checksum(export.path / path) for path in self.placed[name] if path}
            new = LedgerEntry(version.origin, files, version.fingerprint.decode(), version.audience)
            self._accept_or_discard(name, new, actions[name])
        left_over = plan.kept
        for name in (*plan.removals, *(name for name in hidden if actions[name] != "stale")):
            if self._is_edited(before[name]):
                left_over.append(name)
            else:
                old = self.ledger.pop(name).files
                self.update.removals += [p for p in old if checked_path(self.workspace, p).exists()]
        for name in sorted(left_over):
            message = "an earlier export wrote this page, and this one does not; it stays"
            export.warn("left-over", message, next(iter(before[name].files)))
        if has_changed := self.ledger != before:
            put(export, LEDGER, to_json(self.ledger))
        # A workspace that gains nothing is not touched, even to note the time.
        has_other_origins = before and stored_origins.keys() != plan.origins.keys()
        if plan.origins and (has_changed or has_other_origins):
            put(export, ORIGINS, to_json(plan.origins))

    def _accept_or_discard(self, name: str, new: LedgerEntry, action: Action) -> None:
        """Enter a record's staged files in the ledger, or delete them if the old ones stay."""
        export, old = self.export, self.ledger.get(name)
        exists = old and all((self.workspace / path).exists() for path in old.files)
        is_edited = old and self._is_edited(old)
        if action == "stale":
            export.withhold("older")
        elif is_edited and not export.force:
            export.withhold("edited")
            message = "it was edited in the workspace, so it stays; --force overwrites the edit"
            export.warn("kept", message, next(iter(new.files)))
        elif new != old or is_edited or not exists:
            self.ledger[name] = new
            return
        for path in new.files:
            (export.path / path).unlink()

    def _is_edited(self, entry: LedgerEntry) -> bool:
        places = {self.workspace / path: checksum for path, checksum in entry.files.items()}
        return any(os.path.lexists(p) and own_checksum(p) != known for p, known in places.items())
