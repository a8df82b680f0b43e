"""Agents' own memory folders: Hermes, OpenClaw and Claude Code."""

from hotmem_pack.registry import Format

from .detection import detect_claude, detect_hermes, detect_openclaw

HERMES = Format(
    name="hermes",
    summary="A Hermes Agent home: the entries of MEMORY.md and USER.md",
    carries="text only, as far as Hermes's size limits allow",
    tested="real program",
    detect=detect_hermes,
    reader=f"{__name__}.hermes_reader:read",
    writer=f"{__name__}.hermes_writer:write",
    output="store",
    marks_private=True,
    is_home=True,
    settings=("memory_char_limit", "user_char_limit"),
)

OPENCLAW = Format(
    name="openclaw",
    summary="An OpenClaw workspace: MEMORY.md, USER.md and the notes in memory/",
    carries="every field of live records, in frontmatter",
    tested="real program",
    detect=detect_openclaw,
    reader=f"{__name__}.openclaw_reader:read",
    writer=f"{__name__}.openclaw_writer:write",
    output="store",
    marks_private=True,
    is_home=True,
)

CLAUDE_MEMORY = Format(
    name="claude-memory",
    summary="Claude Code's auto-memory folder",
    carries="each memory file, with its type and links",
    tested="description",
    detect=detect_claude,
    reader=f"{__name__}.claude_reader:read",
    marks_private=True,
    is_home=True,
)
