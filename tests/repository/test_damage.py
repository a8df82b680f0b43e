"""Any file of a repository may be damaged, renamed or lost, and other programs add their own."""

import shutil

import pytest
from machines import Machine, in_step, machines, snapshot_files, unpacked
from support import codes, numbered_pages, read_tree, write_tree

from hotmem_pack import RefusedError


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 0x10
    path.write_bytes(data)


DAMAGE = {
    "flipped": flip,
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "empty": lambda path: path.write_bytes(b""),
    "renamed": lambda path: path.rename(path.with_name(f"other{path.suffix}")),
    "missing": lambda path: path.unlink(),
}


def history(machine, wholes=(0, 3), count=5):
    """By id, oldest first, the files of each snapshot."""
    machine.write(numbered_pages())
    states = {}
    for number in range(count):
        machine.append("0.md", f"line {number}\n")
        name = machine.backup(machine.wiki, machine.repo, full=number in wholes).snapshot
        states[name] = read_tree(machine.wiki)
    return states


def restored(machine, snapshot=""):
    shutil.rmtree(place := machine.root / "restored", ignore_errors=True)
    machine.restore(f"{machine.repo}{snapshot and '@'}{snapshot}", place)
    return read_tree(place)


def complaints(machine):
    with pytest.raises(RefusedError) as caught:
        machine.verify(machine.repo)
    return " ".join(f"{one.where} {one.message}" for one in caught.value.problems)


def follow_advice(machine):
    machine.backup(machine.wiki, machine.repo, full=True)
    machine.prune(machine.repo, force=True)
    assert machine.verify(machine.repo).problems == []
    assert restored(machine) == read_tree(machine.wiki)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(("number", "lost"), [(0, [0, 1, 2]), (1, [1, 2]), (2, [2]), (4, [4])])
def test_a_snapshot_is_named_and_the_others_restore(tmp_path, damage, number, lost):
    machine, _ = machines(tmp_path)
    states = history(machine)
    file = snapshot_files(machine.repo)[number]
    DAMAGE[damage](file)
    said = complaints(machine)
    assert file.name in said or f"*_{list(states)[number]}_*" in said
    for index, (name, files) in enumerate(states.items()):
        if index not in lost:
            assert restored(machine, name) == files
    if damage == "renamed":
        assert "other.hmpack" in said
        file.with_name("other.hmpack").unlink()
    follow_advice(machine)
    assert len(machine.log(machine.repo).snapshots) == 6 - len(lost)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("number", [3, 4])
def test_the_latest_is_never_silently_an_older_one(tmp_path, damage, number):
    machine, _ = machines(tmp_path)
    history(machine)
    DAMAGE[damage](snapshot_files(machine.repo)[number])
    if number == 4 and damage in ("renamed", "missing"):
        assert "missing" in codes(machine.restore(machine.repo, tmp_path / "out").warnings)
        assert "missing" in codes(machine.log(machine.repo).warnings)
    else:
        with pytest.raises(RefusedError):
            restored(machine)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("command", ["backup", "sync"])
def test_nothing_is_built_on_a_damaged_file(tmp_path, damage, command):
    first, second = in_step(tmp_path, numbered_pages())
    DAMAGE[damage](snapshot_files(first.repo)[0])
    first.append("0.md", "new\n")
    getattr(first, command)(first.wiki, first.repo)
    assert restored(second) == read_tree(first.wiki)
    second.append("0.md", "other\n")
    second.push()
    first.push()
    assert first.files == second.files
    assert sorted(first.files["0.md"].splitlines()) == ["new", "other", "page 0"]


def test_a_damaged_snapshot_of_another_machine_is_sent_again(tmp_path):
    first, second = in_step(tmp_path, numbered_pages())
    first.append("0.md", "new\n")
    first.push()
    flip(snapshot_files(first.repo)[-1])
    assert codes(second.push().problems) == ["not-arrived"]
    assert second.files == numbered_pages()
    follow_advice(first)
    assert second.push().problems == []
    assert second.files == first.files


def test_prune_keeps_what_it_cannot_read_and_the_last_that_it_can(tmp_path):
    machine, _ = machines(tmp_path)
    states = history(machine)
    flip(snapshot_files(machine.repo)[3])
    report = machine.prune(machine.repo, keep_last=1)
    assert [one.reason for one in report.snapshots] == [*["unreadable"] * 2, "last", None, None]
    assert restored(machine, list(states)[2]) == list(states.values())[2]


def test_prune_keeps_a_snapshot_whose_base_is_late(tmp_path):
    machine, _ = machines(tmp_path)
    history(machine)
    (late := snapshot_files(machine.repo)[0]).rename(tmp_path / "late")
    assert machine.prune(machine.repo, keep_last=9).removed == 0
    (tmp_path / "late").rename(late)
    assert machine.verify(machine.repo).snapshots == 5


@pytest.mark.parametrize("damage", DAMAGE)
def test_the_settings(tmp_path, damage):
    machine, other = machines(tmp_path)
    states = history(machine, count=2)
    (file,) = machine.repo.glob("*.json")
    DAMAGE[damage](file)
    assert file.name in complaints(machine)
    assert "hotmem-pack-repository-" in complaints(other)
    assert all(restored(other, name) == files for name, files in states.items())
    with pytest.raises(RefusedError):
        other.backup(machine.wiki, other.repo)
    file.unlink(missing_ok=True)
    machine.backup(machine.wiki, machine.repo)
    assert other.verify(other.repo).snapshots == 2


def test_lost_settings_can_be_stated_again_by_a_new_machine(tmp_path):
    machine, other = machines(tmp_path)
    history(machine, count=1)
    next(machine.repo.glob("*.json")).unlink()
    other.backup(machine.wiki, other.repo, audience="private", no_encrypt=True)
    assert machine.verify(machine.repo).snapshots == 2


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("pattern", ["*/forget_*", "pruned_*"])
def test_a_forget_file_and_the_list_of_pruned_snapshots(tmp_path, damage, pattern):
    machine, _ = machines(tmp_path)
    history(machine)
    machine.prune(machine.repo, keep_last=3)
    machine.forget({"path": "1.md"}, repo=machine.repo)
    (machine.wiki / "1.md").unlink()
    (file,) = machine.repo.glob(pattern)
    DAMAGE[damage](file)
    is_unnamed = pattern == "pruned_*" and damage in ("renamed", "missing")
    assert ("`prune` does not list it" if is_unnamed else file.name) in complaints(machine)
    assert restored(machine) == read_tree(machine.wiki)
    file.with_name("other.hmpack").unlink(missing_ok=True)
    machine.prune(machine.repo, force=True)
    assert machine.verify(machine.repo).snapshots == 3
    follow_advice(machine)


def test_a_restore_needs_nothing_of_this_machines_state(tmp_path):
    machine, _ = machines(tmp_path)
    history(machine, count=1)
    (state,) = (machine.root / "state").rglob("repositories/*/*.sqlite")
    state.write_bytes(b"no database" * 99)
    assert restored(machine) == read_tree(machine.wiki)


def test_a_whole_source_that_is_gone(tmp_path):
    machine, _ = machines(tmp_path)
    history(machine, count=1)
    machine.backup(write_tree(tmp_path / "notes", {"a.md": "A\n"}), machine.repo)
    shutil.rmtree(next(machine.repo.glob("notes-*")))
    assert "'notes' is missing" in complaints(machine)
    follow_advice(machine)


def test_files_that_other_programs_add(tmp_path):
    extras = [".DS_Store", "desktop.ini", "Icon\r", ".git/HEAD", ".dropbox", "README.md"]
    write_tree(tmp_path / "repo", dict.fromkeys(extras, "x"))
    first, second = in_step(tmp_path, numbered_pages())
    first.forget({"path": "1.md"}, repo=first.repo)
    for file in [*first.repo.glob("*.json"), *first.repo.glob("*/*.hmpack")]:
        file.with_name(f"._{file.name}").write_bytes(b"\0\5\26\7")
        if "forget" in file.name or file.suffix == ".json":
            shutil.copy(file, file.with_stem(f"{file.stem} (Ann's conflicted copy 2027-01-04)"))
    first.append("0.md", "new\n")
    third = Machine(tmp_path / "c", first.repo)
    assert [machine.push().problems for machine in (first, second, third)] == [[], [], []]
    assert first.files == second.files == third.files
    first.prune(first.repo, keep_last=1)
    assert codes(third.verify(first.repo).warnings) == ["copy"]
    assert all((first.repo / name).exists() for name in extras)


def test_forget_names_a_stray_copy_that_still_has_the_text(tmp_path):
    (machine,) = in_step(tmp_path, numbered_pages(), count=1)
    (file,) = snapshot_files(machine.repo)
    shutil.copy(file, copy := file.with_stem(f"{file.stem} 2"))
    (problem,) = machine.forget({"path": "1.md"}, repo=machine.repo).problems
    assert problem.where.endswith(copy.name)
    copy.unlink()
    assert b"page 1" not in unpacked(machine.repo)
