"""`sync` of agents' homes, and of projects whose paths differ."""

import shutil

import pytest
from checkouts import REMOTE, checkout, claude_memory, git
from machines import machines, snapshot_files, unpacked
from support import SAMPLES, codes, read_tree, texts_of, write_tree

# By sample: its place below HOME, and a file that the agent appends to.
HOMES = {
    "claude-memory": (".claude", "projects/-srv-shop/memory/MEMORY.md"),
    "codex": (".codex", "memories/MEMORY.md"),
    "gemini": (".gemini", "GEMINI.md"),
    "hermes": (".hermes", "memories/MEMORY.md"),
    "openclaw": (".openclaw/workspace", "MEMORY.md"),
}
NOT_MEMORY = {"settings.json": '{"key": "zqxjkv"}', "auth.json": "zqxjkv", "hooks/x.sh": "zqxjkv"}
INDEX = {"MEMORY.md": "- Rosa grows quinces\n"}


def pages(folder):
    return {name: data.decode() for name, data in read_tree(folder).items() if name[-3:] == ".md"}


def append(path, text):
    path.write_text(path.read_text() + text)


def settle(all_machines, place=".claude"):
    """Two rounds bring all into step, and a third then adds nothing."""
    for number in range(3):
        before = snapshot_files(all_machines[0].repo)
        for one in all_machines:
            report = one.sync(place and one.root / place, one.repo)
            assert report.problems == []
            assert number < 2 or (report.sent, report.received) == (0, 0)
    assert snapshot_files(repo := all_machines[0].repo) == before
    assert all_machines[0].verify(repo).problems == [] and texts_of(repo)


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize("agent", HOMES)
def test_a_new_home_is_filled_and_appends_merge(tmp_path, agent, is_named):
    (place, file), both = HOMES[agent], machines(tmp_path)
    first, second = (one.root / place for one in both)
    write_tree(shutil.copytree(SAMPLES / agent, first), NOT_MEMORY)
    if not is_named:  # The agent has been installed, and has no memory yet.
        write_tree(second, {"settings.json": "{}"})
    settle(both, place if is_named else None)
    assert pages(second) == pages(first) == pages(SAMPLES / agent)
    start = (first / file).read_text()
    line = "\n§\nFrom {}." if agent == "hermes" else "- From {}.\n"
    append(first / file, line.format("a")), append(second / file, line.format("b"))
    settle(both, None)
    assert pages(second) == pages(first)
    assert pages(first)[file] in [start + line.format(x) + line.format(y) for x, y in ("ab", "ba")]
    assert b"zqxjkv" not in unpacked(both[0].repo) + unpacked(both[1].root)
    assert all((first / name).read_text() == text for name, text in NOT_MEMORY.items())


def test_with_no_source_an_agent_that_comes_later_is_filled(tmp_path):
    a, b = both = machines(tmp_path)
    for agent in "codex", "hermes":
        shutil.copytree(SAMPLES / agent, a.root / HOMES[agent][0])
    (b.root / ".codex").mkdir()
    settle(both, None)
    assert not (b.root / ".hermes").exists()
    (b.root / ".hermes").mkdir()
    settle(both, None)
    assert all(pages(b.root / name) == pages(a.root / name) for name in (".codex", ".hermes"))


@pytest.mark.parametrize("agent", ["claude-memory", "codex", "hermes", "openclaw"])
def test_a_conflict_at_the_top_of_a_home_keeps_both(tmp_path, agent):
    (place, file), both = HOMES[agent], machines(tmp_path)
    file = {"claude-memory": "CLAUDE.md", "codex": "AGENTS.md"}.get(agent, file)
    write_tree(shutil.copytree(SAMPLES / agent, both[0].root / place), {file: "Use tabs.\n"})
    settle(both, place)
    for one in both:
        write_tree(one.root / place, {file: f"Use {one.root.name}.\n"})
        report = one.push(one.root / place)
    settle(both, place)
    first, second = (pages(one.root / place) for one in both)
    assert first == second and all(f"Use {name}." in "".join(first.values()) for name in "ab")
    for copy in (both[0].root / place).rglob("*conflict copy*"):
        assert codes(report.problems) == ["conflict"]
        copy.unlink()
    settle(both, place)
    assert pages(both[1].root / place).keys() == pages(SAMPLES / agent).keys()


def with_projects(tmp_path, count=2):
    """Machines with a checkout each, and their memory folders. The first has synced its memory."""
    all_machines = machines(tmp_path, count)
    projects = [checkout(one.root / f"app-{one.root.name}") for one in all_machines]
    folders = list(map(claude_memory, all_machines, projects))
    write_tree(folders[0], INDEX)
    all_machines[0].push(all_machines[0].root / ".claude")
    return all_machines, projects, folders


def test_three_machines_share_a_project(tmp_path):
    (a, b, c), projects, folders = with_projects(tmp_path, 3)
    b.run("sync", b.root / ".claude", "--repo", b.repo, "--project", projects[1])
    write_tree(folders[2], {"MEMORY.md": "- Own\n"})
    settle([a, b, c])
    for number, folder in enumerate(folders):
        append(folder / "MEMORY.md", f"- {number}\n")
        write_tree(folder, {f"{number}.md": f"Topic {number}\n"})
    settle([a, b, c])
    assert pages(folders[0]) == pages(folders[1]) == pages(folders[2])
    lines = sorted(pages(folders[0])["MEMORY.md"].splitlines())
    assert lines == ["- 0", "- 1", "- 2", "- Own", "- Rosa grows quinces"]
    assert [len(pages(one.root / ".claude")) for one in (a, b, c)] == [4, 4, 4]


@pytest.mark.parametrize("has_own", [False, True])
def test_a_project_that_is_cloned_later_gets_its_memory(tmp_path, monkeypatch, has_own):
    (a, b), _, (first, _) = with_projects(tmp_path)
    write_tree(b.root / ".claude", {"CLAUDE.md": "Be brief.\n"})
    assert "not-written" in codes(b.push(b.root / ".claude").warnings)
    append(first / "MEMORY.md", "- Later\n")
    settle([a, b])
    assert list(pages(b.root / ".claude")) == ["CLAUDE.md"]
    monkeypatch.chdir(project := checkout(b.root / "later"))
    second = write_tree(claude_memory(b, project), {"MEMORY.md": "- Own\n"} if has_own else {})
    settle([b, a])
    assert pages(first) == pages(second) and list(pages(first)) == ["MEMORY.md"]
    lines = {"- Rosa grows quinces", "- Later", *["- Own"] * has_own}
    assert set(pages(first)["MEMORY.md"].splitlines()) == lines


@pytest.mark.parametrize("has_git", [True, False])
@pytest.mark.parametrize("is_shallow", [True, False])
def test_a_project_that_gains_its_remote_later(tmp_path, has_git, is_shallow):
    a, b = both = machines(tmp_path)
    project = a.root / "app"
    checkout(project, None) if has_git else project.mkdir()
    first = write_tree(claude_memory(a, project), INDEX)
    settle(both)
    if not has_git:
        project.rmdir(), checkout(project, None)
    git(project, "remote", "add", "origin", REMOTE)
    append(first / "MEMORY.md", "- From a\n")
    settle(both)
    clone = checkout(b.root / "clone", clone_of=None if is_shallow else project)
    shutil.rmtree(project)  # The other machine must not find it on the disk that they share here.
    b.push(b.root / ".claude", projects=[clone])
    append(claude_memory(b, clone) / "MEMORY.md", "- From b\n")
    settle(both)
    assert pages(first) == {"MEMORY.md": "- Rosa grows quinces\n- From a\n- From b\n"}
    assert len(pages(a.root / ".claude")) == 1


def test_memory_outlasts_its_checkout_and_follows_a_moved_one(tmp_path):
    (a, b), projects, (first, second) = with_projects(tmp_path)
    b.push(b.root / ".claude", projects=[projects[1]])
    write_tree(second, {"b.md": "First\n"})
    shutil.rmtree(projects[1])
    append(first / "MEMORY.md", "- From a\n"), write_tree(second, {"b.md": "From b\n"})
    settle([a, b])
    assert pages(first) == pages(second) and len(pages(first)) == 2
    moved = claude_memory(b, project := checkout(b.root / "moved"))
    b.push(b.root / ".claude", projects=[project])
    assert pages(moved) == pages(first)
    append(moved / "MEMORY.md", "- From the new place\n")
    settle([b, a])
    assert pages(first) == pages(moved) != pages(second)


def test_two_projects_at_one_path_stay_apart(tmp_path):
    a, b = both = machines(tmp_path)
    for one in both:
        shutil.rmtree(tmp_path / "workspace", ignore_errors=True)
        project = checkout(tmp_path / "workspace", f"git@example.org:{one.root.name}.git")
        write_tree(claude_memory(one, project), {"MEMORY.md": f"- {one.root.name}\n"})
        one.push(one.root / ".claude")
    settle(both)
    assert [list(pages(one.root / ".claude").values()) for one in both] == [["- a\n"], ["- b\n"]]
    assert sorted(one.fact_text for one in a.read(b.repo)) == ["- a\n", "- b\n"]


def test_a_backup_has_the_memory_of_both_places_of_a_moved_project(tmp_path):
    (a,) = machines(tmp_path, 1)
    for name in "old", "new":
        shutil.rmtree(a.root / "old", ignore_errors=True)
        write_tree(claude_memory(a, checkout(a.root / name)), {"MEMORY.md": name})
        assert a.backup(a.root / ".claude", a.repo).problems == []
    assert sorted(texts_of(a.repo).values()) == ["new", "old"]


def test_gemini_projects_match_too(tmp_path):
    a, b = both = machines(tmp_path)
    projects = [checkout(one.root / f"app-{one.root.name}") for one in both]
    own = {"tmp/app-a/.project_root": str(projects[0]), "tmp/app-a/memory/MEMORY.md": "- A\n"}
    write_tree(a.root / ".gemini", own)
    for one, project in zip(both, projects, strict=True):
        one.push(one.root / ".gemini", projects=[project])
    append(b.root / ".gemini/tmp/app-b/memory/MEMORY.md", "- B\n")
    settle(both, ".gemini")
    assert pages(a.root / ".gemini") == {"tmp/app-a/memory/MEMORY.md": "- A\n- B\n"}


def test_links_stay_links(tmp_path):
    (a, b), _, (first, second) = with_projects(tmp_path)
    write_tree(a.root / ".claude", {"CLAUDE.md": "Be brief.\n", "rules/sql.md": "No stars.\n"})
    kept = write_tree(b.root / "dotfiles", {"claude.md": "Be brief.\n", "app/own.md": "Own\n"})
    second.parent.mkdir(parents=True)
    second.symlink_to(kept / "app")
    (b.root / ".claude/CLAUDE.md").symlink_to(kept / "claude.md")
    settle([a, b])
    append(a.root / ".claude/CLAUDE.md", "From a.\n"), append(kept / "app/MEMORY.md", "- B\n")
    (first / "own.md").unlink()
    settle([a, b])
    assert second.is_symlink() and (b.root / ".claude/CLAUDE.md").is_symlink()
    assert pages(kept) == {
        "claude.md": "Be brief.\nFrom a.\n",
        "app/MEMORY.md": pages(first)["MEMORY.md"],
    }
    kept.rename(b.root / "unmounted")
    for one in b, a:
        one.push(one.root / ".claude")
    assert len(pages(a.root / ".claude")) == 3
