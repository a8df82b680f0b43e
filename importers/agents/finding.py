"""The places where the agents keep their memory on this machine."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from .detection import is_openclaw_state, is_workspace, names_in
from .openclaw_layout import WORKSPACE

# OpenClaw's configuration is JSON5, of which only this key is needed.
_WORKSPACE_KEY = r"""(?m)^(?:(?!//).)*?\bworkspace["']?\s*:\s*["']([^"'\n]+)"""


def claude_homes() -> list[Path]:
    return _existing([_named("CLAUDE_CONFIG_DIR") or Path.home() / ".claude"])


def codex_homes() -> list[Path]:
    return _existing([_named("CODEX_HOME") or Path.home() / ".codex"])


def gemini_homes() -> list[Path]:
    return _existing([(_named("GEMINI_CLI_HOME") or Path.home()) / ".gemini"])


def hermes_homes() -> list[Path]:
    """The main home and each profile's. `HERMES_HOME` may name any of them."""
    home = Path.home() / ".hermes"
    if sys.platform == "win32":
        home = (_named("LOCALAPPDATA") or Path.home() / "AppData/Local") / "hermes"
    home = _named("HERMES_HOME") or home
    main = home.parent.parent if home.parent.name == "profiles" else home
    return _existing([main, *_children(main / "profiles")])


def openclaw_homes() -> list[Path]:
    """Each state folder, which stands for its default workspace, and the other workspaces."""
    user = _named("OPENCLAW_HOME") or Path.home()
    named = _named("OPENCLAW_STATE_DIR")
    states = [named] if named else [user / ".openclaw", *sorted(user.glob(".openclaw-*"))]
    found, defaults = [], set()
    for state in _existing(states):
        default = state / WORKSPACE
        if is_openclaw_state(state) and not default.is_symlink():
            found.append(state)
            defaults.add(default.resolve())
        found += [default, *sorted(state.glob("workspace-*"))]
        found += _configured(_named("OPENCLAW_CONFIG_PATH") or state / "openclaw.json", user)
    places = _existing([*found, *filter(None, [_named("OPENCLAW_WORKSPACE_DIR")])])
    return [place for place in places if place.resolve() not in defaults]


def _configured(file: Path, user: Path) -> Iterator[Path]:
    with suppress(OSError):
        for written in re.findall(_WORKSPACE_KEY, file.read_text("utf-8", "replace")):
            folder = user / written[2:] if written.startswith("~/") else Path(written)
            if folder.is_absolute():
                # With several agents, the default is a folder of their workspaces.
                yield from [folder, *filter(is_workspace, _children(folder))]


def _named(variable: str) -> Path | None:
    value = os.environ.get(variable, "").strip()
    return Path(os.path.abspath(os.path.expanduser(value))) if value else None


def _children(folder: Path) -> list[Path]:
    return [folder / name for name in sorted(names_in(folder)) if not name.startswith(".")]


def _existing(folders: Iterable[Path]) -> list[Path]:
    """Each folder once, under the first of its names."""
    found: dict[str, Path] = {}
    for folder in filter(os.path.isdir, folders):
        found.setdefault(os.path.realpath(folder), folder)
    return list(found.values())
