"""Git checkouts of a project, and the folders in which coding agents keep their memory of it."""

import re
import subprocess

REMOTE = "git@example.org:team/app.git"


def git(folder, *arguments):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.org"]
    subprocess.run(["git", "-C", folder, *identity, *arguments], check=True, capture_output=True)


def checkout(folder, remote=REMOTE, *, clone_of=None):
    folder.mkdir(parents=True)
    git(folder, "init")
    if clone_of:
        git(folder, "pull", clone_of)
    else:
        git(folder, "commit", "--allow-empty", "-m", str(folder))
    if remote:
        git(folder, "remote", "add", "origin", remote)
    return folder


def claude_memory(machine, project):
    return machine.root / ".claude/projects" / re.sub("[^A-Za-z0-9]", "-", str(project)) / "memory"
