"""Exported memory reaches the first prompt of the real Claude Code, Codex and Gemini CLI."""

import json
import re
import subprocess
from itertools import permutations

import pytest
from coding_agents import AGENTS, first_prompt, home_of
from support import SAMPLES, fact, read_tree, write_tree

import hotmem_pack as hp

# What each agent's sample has in its prompt: in any project, and in its own.
INSTRUCTION = {"claude-memory": "British English", "codex": "in Celsius", "gemini": "answers short"}
MEMORY = {"claude-memory": "a real database", "codex": "runs a pottery", "gemini": "tides.csv"}
every_agent = pytest.mark.parametrize("agent", AGENTS)


def git(folder, *arguments):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.org"]
    subprocess.run(["git", "-C", folder, *identity, *arguments], check=True, capture_output=True)


def repository(folder):
    (folder / "src").mkdir(parents=True)
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "-m", "Start")
    return folder


def export(source, agent, user, project=None):
    settings = {"project": str(project)} if project else {}
    return hp.export(source, agent, home_of(agent, user), settings=settings)


@pytest.mark.parametrize("kind", ["subfolder", "worktree", "link", "plain", "long", "long-unicode"])
@pytest.mark.parametrize("agent", ["claude-memory", "gemini"])
def test_memory_moves_to_another_project_path(agent, kind, tmp_path):
    names = {"long": "deep/" * 45 + "app", "long-unicode": "crème 🍐/" * 25 + "app"}
    project = repository(tmp_path / names.get(kind, "My_App.v2"))
    if kind == "subfolder":
        project /= "src"
    elif kind == "worktree":
        git(project, "worktree", "add", project := tmp_path / "branch")
    elif kind == "link":
        (tmp_path / "link").symlink_to(project)
        project = tmp_path / "link"
    elif kind == "plain":
        (project := tmp_path / "果园").mkdir()
    export(SAMPLES / agent, agent, tmp_path / "user", project)
    prompt = first_prompt(agent, tmp_path / "user", project)
    assert MEMORY[agent] in prompt and INSTRUCTION[agent] in prompt


@pytest.mark.parametrize("agent", ["claude-memory", "gemini"])
def test_in_a_home_in_use_memory_reaches_only_its_own_project(agent, tmp_path):
    user, first, second = tmp_path / "user", *(repository(tmp_path / n / "app") for n in "ab")
    first_prompt(agent, user, first)
    export(SAMPLES / agent, agent, user, second)
    assert MEMORY[agent] not in first_prompt(agent, user, first)
    assert MEMORY[agent] in first_prompt(agent, user, second)
    export([fact("kiln", "Fire slowly.")], agent, user, first)
    assert "Fire slowly." in first_prompt(agent, user, first)


@pytest.mark.parametrize("has_project", [True, False])
@pytest.mark.parametrize(("source", "agent"), list(permutations(AGENTS, 2)))
def test_memory_moves_to_another_agent(source, agent, has_project, tmp_path):
    user, project = tmp_path / "user", repository(tmp_path / "app")
    export(SAMPLES / source, agent, user, project if has_project else None)
    written = read_tree(home_of(agent, user))
    prompt = first_prompt(agent, user, project)
    assert MEMORY[source] in prompt and INSTRUCTION[source] in prompt
    assert "Fridays" not in prompt  # A note to Codex.
    # What the agent adds to its home as it runs is not read, and it has changed none of ours.
    assert hp.inspect(home_of(agent, user)).format == agent
    assert {record.source_uri for record in hp.read(home_of(agent, user))} <= written.keys()
    assert written.items() <= read_tree(home_of(agent, user)).items()


def test_codex_with_memory_on_loads_a_restored_home_and_keeps_what_was_imported(tmp_path):
    user, project = tmp_path / "user", repository(tmp_path / "app")
    export(SAMPLES / "codex", "codex", user)
    export([fact("2020-01-01T00-00-00-kiln", "Fire slowly.")], "codex", user)
    extension = home_of("codex", user) / "memories/extensions/hotmem-pack"
    written = read_tree(extension)
    prompt = first_prompt("codex", user, project, "--config=features.memories=true")
    assert all(text in prompt for text in (MEMORY["codex"], INSTRUCTION["codex"], "Fire slowly."))
    assert len(written) == 2 and read_tree(extension) == written


@pytest.mark.parametrize("way", ["link", "setting"])
def test_claude_code_loads_memory_that_is_kept_elsewhere(way, tmp_path):
    user, project = tmp_path / "user", repository(tmp_path / "app")
    home, synced = (
        home_of("claude-memory", user),
        write_tree(tmp_path / "synced", {"MEMORY.md": ""}),
    )
    if way == "setting":
        write_tree(home, {"settings.json": json.dumps({"autoMemoryDirectory": str(synced)})})
    else:
        first_prompt("claude-memory", user, project)
        (memory,) = home.glob("projects/*/memory")
        memory.rmdir()
        memory.symlink_to(synced)
    export([fact("kiln", "Fire slowly.")], "claude-memory", user, project)
    assert "Fire slowly." in (synced / "MEMORY.md").read_text()
    assert "Fire slowly." in first_prompt("claude-memory", user, project)


@every_agent
@pytest.mark.parametrize("padding", ["", "🍐 pear " * 30])
def test_all_that_is_counted_as_written_is_loaded(agent, padding, tmp_path):
    user, project = tmp_path / "user", repository(tmp_path / "app")
    facts = [fact(f"n{number}", f"{padding}marker{number}") for number in range(900)]
    report = export(facts, agent, user, project)
    prompt = first_prompt(agent, user, project)
    assert 50 < len(set(re.findall(r"marker\d+", prompt))) == report.written < len(facts)


@pytest.mark.parametrize("agent", ["claude-memory", "gemini"])
def test_imported_text_pulls_in_no_file(agent, tmp_path):
    user, project = tmp_path / "user", repository(tmp_path / "app")
    forms = ["@./{}", "a @{}", "*@{}*", "\\\\@{}", "> @{}", "[@{}](a)", "a@b.org@{}", "` @{}"]
    text = "\n\n".join(form.format("other.md") for form in forms)
    source = write_tree(tmp_path / ".codex", {"AGENTS.md": text})
    home = write_tree(home_of(agent, user), {"other.md": "Pulled in."})
    export([source, [fact("@other.md", text)]], agent, user)
    prompt = first_prompt(agent, user, project)
    assert "other.md" in prompt and "Pulled in." not in prompt
    write_tree(home, {"CLAUDE.md": text, "GEMINI.md": text})
    assert "Pulled in." in first_prompt(agent, user, project)
