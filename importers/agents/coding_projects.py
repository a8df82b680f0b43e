"""The key under which Claude Code or Gemini CLI files the memory of a project."""

import json
import os
import re
import struct
from collections.abc import Collection
from contextlib import suppress
from itertools import count
from pathlib import Path
from string import ascii_lowercase, digits
from unicodedata import normalize

from hotmem_pack.errors import InvalidRecord
from hotmem_pack.source import read_json

from .coding_layout import CLAUDE, Agent
from .detection import ROOT_MARKER, names_in

REGISTRY = "projects.json"
MAX_KEY_CHARS = 200
is_slug = re.compile(r"[a-z0-9-]+").fullmatch


def project_root(agent: Agent, project: Path) -> str:
    """The path that stands for a project when the agent is started in that folder."""
    folder = Path(os.path.realpath(project))
    if agent is not CLAUDE:
        return str(folder).lower() if os.name == "nt" else str(folder)
    top = git_top(folder) or folder
    own, shared = git_folders(top)
    # A linked worktree counts as its main checkout. A submodule has no `commondir`.
    if shared != own:
        top = shared.parent if shared.name == ".git" else shared
    return normalize("NFC", str(top))


def git_top(folder: Path) -> Path | None:
    return next((p for p in (folder, *folder.parents) if os.path.exists(p / ".git")), None)


def git_folders(top: Path) -> tuple[Path, Path]:
    """A checkout's own git folder, and the one that it shares with its worktrees."""
    named = _line_of(top / ".git").removeprefix("gitdir: ")
    own = top / (named or ".git")
    common = _line_of(own / "commondir")
    return own, Path(os.path.realpath(own / common)) if common else own


def project_key(
    agent: Agent, home: Path, root: str, wanted: str = "", taken: Collection[str] = ()
) -> str:
    """The name of the folder in this home for a `project_root`.

    For a project that is new to Gemini CLI, that is `wanted` if it is free, and none of `taken`.
    """
    return claude_key(root) if agent is CLAUDE else _gemini_slug(home, root, wanted, taken)


def claude_key(root: str) -> str:
    # It is computed in JavaScript, whose characters are the units of UTF-16.
    units = [unit for (unit,) in struct.iter_unpack("<H", root.encode("utf-16-le", "replace"))]
    key = re.sub(r"[^A-Za-z0-9]", "-", "".join(map(chr, units)))
    if len(key) <= MAX_KEY_CHARS:
        return key
    number, suffix = 0, ""
    for unit in units:
        number = (31 * number + unit) % 2**32
    number = min(number, 2**32 - number)
    while number or not suffix:
        number, digit = divmod(number, 36)
        suffix = (digits + ascii_lowercase)[digit] + suffix
    return f"{key[:MAX_KEY_CHARS]}-{suffix}"


def _gemini_slug(home: Path, root: str, wanted: str, taken: Collection[str]) -> str:
    owners = gemini_projects(home)
    if own := [slug for slug, owner in owners.items() if owner == root]:
        return own[0]
    stem = wanted or "-".join(re.findall(r"[a-z0-9]+", Path(root).name.lower())) or "project"
    slugs = (f"{stem}-{number}" if number else stem for number in count())
    return next(slug for slug in slugs if slug not in owners and slug not in taken)


def gemini_projects(home: Path) -> dict[str, str]:
    """Each project's root, by its slug. As in Gemini CLI, a marker overrules the registry."""
    roots = {slug: root for root, slug in (gemini_registry(home) or {}).items() if is_slug(slug)}
    for parent in (home / "history", home / "tmp"):
        slugs = sorted(filter(is_slug, names_in(parent)))
        roots |= {slug: root for slug in slugs if (root := marked_root(parent / slug))}
    return roots


def gemini_registry(home: Path) -> dict[str, str] | None:
    """Each project's slug, by its root. None if the file is damaged."""
    file = home / REGISTRY
    try:
        registry = read_json(file, dict[str, dict[str, str]]) if file.is_file() else {}
    except InvalidRecord:
        return None
    return dict(registry.get("projects", {}))


def registry_with(home: Path, added: dict[str, str]) -> str | None:
    """The registry's new text, if it changes. Gemini CLI rebuilds a damaged one from markers."""
    known = gemini_registry(home)
    if known is None or known | added == known:
        return None
    return json.dumps({"projects": known | added}, ensure_ascii=False, indent=2)


def marked_root(project_folder: Path) -> str:
    marker = project_folder / ROOT_MARKER
    return "" if marker.is_symlink() else _line_of(marker)


def _line_of(file: Path) -> str:
    with suppress(OSError, ValueError):
        if file.is_file():
            with file.open(encoding="utf-8-sig") as lines:
                return lines.readline(1 << 12).strip()
    return ""
