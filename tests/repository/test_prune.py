"""`prune` and `log`, and that the packages of a repository stay ordinary ones."""

import shutil
from datetime import UTC, datetime
from functools import partial

import pytest
from machines import Machine, in_step, machines, snapshot_files, unpacked
from support import check_mount, fact, numbered_pages, read_tree, sql, write_jsonl, write_tree

from hotmem_pack import UsageError
from hotmem_pack.repository.snapshots import Snapshot

TIMES = ["01-05T09", "01-30T09", "02-10T09", "02-15T09", "02-16T09", "02-17T08", "02-17T23"]


def back_up_at(machine, times):
    """By id, oldest first, the files of each snapshot. Pages come and go."""
    machine.write(numbered_pages() | {"scan.bin": b"\0first"})
    states = {}
    for number, time in enumerate(times):
        time = time if len(time) > 8 else f"2026-{time}"
        machine.clock = int(datetime.fromisoformat(time).replace(tzinfo=UTC).timestamp())
        machine.write({f"new{number}.md": f"New\r\n{number}", "scan.bin": bytes(1 + number // 3)})
        (machine.wiki / f"new{number - 2}.md").unlink(missing_ok=True)
        machine.append("0.md", f"line {number}\n")
        states[machine.backup(machine.wiki, machine.repo).snapshot] = read_tree(machine.wiki)
    return states


def logged(machine):
    return [one.id for one in machine.log(machine.repo).snapshots]


def chains(repo):
    """For each snapshot, the files that give it."""
    found = {}
    named = {file: Snapshot.named(f"source/{file.name}") for file in snapshot_files(repo)}
    for file, one in sorted(named.items(), key=lambda pair: pair[1].generation):
        found[one.id] = [*(found[one.base] if one.base else []), file]
    return found


def check_packages(machine):
    """Any program that knows packages can get a snapshot out of the files."""
    for name, files in chains(machine.repo).items():
        shutil.rmtree(mount := machine.root / "from-packages", ignore_errors=True)
        for file in files:
            assert machine.hydrate(file, mount).problems == []
        assert check_mount(mount) == machine.inspect(f"{machine.repo}@{name}").digest
    for file in machine.repo.glob("*/*.hmpack"):
        assert machine.verify(file).problems == []


@pytest.mark.parametrize(
    ("rules", "kept"),
    [
        ({"keep_last": 2}, [6, 5]),
        ({"keep_daily": 3}, [6, 4, 3]),
        ({"keep_weekly": 3}, [6, 3, 1]),
        ({"keep_monthly": 9}, [6, 1]),
        ({"keep_last": 2, "keep_monthly": 2}, [6, 5, 1]),
    ],
)
def test_each_rule(tmp_path, rules, kept):
    machine, other = machines(tmp_path)
    states = back_up_at(machine, TIMES)
    names, before = [list(states)[number] for number in kept], read_tree(tmp_path)
    plan = other.prune(other.repo, dry_run=True, **rules)
    assert read_tree(tmp_path) == before
    report = other.prune(other.repo, **rules)
    assert report.snapshots == plan.snapshots
    assert (report.kept, report.removed, logged(other)) == (len(kept), 7 - len(kept), names)
    for name in names:
        other.restore(f"{other.repo}@{name}", tmp_path / name)
        assert read_tree(tmp_path / name) == states[name]
    assert machine.verify(machine.repo).snapshots == len(kept)
    check_packages(machine)
    after = read_tree(machine.repo)
    assert machine.prune(machine.repo, **rules).removed == 0
    assert machine.backup(machine.wiki, machine.repo).snapshot is None
    assert read_tree(machine.repo) == after


@pytest.mark.parametrize("rules", [{}, {"keep_last": 0}, {"keep_last": -1, "force": True}])
def test_no_rule_is_no_reason_to_remove_everything(tmp_path, rules):
    (machine,) = in_step(tmp_path, numbered_pages(), count=1)
    with pytest.raises(UsageError, match="a number above 0"):
        machine.prune(machine.repo, **rules)


def test_rules_apply_to_each_source(tmp_path):
    machine, _ = machines(tmp_path)
    old = machine.backup(write_tree(tmp_path / "notes", {"a.md": "A\n"}), machine.repo).snapshot
    states = back_up_at(machine, TIMES[:3])
    machine.prune(machine.repo, keep_last=1)
    assert set(logged(machine)) == {old, list(states)[-1]}


def test_wrong_clocks_do_not_change_which_are_the_last(tmp_path):
    machine, _ = machines(tmp_path)
    names = list(back_up_at(machine, ["2099-01-01T00", *TIMES[:3], "1999-01-01T00"]))
    assert logged(machine) == names[::-1]
    machine.prune(machine.repo, keep_last=2, keep_monthly=9)
    assert logged(machine) == [names[number] for number in (4, 3, 2, 0)]
    machine.prune(machine.repo, keep_last=1, keep_monthly=1)
    assert logged(machine) == names[4:]


def test_unmerged_states_stay_with_their_common_one(tmp_path):
    first, second = in_step(tmp_path, numbered_pages())
    for machine in (first, second, first, second):
        machine.append("0.md", f"from {machine.root.name}\n")
        machine.backup(machine.wiki, machine.repo)
    reasons = [one.reason for one in first.prune(first.repo, keep_last=1).snapshots]
    assert reasons == ["last", "unmerged", None, None, "common"]
    third = Machine(tmp_path / "c", first.repo)
    assert third.push().conflicts == 0
    assert third.files["0.md"].count("from") == 4


@pytest.mark.parametrize("has_own_copy", [False, True])
def test_a_machine_that_was_away_still_merges(tmp_path, has_own_copy):
    first, away = in_step(tmp_path, numbered_pages() | {"0.md": "one\n\ntwo\n\nthree\n"})
    away.write({"0.md": "one\n\ntwo\n\nTHREE\n"})
    (away.wiki / "2.md").unlink()
    if has_own_copy:  # It went on syncing with a folder that Dropbox could not update.
        away.push()
        (late := snapshot_files(first.repo)[-1]).rename(tmp_path / "late")
    (first.wiki / "1.md").unlink()
    for text in ("1", "ONE"):
        first.write({"0.md": f"{text}\n\ntwo\n\nthree\n"})
        first.push()
    assert first.prune(first.repo, keep_last=1).removed == 2
    if has_own_copy:
        (tmp_path / "late").rename(late)
    assert away.push().problems == first.push().problems == []
    assert first.files == away.files
    assert first.files["0.md"] == "ONE\n\ntwo\n\nTHREE\n"
    assert first.files.keys() == {"0.md", "3.md", "4.md", "5.md"}
    assert first.verify(first.repo).problems == []


def test_a_backup_whose_base_was_pruned_meanwhile_is_mended_by_the_next(tmp_path):
    first, second = in_step(tmp_path, numbered_pages())
    second.append("0.md", "second\n")
    name = second.backup(second.wiki, second.repo).snapshot
    (late := snapshot_files(first.repo)[-1]).rename(tmp_path / "late")
    first.append("1.md", "first\n")
    first.push()
    first.prune(first.repo, keep_last=1)
    (tmp_path / "late").rename(late)
    assert second.backup(second.wiki, second.repo).snapshot is None
    first.restore(f"{first.repo}@{name}", tmp_path / "out")
    assert read_tree(tmp_path / "out") == read_tree(second.wiki)


@pytest.mark.parametrize("order", [1, -1])
def test_a_machine_that_forgets_before_or_after_a_prune_still_merges(tmp_path, order):
    first, second = in_step(tmp_path, numbered_pages() | {"0.md": "one\n\ntwo\n\nthree\n"})
    first.write({"0.md": "one\n\ntwo\n\nTHREE\n"})
    second.write({"0.md": "ONE\n\ntwo\n\nthree\n"})
    (second.wiki / "1.md").unlink()
    second.push()
    prune = partial(second.prune, second.repo, keep_last=1)
    forget = partial(first.forget, {"path": ["1.md", "2.md"]}, repo=first.repo)
    for step in [prune, forget][::order]:
        step()
    assert first.push().problems == []
    assert first.files["0.md"] == "ONE\n\ntwo\n\nTHREE\n"
    assert b"page 1" not in unpacked(first.repo) + unpacked(first.root)


def test_chains_stay_short(tmp_path):
    machine, _ = machines(tmp_path)
    days = [f"2026-{month:02}-{day:02}T09" for month in (1, 2) for day in range(1, 29)]
    # The second whole package shares its day, and without it two chains could become one.
    back_up_at(machine, [*days[:25], "2026-01-26T08", *days[25:]][:55])
    assert max(map(len, chains(machine.repo).values())) == 25
    assert machine.prune(machine.repo, keep_daily=44).kept == 44
    assert max(map(len, chains(machine.repo).values())) <= 25
    assert machine.verify(machine.repo).snapshots == 44


@pytest.mark.parametrize("kind", ["wiki", "mount"])
def test_packages_are_ordinary_after_a_merge_a_forget_and_a_prune(tmp_path, kind):
    first, second = machines(tmp_path)
    first.write(numbered_pages() | {"scan.bin": b"\0scan"})
    first.hydrate(write_jsonl(tmp_path / "a.jsonl", map(fact, "012345")), first.mount)
    for machine in (first, second):
        machine.push(getattr(machine, kind))
    for number, machine in enumerate([first, second, first, second]):
        if kind == "wiki":
            machine.append("0.md", f"line {number}\n")
            (machine.wiki / f"{number + 2}.md").unlink()
        else:
            sql(machine.mount, "UPDATE memories SET importance = ? WHERE id = '1'", number / 9)
            sql(machine.mount, "DELETE FROM memories WHERE id = ?", str(number + 2))
        machine.push(getattr(machine, kind))
    check_packages(first)
    assert first.forget(
        {"path": "1.md"} if kind == "wiki" else {"id": "1"}, repo=first.repo
    ).records
    check_packages(first)
    first.prune(first.repo, keep_last=3)
    check_packages(first)


def test_log(tmp_path):
    machine, other = machines(tmp_path)
    names = list(back_up_at(machine, TIMES[:3]))
    snapshots = other.log(other.repo).snapshots
    assert [(one.id, one.parents, one.added, one.changed, one.removed) for one in snapshots] == [
        (names[2], [names[1]], 1, 1, 1),
        (names[1], [names[0]], 1, 1, 0),
        (names[0], [], 8, 0, 0),
    ]
    snapshot_files(other.repo)[0].unlink()
    lines = other.run("log", "--repo", other.repo).stdout.decode().splitlines()
    assert lines[0].startswith(f"{names[2]}  2026-02-10T09:00:00Z")
    assert lines[0].endswith("wiki: 1 added, 1 changed, 1 removed (incomplete)")


@pytest.mark.parametrize("place", ["nowhere", "a/wiki"])
def test_a_place_that_is_no_repository(tmp_path, place):
    machine, _ = machines(tmp_path)
    machine.write({"a.md": "A\n", "packs/b.hmpack": "B"})
    for command, options in ("log", {}), ("prune", {"keep_last": 1}):
        with pytest.raises(UsageError, match="is not a repository"):
            getattr(machine, command)(tmp_path / place, **options)
    assert not (tmp_path / "nowhere").exists()
