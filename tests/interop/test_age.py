"""Encrypted packages, against Debian's `age`."""

import subprocess

import peers
import pytest
from support import SAMPLES, run, run_json

import hotmem_pack


def call(program, *arguments, data=b""):
    package = "openssh-client" if program == "ssh-keygen" else "age"
    command = [peers.debian_peer(program, package), *arguments]
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout


@pytest.fixture(scope="module", params=["age", "ed25519", "rsa"])
def keys(request, tmp_path_factory):
    """The files of a secret key and of its public key."""
    key = tmp_path_factory.mktemp("keys") / "key"
    if request.param == "age":
        call("age-keygen", "-o", key)
        key.with_suffix(".pub").write_bytes(call("age-keygen", "-y", key))
    else:
        call("ssh-keygen", "-t", request.param, "-N", "", "-C", "a comment", "-f", key)
    return key, key.with_suffix(".pub")


@pytest.fixture
def plain(tmp_path, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1790000000")
    hotmem_pack.pack(SAMPLES / "okf", tmp_path / "plain.hmpack")
    return tmp_path / "plain.hmpack"


def test_age_decrypts_ours_to_the_plain_package(keys, plain, tmp_path):
    key, public = keys
    for recipient in (public, public.read_text()):
        run("pack", SAMPLES / "okf", "-o", tmp_path / "a.hmpack", "--encrypt-to", recipient)
        assert call("age", "-d", "-i", key, tmp_path / "a.hmpack") == plain.read_bytes()


@pytest.mark.parametrize("form", ["binary", "armored", "armored with CRLF"])
def test_we_decrypt_what_age_encrypts(keys, plain, tmp_path, form):
    key, public = keys
    data = call("age", *([] if form == "binary" else ["--armor"]), "-R", public, plain)
    (tmp_path / "theirs").write_bytes(data.replace(b"\n", b"\r\n") if "CRLF" in form else data)
    cloned = run_json("clone", tmp_path / "theirs", tmp_path / "mount", "--identity", key)
    assert cloned["digest"] == hotmem_pack.verify(plain).digest


def test_another_key_of_any_kind_is_refused(keys, plain, tmp_path):
    call("ssh-keygen", "-t", "ed25519", "-N", "", "-f", tmp_path / "other")
    data = call("age", "-R", tmp_path / "other.pub", plain)
    error = run("verify", "-", "--identity", keys[0], stdin=data, expect=3).stderr
    assert b"not encrypted to this --identity" in error


def test_ssh_keys_that_age_cannot_use_here_are_named(plain, tmp_path):
    call("ssh-keygen", "-t", "ed25519", "-N", "a passphrase", "-f", tmp_path / "locked")
    call("ssh-keygen", "-t", "ecdsa", "-N", "", "-f", tmp_path / "ecdsa")
    data = call("age", "-R", tmp_path / "locked.pub", plain)
    for key in ("locked", "ecdsa"):
        error = run("verify", "-", "--identity", tmp_path / key, stdin=data, expect=2).stderr
        assert b"Ed25519 or RSA SSH key without a passphrase" in error
    error = run("pack", plain, "-o", "-", "--encrypt-to", tmp_path / "ecdsa.pub", expect=2).stderr
    assert b"ssh-ed25519 or ssh-rsa" in error
