import shutil

import pytest
from support import SAMPLES, run, write_tree

import hotmem_pack
from hotmem_pack import Report, UsageError
from hotmem_pack.lifecycle import audience_of

PROJECT = "projects/-srv-shop"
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
    shutil.copytree(SAMPLES / "claude-memory", tmp_path / "home" / PROJECT / "memory")
    return write_tree(tmp_path / "home", STATE)


def test_each_file_is_a_private_record_and_the_index_links_to_them():
    assert hotmem_pack.inspect(SAMPLES / "claude-memory").format == "claude-memory"
    index, style, database = hotmem_pack.read(SAMPLES / "claude-memory")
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
    hotmem_pack.export(SAMPLES / "claude-memory", "hermes", tmp_path / "hermes")
    user = (tmp_path / "hermes" / "memories" / "USER.md").read_text()
    assert user == "Prefers to review small changes with one topic each."


def test_a_wiki_that_has_a_memory_page_is_a_wiki(tmp_path):
    write_tree(tmp_path, {"MEMORY.md": "See [[oak]].", "oak.md": "A tree."})
    assert hotmem_pack.inspect(tmp_path).format == "wiki"
