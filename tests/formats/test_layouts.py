"""Writing a format's files in place, as `restore` and `sync` do, and finding its usual places."""

import json
import shutil
import subprocess

import pytest
from hotmem_pack.importers.agents.coding_projects import claude_key
from hotmem_pack.importers.agents.git_identity import normalised_remote
from support import fact, read_tree, write_jsonl, write_tree

import hotmem_pack
from hotmem_pack.layout import Project
from hotmem_pack.lifecycle import audience_of
from hotmem_pack.registry import find_format


def layout(format, root, *include):
    return find_format(format).layout_of(root, include)


def put(target, files, anywhere=False):
    """Write {key: text}, and return the paths."""
    paths = {target.path_of(key, anywhere=anywhere): key for key in files}
    for path, key in paths.items():
        assert target.takes(path) and target.key_of(path) == key
    with target.writing(list(paths)):
        for path, key in paths.items():
            folder, inner = target.locate(path)
            write_tree(folder, {inner: files[key]})
    return set(paths)


def test_a_wiki_takes_what_its_reader_takes(tmp_path):
    names = [
        *("a.md", "img/a.png", ".raw/a.md", ".raw/.env", ".obsidian/app.json", ".git/config"),
        *("node_modules/a.md", "x/.claude/CLAUDE.md", "id_rsa", "drafts/a.md", "x/a.tmp", "a.tmp"),
        *("m/hotmem.sqlite", "m/manifest.json", "x/.git/hooks/a"),
    ]
    rules = {".gitignore": "drafts/\n", "x/.hotmemignore": "*.tmp\n"}
    root = write_tree(tmp_path / "wiki", dict.fromkeys(names, "text") | rules)
    for include in ([], [".obsidian/", ".git/"]):
        records = hotmem_pack.read(root, format="wiki", include=include)
        taken = set(filter(layout("wiki", root, *include).takes, read_tree(root)))
        assert taken == {record.source_uri for record in records} >= {"a.md", ".raw/a.md"}


@pytest.mark.parametrize("format", ["wiki", "okf", "akf"])
def test_no_pattern_opens_git(tmp_path, format):
    pages = layout(format, tmp_path, "*")
    assert pages.takes(".env") and layout(format, tmp_path).takes(".hotmem-pack-written")
    for path in (
        ".git/config",
        "a/.GIT/x",
        ".git./x",
        "GIT~1/x",
        "../a",
        "/a",
        "a//b",
        "e\u0301.md",
    ):
        assert not pages.takes(path)


def test_pages_bring_no_settings_into_a_home(tmp_path):
    write_tree(tmp_path, {"bot/SOUL.md": "", "bot/config.yaml": ""})
    assert not layout("wiki", tmp_path).takes("bot/config.yaml")
    assert not layout("wiki", tmp_path / ".claude").takes("settings.json")


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.md", "body\n", "---\nvisibility: private\n---\nbody\n"),
        ("a.md", "---\nk: 1\n---\nbody", "---\nvisibility: private\nk: 1\n---\nbody"),
        ("a.md", "---\nvisibility: team\nk: 1\n---\nb", "---\nvisibility: private\nk: 1\n---\nb"),
        ("a.md", "---\nvisibility:\n  - team\n---\nb", "---\nvisibility: private\n---\nb"),
        ("a.md", '+++\nvisibility = "team"\n+++\nb', '+++\nvisibility = "private"\n+++\nb'),
        ("a.md", '{\n"k": 1\n}\nb', '{\n"visibility": "private",\n"k": 1\n}\nb'),
        ("a.md", "---\nk: a: b\n---\nb", "---\nvisibility: private\nk: a: b\n---\nb"),
        ("a.md", "---\nk: 1\n\nbody", "---\nvisibility: private\nk: 1\n\nbody"),
        ("a.md", "---\n{k: 1}\n---\nb", "---\n{k: 1}\n---\n<!-- visibility: private -->\nb"),
        ("a.txt", "body\n", "visibility: private\nbody\n"),
    ],
)
def test_a_private_label(tmp_path, name, text, expected, bom, end):
    pages = layout("wiki", tmp_path)
    content = pages.as_private(name, (bom + text.replace("\n", end)).encode())
    assert content.decode() == bom + expected.replace("\n", end)
    assert pages.as_private(name, content) == content
    [record] = hotmem_pack.read(write_tree(tmp_path, {name: content}), format="wiki")
    assert audience_of(record) == "private" and pages.content_of(record) == content


def test_other_files_get_no_label(tmp_path):
    for name, content in {"a.png": b"\x89PNG", "a.json": b"{}", "a.md": b"\xe9"}.items():
        assert layout("wiki", tmp_path).as_private(name, content) is None


@pytest.mark.parametrize(
    ("format", "folder", "key", "path"),
    [
        ("claude-memory", ".claude", "CLAUDE.md", "CLAUDE.md"),
        ("claude-memory", "new", "rules/a.md", "rules/a.md"),
        ("claude-memory", "new", "projects/-a/memory/a.md", "projects/-a/memory/a.md"),
        ("claude-memory", "new", "project/a.md", "a.md"),
        ("claude-memory", ".claude/projects/-a/memory", "project/MEMORY.md", "MEMORY.md"),
        ("codex", "new", "AGENTS.md", "AGENTS.md"),
        ("codex", "new", "memories/MEMORY.md", "memories/MEMORY.md"),
        ("codex", "memories", "memories/MEMORY.md", "MEMORY.md"),
        ("gemini", "new", "tmp/a/memory/MEMORY.md", "tmp/a/memory/MEMORY.md"),
        ("gemini", "memory", "project/MEMORY.md", "MEMORY.md"),
        ("openclaw", ".openclaw", "MEMORY.md", "workspace/MEMORY.md"),
        ("openclaw", "new", "memory/a.md", "memory/a.md"),
        ("hermes", "new", "memories/USER.md", "memories/USER.md"),
        ("hermes", "memories", "memories/USER.md", "USER.md"),
    ],
)
def test_a_new_folder_is_read_back_as_the_agents(tmp_path, format, folder, key, path):
    root = tmp_path / folder
    assert put(layout(format, root), {key: "text"}) == {path}
    [record] = hotmem_pack.read(root)
    assert (record.pack["format"], record.source_uri) == (format, path)
    again = layout(format, root)
    assert (again.key_of(path), again.content_of(record)) == (key, b"text")
    assert audience_of(record) == "private"
    for other in ("settings.json", "hooks/a.sh", "auth.json", "memory/.git/a.md"):
        assert not again.takes(other)


def test_a_home_is_written_where_it_is_read(tmp_path):
    home, kept = tmp_path / ".claude", write_tree(tmp_path / "kept", {"mine.md": "", "m/a.md": ""})
    settings = json.dumps({"autoMemoryDirectory": str(kept / "auto")})
    write_tree(home, {"settings.json": settings, "projects/-a/x": ""})
    (home / "CLAUDE.md").symlink_to(kept / "mine.md")
    (home / "projects/-a/memory").symlink_to(kept / "m")
    files = {"CLAUDE.md": "1", "projects/-a/memory/a.md": "2", "memory/b.md": "3"}
    put(layout("claude-memory", home), files)
    assert read_tree(kept) == {"mine.md": b"1", "m/a.md": b"2", "auto/b.md": b"3"}
    assert {record.source_uri: record.fact_text for record in hotmem_pack.read(home)} == files
    (home / "CLAUDE.md").unlink()
    (home / "CLAUDE.md").symlink_to(home / "settings.json")
    assert not layout("claude-memory", home).takes("CLAUDE.md")


def test_hermes_entries_are_taken_out(tmp_path):
    write_tree(tmp_path, {"memories/MEMORY.md": (content := "a\r\n§\r\nb\n§\nc".encode())})
    records, hermes = list(hotmem_pack.read(tmp_path)), layout("hermes", tmp_path)
    assert hermes.without(content, records[1:2]).decode() == "a\n§\nc"
    assert hermes.without(content, records) is None


def test_a_ledger_does_not_widen_a_restored_page(tmp_path):
    root = tmp_path / "workspace"
    hotmem_pack.export(write_jsonl(tmp_path / "a.jsonl", [fact("a")]), "openclaw", root)
    assert [audience_of(record) for record in hotmem_pack.read(root)] == ["team"]
    put(layout("openclaw", root), {p: c for p, c in read_tree(root).items() if p.endswith(".md")})
    assert [audience_of(record) for record in hotmem_pack.read(root)] == ["private"]


def git(folder, *arguments):
    who = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
    subprocess.run(["git", "-C", folder, *who, *arguments], check=True, capture_output=True)


def checkout(folder, remote=None, of=None):
    folder.mkdir(parents=True)
    if of:
        git(folder, "clone", of, ".")
        git(folder, "remote", "remove", "origin")
    else:
        git(folder, "init")
        git(folder, "commit", "--allow-empty", "-m", str(folder))
    if remote:
        git(folder, "remote", "add", "origin", remote)
    return folder


def claude_home(user, *projects):
    paths = (f"projects/{claude_key(str(project))}/memory/MEMORY.md" for project in projects)
    return layout("claude-memory", write_tree(user / ".claude", dict.fromkeys(paths, "text")))


def test_remotes_are_spelled_alike():
    for url in (
        "git@example.org:Team/App.git",
        "https://user:se@cret@example.org/team/app/?token=x",
        "ssh://git@example.org:2222/team/app.git",
    ):
        assert normalised_remote(url) == "example.org/team/app"
    for url in ("/srv/app.git", "../app", "file:///srv/app", r"C:\app", "./a:b"):
        assert normalised_remote(url) == ""


@pytest.mark.parametrize(
    ("first", "second", "is_clone", "is_same"),
    [
        ("git@example.org:t/app.git", "https://example.org/t/app", False, True),
        ("git@example.org:t/app.git", None, True, True),
        (None, "git@example.org:t/app.git", True, True),
        (None, None, True, True),
        ("git@example.org:t/app.git", "git@example.org:t/fork.git", True, False),
        (None, None, False, False),
    ],
)
def test_projects_match_by_identity(tmp_path, first, second, is_clone, is_same):
    here = checkout(tmp_path / "a/my_app.v2", first)
    there = checkout(tmp_path / "b/app", second, of=here if is_clone else None)
    sent = claude_home(tmp_path / "a", here).match_projects({}, {}, [])
    [prefix] = sent
    for home, hints in ((claude_home(tmp_path / "b", there), []), (claude_home(tmp_path), [there])):
        home.match_projects({}, sent, hints)
        expected = f"projects/{claude_key(str(there))}/memory/a.md" if is_same else None
        assert home.path_of(f"{prefix}a.md") == expected


def test_a_mapping_sticks_and_a_second_clone_keeps_its_path(tmp_path, monkeypatch):
    first, second = (checkout(tmp_path / name, "git@example.org:t/app") for name in "ab")
    monkeypatch.setenv("PATH", "")
    own = claude_home(tmp_path, first, second).match_projects({}, {}, [])
    assert claude_home(tmp_path).match_projects(own, own, [second]) == own
    shutil.rmtree(first)
    home = claude_home(tmp_path)
    assert home.match_projects(own, {}, []) == own
    paths = [f"projects/{claude_key(str(one))}/memory/a.md" for one in (first, second)]
    assert list(map(home.key_of, paths)) == [f"{next(iter(own))}a.md", paths[1]]
    assert home.path_of(paths[0]) is None


@pytest.mark.parametrize("file", [".claude.json", ".claude/projects/{}/1.jsonl"])
def test_claudes_own_files_settle_an_ambiguous_name(tmp_path, file):
    project = checkout(tmp_path / "a-b", "git@example.org:t/app")
    checkout(tmp_path / "a/b", "git@example.org:t/other")
    assert claude_home(tmp_path, project).match_projects({}, {}, []) == {}
    text = json.dumps({"projects": {str(project): {}}, "cwd": str(project)})
    write_tree(tmp_path, {file.format(claude_key(str(project))): text})
    [found] = claude_home(tmp_path).match_projects({}, {}, []).values()
    assert found.remote == "example.org/t/app"


def test_a_restored_project_keeps_the_senders_folder(tmp_path):
    sent = {"git/a/": Project("-srv-a", "example.org/a"), "git/b/": Project("../../b")}
    home = claude_home(tmp_path)
    home.match_projects({}, sent, [])
    assert home.path_of("git/a/x.md") is home.path_of("git/b/x.md", anywhere=True) is None
    assert put(home, {"git/a/x.md": "text"}, anywhere=True) == {"projects/-srv-a/memory/x.md"}
    assert list(claude_home(tmp_path).match_projects({}, sent, [])) == ["git/a/"]


def test_gemini_tells_a_subfolder_from_the_top(tmp_path):
    here, there = (checkout(tmp_path / n / "app", "git@example.org:t/app") for n in "ab")
    files = {"tmp/web/.project_root": str(here / "web"), "tmp/web/memory/MEMORY.md": "text"}
    for project in (here, there):
        (project / "web").mkdir()
    sent = layout("gemini", write_tree(tmp_path / "a/.gemini", files)).match_projects({}, {}, [])
    home = layout("gemini", tmp_path / "b/.gemini")
    assert home.match_projects({}, sent, [there]) == {}
    [prefix] = home.match_projects({}, sent, [there, there / "web"])
    put(home, {f"{prefix}MEMORY.md": "text"})
    written = read_tree(home.root)
    assert json.loads(written["projects.json"]) == {"projects": {str(there / "web"): "web"}}
    assert written["tmp/web/.project_root"].decode() == str(there / "web")


def test_one_projects_memory_has_a_lasting_name(tmp_path):
    def name(project):
        key = claude_key(str(project))
        return layout("claude-memory", tmp_path / f".claude/projects/{key}/memory").shared_name(key)

    first, second = (checkout(tmp_path / name, "git@example.org:t/app") for name in "ab")
    claude_home(tmp_path, first)
    assert (shared := name(first)) == name(second)
    shutil.rmtree(first)
    assert name(first) == shared


def test_usual_places(tmp_path, monkeypatch):
    variables = "CLAUDE_CONFIG_DIR GEMINI_CLI_HOME HERMES_HOME MEM0_DIR OPENCLAW_HOME"
    for name in f"{variables} OPENCLAW_STATE_DIR OPENCLAW_WORKSPACE_DIR".split():
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "work"))
    expected = {
        "claude-memory": [".claude"],
        "codex": ["work"],
        "gemini": [".gemini"],
        "hermes": [".hermes", ".hermes/profiles/coder"],
        "openclaw": [".openclaw", ".openclaw/workspace-b", "bot"],
        "mem0": [".mem0"],
        "amh": [".amh"],
        "mount": [".hermes/hotmem.sqlite"],
    }
    assert not any(find_format(name).usual_places() for name in expected)
    folders = ".claude work .gemini .hermes/profiles/coder .openclaw/workspace-b bot old"
    files = [f"{name}/x" for name in [*folders.split(), ".openclaw/workspace"]]
    files += [".mem0/history.db", ".amh/memory.db", ".hermes/hotmem.sqlite"]
    config = '{a: {workspace: "~/bot"}, b: {workspace: "~/.openclaw/workspace"}'
    config += '\n// workspace: "~/old"\n}'
    write_tree(tmp_path, dict.fromkeys(files, "") | {".openclaw/openclaw.json": config})
    for name, places in expected.items():
        found = find_format(name).usual_places()
        assert [one for one in found if one.name != "qdrant"] == [tmp_path / p for p in places]
