"""Telling agents' homes from other folders.

A home is detected even when it has no memory yet. Otherwise it would be read as a plain folder,
and its credentials and transcripts would be packed as assets.
"""

import os
import re
from pathlib import Path
from typing import Literal

from hotmem_pack.registry import Match
from hotmem_pack.source import Source

from ..markdown.reading.sampling import ends_of

Kind = Literal["home", "memory"]
IMPORTS = "imported-memory/"  # In the home of Claude Code or Gemini CLI.
ROOT_MARKER = ".project_root"  # Gemini CLI's file with the path of a project.
HERMES_FILES = ("MEMORY.md", "USER.md")
_HERMES_STATE = {"config.yaml", "auth.json", "state.db", "SOUL.md"}
_OPENCLAW_PERSONA = {"AGENTS.md", "SOUL.md", "IDENTITY.md", "USER.md"}
_CLAUDE_STATE = {".credentials.json", "history.jsonl", "shell-snapshots", "statsig"}
# The entries of a home in which the agent itself has Markdown.
_CLAUDE_PAGES = {"CLAUDE.md", "rules", "agents", "commands", "skills", "plans", "plugins"}
_CODEX_PAGES = {"AGENTS.md", "AGENTS.override.md", "memories", "memories_v2", "prompts", "skills"}
_CODEX_MEMORY = {"memory_summary.md", "raw_memories.md", "rollout_summaries", "extensions"}
_CODEX_STATE = {"auth.json", "config.toml", "history.jsonl", "sessions"}
_CODEX_FOLDERS = ("memories", "memories_v2")
_is_absolute = re.compile(rb"(\xef\xbb\xbf)?(/|[A-Za-z]:\\)").match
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


def marker_name(format: str, kind: Kind) -> str:
    """Of the empty folder that `restore` and `sync` leave where nothing else tells the format."""
    return f".hotmem-pack-{format}-{kind}"


def detect_hermes(source: Source) -> Match:
    names = names_in(source.path)
    is_home = (
        not names_in(source.path / "memories").isdisjoint(HERMES_FILES)
        or len(names & _HERMES_STATE) + ("memories" in names) >= 3
        or (bool(names) and folder_name(source.path) == ".hermes")
    )
    # Codex has a `memories/MEMORY.md` too.
    is_hermes = (is_home or is_hermes_memories(source.path)) and codex_depth(source.path) is None
    return Match.CERTAIN if is_hermes else Match.NO


def is_hermes_memories(folder: Path) -> bool:
    """Whether this is the `memories` folder of a home, rather than the home."""
    pages = {name for name in names_in(folder) if name.endswith(".md")}
    return folder_name(folder) == "memories" and bool(pages) and pages.issubset(HERMES_FILES)


def is_openclaw_state(folder: Path) -> bool:
    """Whether this is the folder that holds OpenClaw's configuration and its workspaces."""
    return folder_name(folder) == ".openclaw" or "openclaw.json" in names_in(folder)


def detect_openclaw(source: Source) -> Match:
    is_own = is_workspace(source.path) and not detect_hermes(source)
    return Match.CERTAIN if is_own or is_openclaw_state(source.path) else Match.NO


def is_workspace(folder: Path) -> bool:
    names, notes = names_in(folder), names_in(folder / "memory")
    markers = names & {*_OPENCLAW_PERSONA, "MEMORY.md"}
    return (
        marker_name("openclaw", "home") in names
        or ("imports" in notes and os.path.lexists(folder / "memory/imports/hotmem"))
        or (len(markers) >= 2 and not markers.isdisjoint(("SOUL.md", "IDENTITY.md")))
        or {"MEMORY.md", "USER.md"} <= markers
        or (any(map(_is_daily_note, notes)) and ("MEMORY.md" in markers or names == {"memory"}))
    )


def claude_depth(folder: Path) -> int | None:
    """How many levels this is above a `projects/<project>/memory`. None if it is not Claude's."""
    names = names_in(folder)
    if (
        folder_name(folder) == ".claude"
        or marker_name("claude-memory", "home") in names
        or ("projects" in names and names & _CLAUDE_STATE)
        or _has_projects(folder / "projects")
        or {"CLAUDE.md", IMPORTS[:-1]} <= names
        or (
            {"CLAUDE.md", "rules", "settings.json"} <= names
            and not _has_pages(folder, names - _CLAUDE_PAGES)
        )
        or _is_named_by("CLAUDE_CONFIG_DIR", folder)
    ):
        return 3
    if folder_name(folder) == "projects" and _has_projects(folder):
        return 2
    if any(map(_is_transcript, names)) or (
        "memory" in names and is_project_name(folder_name(folder))
    ):
        return 1
    is_memory = "MEMORY.md" in names and _is_claude_memory(folder, names)
    return 0 if is_memory or marker_name("claude-memory", "memory") in names else None


def _has_projects(folder: Path) -> bool:
    return any(map(is_project_name, names_in(folder)))


def _has_pages(folder: Path, names: set[str]) -> bool:
    visible = (name for name in names if not name.startswith("."))
    return any(name.endswith(".md") or any((folder / name).rglob("*.md")) for name in visible)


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
    others = (detect_hermes, detect_openclaw, detect_codex, detect_gemini)
    if claude_depth(source.path) is None or any(detect(source) for detect in others):
        return Match.NO
    return Match.CERTAIN


def _is_named_by(variable: str, folder: Path) -> bool:
    named = os.environ.get(variable, "")
    return bool(named) and os.path.realpath(named) == os.path.realpath(folder)


def codex_depth(folder: Path) -> int | None:
    """1 for a home, and 0 for its `memories`. None if it is not Codex's."""
    names = names_in(folder)
    if _is_codex_home(folder, names):
        return 1
    if marker_name("codex", "memory") in names:
        return 0
    if folder_name(folder) in _CODEX_FOLDERS and not names.isdisjoint(
        {*_CODEX_MEMORY, "MEMORY.md"}
    ):
        home = Path(os.path.abspath(folder)).parent
        return 0 if _is_codex_home(home, names_in(home)) else None
    is_moved = "memory_summary.md" in names and len(names & {*_CODEX_MEMORY, "MEMORY.md"}) > 1
    return 0 if is_moved else None


def _is_codex_home(folder: Path, names: set[str]) -> bool:
    memory = {
        name for inner in names.intersection(_CODEX_FOLDERS) for name in names_in(folder / inner)
    }
    markers = (memory & {*_CODEX_MEMORY, "MEMORY.md"}) | (names & _CODEX_STATE)
    return (
        folder_name(folder) == ".codex"
        or marker_name("codex", "home") in names
        or "memories_1.sqlite" in names
        or (
            not memory.isdisjoint(_CODEX_MEMORY - {"extensions"})
            and (len(markers) > 1 or not _has_pages(folder, names - _CODEX_PAGES))
        )
        or any(
            (folder / "memories/extensions" / name).is_dir() for name in ("ad_hoc", "hotmem-pack")
        )
        or ("config.toml" in names and ("auth.json" in names or "MEMORY.md" in memory))
        or _is_named_by("CODEX_HOME", folder)
    )


def detect_codex(source: Source) -> Match:
    return Match.NO if codex_depth(source.path) is None else Match.CERTAIN


def gemini_depth(folder: Path) -> int | None:
    """How many levels this is above a `tmp/<project>/memory`. None if it is not Gemini CLI's."""
    names, name = names_in(folder), folder_name(folder)
    if (
        name == ".gemini"
        or marker_name("gemini", "home") in names
        or {"GEMINI.md", IMPORTS[:-1]} <= names
        or ("GEMINI.md" in names and names & {"oauth_creds.json", "google_accounts.json"})
        or ({"GEMINI.md", "tmp"} <= names and any(folder.glob("tmp/*/chats/*.json*")))
        or {"GEMINI.md", "projects.json", "tmp"} <= names
        or ("tmp" in names and _has_marked_project(folder / "tmp"))
    ):
        return 3
    if name == "tmp" and _has_marked_project(folder):
        return 2
    if not names.isdisjoint(("memory", "chats")) and _is_marked(folder):
        return 1
    is_memory = name == "memory" and _is_marked(Path(os.path.abspath(folder)).parent)
    return 0 if is_memory or marker_name("gemini", "memory") in names else None


def _has_marked_project(folder: Path) -> bool:
    return any(_is_marked(folder / name) for name in names_in(folder))


def _is_marked(folder: Path) -> bool:
    """Other tools leave an empty file of this name at the top of a repository."""
    marker = str(folder / ROOT_MARKER)
    return os.path.isfile(marker) and bool(_is_absolute(ends_of(marker, 8)[0]))


def detect_gemini(source: Source) -> Match:
    return Match.NO if gemini_depth(source.path) is None else Match.CERTAIN
