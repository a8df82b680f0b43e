"""Matching a home's projects with those of other machines, by their git identity."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace

from hotmem_pack.layout import Project

from .coding_layout import CLAUDE, Agent
from .coding_projects import claude_key, gemini_projects, git_top, project_key, project_root
from .detection import names_in
from .git_identity import remote_of, root_commit_of
from .project_paths import ClaudePaths

PREFIX = "git/"
_is_prefix = re.compile(rf"{PREFIX}[\w.-]+/").fullmatch
_is_folder_name = re.compile(r"[A-Za-z0-9-]{1,255}").fullmatch


def prefix_of(project: Project) -> str:
    """The same on each machine that has this remote or, without one, this history."""
    identity = f"{project.remote or project.root_commit}\0{project.subfolder}"
    words = re.findall(r"[a-z0-9]+", project.remote.rpartition("/")[2])
    name = "-".join(words)[:40] or "project"
    return f"{PREFIX}{name}-{sha256(os.fsencode(identity)).hexdigest()[:12]}/"


def _is_same(own: Project, other: Project) -> bool:
    if own.subfolder != other.subfolder:
        return False
    if own.remote and other.remote:
        return own.remote == other.remote
    return bool(own.root_commit) and own.root_commit == other.root_commit


class Projects:
    """A *folder* is a project's name in the home, and a *root* is its path on this machine."""

    def __init__(self, agent: Agent, home: Path) -> None:
        self.agent, self.home = agent, home
        self.roots: dict[str, str] = {}  # By folder.
        self.prefixes: dict[str, str] = {}  # By folder.
        self._here: dict[str, Project] = {}
        self._others: dict[str, Project] = {}

    def match(
        self, own: Mapping[str, Project], others: Mapping[str, Project], hints: Sequence[Path]
    ) -> dict[str, Project]:
        self._others = {key: others[key] for key in sorted(others) if _is_prefix(key)}
        self._here, self.prefixes = {}, {}
        parent = self.home / self.agent.levels[0]
        present = names_in(parent)
        for prefix, project in own.items():
            # Gemini CLI may give a name that it does not know of to any project.
            if self.agent is CLAUDE or project.folder in present:
                self._add(prefix, project if project.remote else self._with_remote(project))
        new = {
            name for name in present - self.prefixes.keys() if (parent / name / "memory").is_dir()
        }
        if new or self._others:
            hinted = self._find_roots(hints)
            for folder in dict.fromkeys([*hinted, *sorted(new)]):
                self._follow_move(folder)
            new = {name for name in new if name not in self.prefixes}
            named = {project.folder for project in self._others.values()}
            # Of two clones, the first gets the identity.
            for folder in sorted(
                new, key=lambda name: (name not in named, name not in hinted, name)
            ):
                self._match(folder, has_memory=True)
            for folder in dict.fromkeys([*hinted, *sorted({*present, *self.roots})]):
                if folder not in new and folder not in self.prefixes and self._unmatched():
                    self._match(folder, has_memory=False)
            self._adopt(sorted(new - self.prefixes.keys()))
        return dict(self._here)

    def identity_of(self, folder: str, hints: Sequence[Path]) -> Project | None:
        self._find_roots(hints)
        if not (found := self._checkout(folder)):
            return None
        top, project = found
        project.root_commit = "" if project.remote else root_commit_of(top)
        return project if project.remote or project.root_commit else None

    def folder_of(self, prefix: str, anywhere: bool) -> str | None:
        """With `anywhere`, a project that is not here gets the name that it has elsewhere."""
        sent = self._others.get(prefix) if anywhere and prefix not in self._here else None
        if sent and _is_folder_name(sent.folder) and sent.folder not in self.prefixes:
            self._add(prefix, sent)
        return self._here[prefix].folder if prefix in self._here else None

    def _add(self, prefix: str, project: Project) -> None:
        self._here[prefix], self.prefixes[project.folder] = project, prefix

    def _unmatched(self) -> dict[str, Project]:
        return {key: project for key, project in self._others.items() if key not in self._here}

    def _with_remote(self, project: Project) -> Project:
        """It keeps its prefix, but a clone that lacks the first commit can now match it."""
        self._find_roots(())
        found = self._checkout(project.folder)
        return replace(project, remote=found[1].remote) if found else project

    def _follow_move(self, folder: str) -> None:
        """A checkout takes over its project from a folder whose own checkout is gone.

        Only if other machines have it too: a backup alone could not fill the new folder.
        """
        shared = {key: one for key, one in self._here.items() if key in self._others}
        if folder in self.prefixes or not shared or not (found := self._checkout(folder)):
            return
        top, project = found
        if not (project.remote and all(one.remote for one in shared.values())):
            project.root_commit = root_commit_of(top)
        for prefix, old in shared.items():
            if _is_same(project, old) and not self._checkout(old.folder):
                del self.prefixes[old.folder]
                self._add(prefix, replace(old, folder=folder))
                return

    def _match(self, folder: str, *, has_memory: bool) -> None:
        if not (found := self._checkout(folder)):
            return
        (top, project), unmatched = found, self._unmatched()
        if any(_is_same(project, other) for other in self._here.values()):
            return
        # Walking the history is the slow part, so it is done only where it can count.
        is_wanted = has_memory or not project.remote
        if is_wanted or any(other.remote in ("", project.remote) for other in unmatched.values()):
            project.root_commit = root_commit_of(top)
        if any(_is_same(project, other) for other in self._here.values()):
            return
        same = [key for key, other in unmatched.items() if _is_same(project, other)]
        is_known = project.remote or project.root_commit
        if same:
            self._add(min(same, key=lambda key: unmatched[key].remote != project.remote), project)
        elif has_memory and is_known and prefix_of(project) not in self._here:
            self._add(prefix_of(project), project)

    def _adopt(self, folders: list[str]) -> None:
        """Memory that was copied or restored here, where its project has no checkout."""
        by_folder = {project.folder: key for key, project in reversed(self._unmatched().items())}
        for folder in folders:
            if (prefix := by_folder.get(folder)) and not self.identity_of(folder, ()):
                self._add(prefix, replace(self._others[prefix]))

    @cached_property
    def _paths(self) -> ClaudePaths:
        return ClaudePaths(self.home)

    def _find_roots(self, hints: Sequence[Path]) -> list[str]:
        """Returns the folders of the hints."""
        if not self.roots and self.agent is CLAUDE:
            self.roots = {claude_key(root): root for root in self._paths.listed()}
        elif not self.roots:
            self.roots = gemini_projects(self.home)
        hinted = []
        for root in (project_root(self.agent, hint) for hint in hints if os.path.isdir(hint)):
            known = next((name for name, one in self.roots.items() if one == root), None)
            taken = {*self.roots, *self.prefixes, *names_in(self.home / self.agent.levels[0])}
            hinted.append(known or project_key(self.agent, self.home, root, taken=taken))
            self.roots[hinted[-1]] = root
        return hinted

    def _checkout(self, folder: str) -> tuple[Path, Project] | None:
        """The top of the repository that the project is in, and all but its root commit."""
        if folder not in self.roots and self.agent is CLAUDE:
            self.roots[folder] = self._paths.find(folder)
        root = Path(self.roots.get(folder, ""))
        if not (root.is_absolute() and os.path.isdir(root) and (top := git_top(root))):
            return None
        subfolder = "/".join(root.relative_to(top).parts)
        return top, Project(folder, remote_of(top), subfolder=subfolder)
