"""The home of Claude Code, Codex or Gemini CLI as one private record for each memory file."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hotmem_pack.folders import File, read_from
from hotmem_pack.lifecycle import annotate
from hotmem_pack.record import PackInfo, Record
from hotmem_pack.source import Source

from ..markdown.reading.folder import read_folder
from ..markdown.syntax.fields import as_text, updated_at
from ..markdown.syntax.frontmatter import CARRY_KEY
from .coding_layout import (
    AGENTS,
    CODEX_OVERRIDE,
    GEMINI,
    Agent,
    has_text,
    kept_elsewhere,
    memory_folder_of,
    place_in_home,
    role_of,
)
from .coding_projects import gemini_projects, marked_root
from .detection import is_project_name
from .homes import memory_files


def read(source: Source) -> Iterator[Record]:
    agent, folder = AGENTS[source.format], Path(os.path.abspath(source.path))
    place = place_in_home(agent, folder)
    if place.count("/") == 3 and (agent is GEMINI or is_project_name(folder.parent.name)):
        # Every project's folder is named "memory", so as a namespace that would mix them up.
        source.namespace = source.options.get("namespace") or folder.parent.name
    origin = f"{agent.format}:{source.namespace}"
    source.saw_all_of(origin)
    # Each project is read alone, so that no link leads into another.
    groups: dict[str, list[File]] = {}
    for file in _files(source, agent, place):
        groups.setdefault(memory_folder_of(place + file.path), []).append(file)
    roots, done = _roots(folder, place) if agent is GEMINI else {}, 0
    for group, files in groups.items():
        native = {"folder": place, "project": roots.get(group)}
        native = {key: value for key, value in native.items() if value}
        has_override = any(f.path == CODEX_OVERRIDE and has_text(Path(f.location)) for f in files)
        for record, page in read_folder(
            source,
            files,
            format=agent.format,
            origin=origin,
            role_of=lambda path: role_of(agent, place + path) or "memory",
        ):
            source.progress(done := done + 1)
            is_carried = (
                page and CARRY_KEY in page.fields and record.source_checksum != page.checksum
            )
            is_overridden = has_override and record.source_uri == agent.instructions
            own = {**native, "overridden": True} if is_overridden else native
            yield annotate(record, audience="private") if is_carried else finish(record, own)


def finish(record: Record, native: dict[str, Any]) -> Record:
    """Add what a plain page lacks. `native` has the `folder` that was read, and its `project`."""
    fields, own = record.metadata.get("frontmatter"), record.pack
    info: PackInfo = {"audience": "private"}
    if type(fields) is dict:
        if "title" not in fields and (name := as_text(fields.get("name"))):
            info["title"] = name
        # Claude Code moves these two keys when it saves a file.
        if type(nested := fields.get("metadata")) is dict:
            record.updated_at = updated_at(nested) or record.updated_at
            if "type" not in fields:
                info["kind"] = as_text(nested.get("type"))
    # A note to Codex asks for a change, which a later note may have taken back.
    if own.get("role") == "log" or native.get("overridden"):
        info["status"] = "superseded"
    if native:
        info["native"] = own.get("native", {}) | native
    return annotate(record, **info)


def _files(source: Source, agent: Agent, place: str) -> list[File]:
    for path, location in kept_elsewhere(agent, source.path, place).items():
        read_from(source, path, location)
    is_folder = re.compile(agent.folders).fullmatch
    return memory_files(
        source,
        lambda path: role_of(agent, place + path),
        lambda path: is_folder(f"{place}{path.rstrip('/')}/"),
    )


def _roots(folder: Path, place: str) -> dict[str, str]:
    """Where each of Gemini CLI's projects lies, by its memory folder."""
    if place.count("/") >= 2:
        project = folder.parent if place.endswith("/memory/") else folder
        return {f"tmp/{project.name}/memory/": marked_root(project)}
    projects = gemini_projects(folder.parent if place else folder)
    return {f"tmp/{slug}/memory/": root for slug, root in projects.items()}
