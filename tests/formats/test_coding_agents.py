"""What the homes of Claude Code, Codex and Gemini CLI have in common, and the last two."""

import json
import re
import shutil
from datetime import UTC, datetime

import pytest
from hypothesis import given, strategies as st
from support import SAMPLES, fact, read_tree, run, texts_of, write_tree

import hotmem_pack as hp
from hotmem_pack.lifecycle import audience_of, is_live

HOMES = {"claude-memory": ".claude", "codex": ".codex", "gemini": ".gemini"}
INSTRUCTIONS = {"claude-memory": "CLAUDE.md", "codex": "AGENTS.md", "gemini": "GEMINI.md"}
FOLDERS = {
    "claude-memory": "projects/-srv-shop/memory",
    "codex": "memories",
    "gemini": "tmp/ferry/memory",
}
NOT_MEMORY = {
    "claude-memory": [
        ".credentials.json",
        "settings.json",
        "plans/a.md",
        "projects/-srv-shop/a.md",
    ],
    "codex": [
        *("auth.json", "config.toml", "sessions/2026/a.md", "memories_1.sqlite", "rules/a.md"),
        *("memories/phase2_workspace_diff.md", "memories/.git/a.md", "memories/skills/a/key.pem"),
    ],
    "gemini": [
        *("oauth_creds.json", "settings.json", "tmp/ferry/chats/a.md", "tmp/ferry/logs.json"),
        *("tmp/ferry/memory/.inbox/private/a.md", "tmp/ferry/memory/skills/a/SKILL.md"),
    ],
}
is_imported_page = re.compile(r"-[0-9a-f]{8}\.md").search
every_agent = pytest.mark.parametrize("agent", HOMES)
with_or_without_project = pytest.mark.parametrize("settings", [{}, {"project": "/srv/kiln"}])


def home_of(agent, folder, name=None):
    home = shutil.copytree(SAMPLES / agent, folder / (name or HOMES[agent]))
    return write_tree(home, dict.fromkeys(NOT_MEMORY[agent], "SECRET"))


def loaded(agent, home):
    """The text of the files that the agent puts in its prompt."""
    names = (INSTRUCTIONS[agent], "MEMORY.md")
    return "\n".join(
        data.decode() for path, data in read_tree(home).items() if path.endswith(names)
    )


@every_agent
@pytest.mark.parametrize("name", [None, "backup"])
def test_any_level_is_detected_and_gives_only_private_memory(agent, name, tmp_path):
    home = home_of(agent, tmp_path, name)
    parts = FOLDERS[agent].split("/")
    for folder in (home.joinpath(*parts[:end]) for end in range(len(parts) + 1)):
        assert hp.inspect(folder).format == agent
        records = list(hp.read(folder, include=["*"]))
        assert set(map(audience_of, records)) == {"private"}
        assert all(
            (SAMPLES / agent / (folder / r.source_uri).relative_to(home)).exists() for r in records
        )
        assert run("import", folder, "--audience", "team").stdout == b""


@pytest.mark.parametrize(
    "files",
    [
        {"AGENTS.md": "A", "config.toml": "", "memories/summer.md": "A blog."},
        {"CLAUDE.md": "A", "GEMINI.md": "A", "rules/a.md": "A", "projects/kiln/a.md": "A"},
        {".project_root": "", "memory/a.md": "A", "tmp/a/.project_root": ""},
    ],
)
def test_a_repository_is_no_home(files, tmp_path):
    assert hp.inspect(write_tree(tmp_path, files)).format == "wiki"


@pytest.mark.parametrize(("name", "beside"), [(".codex", {}), ("backup", {"config.toml": ""})])
def test_codex_is_not_taken_for_hermes(name, beside, tmp_path):
    home = write_tree(tmp_path / name, {"memories/MEMORY.md": "Notes"} | beside)
    assert hp.inspect(home).format == hp.inspect(home / "memories").format == "codex"


texts = st.text(st.sampled_from([*"a é@\\\r\n`#\ufeff\0", "🍐"]), max_size=30)
heads = st.sampled_from(["", "---\nstatus: archived\n---\n", "---\r\nname: [\r\n---", "@./a.md\n"])
contents = st.tuples(heads, texts).map(lambda parts: "".join(parts).encode()) | st.binary(
    max_size=9
)


@every_agent
@given(instructions=contents, index=contents, page=contents)
def test_a_home_returns_byte_for_byte(agent, instructions, index, page, tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    name = "skills/crème @x.md" if agent == "codex" else "crème @x.md"
    files = {f"{FOLDERS[agent]}/MEMORY.md": index, f"{FOLDERS[agent]}/{name}": page}
    home = write_tree(home_of(agent, folder), files | {INSTRUCTIONS[agent]: instructions})
    hp.pack(home, folder / "a.hmpack")
    report = hp.export(folder / "a.hmpack", agent, folder / "new" / HOMES[agent])
    memory = {path: data for path, data in read_tree(home).items() if data != b"SECRET"}
    assert read_tree(folder / "new" / HOMES[agent]) == memory
    assert (report.withheld, report.losses) == (0, {})


@every_agent
def test_a_deleted_file_leaves_the_mount(agent, tmp_path):
    home = home_of(agent, tmp_path)
    hp.hydrate(home, tmp_path / "mount")
    (home / FOLDERS[agent] / "MEMORY.md").unlink()
    report = hp.hydrate(home, tmp_path / "mount")
    assert (report.loaded, report.removed) == (0, 1)


@every_agent
@with_or_without_project
@pytest.mark.parametrize("source", [*HOMES, "wiki", "jsonl"])
def test_an_export_only_adds_and_a_second_adds_nothing(source, agent, settings, tmp_path):
    home, sample = home_of(agent, tmp_path), SAMPLES / source
    sample = sample / "memories.jsonl" if source == "jsonl" else sample
    before = read_tree(home)
    planned = hp.export(sample, agent, home, settings=settings, dry_run=True)
    assert read_tree(home) == before
    assert hp.export(sample, agent, home, settings=settings, force=True).files == planned.files
    after = read_tree(home)
    assert all(after[path].startswith(before[path]) for path in before.keys() - {"projects.json"})
    assert hp.export(sample, agent, home, settings=settings).files == []
    links = (link for record in hp.read(home) for link in record.pack.get("links", ()))
    assert all(link["id"] for link in links if is_imported_page(link["target"]))


@every_agent
@with_or_without_project
@given(old=texts, new=st.lists(texts.filter(str.strip), min_size=1), limit=st.integers(0, 600))
def test_imported_text_is_whole_in_its_page_and_is_never_an_import(
    agent, settings, old, new, limit, tmp_path_factory
):
    home = write_tree(tmp_path_factory.mktemp("home"), {INSTRUCTIONS[agent]: old.replace("@", "")})
    facts = [fact(f"@{number}", text) for number, text in enumerate(new)]
    settings = settings | {"index_char_limit": str(limit)}
    report = hp.export(facts, agent, home, settings=settings)
    pages = [data.decode() for path, data in read_tree(home).items() if is_imported_page(path)]
    assert len(pages) == report.written == len(facts) - report.withheld
    assert {page.partition("---\n\n")[2] for page in pages} <= set(new)
    assert not re.search(r"(?<![\w\\])@\S", loaded(agent, home).replace("\\\\", " "))
    assert hp.export(facts, agent, home, settings=settings).files == []


@every_agent
def test_what_is_not_live_is_not_imported(agent, tmp_path):
    facts = [fact("live"), fact("dead", promotion_state="ARCHIVED"), fact("old", ttl_seconds=1)]
    report = hp.export(facts, agent, tmp_path / "out")
    assert report.withheld_for == {"hidden": 1, "expired": 1}
    assert hp.inspect(tmp_path / "out").format == agent
    assert not re.search("dead|old\\b", loaded(agent, tmp_path / "out"))


@every_agent
def test_nothing_is_written_through_linked_instructions(agent, tmp_path):
    dotfiles = write_tree(tmp_path / "dotfiles", {"a.md": "Public."})
    (home := tmp_path / HOMES[agent]).mkdir()
    (home / INSTRUCTIONS[agent]).symlink_to(dotfiles / "a.md")
    with pytest.raises(hp.UsageError, match="link"):
        hp.export([fact("a")], agent, home)
    assert read_tree(home) == {INSTRUCTIONS[agent]: b"Public."}


@pytest.mark.parametrize(
    "settings",
    [{"project": ""}, {"project": "\udcff"}, {"project": __file__}, {"index_char_limit": "x"}],
)
def test_a_bad_setting_is_refused(settings, tmp_path):
    with pytest.raises(hp.UsageError, match="must be"):
        hp.export([fact("a")], "gemini", tmp_path / "out", settings=settings)


def test_an_index_that_is_too_long_is_begun_and_has_a_page(tmp_path):
    text = "".join(f"- Fact {number}\n" for number in range(400))
    old = write_tree(home_of("gemini", tmp_path), {"tmp/ferry/memory/MEMORY.md": text})
    new, settings = tmp_path / ".claude", {"project": "/srv/kiln"}
    report = hp.export(old, "claude-memory", new, settings=settings)
    found = texts_of(new / "projects/-srv-kiln/memory")
    assert found["MEMORY.md"].splitlines()[1:] == text.splitlines()[:199]
    assert text in found.values() and "not-loaded" in [one.code for one in report.warnings]
    assert hp.export(old, "claude-memory", new, settings=settings).files == []


def test_in_a_file_for_all_projects_each_line_says_which_it_is_about(tmp_path):
    message = fact("said", metadata={"pack": {"v": 1, "role": "message"}})
    report = hp.export([SAMPLES / "gemini", [fact("kiln"), message]], "codex", tmp_path)
    sections = (tmp_path / "AGENTS.md").read_text().split("\n### ")[1:]
    assert [section.partition("\n")[0] for section in sections] == [
        *("From GEMINI.md", "From MEMORY.md (project /srv/ferry)", "Notes")
    ]
    assert "about kiln" in sections[2] and report.withheld_for == {"not-memory": 1}


def test_notes_to_codex_are_not_live():
    dead = [r.source_uri for r in hp.read(SAMPLES / "codex") if not is_live(r, datetime.now(UTC))]
    assert dead == ["memories/extensions/ad_hoc/notes/2026-09-03T08-15-00-fridays.md"]


def test_a_slug_that_another_project_has_is_not_taken(tmp_path):
    home = write_tree(
        tmp_path / ".gemini", {"projects.json": '{"projects": {"/b/ferry": "ferry"}}'}
    )
    hp.export(SAMPLES / "gemini/tmp/ferry/memory", "gemini", home)
    projects = json.loads((home / "projects.json").read_text())["projects"]
    assert projects == {"/b/ferry": "ferry", "/srv/ferry": "ferry-1"}
    assert read_tree(home / "tmp/ferry-1") == read_tree(SAMPLES / "gemini/tmp/ferry")


@pytest.mark.parametrize(
    ("agent", "path"), [("codex", "AGENTS.override.md"), ("gemini", "tmp/ferry/memory/GEMINI.md")]
)
def test_lines_go_to_the_file_that_is_loaded_in_place_of_the_usual_one(agent, path, tmp_path):
    home = write_tree(home_of(agent, tmp_path), {path: "Mine."})
    (home / FOLDERS[agent] / "MEMORY.md").unlink()
    hp.export([fact("kiln")], agent, home, settings={"project": "/srv/ferry"})
    assert "about kiln" in (home / path).read_text()


def test_a_restored_index_does_not_hide_geminis_older_one(tmp_path):
    home = write_tree(tmp_path / ".gemini", {"tmp/ferry/memory/GEMINI.md": "Mine."})
    hp.export(SAMPLES / "gemini", "gemini", home)
    found = texts_of(home / "tmp/ferry/memory")
    assert found.keys() == {"GEMINI.md", "winter.md"} and "tides.csv" in found["GEMINI.md"]


def test_an_empty_file_adds_nothing(tmp_path):
    home = write_tree(tmp_path / ".codex", {"AGENTS.md": "", "memories/MEMORY.md": "\n"})
    assert hp.export(home, "gemini", tmp_path / "out").withheld_for == {"empty": 2}


def test_a_conflict_copy_is_not_imported(tmp_path):
    files = {"Kiln.md": "New.", "Kiln.sync-conflict-20260101-101010-ABCDEFG.md": "Old."}
    report = hp.export(write_tree(tmp_path / "vault", files), "codex", tmp_path / "out")
    assert (report.written, report.withheld_for) == (1, {"not-memory": 1})


@every_agent
@pytest.mark.parametrize("is_own", [True, False])
def test_an_export_under_any_name_stays_private(agent, is_own, tmp_path):
    home = write_tree(tmp_path / HOMES[agent], {INSTRUCTIONS[agent]: "marker"})
    wiki = write_tree(tmp_path / "wiki", {"a.md": "Shared"})
    hp.export(home if is_own else [fact("a", "marker")], agent, wiki / "saved")
    assert {audience_of(record) for record in hp.read(wiki / "saved")} == {"private"}
    assert texts_of(wiki, format="wiki", audience="team") == {"a.md": "Shared"}


@pytest.mark.parametrize(
    ("agent", "names"),
    [
        ("gemini", ["GEMINI.md", "tmp/a/chats/s.json"]),
        ("gemini", ["GEMINI.md", "settings.json", "google_accounts.json"]),
        ("claude-memory", ["CLAUDE.md", "rules/a.md", "settings.json"]),
        ("codex", ["AGENTS.md", "memories/MEMORY.md", "memories_1.sqlite"]),
        ("codex", ["README.md", "memories/raw_memories.md", "config.toml"]),
        ("wiki", ["README.md", "docs/a.md", "memories/raw_memories.md"]),
        ("wiki", ["CLAUDE.md", "AGENTS.md", "GEMINI.md", "settings.json", "docs/a.md"]),
    ],
)
def test_a_renamed_home_is_told_from_a_repository(agent, names, tmp_path):
    root = write_tree(tmp_path / "copy", dict.fromkeys(names, "{}"))
    assert hp.inspect(root).format == agent
    assert set(map(audience_of, hp.read(root))) == {"team" if agent == "wiki" else "private"}


@every_agent
def test_an_archive_with_a_homes_name_is_that_home(agent, tmp_path):
    home = write_tree(tmp_path / "a" / HOMES[agent], {INSTRUCTIONS[agent]: "Be brief."})
    archive = shutil.make_archive(tmp_path / HOMES[agent], "zip", home)
    assert list(hp.read(archive)) == list(hp.read(home))


def test_a_repositorys_local_instructions_are_private(tmp_path):
    files = dict.fromkeys(("CLAUDE.md", "CLAUDE.local.md", "a/CLAUDE.local.md"), "Be brief.")
    root = write_tree(tmp_path / "shop", files)
    assert list(texts_of(root, audience="team")) == ["CLAUDE.md"]
    assert texts_of(root / "CLAUDE.local.md", audience="team") == {}
    hp.export(root, "wiki", tmp_path / "out", audience="private")
    assert read_tree(root).items() <= read_tree(tmp_path / "out").items()


def test_overridden_instructions_return_but_go_to_no_other_agent(tmp_path):
    home = write_tree(tmp_path / ".codex", {"AGENTS.md": "Old.", "AGENTS.override.md": "New."})
    hp.export(home, "claude-memory", tmp_path / ".claude")
    assert re.findall("Old|New", loaded("claude-memory", tmp_path / ".claude")) == ["New"]
    hp.export(home, "codex", tmp_path / "a/.codex")
    assert read_tree(tmp_path / "a/.codex") == read_tree(home)
    own = write_tree(tmp_path / "b/.codex", {"AGENTS.md": "Mine."})
    for _ in range(2):
        hp.export(home, "codex", own)
    assert list(read_tree(own)) == ["AGENTS.md"]
    assert re.findall("Mine|Old|New", loaded("codex", own)) == ["Mine", "New"]
