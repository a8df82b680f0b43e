"""Agents' own memory folders: Hermes, OpenClaw, Claude Code, Codex and Gemini CLI."""

from functools import partial

from hotmem_pack.registry import Format

from .detection import detect_claude, detect_codex, detect_gemini, detect_hermes, detect_openclaw

HERMES = Format(
    name="hermes",
    summary="A Hermes Agent home: the entries of MEMORY.md and USER.md",
    carries="text only, as far as Hermes's size limits allow",
    tested="real program",
    detect=detect_hermes,
    reader=f"{__name__}.hermes_reader:read",
    writer=f"{__name__}.hermes_writer:write",
    layout=f"{__name__}.in_place:HermesLayout",
    finder=f"{__name__}.finding:hermes_homes",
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
    layout=f"{__name__}.in_place:OpenClawLayout",
    finder=f"{__name__}.finding:openclaw_homes",
    output="store",
    marks_private=True,
    is_home=True,
)

_coding_agent = partial(
    Format,
    carries="its own files byte for byte; of other memory, the text that fits in its prompt",
    tested="real program",
    reader=f"{__name__}.coding_reader:read",
    writer=f"{__name__}.coding_writer:write",
    layout=f"{__name__}.coding_in_place:CodingLayout",
    output="store",
    marks_private=True,
    # The agent's own files return as they were. The writer withholds any other that is not live.
    marks_hidden=True,
    marks_expiry=True,
    is_home=True,
    settings=("project", "index_char_limit"),
)

CLAUDE_MEMORY = _coding_agent(
    name="claude-memory",
    summary="A Claude Code home: CLAUDE.md, rules and each project's memory",
    detect=detect_claude,
    finder=f"{__name__}.finding:claude_homes",
)

CODEX = _coding_agent(
    name="codex",
    summary="A Codex home: AGENTS.md and memories/",
    detect=detect_codex,
    finder=f"{__name__}.finding:codex_homes",
)

GEMINI = _coding_agent(
    name="gemini",
    summary="A Gemini CLI home: GEMINI.md and each project's memory",
    detect=detect_gemini,
    finder=f"{__name__}.finding:gemini_homes",
)
