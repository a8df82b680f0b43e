"""Telling that a path lies in an agent's home, where everything is private."""

import os
from collections.abc import Callable
from pathlib import Path

HOME_NAMES = frozenset(
    {".claude", ".codex", ".copilot", ".cursor", ".gemini", ".hermes", ".openclaw", ".qwen"}
)
PERSONAL_FILE = "CLAUDE.local.md"  # One person's instructions, which count as part of their home.
_HOME_VARIABLES = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "HERMES_HOME", "OPENCLAW_STATE_DIR")
# Entries that only a home has together, by which a copy under another name is known.
_MARKERS = (
    ("memory_summary.md", "rollout_summaries"),
    ("memory_summary.md", "raw_memories.md"),
    ("memory_summary.md", "MEMORY.md"),
    ("auth.json", "config.toml"),
    ("SOUL.md", "config.yaml"),
    ("SOUL.md", "IDENTITY.md"),
    (".credentials.json", "projects"),
    ("oauth_creds.json",),
    ("memories_1.sqlite",),
    ("GEMINI.md", "google_accounts.json"),
    ("CLAUDE.md", "rules", "settings.json"),
    ("CLAUDE.md", "imported-memory"),
    ("GEMINI.md", "imported-memory"),
    ("GEMINI.md", "projects.json", "tmp"),
    ("openclaw.json", "workspace"),
    ("openclaw.json", "agents"),
    # Left by `restore` and `sync` where nothing else tells the format.
    *(
        (f".hotmem-pack-{agent}-{kind}",)
        for agent in ("claude-memory", "codex", "gemini", "openclaw")
        for kind in ("home", "memory")
    ),
)


def is_home(name: str, has: Callable[[str], bool]) -> bool:
    """Whether a folder is a home, by its name and by the entries that it has."""
    return name in HOME_NAMES or any(all(map(has, marker)) for marker in _MARKERS)


def lies_in_home(path: Path) -> bool:
    """By the path as it is given, or with its links followed."""
    named = {os.path.realpath(home) for name in _HOME_VARIABLES if (home := os.environ.get(name))}
    return any(_lies_in(Path(p), named) for p in {os.path.abspath(path), os.path.realpath(path)})


def _lies_in(path: Path, named: set[str]) -> bool:
    if path.name == PERSONAL_FILE:
        return True
    below = ""
    for folder in (path, *path.parents):
        if str(folder) in named or _is_home_folder(folder):
            # Coding agents keep checkouts of the user's repositories there, which are not theirs.
            return below != "worktrees"
        below = folder.name
    return False


def _is_home_folder(folder: Path) -> bool:
    return is_home(folder.name, lambda name: os.path.lexists(os.path.join(folder, name)))
