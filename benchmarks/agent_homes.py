"""Seeded homes of Claude Code, Codex and Gemini CLI, each with `count` memory files."""

import random
import uuid
from collections.abc import Callable
from pathlib import Path

from .workload import Prose

FILES_PER_PROJECT = 50


def _write_projects(
    count: int, seed: int, folder_of: Callable[[str], Path], has_head: bool
) -> None:
    prose = Prose(random.Random(seed))
    for start in range(0, count, FILES_PER_PROJECT):
        folder, index = folder_of(f"{start}"), []
        folder.mkdir(parents=True)
        for number in range(start + 1, min(start + FILES_PER_PROJECT, count)):
            name, about = f"{prose.name()}-{number}", prose.text(12)
            session = uuid.UUID(int=prose.rng.getrandbits(128), version=4)
            head = (
                f"---\nname: {name}\ndescription: {about}\nmetadata:\n  node_type: memory\n"
                f"  type: project\n  originSessionId: {session}\n"
                f"  modified: {prose.instant()}\n---\n\n"
            )
            body = prose.text(prose.rng.randint(100, 600))
            (folder / f"{name}.md").write_text((head if has_head else "") + body, "utf-8")
            index.append(f"- [{name}]({name}.md) - {about}\n")
        (folder / "MEMORY.md").write_text("".join(index), "utf-8")


def write_claude(count: int, out: Path, seed: int = 1) -> None:
    _write_projects(count, seed, lambda name: out / f"projects/-srv-{name}/memory", True)


def write_gemini(count: int, out: Path, seed: int = 1) -> None:
    _write_projects(count, seed, lambda name: out / f"tmp/app-{name}/memory", False)
    for project in (out / "tmp").iterdir():
        (project / ".project_root").write_text(f"/srv/{project.name}")


def write_codex(count: int, out: Path, seed: int = 1) -> None:
    """Nearly all of its files are summaries of conversations."""
    prose = Prose(random.Random(seed))
    (summaries := out / "memories/rollout_summaries").mkdir(parents=True)
    (out / "memories/memory_summary.md").write_text(f"v1\n\n{prose.text(1000)}\n", "utf-8")
    for number in range(count - 1):
        sections = (
            f"## {prose.text(4)}\n\n{prose.text(prose.rng.randint(50, 300))}\n" for _ in range(3)
        )
        text = f"updated_at: {prose.instant()}\n\n# {prose.text(6)}\n\n" + "\n".join(sections)
        (summaries / f"{prose.name()}-{number}.md").write_text(text, "utf-8")
