"""`hook install` and `hook remove`: a SessionStart hook in a project's settings."""

import json
import shlex
import shutil
import sys
from codecs import BOM_UTF8
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import UsageError, explained
from ..pipeline.selection import terms_of
from ..record import Select
from ..retrieval.mount_view import open_view
from ..system.files import Place
from ..system.staging import stage
from . import json_edits
from .session_start import EVENT

# Claude Code's local file, since the command holds paths of one machine.
SETTINGS_FILES = {"claude": ".claude/settings.local.json", "codex": ".codex/hooks.json"}
MATCHER = "startup|resume|clear|compact"
TIMEOUT_SECONDS = 10
# -P keeps the project's own modules from being imported in place of ours.
_RUN = ["-P", "-m", "hotmem_pack", "hook", "run"]


@dataclass
class HookReport:
    """`command` is that of the hook now installed, if there is one."""

    settings: str
    changed: bool
    command: str | None = None


@explained()
def install_hook(
    provider: str,
    mount: Place,
    *,
    project: Place = ".",
    audience: str = "team",
    select: Select = None,
) -> HookReport:
    """Have each session in a project start with a packet. It replaces an earlier hook of ours."""
    path = _settings_file(provider, project)
    with open_view(mount, audience, terms := terms_of(select)):
        options = ["--mount", str(Path(mount).expanduser().absolute()), "--audience", audience]
    options += [f"--select={term}" for term in terms]
    command = shlex.join([sys.executable, *_RUN, *options])
    text = _read(path)
    if list(_our_handlers(text).values()) == [command]:
        return HookReport(str(path), changed=False, command=command)
    text = _without_ours(text)
    handler = {"type": "command", "command": command, "timeout": TIMEOUT_SECONDS}
    group = {"matcher": MATCHER, "hooks": [handler]}
    hooks = json.loads(text).get("hooks")
    if hooks is None:
        text = json_edits.append(text, [], {EVENT: [group]}, "hooks")
    elif EVENT not in hooks:
        text = json_edits.append(text, ["hooks"], [group], EVENT)
    else:
        text = json_edits.append(text, ["hooks", EVENT], group)
    _write(path, text)
    return HookReport(str(path), changed=True, command=command)


@explained()
def remove_hook(provider: str, *, project: Place = ".") -> HookReport:
    """Take our hook out of a project's settings, and nothing else."""
    path = _settings_file(provider, project)
    before = _read(path)
    text = _without_ours(before)
    if text != before and text == json_edits.BLANK and not path.is_symlink():
        path.unlink()
    elif text != before:
        _write(path, text)
    return HookReport(str(path), changed=text != before)


def _settings_file(provider: str, project: Place) -> Path:
    if provider not in SETTINGS_FILES:
        raise UsageError(f"unknown provider {provider!r}; use claude or codex")
    folder = Path(project).expanduser()
    if not folder.is_dir():
        raise UsageError(f"{project} is not a folder; name the project's folder")
    return folder / SETTINGS_FILES[provider]


def _read(path: Path) -> str:
    """The text of a settings file that has the expected shape as far as our hook's place."""
    try:
        text = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
        text = text if text.strip() else json_edits.BLANK
        found = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON in UTF-8 ({error}); mend it first") from error
    hooks = found.get("hooks", {}) if isinstance(found, dict) else None
    if not isinstance(hooks, dict) or not isinstance(hooks.get(EVENT, []), list):
        shape = f'{{"hooks": {{"{EVENT}": [...]}}}}'
        raise UsageError(f"{path} does not have the shape {shape}; mend it first")
    return text


def _write(path: Path, text: str) -> None:
    has_bom = path.exists() and path.read_bytes().startswith(BOM_UTF8)
    with stage(path) as staged:
        staged.path.write_bytes(text.encode("utf-8-sig" if has_bom else "utf-8"))
        if path.exists():
            shutil.copymode(path, staged.path)
        staged.publish(private=False)


def _groups(text: str) -> list[Any]:
    return list(json.loads(text).get("hooks", {}).get(EVENT, []))


def _our_handlers(text: str) -> dict[tuple[int, int], str]:
    """Our commands, by the position of their group and their position in it."""
    return {
        (group_number, number): handler["command"]
        for group_number, group in enumerate(_groups(text))
        if isinstance(group, dict) and isinstance(group.get("hooks"), list)
        for number, handler in enumerate(group["hooks"])
        if isinstance(handler, dict) and _is_ours(handler.get("command"))
    }


def _is_ours(command: Any) -> bool:
    try:
        return isinstance(command, str) and shlex.split(command)[1 : len(_RUN) + 1] == _RUN
    except ValueError:
        return False


def _without_ours(text: str) -> str:
    ours = _our_handlers(text)
    for group, number in reversed(ours):
        is_shared = len(_groups(text)[group]["hooks"]) > 1
        handler: json_edits.Route = ["hooks", EVENT, group, "hooks", number]
        text = json_edits.remove(text, handler if is_shared else handler[:3])
    for route in (["hooks", EVENT], ["hooks"]):
        if ours and json_edits.is_emptied(text, route):
            text = json_edits.remove(text, route)
    return text
