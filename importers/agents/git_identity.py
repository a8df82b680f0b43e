"""What tells a git repository from all others, on any machine."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from .coding_projects import git_folders

_GIT_SECONDS = 30
_REMOTE = r'(?im)^\s*\[remote "([^"\n]*)"\][^\[]*?^\s*url\s*=\s*"?([^"\r\n]+?)"?\s*(?:\s[#;].*)?$'
_URL = r"(?!file:)[a-z][a-z0-9+.-]*://(?:[^/]*@)?([^/:@]+|\[[^]]+\])(?::\d*)?/([^?#]*)(?:[?#].*)?"
_SCP = r"(?:[^/@]*@)?([^/:@\\]{2,}):(?!//|:)([^@]*)"


def normalised_remote(url: str) -> str:
    """Host and path, the same for every way to reach them. Empty for a path on this machine."""
    url = url.strip().lower()
    if not (found := re.fullmatch(_URL, url) or re.fullmatch(_SCP, url)):
        return ""
    path = found[2].strip("/").removeprefix("~/").removesuffix(".git").rstrip("/")
    return f"{found[1]}/{path}" if path else ""


def remote_of(top: Path) -> str:
    """`origin`, or else the first by name. It is read without git, which may be missing."""
    try:
        config = (git_folders(top)[1] / "config").read_text("utf-8-sig", "replace")
    except OSError:
        return ""
    remotes = sorted(re.findall(_REMOTE, config), key=lambda one: (one[0] != "origin", one[0]))
    if not remotes:
        return ""
    name, url = remotes[0]
    remote = normalised_remote(url)
    if remote and "." not in remote.partition("/")[0]:
        # Perhaps a shorthand, which the user's own settings expand.
        return normalised_remote(_git(top, "remote", "get-url", "--", name) or url)
    return remote


def root_commit_of(top: Path) -> str:
    """Empty for a shallow clone, whose oldest commit is not the first."""
    if (git_folders(top)[1] / "shallow").exists():
        return ""
    found = _git(top, "rev-list", "--first-parent", "--max-parents=0", "HEAD", "--")
    return found if re.fullmatch(r"[0-9a-f]{40,64}", found) else ""


def _git(top: Path, *arguments: str) -> str:
    """Empty if it fails. The checkout's settings cannot make it run or fetch anything."""
    # In a git hook, the variables name that hook's repository.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    variables |= {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1", "GIT_NO_REPLACE_OBJECTS": "1"}
    if program := shutil.which("git"):
        with suppress(OSError, subprocess.SubprocessError):
            return subprocess.check_output(
                [program, "-C", top, "-c", "core.fsmonitor=", *arguments],
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=variables,
                timeout=_GIT_SECONDS,
                encoding="utf-8",
                errors="replace",
            ).strip()
    return ""
