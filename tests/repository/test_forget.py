"""`forget` in a repository of a wiki, and what the other machines then do."""

import shutil

import pytest
from forgotten_pages import NEW, OTHERS, PAGES, SECRET, WORD, forget, holders
from machines import deliver, in_step, machines, unpacked
from support import codes, page, read_tree, texts_of, write_tree


def settle(*all_machines):
    for machine in all_machines * 2:
        assert machine.push().problems == []
    assert all_machines[0].verify(all_machines[0].repo).problems == []
    assert all(read_tree(one.wiki) == read_tree(all_machines[0].wiki) for one in all_machines)


def test_snapshots_keep_their_ids_and_restore_without_it(tmp_path):
    a, b = in_step(tmp_path, PAGES)
    for number, machine in enumerate([a, b, a]):
        machine.push()
        machine.append("ottoline.md", f"zqxjkv {number}\n")
        machine.append("plums.md", f"{number}\n")
        machine.push()
    b.restore(f"{b.repo}@{b.log(b.repo).snapshots[-1].id}", b.wiki)
    before = {
        one.id: texts_of(f"{a.repo}@{one.id}", select="path!=ottoline.md")
        for one in a.log(a.repo).snapshots
    }
    report = forget(a)
    assert (report.records, report.snapshots, report.still_held_by) == (1, 4, [str(a.wiki)])
    assert holders(a) == [str(a.wiki)] and b"ottoline" not in unpacked(a.repo).lower()
    assert [one.id for one in a.log(a.repo).snapshots] == list(before)
    for name, texts in before.items():
        a.restore(f"{a.repo}@{name}", tmp_path / name)
        assert texts_of(tmp_path / name) == texts
    assert (a.push().erased, b.push().erased) == (1, 1)
    settle(a, b)
    assert holders(a, b) == [] and holders(a, b, word=b"ottoline") == []


def edit(machine):
    machine.append("ottoline.md", "She has moved to zqxjkv lane.\n")


def rename(machine):
    (machine.wiki / "ottoline.md").rename(machine.wiki / "customer.md")


def rename_and_edit(machine):
    edit(machine), rename(machine)


@pytest.mark.parametrize("change", [edit, rename, rename_and_edit])
def test_a_machine_that_changed_it_offline_erases_it(tmp_path, change):
    a, b = in_step(tmp_path, PAGES)
    change(b)
    b.write({"list.md": "ONE\ntwo\nthree\nfour\nfive\n"})
    a.write({"list.md": "one\ntwo\nthree\nfour\nFIVE\n"})
    forget(a), a.push()
    assert b.push().merged == 1
    assert holders(a, b) == []
    settle(a, b)
    assert a.files == OTHERS | {"list.md": "ONE\ntwo\nthree\nfour\nFIVE\n"}


@pytest.mark.parametrize("change", [edit, rename, rename_and_edit])
def test_a_snapshot_that_arrives_later_is_erased_too(tmp_path, change):
    a, b = in_step(tmp_path, PAGES)
    b.repo = shutil.copytree(a.repo, tmp_path / "copy")
    change(b), b.write({"new.md": NEW})
    known = set(read_tree(b.repo))
    b.push(), forget(a), a.push()
    for name in read_tree(b.repo).keys() - known:
        deliver(b, a, name)
    assert a.push().problems == []
    assert holders(a) == [] and a.files == OTHERS | {"new.md": NEW}
    shutil.rmtree(b.repo)
    b.repo = a.repo
    settle(b, a)
    assert holders(a, b) == []


def test_neither_a_backup_nor_an_older_copy_brings_it_back(tmp_path):
    a, b = machines(tmp_path)
    a.backup(a.write(PAGES), a.repo)
    old = shutil.copytree(a.repo, tmp_path / "old")
    forget(a)
    edit(a), a.write({"new.md": NEW}), b.write(PAGES | {"new.md": NEW})
    for machine, full in (a, False), (a, True), (b, False), (a, False):
        assert "forgotten" in codes(machine.backup(machine.wiki, a.repo, full=full).warnings)
        assert WORD not in unpacked(a.repo)
    shutil.copytree(old, a.repo, dirs_exist_ok=True)
    assert texts_of(a.repo) == OTHERS | {"new.md": NEW}
    assert forget(a).problems == [] and WORD not in unpacked(a.repo)


@pytest.mark.parametrize("command", ["backup", "sync"])
@pytest.mark.parametrize("has_heard", [False, True])
@pytest.mark.parametrize("writer", [0, 1])
def test_a_later_page_at_its_path_is_new(tmp_path, command, has_heard, writer):
    both = in_step(tmp_path, PAGES)
    forget(both[0])
    if has_heard:
        both[writer].push()
    getattr(both[writer], command)(both[writer].write({"ottoline.md": NEW}), both[0].repo)
    assert texts_of(both[0].repo) == OTHERS | {"ottoline.md": NEW}
    settle(*both)
    assert both[0].files == OTHERS | {"ottoline.md": NEW} and holders(*both) == []


def test_earlier_names_and_conflict_copies_go_too(tmp_path):
    a, b = in_step(tmp_path, {"first.md": SECRET, **OTHERS})
    a.append("first.md", "An early zqxjkv remark.\n"), a.push()
    (a.wiki / "first.md").rename(a.wiki / "ottoline.md")
    settle(a, b)
    for machine in a, b:
        machine.write({"ottoline.md": SECRET.replace("Fridays", machine.root.name)})
        machine.push()
    a.push()
    assert len(a.files) == 4 and forget(a).records == 3
    settle(a, b)
    assert a.files == OTHERS and holders(a, b) == []


def test_a_page_that_was_renamed_and_edited_at_once_is_followed(tmp_path):
    a, b = in_step(tmp_path, PAGES)
    rename_and_edit(a), a.push()
    assert forget(a, "path=customer.md").names == ["wiki/customer.md", "wiki/ottoline.md"]
    settle(a, b)
    assert a.files == OTHERS and holders(a, b) == []


def test_an_earlier_name_with_lines_of_its_own_is_only_named(tmp_path):
    a, _ = in_step(tmp_path, PAGES)
    rename(a), a.write({"customer.md": SECRET.replace("Fridays", "Mondays")}), a.push()
    report = forget(a, "path=customer.md")
    assert [(one.where, one.code) for one in report.warnings] == [
        ("wiki/ottoline.md", "similar-text")
    ]


def test_files_go_with_the_only_page_that_refers_to_them(tmp_path):
    own = {"scan.png": b"\0zqxjkv scan", "img/face.png": b"\0zqxjkv", "call.txt": "zqxjkv\n"}
    staying = {
        "logo.png": b"\0logo",
        "map.png": b"\0map",
        "loose.png": b"\0loose",
        "plan.png": b"\0plan",
        "board.canvas": '{"nodes": [{"type": "file", "file": "plan.png"}]}',
        "about.md": '![[logo.png]] <img src="map.png">\n',
    }
    links = '![[scan.png]] <img src="img/face.png"> [c](call.txt) ![[logo.png]] ![[map.png]]'
    a, b = in_step(
        tmp_path, own | staying | {"ottoline.md": f"{SECRET}{links} [[about]] ![[plan.png]]\n"}
    )
    a.hydrate(a.wiki, a.mount)
    names = sorted(f"wiki/{name}" for name in [*own, "ottoline.md"])
    assert a.forget("path=ottoline.md", mount=a.mount, dry_run=True).names == names
    assert forget(a, ["path=ottoline.md", "path!=*.png"], dry_run=True).records == 2
    assert forget(a, mount=a.mount).names == names
    settle(a, b)
    assert read_tree(b.wiki).keys() == texts_of(a.mount).keys() == staying.keys()
    assert holders(a, b) == []


@pytest.mark.parametrize("format", ["okf", "akf"])
def test_an_exported_folder_keeps_no_word_of_it(tmp_path, format):
    a, b = machines(tmp_path)
    own = {"people/ottoline.md": page(SECRET + "![[scan.png]]", title="The zqxjkv account")}
    source = write_tree(
        tmp_path / "s", own | OTHERS | {"scan.png": b"\0zqxjkv", "people/bo.md": NEW}
    )
    a.export(source, format, a.wiki)
    a.backup(a.wiki, a.repo)
    assert forget(a).records == 2 and WORD not in unpacked(a.repo)
    a.backup(a.wiki, a.repo, full=True)
    assert WORD not in unpacked(a.repo) and a.verify(a.repo).problems == []
    b.restore(a.repo, b.wiki)
    assert texts_of(b.wiki) == OTHERS | {"people/bo.md": NEW} and holders(b) == []


def test_an_index_that_was_generated_again_goes_too(tmp_path):
    a, b = machines(tmp_path)
    source = write_tree(tmp_path / "s", {"ottoline.md": page(SECRET, title="zqxjkv"), **OTHERS})
    a.export(source, "okf", a.wiki)
    settle(a, b)
    b.export(write_tree(source, {"new.md": NEW}), "okf", b.wiki, force=True)
    forget(a)
    settle(a, b)
    assert texts_of(a.wiki) == OTHERS | {"new.md": NEW} and holders(a, b) == []


def test_pages_that_are_like_it_stay(tmp_path):
    alike = {"twin.md": SECRET, "near.md": SECRET + "More.\n", "ottoline.old.md": NEW}
    a, b = in_step(tmp_path, PAGES | alike)
    b.append("near.md", "Offline.\n"), b.append("twin.md", "Offline.\n")
    expected = {name: text for name, text in b.files.items() if name != "ottoline.md"}
    report = forget(a)
    assert (report.records, codes(report.warnings)) == (1, ["same-text"])
    settle(a, b)
    assert a.files == expected


def test_a_new_page_from_the_same_template_stays(tmp_path):
    form = "# Customer\n" + "".join(f"Rule {n} of the front desk is kept.\n" for n in range(30))
    a, b = in_step(tmp_path, {"ottoline.md": form + "Likes zqxjkv figs.\n", "sub/x.md": NEW})
    b.write({"bram.md": form + "Owes us a ladder.\n"})
    forget(a)
    settle(a, b)
    assert sorted(a.files) == ["bram.md", "sub/x.md"]


def test_the_only_page_can_be_forgotten(tmp_path):
    a, b = in_step(tmp_path, {"ottoline.md": SECRET})
    forget(a)
    settle(a, b)
    assert holders(a, b) == []
    b.write({"new.md": NEW})
    settle(b, a)
    assert a.files == {"new.md": NEW}


def test_another_repository_of_this_machine_is_named(tmp_path):
    a, _ = in_step(tmp_path, PAGES)
    a.backup(a.wiki, tmp_path / "nightly")
    assert forget(a).still_held_by == [str(a.wiki), str(tmp_path / "nightly")]
    assert a.forget("path=ottoline.md", repo=tmp_path / "nightly").still_held_by == [str(a.wiki)]


def test_a_machine_that_waits_for_two_forgets_keeps_the_later_page(tmp_path):
    a, b, c = in_step(tmp_path, PAGES, 3)
    edit(c), c.write({"own.md": "From c.\n"})
    forget(a), a.push(), a.write({"ottoline.md": NEW}), a.push()
    b.push(), forget(b, "path=plums.md")
    settle(c, a, b)
    assert a.files == {"list.md": OTHERS["list.md"], "ottoline.md": NEW, "own.md": "From c.\n"}
    assert holders(a, b, c) == holders(a, b, c, word=b"August") == []


def test_an_old_version_goes_and_the_page_stays(tmp_path):
    a, b = in_step(tmp_path, {"note.md": page(SECRET, tags="[crm]"), **OTHERS})
    a.write({"note.md": NEW}), a.push()
    report = forget(a, "tag=crm")
    assert (report.records, report.old_versions) == (0, 1)
    settle(b, a)
    assert b.files == OTHERS | {"note.md": NEW} and holders(a, b) == []


def test_links_to_it_are_named(tmp_path):
    a, _ = in_step(tmp_path, PAGES | {"index.md": "- [[ottoline]]\n"})
    assert [(one.where, one.code) for one in forget(a).warnings] == [
        ("wiki/index.md", "links-to-it")
    ]


def test_a_restore_after_it_leaves_no_copy_behind(tmp_path):
    a, b = in_step(tmp_path, PAGES)
    forget(a)
    b.restore(b.repo, b.wiki)
    settle(a, b)
    assert holders(a, b) == [] and b.files == OTHERS
