"""Encrypted packages. tests/interop/test_age.py holds them to the real `age`."""

import errno
import io
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pyrage
import pytest
from hypothesis import given, strategies as st
from support import COMMAND, fact, read_tree, run, run_json, write_jsonl, write_tree

import hotmem_pack
from hotmem_pack import RefusedError, UsageError
from hotmem_pack.package.encryption import encrypting
from hotmem_pack.system.signatures import PREAMBLE


def new_key(path):
    """Write an identity as `age-keygen` does, and return its recipient."""
    key = pyrage.x25519.Identity.generate()
    path.write_text(f"# public key: {key.to_public()}\n{key}\n")
    return str(key.to_public())


@pytest.fixture
def source(tmp_path):
    noise = random.Random(1).randbytes
    records = [fact(f"f{n}", f"zebra {noise(200).hex()}", namespace="merger") for n in range(1000)]
    return write_jsonl(tmp_path / "facts.jsonl", records)


@pytest.fixture
def key(tmp_path):
    return tmp_path / "key.txt"


@pytest.fixture
def recipient(key):
    return new_key(key)


@pytest.fixture
def package(source, recipient, tmp_path):
    hotmem_pack.pack(source, tmp_path / "p.hmpack", encrypt_to=[recipient])
    return tmp_path / "p.hmpack"


def test_each_recipient_can_restore_and_nothing_is_in_the_clear(source, key, recipient, tmp_path):
    second, package = tmp_path / "second.txt", tmp_path / "p.hmpack"
    both = ["--encrypt-to", recipient, "--encrypt-to", new_key(second)]
    packed = run_json("pack", source, "-o", package, *both)
    assert packed["encrypted"]
    for hidden in (b"merger", b"hotmem-pack", packed["digest"].encode(), PREAMBLE):
        assert hidden not in package.read_bytes()
    for identity in (key, second):
        cloned = run_json("clone", package, tmp_path / identity.stem, "--identity", identity)
        assert cloned["digest"] == packed["digest"]


def test_it_goes_through_pipes(source, key, recipient):
    data = run("pack", source, "-o", "-", "--encrypt-to", recipient).stdout
    verified = run_json("verify", "-", "--identity", key, stdin=data)
    assert (verified["records"], verified["encrypted"]) == (1000, True)


def test_a_closed_pipe_ends_quietly(source, recipient):
    command = [*COMMAND, "pack", source, "-o", "-", "--encrypt-to", recipient]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_delta_between_encrypted_packages(package, source, key, recipient, tmp_path):
    hotmem_pack.clone(package, tmp_path / "mount", identity=[key])
    newer = [source, write_jsonl(tmp_path / "more.jsonl", [fact("new")])]
    delta = tmp_path / "d.hmpack"
    packed = hotmem_pack.pack(newer, delta, since=package, identity=key, encrypt_to=recipient)
    report = hotmem_pack.hydrate(delta, tmp_path / "mount", identity=[key])
    assert (report.loaded, report.digest) == (1, packed.digest)


def test_key_files_as_editors_save_them(source, key, recipient, tmp_path):
    other = new_key(tmp_path / "other.txt")
    team = tmp_path / "team.txt"
    team.write_bytes(f"\ufeff# the team\r\n\r\n{other}\r\n  {recipient}".encode())
    key.write_bytes(b"\xef\xbb\xbf" + key.read_bytes().replace(b"\n", b"\r\n\r\n"))
    hotmem_pack.pack(source, tmp_path / "p.hmpack", encrypt_to=[team])
    assert hotmem_pack.verify(tmp_path / "p.hmpack", identity=[key]).records == 1000


def test_a_missing_or_wrong_key_changes_nothing(package, tmp_path):
    mount, wrong = tmp_path / "mount", tmp_path / "wrong.txt"
    hotmem_pack.clone(write_jsonl(tmp_path / "a.jsonl", [fact("a")]), mount)
    (tmp_path / "public.txt").write_text(new_key(wrong))
    before = read_tree(tmp_path)
    for arguments, code, message in [
        ([], 2, b"--identity FILE"),
        (["--identity", wrong], 3, b"not encrypted to this --identity"),
        (["--identity", tmp_path / "public.txt"], 2, b"not an age secret key"),
        (["--identity", tmp_path / "absent.txt"], 2, b"absent.txt"),
    ]:
        assert message in run("hydrate", package, "--mount", mount, *arguments, expect=code).stderr
    assert read_tree(tmp_path) == before


def test_a_secret_key_in_the_wrong_place_is_not_repeated(package, source, key):
    secret, before = key.read_text().split()[-1], package.read_bytes()
    attempts = [lambda: hotmem_pack.verify(package, identity=[secret])]
    for given_as in (secret, key, "", "absent.txt", "age1cut"):
        attempts.append(lambda to=given_as: hotmem_pack.pack(source, package, encrypt_to=[to]))
    for attempt in attempts:
        with pytest.raises(UsageError, match="takes") as failure:
            attempt()
        assert secret not in str(failure.value)
    assert package.read_bytes() == before


def test_any_damage_is_refused(package, key, tmp_path):
    whole, mount = package.read_bytes(), tmp_path / "mount"

    @given(st.integers(1, 200) | st.integers(1, len(whole) - 1), st.sampled_from("cfa"))
    def check(at, kind):
        flipped = whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
        package.write_bytes({"c": whole[:at], "f": flipped, "a": whole + whole[:at]}[kind])
        with pytest.raises(RefusedError):
            hotmem_pack.hydrate(package, mount, identity=[key])
        assert not mount.exists()

    check()


def test_a_payload_from_another_package_is_refused(package, key, recipient, tmp_path):
    other = tmp_path / "other.hmpack"
    hotmem_pack.pack(write_jsonl(tmp_path / "a.jsonl", [fact("a")]), other, encrypt_to=[recipient])
    header = package.read_bytes().partition(b"\n--- ")
    payload = other.read_bytes().partition(b"\n--- ")[2][44:]
    package.write_bytes(header[0] + header[1] + header[2][:44] + payload)
    assert b"damaged" in run("verify", package, "--identity", key, expect=3).stderr


def test_an_encrypted_file_that_is_no_package_is_named_as_such(source, key, recipient):
    to = pyrage.x25519.Recipient.from_str(recipient)
    source.write_bytes(pyrage.encrypt(source.read_bytes(), [to]))
    with pytest.raises(RefusedError, match="age -d"):
        hotmem_pack.inspect(source, identity=[key])


@pytest.mark.parametrize("room", [0, 100_000, 200_100])
def test_a_disk_that_fills_up_is_an_error_even_at_the_last_bytes(recipient, room):
    class SmallDisk(io.BytesIO):
        def write(self, data):
            if self.tell() + len(data) > room:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    with pytest.raises(OSError, match="No space"), encrypting(SmallDisk(), [recipient]) as stream:
        stream.write(bytes(200_000))


def start_in(folder, *arguments, **options):
    """Run the command with `folder` as the place for all temporary files."""
    environment = os.environ | {"TMPDIR": str(folder), "SQLITE_TMPDIR": str(folder)}
    return subprocess.Popen([*COMMAND, *arguments], env=environment, **options)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_reader_that_is_killed_leaves_no_plain_text(package, key, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    before = read_tree(tmp_path)
    arguments = ["import", package, "--identity", key]
    with start_in(scratch, *arguments, stdout=subprocess.PIPE) as process:
        # It has decrypted the package, and now waits for room in the pipe.
        assert b"zebra" in process.stdout.read(1000)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert read_tree(tmp_path) == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_writer_that_is_killed_leaves_no_plain_text(source, key, recipient, tmp_path):
    # Stands in for ssh-keygen at its prompt: the frames are written and the manifest is made.
    waiting = tmp_path / "waiting"
    write_tree(tmp_path, {"bin/ssh-keygen": f"#!/bin/sh\ncat >/dev/null\n: >'{waiting}'\nsleep 60"})
    (tmp_path / "bin/ssh-keygen").chmod(0o755)
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    arguments = ["pack", source, "-o", scratch / "p", "--encrypt-to", recipient, "--sign", key]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
        with start_in(scratch, *arguments, start_new_session=True) as process:
            while not waiting.exists():
                assert process.poll() is None
                time.sleep(0.01)
            os.killpg(process.pid, signal.SIGKILL)
    left = {Path(name).name: data for name, data in read_tree(scratch).items() if data}
    assert left.keys() == {"new"} and left["new"].startswith(b"age-encryption.org/v1\n")
    assert len(left["new"]) > 100_000 and PREAMBLE not in left["new"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_restore_leaves_only_its_private_stage_until_the_next(package, key, tmp_path):
    scratch, place = tmp_path / "scratch", tmp_path / "place"
    scratch.mkdir()
    place.mkdir()
    script = (
        "import hotmem_pack, os, sys\n"
        "kill = lambda *progress: os.kill(os.getpid(), 9)\n"
        "hotmem_pack.clone(sys.argv[1], sys.argv[2], identity=sys.argv[3:], progress=kill)"
    )
    command = [sys.executable, "-c", script, package, place / "mount", key]
    result = subprocess.run(command, env=os.environ | {"TMPDIR": str(scratch)})
    assert result.returncode == -signal.SIGKILL and not any(scratch.iterdir())
    assert [entry.stat().st_mode & 0o777 for entry in place.iterdir()] == [0o700]
    hotmem_pack.clone(package, place / "mount", identity=[key])
    assert [entry.name for entry in place.iterdir()] == ["mount"]
