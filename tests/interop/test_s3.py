"""Packages in an object store: moto's S3 server, always through a proxy on loopback."""

import json
import random
import subprocess

import peers
import pytest
from servers import Proxy, s3_environment, s3_request, s3_server
from support import ROOT, SAMPLES, fact, read_tree, write_jsonl, write_tree

import hotmem_pack

URL = "s3://brains/team/brain.hmpack"


EPOCH = {"SOURCE_DATE_EPOCH": "1790000000"}


class Store:
    def __init__(self, port, proxy):
        self.port, self.proxy = port, proxy
        self.command = peers.python_peer("s3", "-e", f"{ROOT}[s3]") / "hotmem-pack"

    def run(self, *arguments, expect=0):
        command = [self.command, *arguments, "--json"]
        result = subprocess.run(
            command, capture_output=True, env=s3_environment(self.proxy.port) | EPOCH
        )
        assert result.returncode == expect, result.stderr.decode()
        assert result.stderr.count(b"\n") == bool(expect), result.stderr.decode()
        return json.loads(result.stdout)

    def request(self, method, path, body=None):
        return s3_request(self.port, method, path, body)


@pytest.fixture(scope="module")
def port():
    with s3_server() as port:
        yield port


@pytest.fixture
def store(port):
    with Proxy(port) as proxy:
        store = Store(port, proxy)
        store.request("POST", "/moto-api/reset")
        store.request("PUT", "/brains")
        yield store


def folder_of(tmp_path, megabytes):
    files = {"page.md": "A page.\n", "scan.bin": random.Random(1).randbytes(megabytes << 20)}
    return write_tree(tmp_path / "notes", files)


@pytest.mark.parametrize("megabytes", [1, 70])
def test_up_and_down_again(store, tmp_path, megabytes, monkeypatch):
    monkeypatch.setenv(*next(iter(EPOCH.items())))
    source = folder_of(tmp_path, megabytes)
    packed = store.run("pack", source, "-o", URL)
    hotmem_pack.pack(source, tmp_path / "local.hmpack")
    is_same = store.request("GET", URL[4:]) == (tmp_path / "local.hmpack").read_bytes()
    assert is_same and store.request("GET", "/brains").count(b"<Key>") == 1
    assert store.run("clone", URL, tmp_path / "mount")["digest"] == packed["digest"]
    store.proxy.reset()
    assert store.run("inspect", URL)["digest"] == packed["digest"]
    assert store.proxy.passed["down"] < 25_000


def test_brackets_in_a_name_are_not_a_pattern(store):
    url = "s3://brains/brain [v1].hmpack"
    packed = store.run("pack", SAMPLES / "okf", "-o", url)
    assert store.run("verify", url)["digest"] == packed["digest"]


def test_a_signed_and_encrypted_delta(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ssh_keygen = peers.debian_peer("ssh-keygen", "openssh-client")
    subprocess.run([ssh_keygen, "-q", "-t", "ed25519", "-N", "", "-f", "key"], check=True)
    (tmp_path / "allowed").write_text("me " + (tmp_path / "key.pub").read_text())
    protect = ["--sign", "key", "--encrypt-to", "key.pub", "--identity", "key"]
    store.run("pack", write_jsonl("a.jsonl", [fact("a")]), "-o", URL, *protect)
    store.run("clone", URL, "mount", "--identity", "key", "--trust", "allowed")
    newer = write_jsonl("b.jsonl", [fact("b")])
    packed = store.run("pack", newer, "--since", URL, "-o", f"{URL}.1", *protect)
    report = store.run("hydrate", f"{URL}.1", "--mount", "mount", "--identity", "key")
    assert (report["digest"], report["signature"]["trusted_as"]) == (packed["digest"], "me")


def test_a_cut_upload_leaves_the_old_object_whole(store, tmp_path):
    store.run("pack", SAMPLES / "okf", "-o", URL)
    before = store.request("GET", URL[4:])
    store.proxy.reset(up=500_000)
    error = store.run("pack", folder_of(tmp_path, 2), "-o", URL, expect=2)["error"]
    assert store.proxy.cuts and error.startswith(f"cannot write {URL}")
    assert store.request("GET", URL[4:]) == before
    assert store.request("GET", "/brains").count(b"<Key>") == 1


def test_a_cut_download_changes_nothing(store, tmp_path):
    store.run("pack", folder_of(tmp_path, 2), "-o", URL)
    hotmem_pack.clone(SAMPLES / "okf", tmp_path / "mount")
    before = read_tree(tmp_path)
    store.proxy.reset(down=500_000)
    error = store.run("hydrate", URL, "--mount", tmp_path / "mount", expect=2)["error"]
    assert store.proxy.cuts and error.startswith(f"cannot read {URL}")
    assert read_tree(tmp_path) == before


def test_what_cannot_be_used_is_named(store):
    store.request("PUT", "/brains/team/notes.txt", b"my notes")
    pack = ["pack", SAMPLES / "okf", "-o"]
    for arguments, message in [
        (["verify", URL], "does not exist"),
        ([*pack, "s3://no-bucket/p.hmpack"], "does not exist"),
        ([*pack, "s3://brains/team"], "is a folder"),
        ([*pack, "s3://brains/team/notes.txt"], "--force"),
        (["verify", "s3://key:Xylo/Quux@brains/p.hmpack"], "cannot read s3://brains/p.hmpack"),
    ]:
        error = store.run(*arguments, expect=2)["error"]
        assert message in error and "Xylo" not in error and "Quux" not in error
    assert store.request("GET", "/brains/team/notes.txt") == b"my notes"
