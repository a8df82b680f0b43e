"""How `restore` and `sync` write the memory files of Claude Code, Codex and Gemini CLI.

A key is the file's path in a home, with two exceptions. A project's memory folder is named by its
git identity, and by `_LONE` if the source is that folder alone.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from hotmem_pack.layout import Project, is_plain_path, private_folder
from hotmem_pack.source import is_within

from ..markdown.writing.in_place import PageLayout
from .coding_layout import (
    AGENTS,
    GEMINI,
    UNFILED,
    kept_elsewhere,
    memory_folder_of,
    place_in_home,
    role_of,
)
from .coding_projects import REGISTRY, gemini_projects, registry_with
from .detection import ROOT_MARKER, folder_name
from .homes import mark, replace_file
from .project_matching import PREFIX, Projects, prefix_of

_LONE = "project/"


class CodingLayout(PageLayout):
    def __init__(self, format: str, root: Path, include: Sequence[str]) -> None:
        self.format, self.root, self._agent = format, root, AGENTS[format]
        self._folder = folder = Path(os.path.abspath(root))
        self._is_known = self._agent.depth(folder) is not None
        is_blank = not (self._is_known or any(folder.rglob("*.md")))
        self._place = self._by_name() if is_blank else place_in_home(self._agent, folder)
        # Nothing says yet whether it is a home or one project's memory. The first key will.
        self._is_undecided = is_blank and not self._place and self._agent.has_projects
        home = folder if self._place == UNFILED else [folder, *folder.parents][self._depth]
        self._projects = Projects(self._agent, home)
        self._hints: Sequence[Path] = ()

    def _by_name(self) -> str:
        name, levels = self._folder.name, self._agent.levels
        if not self._agent.has_projects:
            return f"{name}/" if name in ("memories", "memories_v2") else ""
        if name != levels[-1]:
            return ""
        parts = self._folder.parts[-3:]
        return "/".join(parts) + "/" if parts[0] == levels[0] else UNFILED

    @property
    def _depth(self) -> int:
        return self._place.count("/")

    @property
    def _lone(self) -> str:
        """The path in a home of the memory folder, if there is nothing else to read."""
        return memory_folder_of(self._place + "memory/" * (self._depth == 2))

    def takes(self, path: str) -> bool:
        if not (is_plain_path(path) and role_of(self._agent, self._place + path)):
            return False
        return "node_modules" not in path.split("/") and self._located(path) is not None

    def as_private(self, path: str, content: bytes) -> bytes | None:
        return content

    def is_list(self, path: str) -> bool:
        return super().is_list(path) or path.rpartition("/")[2] == "raw_memories.md"

    def locate(self, path: str) -> tuple[Path, str]:
        return self._located(path) or (self.root, path)

    @cached_property
    def _elsewhere(self) -> dict[str, Path]:
        return kept_elsewhere(self._agent, self._folder, self._place)

    def _located(self, path: str) -> tuple[Path, str] | None:
        """None behind a link that the reader refuses to follow."""
        link = path
        while link and link not in self._elsewhere:
            link = link.rpartition("/")[0]
        if not link:
            return self.root, path
        given = self._elsewhere[link]
        target = Path(os.path.realpath(given))
        if link == path:
            is_page = target.suffix == ".md" and target.parent.is_dir()
            return (target.parent, target.name) if is_page else None
        # A link to nothing may lead to a disk that is not mounted.
        if is_within((self._folder / link).parent, target) or (
            given.is_symlink() and not target.is_dir()
        ):
            return None
        return target, path[len(link) + 1 :]

    @contextmanager
    def writing(self, paths: Sequence[str]) -> Iterator[None]:
        if paths:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
        # First, so that a run that is cut short leaves no memory that is read as a team's wiki.
        if paths and not self._is_known:
            mark(self._folder, self.format, "memory" if self._place else "home")
        if self._agent is GEMINI and self._depth < 2 and not self._lone:
            self._register({(self._place + path).split("/")[1] for path in paths if "/" in path})
        yield

    def _register(self, slugs: set[str]) -> None:
        """Gemini CLI finds a project's folder by its marker and by the registry."""
        home, roots = self._projects.home, self._projects.roots
        owners = gemini_projects(home)
        known = {slug: root for slug in slugs if (root := owners.get(slug) or roots.get(slug))}
        for slug, root in known.items():
            if not os.path.lexists(marker := home / "tmp" / slug / ROOT_MARKER):
                replace_file(marker, root.encode())
        if text := registry_with(home, {root: slug for slug, root in known.items()}):
            replace_file(home / REGISTRY, text.encode())

    def shared_name(self, namespace: str) -> str:
        """For one project's memory. It is remembered, as a checkout may go or get a remote."""
        if self._lone.count("/") < 3:
            return namespace
        folder = self._lone.split("/")[1]
        if namespace not in (folder, folder_name(self.root)):
            return namespace
        place = sha256(os.fsencode(self._projects.home / self._lone)).hexdigest()
        file = private_folder("state", "project-names") / place
        with suppress(FileNotFoundError):
            return file.read_bytes().decode()
        project = self._projects.identity_of(folder, [*self._hints, Path.cwd()])
        name = prefix_of(project)[len(PREFIX) : -1] if project else folder
        replace_file(file, name.encode())
        return name

    def match_projects(
        self, own: Mapping[str, Project], others: Mapping[str, Project], hints: Sequence[Path]
    ) -> dict[str, Project]:
        self._hints = hints
        if self._lone or not self._agent.has_projects:
            return {}
        return self._projects.match(own, others, hints)

    def key_of(self, path: str) -> str:
        path = self._place + path
        if self._lone:
            return _LONE + path.removeprefix(self._lone)
        folder = memory_folder_of(path)
        prefix = self._projects.prefixes.get(folder.split("/")[1]) if folder.count("/") == 3 else ""
        return prefix + path.removeprefix(folder) if prefix else path

    def path_of(self, key: str, *, anywhere: bool = False) -> str | None:
        if self._is_undecided:
            self._is_undecided, self._place = False, UNFILED * key.startswith(_LONE)
        if key.startswith(_LONE) != bool(self._lone):
            return None
        path = self._lone + key.removeprefix(_LONE)
        if key.startswith(PREFIX) and key.count("/") > 1:
            rest = key.split("/", 2)[2]
            if not (folder := self._projects.folder_of(key.removesuffix(rest), anywhere)):
                return None
            path = f"{self._agent.levels[0]}/{folder}/memory/{rest}"
        inner = path.removeprefix(self._place)
        # A plain key may name the folder of another project, which has an identity here.
        return inner if path.startswith(self._place) and self.key_of(inner) == key else None
