"""Encryption and audiences. tests/interop/test_signed_repository.py has --sign and --trust."""

import json
import shutil

import pyrage
import pytest
from machines import Machine, in_step, machines, snapshot_files, unpacked
from support import numbered_pages, private, read_tree, texts_of, write_tree

from hotmem_pack import RefusedError, UsageError

PAGES = numbered_pages() | {"zebra-plans.md": private("The zebra moves at dawn.")}


@pytest.fixture
def key(tmp_path):
    """The file of an identity, and beside it `key.pub`."""
    return write_key(tmp_path / "key")


def write_key(path):
    path.write_text(f"{(key := pyrage.x25519.Identity.generate())}\n")
    path.with_suffix(".pub").write_text(f"{key.to_public()}\n")
    return path


@pytest.fixture
def owner(tmp_path, key):
    """It has backed up twice, and has never been given the secret key."""
    machine, _ = machines(tmp_path)
    machine.backup(machine.write(PAGES), machine.repo, encrypt_to=[f"{key}.pub"])
    machine.append("0.md", "more\n")
    machine.backup(machine.wiki, machine.repo)
    return machine


@pytest.fixture
def other(tmp_path):
    return machines(tmp_path)[1]


def test_nothing_is_readable_whichever_machine_writes(owner, other, key):
    other.push(identity=[key])
    other.append("zebra-plans.md", "Another zebra.\n")
    other.push()
    other.forget({"path": "1.md"}, repo=other.repo)
    other.prune(other.repo, keep_last=2)
    assert other.verify(other.repo).encrypted
    everything = unpacked(other.repo)
    assert [word for word in (b"zebra", b"page ", b"wiki", b"1.md") if word in everything] == []
    assert b"zebra" not in unpacked(owner.root / "state").replace(b"zebra-plans", b"")


@pytest.mark.parametrize("event", ["prune", "forget", "lost state", "lost key"])
def test_backup_and_log_need_no_secret_key(owner, other, key, event, tmp_path):
    if event == "prune":
        other.backup(other.write({"b.md": "B\n"}), other.repo, namespace="other")
        other.prune(other.repo, keep_last=1, identity=[key])
    elif event == "forget":
        other.forget({"path": "1.md"}, repo=other.repo, identity=[key])
    elif event == "lost state":
        shutil.rmtree(owner.root / "state")
    else:
        owner.push(identity=[shutil.copy(key, tmp_path / "stick")])
        (tmp_path / "stick").unlink()
    owner.append("2.md", "later\n")
    name = owner.backup(owner.wiki, owner.repo).snapshot
    assert owner.log(owner.repo).snapshots[0].id == name
    other.restore(f"{other.repo}@{name}", tmp_path / "out", namespace="wiki", identity=[key])
    expected = read_tree(owner.wiki)
    assert read_tree(tmp_path / "out") == {
        path: data for path, data in expected.items() if (event, path) != ("forget", "1.md")
    }
    assert b"zebra" not in unpacked(owner.repo)


@pytest.mark.parametrize("has_wrong_key", [False, True])
def test_without_the_key_nothing_is_read_or_removed(owner, other, tmp_path, has_wrong_key):
    wrong = write_key(tmp_path / "wrong")
    keys, before = {"identity": [wrong] * has_wrong_key}, read_tree(owner.repo)
    for attempt in (
        lambda: other.prune(other.repo, keep_last=1, force=True, **keys),
        lambda: other.forget({"path": "1.md"}, repo=other.repo, **keys),
        lambda: other.verify(other.repo, **keys),
        lambda: other.restore(other.repo, other.wiki, **keys),
        lambda: other.push(**keys),
        lambda: other.sync(owner.wiki, other.repo, **keys),
    ):
        with pytest.raises((UsageError, RefusedError), match="--identity"):
            attempt()
    assert read_tree(owner.repo) == before


def test_other_terms_are_refused(owner, other, tmp_path):
    stranger, before = write_key(tmp_path / "stranger"), read_tree(owner.repo)
    for terms in ({"no_encrypt": True}, {"encrypt_to": [f"{stranger}.pub"]}, {"audience": "team"}):
        for machine in (owner, other):
            with pytest.raises(UsageError, match="start another repository"):
                machine.backup(owner.wiki, owner.repo, force=True, **terms)
    assert read_tree(owner.repo) == before


@pytest.mark.parametrize("is_second_file", [False, True])
def test_changed_settings_are_refused_even_with_force(owner, key, is_second_file):
    (file,) = owner.repo.glob("*.json")
    settings = json.loads(file.read_text()) | {"recipients": []}
    if is_second_file:
        file, settings["id"] = file.with_name("hotmem-pack-repository-0.json"), "0"
    file.write_text(json.dumps(settings))
    owner.append("0.md", "zebra\n")
    for attempt in (
        lambda: owner.backup(owner.wiki, owner.repo, force=True),
        lambda: owner.push(force=True, identity=[key]),
        lambda: owner.prune(owner.repo, keep_last=1, force=True, identity=[key]),
    ):
        with pytest.raises(RefusedError, match=file.name):
            attempt()
    with pytest.raises(RefusedError) as caught:
        owner.verify(owner.repo, identity=[key])
    assert [(one.where, one.code) for one in caught.value.problems] == [(file.name, "changed")]
    file.unlink()
    assert owner.backup(owner.wiki, owner.repo).snapshot
    assert b"zebra" not in unpacked(owner.repo)


def test_an_emptied_place_is_still_encrypted(owner):
    shutil.rmtree(owner.repo)
    assert owner.backup(owner.wiki, owner.repo).snapshot
    assert b"zebra" not in unpacked(owner.repo)


def test_the_audience_holds_for_every_machine(tmp_path):
    first, second = machines(tmp_path)
    first.write(PAGES)
    first.push(audience="team")
    second.push()
    second.write({"mine.md": private("My zebra."), "ours.md": "Ours\n"})
    second.backup(second.wiki, second.repo)
    shutil.rmtree(first.root / "state")
    first.push()
    assert "ours.md" in first.files
    assert b"zebra" not in unpacked(first.repo)
    with pytest.raises(UsageError, match="audience team"):
        second.push(audience="private")


@pytest.mark.parametrize("option", ["encrypt_to", "no_encrypt", "audience"])
@pytest.mark.parametrize("command", ["backup", "sync"])
def test_private_records_go_to_a_url_only_when_told_how(tmp_path, command, option, key):
    machine = Machine(tmp_path / "a", (tmp_path / "repo").as_uri())
    sources = [write_tree(tmp_path / "notes", {"a.md": "A\n"}), machine.write(PAGES)]
    with pytest.raises(UsageError, match="--no-encrypt"):
        getattr(machine, command)(sources, machine.repo)
    assert read_tree(tmp_path / "repo") == {}
    value = {"encrypt_to": [f"{key}.pub"], "no_encrypt": True, "audience": "team"}[option]
    report = getattr(machine, command)(sources, machine.repo, identity=[key], **{option: value})
    assert report.problems == []
    assert "new-repository" not in [one.code for one in report.warnings]
    other = Machine(tmp_path / "b", machine.repo)
    assert other.backup(machine.wiki, other.repo).snapshot
    assert (b"zebra" in unpacked(tmp_path / "repo")) == (option == "no_encrypt")
    assert "a.md" in texts_of(machine.repo, identity=[key])


def test_a_page_that_turns_private_later_does_not_reach_a_url(tmp_path):
    machine = Machine(tmp_path / "a", (tmp_path / "repo").as_uri())
    machine.backup(machine.write(numbered_pages()), machine.repo)
    with pytest.raises(UsageError, match="--no-encrypt"):
        machine.backup(machine.write(PAGES), machine.repo)
    assert len(snapshot_files(tmp_path / "repo")) == 1


def test_a_mistyped_key_file_is_not_remembered(tmp_path):
    (machine,) = in_step(tmp_path, PAGES, count=1)
    for keys in ({"sign": "nowhere"}, {"trust": "nowhere"}, {"identity": ["nowhere"]}):
        with pytest.raises(UsageError, match="nowhere does not exist"):
            machine.push(**keys)
    machine.append("0.md", "more\n")
    assert machine.push().sent == 1


def test_a_password_in_a_url_is_neither_shown_nor_stored(tmp_path):
    machine = Machine(tmp_path / "a", f"memory://ann:Xylophone@host/{tmp_path.name}")
    reports = [machine.backup(machine.write(numbered_pages()), machine.repo), machine.push()]
    reports += [machine.log(machine.repo), machine.verify(machine.repo)]
    reports += [machine.restore(machine.repo, write_tree(tmp_path / "out", {"0.md": "old\n"}))]
    for attempt in (
        lambda: machine.backup(machine.write(PAGES), machine.repo),
        lambda: machine.inspect(f"{machine.repo}@ffff"),
        lambda: machine.log(f"{machine.repo}-other"),
    ):
        with pytest.raises(UsageError) as caught:
            attempt()
        reports.append(caught.value)
    assert "Xylophone" not in repr(reports)
    assert b"Xylophone" not in unpacked(tmp_path)
