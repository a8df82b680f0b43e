"""Folders that hold agents' homes are never read as pages and assets."""

import pytest
from support import write_tree

import hotmem_pack

SECRET = "sk-do-not-share"
SESSION = "0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f.jsonl"
NOTE = "---\ntype: user\n---\nLikes pears."


def under(folder, files):
    return {f"{folder}/{path}": text for path, text in files.items()}


HERMES = {"config.yaml": SECRET, "SOUL.md": "Be kind.", "memories/MEMORY.md": "Likes pears."}
PROJECT = {SESSION: SECRET, "memory/MEMORY.md": "[a](a.md)", "memory/a.md": NOTE}
CODEX = {"auth.json": SECRET, "config.toml": SECRET, "AGENTS.md": "Be brief."}
WORKSPACE = {"SOUL.md": "Be kind.", "USER.md": SECRET, "MEMORY.md": SECRET}


@pytest.mark.parametrize(
    ("name", "files", "named"),
    [
        (".hermes/profiles", under("work", HERMES), "profiles/work"),
        (".hermes/profiles", {"new/config.yaml": SECRET, "new/SOUL.md": "Hi"}, "new/config.yaml"),
        ("backup", under("2026/laptop/hermes", HERMES), "laptop/hermes"),
        ("backup", under("-home-ada-orchard", PROJECT), "backup/-home-ada-orchard"),
        ("backup", under("ada", WORKSPACE), "backup/ada"),
        ("backup", under("codex", CODEX), "backup/codex"),
        (".qwen", {"oauth_creds.json": SECRET, "QWEN.md": "Be brief."}, ".qwen"),
        ("backup", {"codex/history.jsonl": SECRET, "codex/AGENTS.md": "Hi"}, "history.jsonl"),
        (".openclaw/agents", {"a/sessions/1.jsonl": SECRET, "a/notes.md": "Hi"}, "1.jsonl"),
    ],
)
def test_a_folder_around_a_home_is_refused(tmp_path, name, files, named):
    root = write_tree(tmp_path / name, files)
    with pytest.raises(hotmem_pack.UsageError, match=named):
        hotmem_pack.pack(root, tmp_path / "out.hmpack")
    assert not (tmp_path / "out.hmpack").exists()


@pytest.mark.parametrize(
    ("name", "files"),
    [
        (".claude", under("projects/-home-ada-orchard", PROJECT) | {"settings.json": SECRET}),
        (".claude/projects", under("-home-ada-orchard", PROJECT)),
        (".codex", CODEX),
        (".codex", {"config.toml": SECRET, "AGENTS.md": "Be brief."}),
        (".claude", {"settings.json": SECRET, "CLAUDE.md": "Be brief."}),
        (".gemini", {"oauth_creds.json": SECRET, "GEMINI.md": "Be brief."}),
        (".hermes", HERMES | under("profiles/work", HERMES)),
    ],
)
def test_a_home_gives_only_its_memory(tmp_path, name, files):
    hotmem_pack.export(
        write_tree(tmp_path / name, files), "jsonl", tmp_path / "out.jsonl", audience="private"
    )
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    assert lines
    assert all('"audience":"private"' in line and '"asset"' not in line for line in lines)


def test_a_home_without_memory_gives_nothing(tmp_path):
    files = {"openclaw.json": SECRET, "workspace/AGENTS.md": "Be brief."}
    with pytest.raises(hotmem_pack.UsageError, match="no records"):
        hotmem_pack.inspect(write_tree(tmp_path / ".openclaw", files))


def test_the_pages_beside_a_home_can_be_read(tmp_path):
    root = write_tree(tmp_path / "notes", {"a.md": "A", "auth.json": "{}"} | under("bot", HERMES))
    assert hotmem_pack.inspect(root, exclude=["/bot/"]).records == 2
    report = hotmem_pack.inspect(root, format="wiki")
    assert [warning.code for warning in report.warnings] == ["agent-home"]


def test_a_wiki_inside_a_home_is_a_wiki(tmp_path):
    home = write_tree(tmp_path / ".hermes", HERMES | {"wiki/a.md": "Text"})
    assert hotmem_pack.inspect(home / "wiki").format == "wiki"


@pytest.mark.parametrize("format", ["wiki", "okf", "akf"])
def test_an_export_of_a_home_is_no_home(tmp_path, format):
    home = write_tree(tmp_path / "ada", WORKSPACE)
    hotmem_pack.export(home, format, tmp_path / "out", audience="private")
    assert hotmem_pack.inspect(tmp_path / "out").digest == hotmem_pack.inspect(home).digest
