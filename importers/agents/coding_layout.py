"""Which paths in the home of Claude Code, Codex or Gemini CLI are memory, and what each is for."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from hotmem_pack.errors import InvalidRecord, UsageError
from hotmem_pack.source import read_json

from .detection import IMPORTS, claude_depth, codex_depth, gemini_depth, names_in
from .homes import VISIBLE_NAME as NAME

INDEX = "MEMORY.md"
# Memory that names no project has this path: Claude Code's `autoMemoryDirectory`, wherever it
# lies, and a memory folder that was taken out of its home.
UNFILED = "memory/"
CODEX_OVERRIDE = "AGENTS.override.md"  # If it has any text, Codex does not load AGENTS.md.
CODEX_EXTENSION = "memories/extensions/hotmem-pack/"
_BELOW = f"({NAME}/)*"
_PAGES = rf"{_BELOW}{NAME}\.md"
_CODEX = "memories(_v2)?/"


class Agent(NamedTuple):
    """All paths are relative to the home, and those of folders end in a slash."""

    format: str
    home_name: str
    # How many of `levels` a folder lies above the innermost. None if it is not this agent's.
    depth: Callable[[Path], int | None]
    levels: tuple[str, ...]  # From the home down to a memory folder. "*" is a project's key.
    instructions: str  # The file that is in every prompt, in any project.
    imports: str  # The folder for imported memory that is in no project.
    roles: dict[str, str]  # By a pattern for the paths of memory files. The first that fits counts.
    folders: str  # A pattern for the folders that lead to those files.
    index_lines: int | None = None  # How many lines of a project's index the agent loads.

    @property
    def has_projects(self) -> bool:
        return "*" in self.levels


CLAUDE = Agent(
    "claude-memory",
    ".claude",
    claude_depth,
    levels=("projects", "*", "memory"),
    instructions="CLAUDE.md",
    imports=IMPORTS,
    roles={
        rf"(projects/{NAME}/)?memory/{_BELOW}MEMORY\.md": "index",
        rf"((projects/{NAME}/)?memory/|{IMPORTS}){_PAGES}": "memory",
        rf"CLAUDE\.md|rules/{_PAGES}": "instructions",
    },
    folders=rf"projects/({NAME}/)?|((projects/{NAME}/)?memory/|rules/|{IMPORTS}){_BELOW}",
    index_lines=200,
)
CODEX = Agent(
    "codex",
    ".codex",
    codex_depth,
    levels=("memories",),
    instructions="AGENTS.md",
    imports=f"{CODEX_EXTENSION}resources/",
    roles={
        r"AGENTS(\.override)?\.md": "instructions",
        rf"{_CODEX}memory_summary\.md": "index",
        rf"{_CODEX}(MEMORY\.md|(skills|extensions/{NAME}/resources)/{_PAGES})": "memory",
        rf"{_CODEX}skills/{_BELOW}{NAME}\.(js|py|sh|ts)": "asset",
        rf"{_CODEX}extensions/ad_hoc/notes/{NAME}\.md": "log",
        rf"{_CODEX}(raw_memories|rollout_summaries/{NAME}|extensions/{NAME}/instructions)\.md": (
            "source"
        ),
    },
    folders=rf"{_CODEX}((skills|extensions|rollout_summaries)/{_BELOW})?",
)
GEMINI = Agent(
    "gemini",
    ".gemini",
    gemini_depth,
    levels=("tmp", "*", "memory"),
    instructions="GEMINI.md",
    imports=IMPORTS,
    roles={
        rf"(tmp/{NAME}/)?memory/(MEMORY|GEMINI)\.md": "index",
        # The folder `skills` has proposals that the user has not approved.
        rf"((tmp/{NAME}/)?memory/(?!skills/)|{IMPORTS}){_PAGES}": "memory",
        r"GEMINI\.md": "instructions",
    },
    folders=rf"tmp/({NAME}/)?|((tmp/{NAME}/)?memory/|{IMPORTS}){_BELOW}",
)
AGENTS = {agent.format: agent for agent in (CLAUDE, CODEX, GEMINI)}
_ROLES = {
    agent.format: [(re.compile(paths).fullmatch, role) for paths, role in agent.roles.items()]
    for agent in AGENTS.values()
}
_memory_folder = re.compile(r"((projects|tmp)/[^/]+/)?memory/|").match


def role_of(agent: Agent, path: str) -> str | None:
    """The role of the file at this path in a home, or None if it is not memory."""
    for fits, role in _ROLES[agent.format]:
        if fits(path):
            return role
    return None


def has_text(path: Path) -> bool:
    try:
        return path.is_file() and bool(path.read_bytes().strip())
    except OSError:
        return False


def memory_folder_of(path: str) -> str:
    """The project's memory folder that holds a path of a home, or `UNFILED`, or else ""."""
    return found[0] if (found := _memory_folder(path)) else ""


def place_in_home(agent: Agent, folder: Path) -> str:
    """The path in its home of an absolute folder, such as "projects/KEY/". "" for the home."""
    depth = agent.depth(folder)
    if depth is None:
        names = names_in(folder)
        is_home = INDEX not in names and names & {agent.instructions, agent.levels[0], "rules"}
        depth = len(agent.levels) if is_home else 0
    levels = agent.levels[: len(agent.levels) - depth]
    parts = folder.parts[len(folder.parts) - len(levels) :]
    if not agent.has_projects:
        return "memories_v2/" if parts == ("memories_v2",) else "memories/" * len(levels)
    if depth == 0 and (folder.name != "memory" or agent.depth(folder.parent) != 1):
        return UNFILED
    pairs = zip(levels, parts, strict=False)
    return "".join(f"{name if level == '*' else level}/" for level, name in pairs)


def chosen_memory_folder(agent: Agent, home: Path) -> Path | None:
    """The folder that the settings name for the memory of all projects, if they name one."""
    file = home / "settings.json"
    data = file.read_bytes() if agent is CLAUDE and file.is_file() else b""
    if b"autoMemoryDirectory" not in data:
        return None
    try:
        chosen = read_json(data, dict[str, object]).get("autoMemoryDirectory")
    except InvalidRecord as error:
        raise UsageError(f"{file} says where memory lies, but it {error}; mend it") from None
    if type(chosen) is not str or "\0" in chosen:
        return None
    # Claude Code ignores a relative path.
    return folder if (folder := Path(os.path.expanduser(chosen))).is_absolute() else None


def kept_elsewhere(agent: Agent, folder: Path, place: str) -> dict[str, Path]:
    """The links that people make to a synced folder or their dotfiles, and the chosen folder."""
    paths, level_paths = (
        [] if place else [agent.instructions, *["rules"] * (agent is CLAUDE)],
        [Path()],
    )
    for level in agent.levels[place.count("/") :]:
        level_paths = [
            above / name
            for above in level_paths
            for name in sorted(names_in(folder / above))
            if level in (name, "*")
        ]
        paths += [path.as_posix() for path in level_paths]
    found = {path: folder / path for path in paths if (folder / path).is_symlink()}
    if not place and (chosen := chosen_memory_folder(agent, folder)):
        found[UNFILED[:-1]] = chosen
    return found
