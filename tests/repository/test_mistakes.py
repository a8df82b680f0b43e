"""Slips of the hand, and repositories that are not where they were."""

import json
import os
import shutil

import pytest
from machines import Machine, in_step, unpacked
from support import codes, read_tree, write_tree

from hotmem_pack import RefusedError, UsageError

PAGES = {"a.md": "About kilns.\n", "b.md": "The zebra is secret.\n"}


@pytest.fixture
def me(tmp_path):
    return in_step(tmp_path, PAGES, count=1)[0]


def settings_of(repo):
    return next(repo.glob("*.json"))


def test_a_repository_that_has_gone_is_missed(me):
    me.repo.rename(me.root / "away")
    with pytest.raises(RefusedError, match="is it mounted"):
        me.forget("path=b.md", repo=me.repo)
    with pytest.raises(RefusedError, match="is it mounted"):
        me.prune(me.repo, keep_last=1)
    (known,) = me.root.glob("state/*/places/*.json")
    stated = json.loads(known.read_text())
    known.write_text(json.dumps(stated | {"device": stated["device"] + 1}))
    with pytest.raises(RefusedError, match="is it mounted"):
        me.backup(me.wiki, me.repo)
    assert not me.repo.exists()
    assert me.backup(me.wiki, me.repo, force=True).snapshot


def test_a_renewed_repository_is_another_with_the_same_filters(me):
    me.backup(me.wiki, me.repo, exclude=["draft*"])
    away = me.repo.rename(me.root / "away")
    report = me.backup(me.write({"draft.md": "A quagga.\n", "c.md": "C\n"}), me.repo)
    assert "new-repository" in codes(report.warnings) and b"quagga" not in unpacked(me.repo)
    assert settings_of(me.repo).name != settings_of(away).name
    shutil.rmtree(me.repo)
    away.rename(me.repo)
    assert "earlier-repository" in codes(me.backup(me.wiki, me.repo).warnings)
    assert me.verify(me.repo).records == 3


@pytest.mark.parametrize("was_restored", [False, True])
def test_no_undo_holds_what_was_forgotten(tmp_path, was_restored):
    me, other = in_step(tmp_path, PAGES)
    if was_restored:
        me.restore(me.repo, me.wiki)
    other.forget("path=b.md", repo=me.repo)
    report = me.restore(me.repo, me.write({"a.md": "Changed.\n"}))
    assert "forgotten" in codes(report.warnings) and me.files == {"a.md": PAGES["a.md"]}
    (undo,) = me.root.glob("state/*/undo/*")
    assert b"zebra" not in unpacked(undo) + unpacked(me.root / "cache")
    me.restore(undo, me.wiki)
    assert me.files == {"a.md": "Changed.\n"}


def test_no_undo_of_a_mount_holds_what_was_forgotten(me):
    me.hydrate(me.wiki, me.mount)
    me.forget("path=b.md", repo=me.repo)
    assert me.restore(me.repo, me.mount).removed == 1
    assert b"zebra" not in unpacked(me.root / "state")


def test_what_log_prints_names_a_source(tmp_path):
    me, other = Machine(tmp_path / "me"), Machine(tmp_path / "other")
    repo, names = tmp_path / "repo", ["Kiln_2", "my notes"]
    me.backup([write_tree(me.root / name, {"a.md": name}) for name in names], repo)
    for machine in me, other:
        assert b"Kiln_2, my notes: " in machine.run("log", "-r", repo).stdout
    other.restore(repo, other.wiki, namespace="my-notes")
    assert other.files == {"a.md": "my notes"}
    assert other.inspect(f"{repo}#kiln-2").records == 1


def test_a_mistyped_repository_makes_no_folder(me, monkeypatch):
    monkeypatch.chdir(me.wiki)
    for place, message in [
        ("s3:/bucket/x", "starts with s3://"),
        (f"{me.repo}@2027", "no @ or #"),
        (f"{me.repo}#1", "no @ or #"),
        (f"{me.repo.as_uri()}@2027", "no @ or #"),
        ("a.md", "is a file"),
    ]:
        with pytest.raises(UsageError, match=message):
            me.backup(me.wiki, place)
    assert me.files == PAGES


@pytest.mark.parametrize("place", ["wiki", "mount"])
def test_a_selection_that_fits_nothing_is_reported(me, place):
    me.hydrate(me.wiki, me.mount)
    assert not me.restore(me.repo, me.root / place, select="path=a.md").problems
    report = me.restore(me.repo, me.root / place, select="path=typo.md")
    assert codes(report.problems) == ["nothing-selected"]


def test_forget_says_that_nothing_fits(me):
    assert b"no record fits" in me.run("forget", "-r", me.repo, "--select", "path=x").stderr


def test_a_repository_in_a_folder_is_no_part_of_it(me):
    before = read_tree(inner := shutil.copytree(me.repo, me.wiki / "old"))
    report = me.inspect(me.wiki)
    assert (report.records, [one.where for one in report.warnings]) == (2, ["old/"])
    me.restore(me.repo, me.wiki)
    assert read_tree(inner) == before


def test_an_editor_may_save_the_pruned_list(me):
    me.backup(me.write({"c.md": "C\n"}), me.repo)
    me.prune(me.repo, keep_last=1)
    (listed := next(me.repo.glob("pruned_*"))).write_bytes(listed.read_bytes() + b"\r\n")
    assert me.verify(me.repo).records == 3


def test_messages_name_the_mistake(me):
    with pytest.raises(UsageError, match="SOURCE DEST"):
        me.restore(me.wiki, me.repo)
    with pytest.raises(UsageError, match=r"--keep-daily .* -3"):
        me.prune(me.repo, keep_daily=-3)
    file = settings_of(me.repo)
    file.write_text(json.dumps(json.loads(file.read_text()) | {"version": "1"}))
    with pytest.raises(RefusedError, match="Delete it"):
        me.backup(me.wiki, me.repo)
    file.unlink()
    with pytest.raises(RefusedError, match="snapshots are intact"):
        me.verify(me.repo)
    shutil.rmtree(me.root / "state")
    (me.root / "state").touch()
    with pytest.raises(UsageError, match="XDG_STATE_HOME"):
        me.backup(me.wiki, me.repo)


@pytest.mark.skipif(os.name != "posix" or os.geteuid() == 0, reason="needs file permissions")
def test_a_read_only_repository_is_named(me):
    me.repo.chmod(0o500)
    with pytest.raises(UsageError, match=r"the repository .* cannot be written"):
        me.backup(me.write({"c.md": "C\n"}), me.repo)
    me.repo.chmod(0o700)
