"""Writing into a folder that exists."""

import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from support import (
    check_mount,
    codes,
    fact,
    made_up_token,
    numbered_pages,
    private,
    read_tree,
    run,
    sql,
    texts_of,
    write_jsonl,
    write_tree,
)

import hotmem_pack as hp
from hotmem_pack.system import folder_update

FOLDER_FORMATS = [
    one.name for one in hp.formats() if one.output == "folder" and not one.writes_changes
]
NOT_READ = {
    ".git/HEAD": b"ref",
    ".obsidian/app.json": b"{}",
    ".gitignore": b"draft.md\n",
    "draft.md": b"A draft",
    "id_rsa": b"key",
    "node_modules/a/b.md": b"B",
}


@pytest.fixture
def wiki(tmp_path):
    return write_tree(tmp_path / "wiki", numbered_pages() | NOT_READ)


@pytest.fixture
def mount(wiki, tmp_path):
    hp.hydrate(wiki, tmp_path / "mount")
    return tmp_path / "mount"


def edit(mount, path, text):
    sql(mount, "UPDATE memories SET fact_text = ? WHERE source_uri = ?", text, path)


def changes(report):
    return {change.path: change.action for change in report.files}


def stamps(folder):
    return {path: (folder / path).stat().st_ctime_ns for path in read_tree(folder)}


def test_only_what_differs_is_touched_and_a_dry_run_names_it(wiki, mount):
    edit(mount, "1.md", "Edited\n")
    sql(mount, "DELETE FROM memories WHERE source_uri = '2.md'")
    os.remove(wiki / "3.md")
    before, times = read_tree(wiki), stamps(wiki)
    command = ["export", mount, "--to", "wiki", "-o", wiki]
    assert b"Dot-files and ignored files stay" in run(*command, expect=2).stderr
    listed = run(*command, "--force", "--dry-run").stdout.decode().split()
    assert listed == ["removed", "2.md", "updated", "1.md", "added", "3.md"]
    assert read_tree(wiki) == before
    run(*command, "--force", cwd=wiki)
    del before["2.md"]
    assert read_tree(wiki) == before | {"1.md": b"Edited\n", "3.md": b"page 3\n"}
    assert {path for path, time in stamps(wiki).items() if times.get(path) != time} == {
        "1.md",
        "3.md",
    }
    assert hp.export(mount, "wiki", wiki, force=True).files == []


@pytest.mark.parametrize("format", FOLDER_FORMATS)
def test_every_format_replaces_its_own_files_and_no_others(format, tmp_path):
    first = write_tree(
        tmp_path / "first/w", numbered_pages() | {"a/old.png": b"\0", "a/b.md": "![](old.png)"}
    )
    second = write_tree(tmp_path / "second/w", numbered_pages(3, "new") | {"a": b"\0now a file"})
    hp.export(first, format, out := tmp_path / "out/w")
    others = NOT_READ | ({"README.txt": b"Mine"} if format.startswith("hotmem") else {})
    write_tree(out, others)
    assert hp.export(second, format, out, force=True).problems == []
    assert others.items() <= read_tree(out).items()
    assert hp.inspect(out, format=format).digest == hp.inspect(second).digest
    assert b"\0" not in read_tree(out).values()


def test_what_changed_in_the_folder_since_the_mount_read_it_stays(wiki, mount):
    edit(mount, "1.md", "From the mount")
    edit(mount, "2.md", "From the mount")
    write_tree(wiki, {"1.md": "Typed since", "2.md": "page 2\n", "new.md": "New since"})
    report = hp.export(mount, "wiki", wiki, force=True)
    assert sorted(problem.where for problem in report.problems) == ["1.md", "new.md"]
    assert changes(report) == {"2.md": "updated"}
    assert (wiki / "1.md").read_text() == "Typed since"
    assert hp.export(mount, "wiki", wiki, force=True, rewind=True).problems == []
    assert texts_of(wiki) == texts_of(mount)


def test_a_file_that_changes_during_the_export_stays(wiki, tmp_path, monkeypatch):
    other = write_tree(tmp_path / "other/wiki", numbered_pages(3, "other"))
    typed = dict.fromkeys(["1.md", "5.md"], "Typed")
    monkeypatch.setattr(folder_update, "sync_tree", lambda _: write_tree(wiki, typed))
    report = hp.export(other, "wiki", wiki, force=True)
    assert sorted(problem.where for problem in report.problems) == sorted(typed)
    assert texts_of(wiki) == texts_of(other) | typed


@pytest.mark.parametrize("by", ["option", "package", "mount", "jsonl"])
def test_what_is_beyond_the_inputs_audience_stays(by, wiki, tmp_path):
    beyond = {
        "pay.md": private("![](pay.png)"),
        "pay.png": b"\0",
        "orphan.pdf": b"\0\0",
        "key.md": made_up_token(),
    }
    write_tree(wiki, beyond | {"0.md": "![](logo.png)", "logo.png": b"\0logo"})
    source, before = tmp_path / "copy", read_tree(wiki)
    maker = {"mount": hp.clone, "jsonl": hp.import_jsonl}.get(by, hp.pack)
    maker(wiki, source, audience=None if by == "option" else "team")
    report = hp.export(
        source, "wiki", wiki, force=True, audience="team" if by == "option" else None
    )
    assert (report.files, report.problems, read_tree(wiki)) == ([], [], before)


def test_a_page_that_has_turned_private_is_not_overwritten_by_its_old_self(wiki, tmp_path):
    hp.pack(wiki, tmp_path / "a.hmpack", audience="team")
    write_tree(wiki, {"1.md": private("Mine now")})
    report = hp.export(tmp_path / "a.hmpack", "wiki", wiki, force=True, rewind=True)
    assert (codes(report.problems), texts_of(wiki)["1.md"]) == (["kept"], "Mine now\n")


@pytest.mark.parametrize("format", FOLDER_FORMATS)
def test_a_page_that_turns_private_leaves_a_teams_export(format, wiki, tmp_path):
    write_tree(wiki, {"pay.md": "wombat ![](pay.png)", "pay.png": b"\0wombat"})
    hp.export(wiki, format, out := tmp_path / "out", audience="team")
    write_tree(wiki, {"pay.md": private("wombat ![](pay.png)")})
    hp.export(wiki, format, out, audience="team", force=True)
    assert not any(b"wombat" in data or "pay" in path for path, data in read_tree(out).items())


@pytest.mark.parametrize("format", ["akf", "hotmem-package"])
def test_a_folder_with_a_manifest_is_not_written_in_part(format, wiki, tmp_path):
    hp.export(
        write_tree(wiki, {"pay.md": private("Mine")}),
        format,
        out := tmp_path / "out",
        audience="private",
    )
    before = read_tree(out)
    with pytest.raises(hp.UsageError, match="manifest"):
        hp.export(wiki, format, out, audience="team", force=True)
    assert read_tree(out) == before


@pytest.mark.parametrize("when", ["now", "earlier"])
def test_what_was_excluded_stays(when, wiki, tmp_path):
    hp.hydrate(wiki, tmp_path / "mount", exclude=["1.md"] * (when == "earlier"))
    hp.export(tmp_path / "mount", "wiki", wiki, force=True, exclude=["1.md"] * (when == "now"))
    assert (wiki / "1.md").exists()


def test_an_ignored_file_is_not_overwritten_and_no_link_is_written_through(wiki, tmp_path):
    other = write_tree(
        tmp_path / "other/wiki", numbered_pages() | {"draft.md": "Theirs", "out/a.md": "A"}
    )
    (tmp_path / "outside").mkdir()
    (wiki / "out").symlink_to(tmp_path / "outside")
    report = hp.export(other, "wiki", wiki, force=True)
    assert [problem.where for problem in report.problems] == ["draft.md", "out/a.md"]
    assert ((wiki / "draft.md").read_text(), read_tree(tmp_path / "outside")) == ("A draft", {})


def test_an_export_into_a_home_only_adds(wiki, tmp_path):
    home = write_tree(tmp_path / ".codex/memories", {"1.md": "The agent's", "MEMORY.md": "Notes"})
    report = hp.export(wiki, "wiki", home, force=True, audience="private")
    assert set(changes(report).values()) == {"added"}
    assert (home / "1.md").read_text() == "The agent's"


def test_an_input_with_an_invalid_line_removes_no_file(tmp_path):
    lines = write_jsonl(tmp_path / "a.jsonl", [fact("a"), fact("b")])
    hp.export(lines, "okf", tmp_path / "out")
    os.truncate(lines, lines.stat().st_size - 5)
    assert "removed" not in hp.export(lines, "okf", tmp_path / "out", force=True).changes


@pytest.mark.parametrize("format", FOLDER_FORMATS)
def test_a_rerun_finishes_a_run_that_stopped_at_any_file(format, tmp_path, monkeypatch):
    old = write_tree(tmp_path / "old/w", {"a.md": "![](a.png)", "a.png": b"\0", "b.md": "B"})
    new = write_tree(tmp_path / "new/w", {"b.md": "![](c.png)", "c.png": b"\0\0", "d/e.md": "E"})
    move = folder_update._move
    for steps in range(20):
        hp.export(old, format, out := tmp_path / str(steps) / "w")
        left = iter(range(steps))
        with monkeypatch.context() as patch:
            patch.setattr(folder_update, "_move", lambda *a, left=left: (next(left), move(*a)))
            try:
                hp.export(new, format, out, force=True, audience="team")
                break
            except StopIteration:
                pass
        assert hp.export(new, format, out, force=True, audience="team").problems == []
        assert hp.inspect(out, format=format).digest == hp.inspect(new).digest
    assert 2 < steps < 19


def test_private_files_are_their_owners_only_and_modes_are_kept(wiki, tmp_path):
    other = write_tree(tmp_path / "other/wiki", numbered_pages(text="new"))
    (wiki / "1.md").chmod(0o640)
    hp.export(other, "wiki", wiki, force=True)
    assert (wiki / "1.md").stat().st_mode & 0o777 == 0o640
    hp.export(
        write_tree(other, {"me/a.md": private("A")}), "wiki", wiki, force=True, audience="private"
    )
    assert [(wiki / path).stat().st_mode & 0o077 for path in ("me", "me/a.md")] == [0, 0]


@pytest.mark.parametrize("was", ["a mount", "a damaged mount", "a folder"])
def test_a_forced_clone_replaces_the_mount_and_nothing_else(was, tmp_path):
    target, others = (
        tmp_path / "target",
        NOT_READ | {"notes.md": b"Mine", "attachments/mine.txt": b"Mine"},
    )
    if was != "a folder":
        hp.clone(write_tree(tmp_path / "old", {"a.md": "wombat", "a.png": b"\0wombat"}), target)
        write_tree(target, {"swap.jsonl": "wombat"})
    write_tree(
        target, others | ({"hotmem.sqlite": b"junk" * 99} if was == "a damaged mount" else {})
    )
    new = write_tree(tmp_path / "new", {"b.md": "B", "b.png": b"\0"})
    assert hp.clone(new, target, force=True).digest == check_mount(target)
    assert others.items() <= read_tree(target).items()
    assert not any(b"wombat" in data for data in read_tree(target).values())
    assert sql(target, "PRAGMA journal_mode") == [("wal",)]


def test_a_forced_clone_is_refused_while_another_program_has_the_mount_open(wiki, mount):
    with closing(sqlite3.connect(mount / "hotmem.sqlite")) as other:
        other.execute("SELECT count(*) FROM memories").fetchall()
        with pytest.raises(hp.UsageError, match="hydrate --mirror"):
            hp.clone(wiki, mount, force=True)


def hydrate_a_rival_copy(wiki, mount):
    hp.hydrate(write_tree(wiki.parent / "other/wiki", numbered_pages()), mount)
    return wiki


def hydrate_around_them(wiki, mount):
    hp.hydrate(wiki, mount, exclude=["1.md", "new.md"], keep=True)
    return wiki


def rename(wiki, mount):
    return wiki.rename(wiki.with_name("notes"))


@pytest.mark.parametrize("then", [hydrate_a_rival_copy, hydrate_around_them, rename])
def test_edits_that_the_mount_has_not_seen_stay_whatever_came_after(then, wiki, mount):
    write_tree(wiki, {"1.md": "Typed since", "new.md": "New since"})
    before = read_tree(folder := then(wiki, mount))
    assert "kept" in codes(hp.export(mount, "wiki", folder, force=True).problems)
    assert read_tree(folder) == before


def test_files_that_were_moved_in_or_unignored_stay_though_they_are_old(wiki, tmp_path):
    side = write_tree(tmp_path / "side", {"old.md": "Old"})
    hp.hydrate(wiki, mount := tmp_path / "mount")
    side.rename(wiki / "side")
    os.remove(wiki / ".gitignore")
    report = hp.export(mount, "wiki", wiki, force=True)
    assert sorted(problem.where for problem in report.problems) == ["draft.md", "side/old.md"]
    assert report.files == []


def test_a_page_can_be_written_back_again_with_no_hydrate_between(wiki, mount):
    for text in ("One", "Two"):
        edit(mount, "1.md", text)
        assert hp.export(mount, "wiki", wiki, force=True).problems == []
        assert (wiki / "1.md").read_text() == text


def test_filtered_jsonl_removes_no_page(wiki, tmp_path):
    hp.import_jsonl(wiki, lines := tmp_path / "a.jsonl", exclude=["1.md"])
    assert hp.export(lines, "wiki", wiki, force=True).files == []


def test_another_programs_manifest_is_not_overwritten(wiki, tmp_path):
    app = write_tree(tmp_path / "app", {"manifest.json": b'{"name": "app"}'})
    with pytest.raises(hp.UsageError, match="must leave as they are"):
        hp.export(wiki, "hotmem-package", app, force=True)
    assert read_tree(app) == {"manifest.json": b'{"name": "app"}'}


def test_an_agents_row_is_added_beside_the_pages_which_stay_in_place(wiki, mount, tmp_path):
    hp.hydrate(write_jsonl(tmp_path / "a.jsonl", [fact("note")]), mount)
    assert set(changes(hp.export(mount, "wiki", wiki, force=True)).values()) == {"added"}
    assert hp.inspect(wiki).digest == hp.inspect(mount).digest


def test_two_exports_into_one_folder_do_not_mix(tmp_path):
    sources = [write_tree(tmp_path / f"{word}/w", numbered_pages(300, word)) for word in "abc"]
    hp.export(sources.pop(), "wiki", out := tmp_path / "out")
    with ThreadPoolExecutor() as pool:
        reports = list(pool.map(lambda one: hp.export(one, "wiki", out, force=True), sources))
    assert [report.problems for report in reports] == [[], []]
    assert read_tree(out) in map(read_tree, sources)
