import json
import shutil

import pytest
from support import SAMPLES, fact, read_tree, run, texts_of, write_tree

import hotmem_pack
from hotmem_pack import Report, UsageError
from hotmem_pack.lifecycle import audience_of, parse_instant

PROJECT = "projects/-srv-shop"
MEMORY = SAMPLES / "claude-memory" / PROJECT / "memory"
STATE = {
    ".credentials.json": "SECRET",
    "settings.json": "SECRET",
    "history.jsonl": "SECRET",
    "plans/plan.md": "SECRET",
    f"{PROJECT}/0a1b2c3d-0000-4000-8000-0123456789ab.jsonl": "SECRET",
    f"{PROJECT}/0a1b2c3d-0000-4000-8000-0123456789ab/tool-results/1.md": "SECRET",
}


@pytest.fixture
def home(tmp_path):
    shutil.copytree(MEMORY, tmp_path / "home" / PROJECT / "memory")
    return write_tree(tmp_path / "home", STATE)


def test_each_file_is_a_private_record_and_the_index_links_to_them():
    assert hotmem_pack.inspect(MEMORY).format == "claude-memory"
    index, style, database = hotmem_pack.read(MEMORY)
    assert (index.pack["role"], style.pack["role"]) == ("index", "memory")
    assert [link["id"] for link in index.pack["links"]] == [database.id, style.id]
    assert (database.pack["title"], database.pack["kind"]) == ("Test database", "feedback")
    assert database.updated_at == "2026-08-11T09:30:00Z"
    assert set(map(audience_of, (index, style, database))) == {"private"}


@pytest.mark.parametrize("folder", ["", "projects", PROJECT, f"{PROJECT}/memory"])
def test_nothing_but_memory_is_read_from_any_level(home, folder):
    result = run("import", home / folder, "--include", "*")
    assert b"SECRET" not in result.stdout and result.stdout.count(b"\n") == 3


@pytest.mark.parametrize("folder", ["", "projects", PROJECT])
def test_a_home_without_memory_is_not_read_as_a_plain_folder(tmp_path, folder):
    with pytest.raises(UsageError, match="no records"):
        hotmem_pack.inspect(write_tree(tmp_path, STATE) / folder)


@pytest.mark.parametrize("folder", ["", f"{PROJECT}/memory"])
def test_a_link_to_anything_but_memory_is_not_read(home, folder):
    (home / PROJECT / "memory" / "link.md").symlink_to(home / ".credentials.json")
    report = Report()
    assert len(list(hotmem_pack.read(home / folder, report=report))) == 3
    assert report.invalid == 1


def test_two_projects_share_a_mount_and_deletions_reach_it(home, tmp_path):
    other = write_tree(home / "projects" / "-srv-blog" / "memory", {"MEMORY.md": "No frontmatter."})
    shop = home / PROJECT / "memory"
    hotmem_pack.hydrate(shop, tmp_path / "mount")
    report = hotmem_pack.hydrate(other, tmp_path / "mount")
    assert (report.loaded, report.updated, report.removed) == (1, 0, 0)
    (shop / "review_style.md").unlink()
    assert hotmem_pack.hydrate(shop, tmp_path / "mount").removed == 1


def test_memories_about_the_user_go_to_hermes_user_file(tmp_path):
    hotmem_pack.export(MEMORY, "hermes", tmp_path / "hermes")
    user = (tmp_path / "hermes" / "memories" / "USER.md").read_text()
    assert user == "Prefers to review small changes with one topic each."


def test_a_wiki_that_has_a_memory_page_is_a_wiki(tmp_path):
    write_tree(tmp_path, {"MEMORY.md": "See [[oak]].", "oak.md": "A tree."})
    assert hotmem_pack.inspect(tmp_path).format == "wiki"


def test_the_type_and_time_are_read_under_metadata_and_a_name_is_a_link_target(tmp_path):
    nested = "metadata:\n  type: project\n  modified: 2026-12-01T09:30:00.000Z"
    pears = f"---\nname: pear-harvest\n{nested}\n---\nPick."
    write_tree(tmp_path / "memory", {"MEMORY.md": "See [[pear-harvest]].", "pears.md": pears})
    index, page = hotmem_pack.read(tmp_path / "memory")
    assert [link["id"] for link in index.pack["links"]] == [page.id]
    assert page.pack["kind"] == "project"
    assert parse_instant(page.updated_at) == parse_instant("2026-12-01T09:30:00Z")


@pytest.mark.parametrize("link", ["[a](review_style.md)", "[[review_style]]", "[[Review style]]"])
def test_a_link_never_leads_into_another_project(tmp_path, link):
    for name in "abc":
        files = {"MEMORY.md": link, "review_style.md": "---\nname: Review style\n---\nSmall."}
        write_tree(tmp_path / f"projects/-srv-{name}/memory", files)
    (tmp_path / "projects/-srv-b/memory/review_style.md").unlink()
    records = list(hotmem_pack.read(tmp_path))
    paths = {record.id: record.source_uri for record in records}
    assert [paths.get(link["id"]) for r in records for link in r.pack.get("links", ())] == [
        "projects/-srv-a/memory/review_style.md",
        None,
        "projects/-srv-c/memory/review_style.md",
    ]


@pytest.mark.parametrize("linked", ["projects", PROJECT, f"{PROJECT}/memory", "CLAUDE.md"])
def test_what_is_linked_from_elsewhere_is_read_and_is_kept_while_it_is_away(home, tmp_path, linked):
    write_tree(home, {"CLAUDE.md": "Be brief.", "rules/a.md": "Be kind."})
    before, synced = list(hotmem_pack.read(home)), tmp_path / "synced.md"
    (home / linked).rename(synced)
    (home / linked).symlink_to(synced)
    assert list(hotmem_pack.read(home)) == before
    hotmem_pack.hydrate(home, tmp_path / "mount")
    synced.rename(tmp_path / "away")
    report = hotmem_pack.hydrate(home, tmp_path / "mount")
    assert (report.invalid, report.removed) == (1, 0)


@pytest.mark.parametrize(
    ("link", "target"), [("CLAUDE.md", ".credentials.json"), ("projects/-srv-blog/memory", "")]
)
def test_a_link_to_a_credential_or_to_the_home_is_not_followed(home, link, target):
    (home / link).parent.mkdir(exist_ok=True)
    (home / link).symlink_to(home / target)
    result = run("import", home, expect=1)
    assert b"SECRET" not in result.stdout and result.stdout.count(b"\n") == 3


def test_memory_is_added_to_the_folder_that_a_link_leads_to(home, tmp_path):
    (home / PROJECT / "memory").rename(tmp_path / "synced")
    (home / PROJECT / "memory").symlink_to(tmp_path / "synced")
    settings = {"project": "/srv/shop"}
    hotmem_pack.export([fact("kiln", "Fire slowly.")], "claude-memory", home, settings=settings)
    assert (home / PROJECT / "memory").is_symlink()
    assert "Fire slowly." in (tmp_path / "synced/MEMORY.md").read_text()


def test_the_folder_that_the_settings_name_is_read_and_written(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    old, new = (
        write_tree(tmp_path / user / ".claude", {"settings.json": json.dumps(settings)})
        for user in ("old", "new")
        for settings in [{"autoMemoryDirectory": f"~/{user}/notes", "env": {"KEY": "SECRET"}}]
    )
    shutil.copytree(MEMORY, tmp_path / "old/notes")
    assert list(texts_of(old)) == [f"memory/{name}" for name in read_tree(MEMORY)]
    hotmem_pack.export(old, "claude-memory", new)
    assert read_tree(tmp_path / "new/notes") == read_tree(MEMORY)

    write_tree(old, {"CLAUDE.md": "Be brief."})
    archive = shutil.make_archive(tmp_path / "backup", "zip", old.parent, ".claude")
    assert list(texts_of(archive, report=Report())) == ["CLAUDE.md"]
    write_tree(old, {"settings.json": '{"autoMemoryDirectory": "~/old/notes",'})
    with pytest.raises(UsageError, match=r"settings\.json says where memory lies"):
        hotmem_pack.inspect(old)


def test_a_folder_outside_its_home_is_copied_or_needs_a_project(home, tmp_path):
    lone = shutil.copytree(MEMORY, tmp_path / "saved")
    for _ in range(2):
        hotmem_pack.export(lone, "claude-memory", tmp_path / "copy")
        assert read_tree(tmp_path / "copy") == read_tree(lone)
    with pytest.raises(UsageError, match="--set project=PATH"):
        hotmem_pack.export(lone, "claude-memory", home)


def test_a_project_moves_within_its_home(home):
    settings = {"project": "/srv/new_shop.v2"}
    hotmem_pack.export(home / PROJECT, "claude-memory", home, settings=settings)
    assert read_tree(home / "projects/-srv-new-shop-v2/memory") == read_tree(MEMORY)
    with pytest.raises(UsageError, match="several projects") as error:
        hotmem_pack.export(home, "claude-memory", home, settings={"project": "/srv/third"})
    choice = str(error.value).split("'")[1]
    hotmem_pack.export(home, "claude-memory", home, settings={"project": "/third"}, select=choice)
    assert read_tree(home / "projects/-third/memory") == read_tree(MEMORY)


def test_two_versions_of_a_file_are_both_kept_and_listed(home):
    memory = home / PROJECT / "memory"
    write_tree(memory, {"MEMORY.md": "- [Mine](review_style.md) - new", "review_style.md": "Mine."})
    write_tree(home, {"CLAUDE.md": "Mine."})
    report = hotmem_pack.export(SAMPLES / "claude-memory", "claude-memory", home)
    assert report.withheld_for == {"differs": 1}
    assert (home / "CLAUDE.md").read_text() == (memory / "review_style.md").read_text() == "Mine."
    records = {record.id: record for record in hotmem_pack.read(memory)}
    index = next(iter(records.values()))
    listed = [records[link["id"]].fact_text[:7] for link in index.pack["links"]]
    assert listed == ["Mine.", "Run the", "Prefers"]
    assert hotmem_pack.export(SAMPLES / "claude-memory", "claude-memory", home).files == []


@pytest.mark.parametrize("text", ["Short", "Long 🍐 " * 40])
def test_the_index_stays_within_what_is_loaded_and_the_rest_is_counted(home, text):
    facts = [fact(f"n{n}", f"{text}{n}", importance=n / 2000) for n in range(1500)]
    settings = {"project": "/srv/shop", "index_char_limit": "999999"}
    report = hotmem_pack.export(facts, "claude-memory", home, settings=settings)
    index = (home / PROJECT / "memory/MEMORY.md").read_text()
    lines, size = index.splitlines(), len(index.encode("utf-16-le")) // 2
    assert (len(lines) == 200 and size < 25_000) or (len(lines) < 200 and 24_500 < size <= 25_000)
    assert lines[2].endswith(f"{text}1499")
    assert report.written == len(lines) - 2 == len(read_tree(home / PROJECT / "memory")) - 3
    assert report.withheld_for == {"size-limit": 1500 - report.written}
