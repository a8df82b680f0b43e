"""--sign and --trust on a repository, with the real ssh-keygen."""

import shutil
import subprocess

import peers
import pytest
from machines import Machine, in_step, machines, snapshot_files
from support import codes, numbered_pages, read_tree

from hotmem_pack import RefusedError, UsageError


@pytest.fixture(autouse=True)
def keys(tmp_path, monkeypatch):
    """In the current folder are the keys `ours` and `theirs`. Only the first is allowed."""
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    monkeypatch.chdir(tmp_path)
    ssh_keygen = peers.debian_peer("ssh-keygen", "openssh-client")
    for name in ("ours", "theirs"):
        subprocess.run([ssh_keygen, "-q", "-t", "ed25519", "-N", "", "-f", name], check=True)
    (tmp_path / "allowed").write_text("us " + (tmp_path / "ours.pub").read_text())
    return {"sign": "ours", "trust": "allowed"}


def test_every_command_signs_without_being_told_again(tmp_path, keys, monkeypatch):
    first, second = machines(tmp_path)
    first.write(numbered_pages())
    for machine in (first, second):
        machine.push(**keys)
    monkeypatch.chdir(first.root)
    for machine in (first, second, first):
        machine.append("0.md", f"{machine.root.name}\n")
        machine.push()
    first.append("0.md", "last\n")
    first.backup(first.wiki, first.repo)
    second.forget({"path": "1.md"}, repo=second.repo)
    second.prune(second.repo, keep_last=2)
    for file in first.repo.glob("*/*.hmpack"):
        assert first.verify(file, trust=tmp_path / "allowed").signature.trusted_as == "us"
    assert first.push().erased == 1


def test_no_machine_can_forget_them(tmp_path, keys):
    first, second = machines(tmp_path)
    first.write(numbered_pages())
    first.push(**keys)
    shutil.rmtree(first.root / "state")
    before = read_tree(first.repo)
    for attempt, lacking in [
        (first.push, "--sign KEY and --trust FILE"),
        (lambda: second.restore(first.repo, second.wiki), "--trust"),
        (lambda: second.push(sign="ours"), "--trust"),
        (lambda: second.backup(first.wiki, first.repo, trust="allowed"), "--sign"),
        (lambda: second.prune(first.repo, keep_last=1), "--sign"),
        (lambda: second.forget({"path": "1.md"}, repo=first.repo), "--sign"),
        (lambda: second.backup(first.wiki, first.repo, sign="theirs", trust="allowed"), "allowed"),
    ]:
        with pytest.raises((UsageError, RefusedError), match=lacking):
            attempt()
    assert read_tree(first.repo) == before
    assert len(second.log(first.repo).snapshots) == 1
    assert second.restore(first.repo, second.wiki, trust="allowed").added == 6


@pytest.fixture(params=[None, "theirs"])
def untrusted_key(request):
    return request.param


@pytest.fixture
def pair(untrusted_key, tmp_path, keys):
    """A machine that has taken up --trust in a plain repository, and one that it does not trust."""
    ours, theirs = in_step(tmp_path, numbered_pages())
    ours.append("0.md", "signed\n")
    assert ours.push(**keys).problems == []
    theirs.push(sign=untrusted_key)
    return ours, theirs


def test_an_untrusted_snapshot_is_never_merged(pair, tmp_path):
    ours, theirs = pair
    theirs.append("0.md", "poison\n")
    theirs.push()
    assert codes(ours.push().problems) == ["not-arrived"]
    new = Machine(tmp_path / "c", ours.repo)
    assert codes(new.push(sign="ours", trust="allowed").problems) == ["not-arrived"]
    with pytest.raises(RefusedError, match="sign"):
        ours.restore(ours.repo, ours.wiki)
    ours.prune(ours.repo, force=True)
    assert ours.verify(ours.repo).snapshots == len(snapshot_files(ours.repo)) == 1
    assert ours.push().problems == []
    assert ours.files == new.files == numbered_pages() | {"0.md": "page 0\nsigned\n"}


def test_an_untrusted_forget_file_erases_nothing(pair, untrusted_key, tmp_path):
    ours, theirs = pair
    shutil.copytree(ours.repo, elsewhere := theirs.root / "repo")
    for file in snapshot_files(elsewhere)[1:]:
        file.unlink()
    Machine(tmp_path / "c").forget({"path": "1.md"}, repo=elsewhere, sign=untrusted_key)
    (file,) = elsewhere.glob("*/forget_*")
    shutil.copy(file, ours.repo / file.relative_to(elsewhere))
    with pytest.raises(RefusedError, match=file.name):
        ours.push()
    ours.prune(ours.repo, force=True)
    assert ours.push().problems == []
    assert "1.md" in ours.files


def test_a_signature_is_not_lost_by_writing_anew(tmp_path):
    first, second = in_step(tmp_path, numbered_pages())
    first.append("0.md", "signed\n")
    first.push(sign="ours")
    before = read_tree(first.repo)
    with pytest.raises(UsageError, match="--sign"):
        second.prune(second.repo, keep_last=1)
    assert read_tree(first.repo) == before
