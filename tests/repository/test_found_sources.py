"""`backup` with no source, and restoring what it found."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from machines import Machine, unpacked
from support import ROOT, SAMPLES, fact, read_tree, write_tree

import hotmem_pack as hp

HOMES = {
    ".claude": "claude-memory",
    ".codex": "codex",
    ".gemini": "gemini",
    ".hermes": "hermes",
    ".openclaw/workspace": "openclaw",
    ".amh": "amh",
    ".mem0": "mem0",
}
NO_MEMORY = [
    *(".claude/.credentials.json", ".claude/projects/-srv-shop/1.jsonl", ".claude/settings.json"),
    *(".codex/auth.json", ".codex/sessions/1.jsonl", ".gemini/oauth_creds.json"),
    *(".gemini/tmp/ferry/chats/1.json", ".hermes/.env", ".hermes/sessions/1.json"),
    *(".openclaw/openclaw.json", ".openclaw/agents/main/sessions/1.jsonl", ".mem0/config.json"),
]


@pytest.fixture(autouse=True)
def no_real_store(monkeypatch):
    """The finders see nothing of whoever runs the tests."""
    for name in list(os.environ):
        if name.startswith(("MEM0_", "OPENCLAW_", "GEMINI_CLI_", "HERMES_", "CODEX_", "CLAUDE_")):
            monkeypatch.delenv(name)
    from hotmem_pack.importers import mem0

    monkeypatch.setattr(mem0, "DEFAULT_VECTORS", Path(os.devnull))


@pytest.fixture
def me(tmp_path):
    me = Machine(tmp_path / "me", tmp_path / "repo")
    for home, format in HOMES.items():
        shutil.copytree(SAMPLES / format, me.root / home)
    write_tree(me.root, dict.fromkeys(NO_MEMORY, '{"text": "hunter2"}\n'))
    me.hydrate([fact("tea")], me.root / ".hermes", force=True)
    return me


def formats_in(report):
    return sorted(one.format for one in report.sources)


def test_all_memory_is_found_and_nothing_else_is_taken(me):
    every, before = sorted([*HOMES.values(), "mount"]), read_tree(me.root.parent)
    assert formats_in(me.backup(dry_run=True)) == every
    assert formats_in(me.backup(repo=me.repo, dry_run=True)) == every
    assert read_tree(me.root.parent) == before
    report = me.backup(repo=me.repo)
    assert (formats_in(report), report.problems) == (every, [])
    assert hp.inspect(me.repo).records == sum(one.records for one in report.sources)
    assert b"about tea" in unpacked(me.repo) and b"hunter2" not in unpacked(me.repo)
    files = read_tree(me.repo)
    assert me.backup(repo=me.repo).snapshot is None
    assert read_tree(me.repo) == files


def test_an_unreadable_source_does_not_stop_the_others(me):
    (me.root / ".hermes/hotmem.sqlite").write_bytes(b"x" * 5000)
    report = me.backup(repo=me.repo)
    assert [Path(one.where).name for one in report.problems] == ["hotmem.sqlite"]
    assert formats_in(report) == sorted(HOMES.values())


def test_an_agent_with_no_memory_yet_is_no_error(tmp_path):
    me = Machine(tmp_path / "me", tmp_path / "repo")
    write_tree(me.root, dict.fromkeys(NO_MEMORY, "{}") | {".codex/AGENTS.md": "Be brief.\n"})
    shutil.rmtree(me.root / ".mem0")
    assert b"(codex): 1 record" in me.run("backup", "--repo", me.repo).stderr
    write_tree(me.root, {".amh/memory.db": "x" * 5000, ".codex/AGENTS.md": "Be kind.\n"})
    me.run("backup", "--repo", me.repo, expect=1)
    assert [one.fact_text.strip() for one in hp.read(me.repo)] == ["Be kind."]


@pytest.mark.parametrize("is_installed", [False, True])
def test_a_new_machine_gets_each_source_in_its_place(me, tmp_path, is_installed):
    me.backup(repo=me.repo)
    new = Machine(tmp_path / "new")
    write_tree(new.root, dict.fromkeys(NO_MEMORY * is_installed, "{}"))
    places = [".claude", ".codex", ".gemini", ".hermes", ".hermes/hotmem.sqlite", ".openclaw"]
    for place in [*places, ".amh/memory.json"]:
        assert not new.restore(me.repo, new.root / place).problems
    found = {one.format: one.records for one in new.backup(repo=tmp_path / "other").sources}
    old = {one.format: one.records for one in me.backup(repo=me.repo).sources}
    assert found | {"mem0": old["mem0"]} == old
    for file in (".openclaw/workspace/MEMORY.md", ".hermes/memories/USER.md", ".claude/CLAUDE.md"):
        assert (new.root / file).read_bytes() == (me.root / file).read_bytes()


@pytest.mark.parametrize("home", sorted(HOMES.keys() - {".mem0"}))  # That needs Mem0.
def test_restoring_what_has_not_changed_does_nothing(me, home):
    me.backup(repo=me.repo)
    report = me.restore(me.repo, me.root / home)
    assert (report.format, report.problems, report.undo) == (HOMES[home], [], None)


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_make_backs_up_syncs_and_restores(tmp_path):
    me, tool = Machine(tmp_path / "me"), Path(sys.executable).with_name("hotmem-pack")
    odd = tmp_path / "it's $(a) `b`"

    def make(*words):
        command = ["make", "-o", ".venv/installed", f"TOOL={tool}", *words]
        return subprocess.run(command, cwd=ROOT, env=os.environ | me.environment).returncode

    wiki, repo = write_tree(odd / "wiki", {"a.md": "a\n"}), f"REPO={odd}/repo"
    assert make("backup", f"SRC={wiki}") != 0
    assert make("backup", f"SRC={wiki}", repo) == make("sync", f"SRC={odd}/copy", repo) == 0
    assert read_tree(odd / "copy") == read_tree(wiki)
    write_tree(me.root, {".codex/AGENTS.md": "Be brief.\n"})
    assert make("backup", repo) == make("restore", f"PKG={odd}/repo", f"DEST={odd}/mount") == 0
    assert hp.inspect(odd / "mount").records == 2
