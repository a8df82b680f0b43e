"""An OpenClaw workspace as one private record for each memory file."""

import os
import re
from collections.abc import Iterator

from hotmem_pack.lifecycle import annotate
from hotmem_pack.record import Record
from hotmem_pack.source import Source

from ..markdown.reading.folder import read_folder
from .detection import is_openclaw_state, names_in
from .homes import memory_files
from .openclaw_layout import FOLDERS, PERSONA_FILES, WORKSPACE, is_memory, read_ledger, role_of


def read(source: Source) -> Iterator[Record]:
    prefix = WORKSPACE if is_openclaw_state(source.path) else ""
    asked_for = set(PERSONA_FILES).intersection(source.options.get("include", ()))

    def is_wanted(path: str) -> bool:
        inner = path.removeprefix(prefix)
        return path.startswith(prefix) and (bool(is_memory(inner)) or inner in asked_for)

    folders = f"{prefix}?|{prefix}({FOLDERS})" if prefix else FOLDERS
    files = memory_files(source, is_wanted, re.compile(folders).fullmatch)
    workspace = source.inside(prefix)
    _report_unread(source, prefix, {file.path for file in files})
    exported = {
        prefix + path: checksum
        for entry in read_ledger(workspace).values()
        for path, checksum in entry.files.items()
    }
    origin = f"openclaw:{source.namespace}"
    source.saw_all_of(origin)
    for record, page in read_folder(
        source,
        files,
        format="openclaw",
        origin=origin,
        role_of=lambda path: role_of(path.removeprefix(prefix)),
    ):
        # An exported page keeps its audience until it is edited: an edit may be private.
        if page and exported.get(page.path) == page.checksum:
            yield record
        else:
            yield label_private(record, source.file.removeprefix(prefix))


def label_private(record: Record, path: str) -> Record:
    annotate(record, audience="private")
    return annotate(record, kind="user") if path == "USER.md" else record


def _report_unread(source: Source, prefix: str, paths: set[str]) -> None:
    for name in sorted(names_in(source.path / prefix)):
        if name.endswith(".md") and prefix + name not in paths:
            source.leave_out()
    for name in sorted(names_in(source.path)) if prefix else ():
        if name.startswith("workspace-") and os.path.isdir(source.path / name):
            message = "another agent's workspace is not read with this one; name it as a source too"
            source.warn("not-read", message, name)
