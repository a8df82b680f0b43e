"""`sync` of folders and mounts: each row of the table of merges, and what it must never do."""

import os
import shutil

import pytest
from machines import Machine, in_step, machines, snapshot_files, unpacked
from support import codes, fact, made_up_token, private, read_tree, sql, write_tree

import hotmem_pack
from hotmem_pack import RefusedError, UsageError

PAGES = {"MEMORY.md": "- tea\n", "kiln.md": "one\ntwo\nthree\n", "glaze.md": "blue\n"}


def exchange(*group):
    return [machine.push() for machine in (*group, *group[:-1])]


def counts(report):
    return report.sent, report.received, report.merged, report.conflicts


def test_a_first_sync_fills_a_new_or_empty_folder_of_any_name(tmp_path):
    a, b = machines(tmp_path)
    a.write(PAGES | {"art/logo.png": b"\x89PNG\0\1", "Café.md": "\ufeffwith\r\nmarks"})
    assert counts(a.push()) == (5, 0, 0, 0)
    write_tree(b.root / "notes", {".git/HEAD": "ref\n"})
    assert counts(b.push(b.root / "notes")) == (0, 5, 0, 0)
    assert read_tree(b.root / "notes") == read_tree(a.wiki) | {".git/HEAD": b"ref\n"}
    assert counts(b.push(b.root / "notes")) == (0, 0, 0, 0)
    assert len(snapshot_files(a.repo)) == 1


def test_with_several_sources_a_new_folder_must_say_which(tmp_path):
    a, b = machines(tmp_path)
    a.sync([a.write(PAGES), write_tree(a.root / "other", {"x.md": "x"})], a.repo)
    with pytest.raises(UsageError, match=r"other .*wiki .*--namespace"):
        b.push(b.root / "new")
    b.push(b.root / "new", namespace="other")
    b.push()
    assert read_tree(b.root / "new") == {"x.md": b"x"}
    assert b.files == PAGES


def test_one_sides_changes_travel(tmp_path):
    a, b = in_step(tmp_path, PAGES)
    a.write({"kiln.md": "hot\n", "deep/new.md": "new\n"})
    (a.wiki / "glaze.md").unlink()
    untouched = (b.wiki / "MEMORY.md").stat().st_ctime_ns
    assert [counts(one) for one in exchange(a, b)] == [(3, 0, 0, 0), (0, 3, 0, 0), (0, 0, 0, 0)]
    assert b.files == a.files
    assert (b.wiki / "MEMORY.md").stat().st_ctime_ns == untouched


def test_two_agents_append_to_memory(tmp_path):
    a, b = in_step(tmp_path, PAGES)
    for number in range(3):
        a.append("MEMORY.md", f"- a{number}\n")
        b.append("MEMORY.md", f"- b{number}\n")
        assert counts(exchange(a, b)[1]) == (1, 1, 1, 0)
    assert a.files == b.files
    assert sorted(a.files["MEMORY.md"].split()[1::2]) == ["a0", "a1", "a2", "b0", "b1", "b2", "tea"]


def test_different_lines_merge_and_the_same_line_is_kept_twice(tmp_path):
    a, b = in_step(tmp_path, PAGES)
    a.write({"kiln.md": "ONE\ntwo\nthree\n", "glaze.md": "red\n"})
    b.write({"kiln.md": "one\nTWO\nthree\n", "glaze.md": "green\n"})
    a.push()
    b.run("sync", b.wiki, "--repo", b.repo, expect=1)
    assert not a.push().problems
    assert a.files == b.files
    assert a.files["kiln.md"] == "ONE\nTWO\nthree\n"
    glazes = {name: text for name, text in a.files.items() if name.startswith("glaze")}
    assert sorted(glazes.values()) == ["green\n", "red\n"]
    roles = {r.source_uri: r.pack["role"] for r in hotmem_pack.read(a.wiki)}
    assert [roles[name] for name in sorted(glazes)] == ["copy", "page"]


def test_a_deleted_conflict_copy_stays_deleted_though_both_machines_made_it(tmp_path):
    a, b = (Machine(tmp_path / name, tmp_path / name / "repo") for name in "ab")

    def copy_both_ways():
        for one, other in (a, b), (b, a):
            one.repo.mkdir(exist_ok=True)
            shutil.copytree(one.repo, other.repo, dirs_exist_ok=True)

    a.write(PAGES)
    a.push()
    copy_both_ways()
    b.push()
    for machine, colour in (a, "red\n"), (b, "green\n"):
        machine.write({"glaze.md": colour})
        machine.push()
    copy_both_ways()
    assert a.push().conflicts == b.push().conflicts == 1
    next(a.wiki.glob("*conflict*")).unlink()
    a.push()
    copy_both_ways()
    a.push(), b.push()
    assert a.files == b.files and len(a.files) == 3


def test_two_changes_to_a_binary_file_are_both_kept(tmp_path):
    a, b = in_step(tmp_path, PAGES | {"logo.png": b"\0old"})
    a.write({"logo.png": b"\0\xffa"})
    b.write({"logo.png": b"\0\xffb"})
    exchange(a, b)
    assert read_tree(a.wiki) == read_tree(b.wiki)
    assert sorted(path.read_bytes() for path in a.wiki.glob("*.png")) == [b"\0\xffa", b"\0\xffb"]
    a.verify(a.repo)


@pytest.mark.parametrize("order", [1, -1])
def test_an_edit_outlasts_a_deletion(tmp_path, order):
    a, b = in_step(tmp_path, PAGES)
    (a.wiki / "glaze.md").unlink()
    b.append("glaze.md", "and white\n")
    exchange(*[a, b][::order])
    assert a.files == b.files == PAGES | {"glaze.md": "blue\nand white\n"}


def test_the_narrower_audience_wins(tmp_path):
    a, b = in_step(tmp_path, PAGES | {"plan.md": private("one")})
    a.write({"plan.md": "---\ntype: Note\n---\none\n"})
    b.append("plan.md", "a secret\n")
    exchange(a, b)
    assert a.files == b.files
    assert "a secret" in a.files["plan.md"]
    assert not any("secret" in r.fact_text for r in hotmem_pack.read(a.wiki, audience="team"))


def test_turning_private_travels_without_text_and_a_teammates_edit_stays_theirs(tmp_path):
    a, b, c = in_step(tmp_path, PAGES, 3, audience="team")
    a.write({"glaze.md": private("blue, by my own recipe")})
    a.push()
    b.append("glaze.md", "and my addition\n")
    assert "turned-private" in codes(b.push().warnings)
    exchange(a, b, c)
    assert "glaze.md" not in c.files
    assert a.files["glaze.md"] == private("blue, by my own recipe")
    assert "my addition" in b.files["glaze.md"]
    assert "glaze.md" not in [r.source_uri for r in hotmem_pack.read(b.wiki, audience="team")]
    assert b"recipe" not in (stored := unpacked(a.repo)) and b"addition" not in stored
    a.write({"glaze.md": "public again\n"})
    exchange(a, b, c)
    assert c.files["glaze.md"] == "public again\n"
    assert "my addition" in b.files["glaze.md"]


@pytest.mark.parametrize("way", ["ignored", "excluded", "secret", "unreadable"])
def test_what_is_not_read_here_is_not_taken_for_deleted(tmp_path, way):
    a, b = in_step(tmp_path, PAGES, audience="team" if way == "secret" else None)
    if way == "ignored":
        a.write({".hotmemignore": "glaze.md\n"})
    elif way == "secret":
        a.append("glaze.md", f"token {made_up_token()}\n")
    elif way == "unreadable":
        (a.wiki / "glaze.md").rename(a.wiki / ".glaze.md.icloud")
    a.append("kiln.md", "four\n")
    assert a.push(exclude=["glaze.md"] * (way == "excluded")).sent == 1
    b.push()
    assert b.files == PAGES | {"kiln.md": "one\ntwo\nthree\nfour\n"}
    a.backup(a.wiki, a.repo, full=True)
    b.push()
    assert b.files["glaze.md"] == "blue\n"


@pytest.mark.parametrize("here", ["blue\n", "mine\n"])
def test_a_version_that_had_to_wait_arrives_later(tmp_path, here):
    a, b = in_step(tmp_path, PAGES)
    a.write({".hotmemignore": "glaze.md\n", "glaze.md": here})
    b.write({"glaze.md": "theirs\n"})
    b.push()
    assert codes(a.push().warnings) == ["not-written"]
    assert a.files["glaze.md"] == here
    (a.wiki / ".hotmemignore").unlink()
    exchange(a, b)
    assert a.files == b.files
    glazes = {text for name, text in a.files.items() if name.startswith("glaze")}
    assert glazes == {"theirs\n", here} - {"blue\n"}


def test_with_no_common_state_nothing_is_deleted(tmp_path):
    a, b = machines(tmp_path)
    a.write({"MEMORY.md": "- tea\n- a\n", "a.md": "a\n", "same.md": "same\n"})
    b.write({"MEMORY.md": "- tea\n- b\n", "b.md": "b\n", "same.md": "same\n"})
    assert not any(report.problems for report in exchange(a, b))
    assert a.files == b.files and len(a.files) == 4
    assert a.files["MEMORY.md"] == "- tea\n- a\n- b\n"


def test_strangers_of_one_name_are_refused_before_anything_is_sent(tmp_path):
    a, b = machines(tmp_path)
    a.write(PAGES), b.write({"other.md": "x\n"})
    a.push()
    with pytest.raises(RefusedError, match=r"--namespace.*--force"):
        b.push()
    assert len(snapshot_files(a.repo)) == 1 and b.files == {"other.md": "x\n"}
    b.push(force=True)
    a.push()
    assert a.files == b.files == PAGES | {"other.md": "x\n"}


@pytest.mark.parametrize("is_there", [True, False])
def test_a_missing_or_emptied_source_deletes_nothing(tmp_path, is_there):
    a, b = in_step(tmp_path, PAGES)
    shutil.rmtree(a.wiki)
    if is_there:
        a.wiki.mkdir()
    with pytest.raises(RefusedError, match="missing or has been emptied"):
        a.push()
    b.push()
    assert b.files == PAGES
    a.restore(a.repo, a.wiki)
    assert counts(a.push()) == (0, 0, 0, 0)


def test_a_repository_that_has_partly_arrived_deletes_nothing(tmp_path):
    a, b = in_step(tmp_path, PAGES)
    a.write({"new.md": "new\n"}), a.push()
    (a.wiki / "glaze.md").unlink(), a.push()
    late = snapshot_files(a.repo)[1]
    late.rename(tmp_path / "aside")
    (problem,) = b.push().problems
    assert problem.code == "not-arrived" and late.name.split("_")[1] in problem.message
    assert b.files == PAGES
    (tmp_path / "aside").rename(late)
    assert not b.push().problems
    assert b.files == a.files


def test_a_machine_that_was_away_during_a_prune_still_merges(tmp_path):
    a, b = in_step(tmp_path, PAGES)
    b.append("kiln.md", "from b\n")
    (a.wiki / "glaze.md").unlink()
    for text in ("ONE\ntwo\nthree\n", "ONE\nthree\n"):
        a.write({"kiln.md": text}), a.push()
    assert a.prune(a.repo, keep_last=1).kept == 1
    assert not any(report.problems for report in exchange(b, a))
    assert a.files == b.files == {"MEMORY.md": "- tea\n", "kiln.md": "ONE\nthree\nfrom b\n"}
    a.verify(a.repo)


def test_a_cloned_machine_loses_no_edit(tmp_path):
    (a,) = in_step(tmp_path, PAGES, 1)
    shutil.copytree(a.root, tmp_path / "image")
    a.append("MEMORY.md", "- before\n"), a.push()
    shutil.rmtree(a.root)
    shutil.copytree(tmp_path / "image", a.root)
    a.append("MEMORY.md", "- after\n"), a.push()
    assert sorted(a.files["MEMORY.md"].split()[1::2]) == ["after", "before", "tea"]


def test_a_dry_run_shows_both_directions_and_writes_nothing(tmp_path):
    a, b = in_step(tmp_path, PAGES)
    a.write({"new.md": "new\n", "glaze.md": "red\n"}), a.append("MEMORY.md", "- a\n"), a.push()
    (b.wiki / "kiln.md").unlink(), b.append("MEMORY.md", "- b\n")
    before = read_tree(tmp_path)
    output = b.run("sync", b.wiki, "--repo", b.repo, "--dry-run").stdout.decode()
    assert read_tree(tmp_path) == before
    assert sorted(line.split() for line in output.splitlines()) == [
        ["receive", "added", "wiki:", "new.md"],
        ["receive", "merged", "wiki:", "MEMORY.md"],
        ["receive", "updated", "wiki:", "glaze.md"],
        ["send", "removed", "wiki:", "kiln.md"],
        ["send", "updated", "wiki:", "MEMORY.md"],
    ]
    assert counts(b.push(dry_run=True)) == counts(b.push()) == (2, 3, 1, 0)


def test_with_no_source_it_syncs_what_it_synced_before(tmp_path):
    a, b = in_step(tmp_path, PAGES)
    write_tree(b.root / ".claude", {"CLAUDE.md": "Not for this repository.\n"})
    a.append("kiln.md", "four\n"), a.push()
    assert [one.name for one in b.sync(repo=b.repo).sources] == ["wiki"]
    assert b.files == a.files


def test_an_exported_folder_and_a_linked_page_travel_byte_for_byte(tmp_path):
    a, b = machines(tmp_path)
    a.export([fact("tea"), fact("desk")], "wiki", a.wiki)
    a.write({"real.md": "real\n"})
    os.symlink("real.md", a.wiki / "link.md")
    exchange(a, b)
    assert a.files == b.files
    b.write({"real.md": "new\n", "link.md": "new\n"})
    page = next(name for name in b.files if "tea" in name)
    (b.wiki / page).rename(b.wiki / "moved.md")
    exchange(b, a)
    assert a.files == b.files and (a.wiki / "link.md").is_symlink()
    assert a.verify(a.repo).digest == hotmem_pack.inspect(a.wiki).digest


def test_a_store_that_cannot_be_synced_is_refused_before_anything_is_stored(tmp_path):
    (a,) = machines(tmp_path, 1)
    a.import_jsonl([fact("tea")], a.root / "facts.jsonl")
    with pytest.raises(UsageError, match="use `backup` and `restore`"):
        a.push(a.root / "facts.jsonl")
    assert not snapshot_files(a.repo)


class TestTurningPrivate:
    @pytest.fixture
    def team(self, tmp_path):
        return in_step(tmp_path, PAGES, 3, audience="team")

    def is_kept_as_private(self, machine, text):
        shared = [r.source_uri for r in hotmem_pack.read(machine.wiki, audience="team")]
        return text in machine.files["glaze.md"] and "glaze.md" not in shared

    @pytest.mark.parametrize("has_secret", [False, True])
    def test_an_edit_that_was_sent_before_stays_with_its_author(self, team, has_secret):
        a, b, c = team
        b.append("glaze.md", "my work\n"), b.push()
        if has_secret:
            a.append("glaze.md", f"{made_up_token()}\n"), a.push()
        a.write({"glaze.md": private("mine")})
        exchange(a, b, c)
        assert self.is_kept_as_private(b, "my work")
        assert "glaze.md" not in c.files and a.files["glaze.md"] == private("mine")

    def test_a_file_that_only_the_edit_refers_to_is_not_sent(self, team):
        a, b, _ = team
        a.write({"glaze.md": private("mine")}), a.push()
        b.write({"glaze.md": "![](pay.png)\n", "pay.png": "salaries"})
        with pytest.raises(RefusedError, match="run `sync`"):
            b.backup(b.wiki, b.repo)
        b.push()
        assert self.is_kept_as_private(b, "pay.png")
        assert b"salaries" not in unpacked(a.repo)

    def test_it_leaves_the_history_of_a_teammates_mount(self, tmp_path):
        a, b = machines(tmp_path)
        a.hydrate(a.write(PAGES | {"plan.md": "the zeppelin plan\n"}), a.mount)
        a.push(a.mount, audience="team"), b.push(b.mount)
        assert b"zeppelin" in unpacked(b.mount)
        a.hydrate(a.write({"plan.md": private("the zeppelin plan")}), a.mount)
        a.push(a.mount), b.push(b.mount)
        assert b"zeppelin" not in unpacked(b.mount)


@pytest.mark.parametrize("edited", [["link.md"], ["kiln.md"], ["link.md", "kiln.md"]])
def test_no_edit_is_lost_where_a_page_is_a_link(tmp_path, edited):
    a, b = machines(tmp_path)
    os.symlink("kiln.md", a.write(PAGES) / "link.md")
    exchange(a, b)
    b.write({name: f"new {name}\n" for name in edited})
    exchange(b, a), exchange(a, b)
    assert a.files == b.files
    assert all(a.files[name] == f"new {name}\n" for name in edited)


def test_a_memory_that_was_begun_anew_does_not_wipe_the_others(tmp_path):
    a, b = in_step(tmp_path, PAGES)
    shutil.rmtree(a.wiki)
    with pytest.raises(RefusedError, match="--stop"):
        a.push(force=True)
    a.write({"new.md": "new\n"})
    with pytest.raises(RefusedError, match="--force"):
        a.push()
    b.push()
    assert b.files == PAGES
    a.push(force=True), b.push()
    assert b.files == {"new.md": "new\n"}


@pytest.mark.parametrize("name", ["elsewhere/wiki", "renamed"])
def test_a_moved_folder_keeps_its_past_and_its_filters(tmp_path, name):
    a, b = in_step(tmp_path, PAGES | {"draft.md": "not yet\n"}, exclude=["draft.md"])
    (b.wiki / "glaze.md").unlink(), b.push()
    a.wiki = os.renames(a.wiki, a.root / name) or a.root / name
    assert codes(a.push().warnings) == ["moved"]
    a.append("kiln.md", "four\n")
    assert not a.sync(repo=a.repo).problems
    b.push()
    assert b.files == {"MEMORY.md": "- tea\n", "kiln.md": "one\ntwo\nthree\nfour\n"}
    assert a.verify(a.repo).digest == hotmem_pack.inspect(b.wiki).digest


def test_two_folders_of_one_source_on_one_machine_and_stopping_one(tmp_path):
    (a,) = in_step(tmp_path, PAGES, 1)
    a.push(second := a.root / "second")
    write_tree(second, {"x.md": "x\n"}), a.write({"y.md": "y\n"})
    assert not a.sync(repo=a.repo).problems and not a.sync(repo=a.repo).problems
    assert read_tree(second) == read_tree(a.wiki) and len(a.files) == 5
    a.run("sync", second, "--repo", a.repo, "--stop")
    assert [one.path for one in a.sync(repo=a.repo).sources] == [str(a.wiki)]


def test_a_selection_from_a_backup_does_not_narrow_a_sync(tmp_path):
    (a,) = machines(tmp_path, 1)
    a.backup(a.write(PAGES), a.repo, select="path=kiln.md")
    with pytest.raises(UsageError, match="backed up with --select"):
        a.push()
    assert a.push(force=True).sent == 2


def test_a_repository_that_is_gone_is_not_begun_anew(tmp_path):
    (a,) = in_step(tmp_path, PAGES, 1)
    a.repo.rename(tmp_path / "unmounted")
    with pytest.raises(RefusedError, match="mounted"):
        a.push()
    assert not a.repo.exists()
    assert a.push(force=True).sent == 0 and a.verify(a.repo).records == 3


def test_a_damaged_state_is_named(tmp_path):
    (a,) = in_step(tmp_path, PAGES, 1)
    (state := next(a.root.rglob("*.sqlite"))).write_text("no database " * 100)
    with pytest.raises(RefusedError, match=f"{state.name}.*delete this file"):
        a.push()
    state.unlink()
    assert not a.push().problems and a.files == PAGES


class TestMounts:
    @pytest.fixture
    def pair(self, tmp_path):
        a, b = machines(tmp_path)
        a.hydrate([fact("tea", tags=["drink"]), fact("desk"), fact("door")], a.mount)
        a.push(a.mount)
        b.mount = b.root / "brain"
        assert b.push(b.mount).received == 3
        return a, b

    def settle(self, a, b):
        reports = [a.push(a.mount), b.push(b.mount), a.push(a.mount)]
        assert hotmem_pack.inspect(a.mount).digest == hotmem_pack.inspect(b.mount).digest
        assert a.verify(a.repo).digest == hotmem_pack.inspect(a.mount).digest
        return reports[1]

    def test_different_fields_merge(self, pair):
        a, b = pair
        sql(a.mount, "UPDATE memories SET importance = 0.9 WHERE id = 'tea'")
        sql(b.mount, """UPDATE memories SET tags = '["drink","hot"]' WHERE id = 'tea'""")
        sql(a.mount, "DELETE FROM memories WHERE id = 'door'")
        b.hydrate([fact("lamp")], b.mount)
        assert counts(self.settle(a, b)) == (2, 2, 1, 0)
        rows = sql(a.mount, "SELECT id, importance, tags FROM memories ORDER BY id")
        assert rows == [("desk", 0.5, "[]"), ("lamp", 0.5, "[]"), ("tea", 0.9, '["drink","hot"]')]
        assert [one.record.id for one in hotmem_pack.history(b.mount, "door")] == ["door"]

    def test_the_same_field_is_kept_twice(self, pair):
        for machine, text in zip(pair, ("green tea", "black tea"), strict=True):
            sql(machine.mount, "UPDATE memories SET fact_text = ? WHERE id = 'tea'", text)
        assert self.settle(*pair).conflicts == 1
        texts = sql(pair[0].mount, "SELECT fact_text FROM memories WHERE identifier = 'tea'")
        assert sorted(texts) == [("black tea",), ("green tea",)]

    def test_a_mount_of_another_name_joins_the_only_one(self, pair, tmp_path):
        c = Machine(tmp_path / "c", pair[0].repo)
        c.mount = c.root / "store"
        c.hydrate([fact("own")], c.mount)
        assert codes(c.push(c.mount).warnings) == ["joined"]
        self.settle(pair[0], c)
        assert hotmem_pack.inspect(c.mount).records == 4

    def test_attachments_travel(self, pair):
        a, b = pair
        a.hydrate(a.write({"page.md": "![](x.png)\n", "x.png": b"\0\1"}), a.mount)
        self.settle(a, b)
        assert [path.read_bytes() for path in (b.mount / "attachments").iterdir()] == [b"\0\1"]
