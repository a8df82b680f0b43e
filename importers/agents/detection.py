"""Telling agents' homes from other folders.

A home is detected even when it has no memory yet. Otherwise it would be read as a plain folder,
and its credentials and transcripts would be packed as assets.
"""

import os
import re
from pathlib import Path

from hotmem_pack.registry import Match
from hotmem_pack.source import Source

from ..markdown.reading.sampling import ends_of

HERMES_FILES = ("MEMORY.md", "USER.md")
_HERMES_STATE = {"config.yaml", "auth.json", "state.db", "SOUL.md"}
_OPENCLAW_PERSONA = {"AGENTS.md", "SOUL.md", "IDENTITY.md", "USER.md"}
_CLAUDE_STATE = {".credentials.json", "history.jsonl", "shell-snapshots", "statsig"}
_is_daily_note = re.compile(r"\d{4}-\d\d-\d\d(-.*)?\.md").fullmatch
_is_transcript = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\.jsonl").fullmatch
# Claude Code names a project by its absolute path, with a dash for each slash.
is_project_name = re.compile(r"(-|[A-Za-z]--)[A-Za-z0-9-]+").fullmatch
_has_claude_type = re.compile(
    rb"(?:\xef\xbb\xbf)?---\r?\n(?:.*\n)*? *type: *[\"']?(?:user|feedback|project|reference)\b"
).match


def names_in(folder: Path) -> set[str]:
    try:
        return set(os.listdir(folder))
    except OSError:
        return set()


def folder_name(folder: Path) -> str:
    return os.path.basename(os.path.abspath(folder))


def detect_hermes(source: Source) -> Match:
    names = names_in(source.path)
    is_home = (
        not names_in(source.path / "memories").isdisjoint(HERMES_FILES)
        or len(names & _HERMES_STATE) + ("memories" in names) >= 3
        or (bool(names) and folder_name(source.path) == ".hermes")
    )
    return Match.CERTAIN if is_home or is_hermes_memories(source.path) else Match.NO


def is_hermes_memories(folder: Path) -> bool:
    """Whether this is the `memories` folder of a home, rather than the home."""
    pages = {name for name in names_in(folder) if name.endswith(".md")}
    return folder_name(folder) == "memories" and bool(pages) and pages.issubset(HERMES_FILES)


def is_openclaw_state(folder: Path) -> bool:
    """Whether this is the folder that holds OpenClaw's configuration and its workspaces."""
    return folder_name(folder) == ".openclaw" or "openclaw.json" in names_in(folder)


def detect_openclaw(source: Source) -> Match:
    if is_openclaw_state(source.path):
        return Match.CERTAIN
    names, notes = names_in(source.path), names_in(source.path / "memory")
    markers = names & {*_OPENCLAW_PERSONA, "MEMORY.md"}
    is_workspace = (
        source.has("memory/imports/hotmem")
        or (len(markers) >= 2 and not markers.isdisjoint(("SOUL.md", "IDENTITY.md")))
        or {"MEMORY.md", "USER.md"} <= markers
        or (any(map(_is_daily_note, notes)) and ("MEMORY.md" in markers or names == {"memory"}))
    )
    return Match.CERTAIN if is_workspace and not detect_hermes(source) else Match.NO


def claude_depth(folder: Path) -> int | None:
    """How many levels this is above a `projects/<project>/memory`. None if it is not Claude's."""
    names = names_in(folder)
    signs = ("projects" in names, folder_name(folder) == ".claude", bool(names & _CLAUDE_STATE))
    if sum(signs) >= 2 or _has_projects(folder / "projects"):
        return 3
    if folder_name(folder) == "projects" and _has_projects(folder):
        return 2
    if any(map(_is_transcript, names)) or (
        "memory" in names and is_project_name(folder_name(folder))
    ):
        return 1
    return 0 if "MEMORY.md" in names and _is_claude_memory(folder, names) else None


def _has_projects(folder: Path) -> bool:
    return any(map(is_project_name, names_in(folder)))


def _is_claude_memory(folder: Path, names: set[str]) -> bool:
    if not names.isdisjoint({*_OPENCLAW_PERSONA, "index.md", "_bundle.kdl"}):
        return False
    if folder_name(folder) == "memory":
        return True
    if not all(name.endswith(".md") or name.startswith(".") for name in names):
        return False
    paths = (folder / name for name in sorted(names)[:20] if not name.startswith("."))
    pages = (path for path in paths if path.is_file() and not path.is_symlink())
    return any(_has_claude_type(ends_of(str(page), 2048)[0]) for page in pages)


def detect_claude(source: Source) -> Match:
    if claude_depth(source.path) is None or detect_hermes(source) or detect_openclaw(source):
        return Match.NO
    return Match.CERTAIN
