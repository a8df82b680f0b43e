"""Memory that is written in place for a project's git identity reaches the real program."""

import subprocess

import pytest
from coding_agents import first_prompt, home_of
from support import write_tree

from hotmem_pack.layout import Project
from hotmem_pack.registry import find_format


@pytest.mark.parametrize("is_opened", [False, True])
@pytest.mark.parametrize("agent", ["claude-memory", "gemini"])
def test_a_project_gets_the_memory_of_its_remote(agent, is_opened, tmp_path):
    project, user = tmp_path / "My_App.v2", tmp_path / "user"
    subprocess.run(["git", "init", "-q", project], check=True)
    remote = ["remote", "add", "origin", "git@example.org:t/app.git"]
    subprocess.run(["git", "-C", project, *remote], check=True)
    if is_opened:
        first_prompt(agent, user, project)
    layout = find_format(agent).layout_of(home_of(agent, user))
    others = {"git/app/": Project("elsewhere", "example.org/t/app")}
    layout.match_projects({}, others, [] if is_opened else [project])
    path = layout.path_of("git/app/MEMORY.md")
    with layout.writing([path]):
        write_tree(layout.root, {path: "- Rosa grows quinces\n"})
    assert "Rosa grows quinces" in first_prompt(agent, user, project)
