"""Signed packages, with the real ssh-keygen."""

import os
import pty
import struct
import subprocess

import peers
import pytest
from blake3 import blake3
from support import COMMAND, fact, read_tree, run, run_json, write_jsonl

import hotmem_pack
from hotmem_pack import RefusedError


def ssh_keygen(*arguments, data=b""):
    command = [peers.debian_peer("ssh-keygen", "openssh-client"), *arguments]
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout


@pytest.fixture(autouse=True)
def scene(tmp_path, monkeypatch):
    """In the current folder: two keys, a file that trusts each, and two states of a source."""
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    monkeypatch.chdir(tmp_path)
    for name in ("ours", "theirs"):
        new_key(name)
    write_jsonl("old.jsonl", [fact("a", "one")])
    write_jsonl("new.jsonl", [fact("a", "two")])


def new_key(name, kind="ed25519", passphrase=""):
    ssh_keygen("-t", kind, "-N", passphrase, "-f", name)
    with open(f"{name}.pub") as public, open(f"{name}.allowed", "w") as allowed:
        allowed.write(f"{name}@example.com {public.read()}")


def packed(source, sign=None, **options):
    hotmem_pack.pack(source, "made.hmpack", sign=sign, **options)
    with open("made.hmpack", "rb") as file:
        return file.read()


def split(data):
    """The frames, the manifest and the signature."""
    offset, size, _ = struct.unpack("<QQQ", data[-64:-40])
    return data[:offset], data[offset + 8 : offset + size], data[offset + size + 8 : -72]


def joined(frames, manifest, signature):
    """A package whose trailer and checksum are right for these parts."""

    def framed(payload):
        return struct.pack("<II", 0x184D2A50, len(payload)) + payload if payload else b""

    end = framed(manifest) + framed(signature)
    fields = struct.pack("<QQQ", len(frames), len(framed(manifest)), len(framed(signature)))
    return frames + end + framed(fields + blake3(end + fields).digest() + b"HMPACK\r\n")


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa", "rsa"])
def test_ssh_keygen_accepts_our_signature_and_we_accept_its(tmp_path, kind):
    new_key("key", kind)
    frames, manifest, signature = split(packed("old.jsonl", "key"))
    (tmp_path / "sig").write_bytes(signature)
    verify = "-Y verify -f key.allowed -I key@example.com -n hotmem-pack -s sig"
    verdict = ssh_keygen(*verify.split(), data=manifest)
    assert verdict.startswith(b'Good "hotmem-pack" signature for key@example.com')
    signature = ssh_keygen("-Y", "sign", "-n", "hotmem-pack", "-f", "key", data=manifest)
    data = joined(frames, manifest, signature)
    report = run_json("verify", "-", "--trust", "key.allowed", stdin=data)
    key = ssh_keygen("-l", "-f", "key.pub").split()[1].decode()
    assert report["signature"] == {"key": key, "trusted_as": "key@example.com"}


def test_an_ed25519_signature_keeps_the_bytes_reproducible():
    assert packed("old.jsonl", "ours") == packed("old.jsonl", "ours")


def test_without_trust_no_signer_is_called_trusted():
    packed("old.jsonl", "ours")
    for command in (["verify"], ["inspect"], ["hydrate", "--mount", "mount"]):
        result = run(*command, "made.hmpack")
        assert b"was not checked" in result.stdout + result.stderr
        assert b"trusted" not in result.stdout + result.stderr
    assert run_json("verify", "made.hmpack")["signature"]["trusted_as"] is None


def altered_packages():
    frames, manifest, signature = split(packed("old.jsonl", "ours"))
    new_frames, new_manifest, _ = split(packed("new.jsonl"))
    for_git = ssh_keygen("-Y", "sign", "-n", "git", "-f", "ours", data=new_manifest)
    assert joined(frames, manifest, signature) == packed("old.jsonl", "ours")
    return [
        (joined(new_frames, manifest, signature), b"is damaged"),
        (joined(new_frames, new_manifest, signature), b"signature does not fit"),
        (joined(new_frames, new_manifest, for_git), b"signature does not fit"),
        (joined(new_frames, new_manifest, b"not a signature"), b"signature does not fit"),
        (joined(*split(packed("new.jsonl", "ours"))[:2], b""), b"is not signed"),
        (packed("new.jsonl", "theirs"), b"not an allowed signer"),
    ]


@pytest.mark.parametrize(
    "command",
    [
        "verify - --trust ours.allowed",
        "clone - fresh --trust ours.allowed",
        "hydrate - --mount mount --trust ours.allowed",
        "hydrate - --mount mount --force",
    ],
)
def test_a_swapped_payload_a_stripped_signature_or_a_wrong_key_changes_nothing(tmp_path, command):
    cases = altered_packages()
    packed("old.jsonl", "ours")
    hotmem_pack.clone("made.hmpack", "mount", trust="ours.allowed")
    before = read_tree(tmp_path)
    for data, message in cases:
        assert message in run(*command.split(), stdin=data, expect=3).stderr
    assert read_tree(tmp_path) == before


def test_a_mount_remembers_its_signers_until_it_is_given_others():
    packed("old.jsonl", "ours")
    hotmem_pack.hydrate("made.hmpack", "mount", trust="ours.allowed")
    os.remove("ours.allowed")
    packed("new.jsonl", since="old.jsonl")
    with pytest.raises(RefusedError, match="not signed"):
        hotmem_pack.hydrate("made.hmpack", "mount")
    with pytest.raises(RefusedError, match="not a package"):
        hotmem_pack.hydrate("new.jsonl", "mount")
    packed("new.jsonl", "ours", since="old.jsonl")
    report = hotmem_pack.hydrate("made.hmpack", "mount")
    assert (report.updated, report.signature.trusted_as) == (1, "ours@example.com")

    # Neither a refused change of signers nor a dry run of one is remembered.
    with pytest.raises(RefusedError, match="not an allowed signer"):
        hotmem_pack.hydrate("made.hmpack", "mount", trust="theirs.allowed")
    packed("old.jsonl", "theirs")
    hotmem_pack.hydrate("made.hmpack", "mount", trust="theirs.allowed", dry_run=True)
    with pytest.raises(RefusedError, match="not an allowed signer"):
        hotmem_pack.hydrate("made.hmpack", "mount")

    hotmem_pack.hydrate("made.hmpack", "mount", trust="theirs.allowed")
    assert hotmem_pack.hydrate("new.jsonl", "mount", force=True).updated == 1
    packed("old.jsonl", "ours")
    with pytest.raises(RefusedError, match="not an allowed signer"):
        hotmem_pack.hydrate("made.hmpack", "mount")


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("\ufeffme {key}\r\n", "me"),
        ("# the team\r\n\r\nother {other}\r\n\r\nme {key}", "me"),
        ('*@example.com namespaces="git,hotmem-pack" {key}\n', "*@example.com"),
        ('me namespaces="git" {key}\n', None),
        ('me valid-before="20010101" {key}\n', None),
        ("{key}\n", None),
        ("", None),
    ],
)
def test_allowed_signers_files(tmp_path, text, name):
    key, other = ((tmp_path / f"{owner}.pub").read_text().strip() for owner in ("ours", "theirs"))
    (tmp_path / "allowed").write_bytes(text.format(key=key, other=other).encode())
    packed("old.jsonl", "ours")
    if name:
        assert hotmem_pack.verify("made.hmpack", trust="allowed").signature.trusted_as == name
    else:
        with pytest.raises(RefusedError, match="not an allowed signer"):
            hotmem_pack.verify("made.hmpack", trust="allowed")


def test_signed_and_encrypted_together():
    data = packed("old.jsonl", "ours", encrypt_to=["theirs.pub"])
    assert b"SSH SIGNATURE" not in data
    report = hotmem_pack.clone("made.hmpack", "mount", trust="ours.allowed", identity=["theirs"])
    assert (report.loaded, report.signature.trusted_as) == (1, "ours@example.com")


def test_a_key_that_cannot_sign_leaves_the_old_package(tmp_path):
    before = packed("old.jsonl")
    new_key("locked", passphrase="open sesame")
    for key in ("absent", "old.jsonl", "locked"):
        arguments = ["pack", "new.jsonl", "-o", "made.hmpack", "--sign", key]
        assert key.encode() in run(*arguments, expect=2, start_new_session=True).stderr
    assert (tmp_path / "made.hmpack").read_bytes() == before


def test_a_passphrase_is_asked_for_on_the_terminal():
    new_key("locked", passphrase="open sesame")
    terminal, device = pty.openpty()
    command = [*COMMAND, "pack", "old.jsonl", "-o", "made.hmpack", "--sign", "locked"]
    desktop = os.environ | {"DISPLAY": "none", "SSH_ASKPASS": "/bin/false"}
    with subprocess.Popen(command, env=desktop, preexec_fn=lambda: os.login_tty(device)) as process:
        shown = b""
        while b"passphrase" not in shown:
            shown += os.read(terminal, 1000)
        os.write(terminal, b"open sesame\n")
    os.close(terminal)
    os.close(device)
    assert process.returncode == 0, shown
    assert hotmem_pack.verify("made.hmpack", trust="locked.allowed").records == 1


def test_ssh_keygen_is_needed_only_to_sign_or_to_trust(tmp_path):
    packed("old.jsonl", "ours")
    bare = os.environ | {"PATH": str(tmp_path)}
    assert run_json("clone", "made.hmpack", "mount", env=bare)["signature"] is None
    for command in ("verify made.hmpack --trust ours.allowed", "pack old.jsonl -o p --sign ours"):
        assert b"install the OpenSSH client" in run(*command.split(), env=bare, expect=2).stderr
