"""`backup`: what it adds, how little that is, and what it reads."""

import json
import random
import shutil
import subprocess
import sys
import time

import pytest
from machines import machines, snapshot_files
from support import fact, numbered_pages, read_tree, sql, write_tree

import hotmem_pack
from hotmem_pack import RefusedError, UsageError


@pytest.fixture
def machine(tmp_path):
    (one,) = machines(tmp_path, 1)
    one.write(numbered_pages(40))
    return one


def test_a_snapshot_is_added_only_if_something_has_changed(machine):
    first = machine.backup(machine.wiki, machine.repo)
    assert machine.backup(machine.wiki, machine.repo).snapshot is None
    machine.write({"0.md": "edited\n", "new.md": "new\n", "1.md": "page 1\n"})
    (machine.wiki / "2.md").unlink()
    second = machine.backup(machine.wiki, machine.repo)
    listed = [
        (s.id, s.parents, s.added, s.changed, s.removed)
        for s in machine.log(machine.repo).snapshots
    ]
    assert listed == [(second.snapshot, [first.snapshot], 1, 1, 1), (first.snapshot, [], 40, 0, 0)]
    assert machine.verify(snapshot_files(machine.repo)[1]).records == 2


def test_several_sources_share_one_snapshot_and_fail_alone(machine):
    other = write_tree(machine.root / "other", {"x.md": "x\n"})
    sources = [machine.wiki, machine.root / "gone", other]
    output = machine.run("backup", *sources, "--repo", machine.repo, "--json", expect=1).stdout
    assert [one["code"] for one in json.loads(output)["problems"]] == ["source-failed"]
    assert [one.sources for one in machine.log(machine.repo).snapshots] == [["other", "wiki"]]


def test_two_folders_of_one_name_are_not_taken_for_one(machine):
    other = write_tree(machine.root / "x" / "wiki", {"0.md": "x\n"})
    report = machine.backup([machine.wiki, other], machine.repo)
    assert "--namespace" in report.problems[0].message
    with pytest.raises(RefusedError, match="--namespace"):
        machine.backup(other, machine.repo)
    machine.backup(other, machine.repo, namespace="second")
    write_tree(other, {"y.md": "y\n"})
    assert machine.backup(other, machine.repo).sources[0].name == "second"
    assert machine.inspect(machine.repo).records == 42


def test_a_change_to_another_file_changes_a_pages_links_in_the_snapshot(machine):
    machine.write({"0.md": "See [[later]].\n"})
    machine.backup(machine.wiki, machine.repo)
    time.sleep(0.05)
    machine.backup(machine.wiki, machine.repo)
    machine.write({"later.md": "here\n"})
    machine.backup(machine.wiki, machine.repo)
    assert not machine.diff(machine.repo, machine.wiki).differs


def test_only_changed_files_are_opened(machine):
    time.sleep(0.05)
    machine.backup(machine.wiki, machine.repo)
    machine.append("7.md", "more\n")
    script = (
        "import sys, hotmem_pack\n"
        "is_page = lambda event, a: event == 'open' and str(a[0]).endswith('.md')\n"
        "sys.addaudithook(lambda event, a: is_page(event, a) and print(a[0]))\n"
        "hotmem_pack.backup(sys.argv[1], sys.argv[2], format='wiki')"
    )
    command = [sys.executable, "-c", script, machine.wiki, machine.repo]
    with machine.active():
        opened = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert set(opened.split()) == {str(machine.wiki / "7.md")}


def test_chains_stay_short(machine):
    for number in range(30):
        machine.append("0.md", f"{number}\n")
        machine.backup(machine.wiki, machine.repo)
    wholes = [n for n, file in enumerate(snapshot_files(machine.repo)) if "_whole_" in file.name]
    assert wholes == [0, 25]


def test_a_renamed_attachment_is_not_stored_again(machine):
    machine.write({"scan.bin": random.Random(1).randbytes(300_000)})
    machine.backup(machine.wiki, machine.repo)
    (machine.wiki / "scan.bin").rename(machine.wiki / "moved.bin")
    assert machine.backup(machine.wiki, machine.repo).sources[0].size < 5000
    machine.restore(machine.repo, machine.root / "copy")
    assert read_tree(machine.root / "copy") == read_tree(machine.wiki)


def test_one_changed_row_of_a_mount_is_one_record_of_a_delta(machine):
    machine.hydrate([fact(str(number)) for number in range(2000)], machine.mount)
    machine.backup(machine.mount, machine.repo)
    sql(machine.mount, "UPDATE memories SET importance = 1 WHERE id = '7'")
    sql(machine.mount, "DELETE FROM memories WHERE id = '8'")
    machine.backup(machine.mount, machine.repo)
    delta = machine.verify(snapshot_files(machine.repo)[1])
    assert (delta.records, delta.removals) == (1, 1)
    assert delta.digest == hotmem_pack.inspect(machine.mount).digest


@pytest.mark.parametrize("lost", ["state", "repo"])
def test_after_a_loss_the_next_snapshot_is_whole(machine, lost):
    machine.backup(machine.wiki, machine.repo)
    shutil.rmtree(machine.root / "state" if lost == "state" else machine.repo)
    machine.append("0.md", "more\n")
    machine.backup(machine.wiki, machine.repo)
    assert "_whole_" in snapshot_files(machine.repo)[-1].name
    assert machine.verify(machine.repo).digest == hotmem_pack.inspect(machine.wiki).digest


def test_an_empty_list_is_not_every_agents_memory(machine):
    with pytest.raises(UsageError, match="empty"):
        machine.backup([], machine.repo)


def test_filters_are_remembered(machine):
    machine.backup(machine.wiki, machine.repo, exclude=["draft*"])
    machine.write({"draft.md": "not yet\n"})
    assert machine.backup(machine.wiki, machine.repo).snapshot is None


def test_a_repository_inside_its_source_is_not_read(machine):
    machine.backup(machine.wiki, machine.wiki / "backups")
    assert machine.backup(machine.wiki, machine.wiki / "backups").snapshot is None
    with pytest.raises(UsageError, match="lies in the repository"):
        machine.backup(machine.wiki / "backups", machine.wiki / "backups")


def test_a_folder_of_other_files_does_not_become_a_repository(machine):
    other = write_tree(machine.root / "documents", {"letter.md": "Dear\n"})
    with pytest.raises(UsageError, match="holds other files"):
        machine.backup(machine.wiki, other)
    assert list(read_tree(other)) == ["letter.md"]
