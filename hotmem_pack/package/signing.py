"""Signing a manifest as git signs a commit: with an SSH key, through `ssh-keygen -Y`."""

import os
import shutil
import subprocess
from pathlib import Path

from ..errors import RefusedError, UsageError
from ..report import Signature
from ..system.staging import workspace

# Keeps a signature made for another purpose, such as a commit's, from counting as a package's.
SIGNATURE_NAMESPACE = "hotmem-pack"


def _ssh_keygen(*arguments: str | Path, data: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    # Given a pipe on stdin, ssh-keygen would pass over the terminal when it asks for a passphrase.
    environment = {"SSH_ASKPASS_REQUIRE": "never"} if os.isatty(2) else {}
    command = ["ssh-keygen", "-Y", *arguments]
    try:
        return subprocess.run(
            command, input=data, capture_output=True, env=environment | os.environ
        )
    except FileNotFoundError as error:
        raise UsageError("signatures need ssh-keygen; install the OpenSSH client") from error


def sign(manifest: bytes, key: Path) -> bytes:
    # Through pipes: the manifest of an encrypted package must not reach the disk.
    result = _ssh_keygen("sign", "-n", SIGNATURE_NAMESPACE, "-f", key.absolute(), data=manifest)
    if result.returncode:
        reason = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise UsageError(
            f"ssh-keygen cannot sign with {key} ({reason}); name a private SSH key that only you "
            "can read, or the public half of one that ssh-agent holds"
        )
    return result.stdout


def check_signature(
    name: str, manifest: bytes, signed: bytes, signers: bytes | None
) -> Signature | None:
    """The key that signed the manifest and, if `signers` are given, who they say that is."""
    if not signed:
        raise RefusedError(
            f"{name} is not signed, and only trusted signers are accepted; "
            "ask for a package made with --sign"
        )
    if signers is None and not shutil.which("ssh-keygen"):
        return None  # No one asked who signed it, so it is as good as an unsigned one.
    with workspace() as folder:
        signature, allowed = folder / "signature", folder / "allowed"
        signature.write_bytes(signed)
        common: list[str | Path] = ["-n", SIGNATURE_NAMESPACE, "-s", signature]
        if signers is not None:
            allowed.write_bytes(signers.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n"))
            found = _ssh_keygen("find-principals", "-f", allowed, "-s", signature)
            for signer in found.stdout.decode(errors="replace").splitlines():
                result = _ssh_keygen("verify", "-f", allowed, "-I", signer, *common, data=manifest)
                if not result.returncode:
                    return Signature(_key_in(result.stdout), signer)
        result = _ssh_keygen("check-novalidate", *common, data=manifest)
    if result.returncode:
        raise RefusedError(
            f"{name} is damaged: its signature does not fit its manifest; get a new copy"
        )
    if signers is not None:
        raise RefusedError(
            f"{name} is signed by {_key_in(result.stdout)}, which is not an allowed "
            "signer; if you trust that key, give --trust a file with a line for it, "
            "such as `NAME ssh-ed25519 AAAA...`"
        )
    return Signature(_key_in(result.stdout))


def _key_in(verdict: bytes) -> str:
    """The key's fingerprint, which ends ssh-keygen's `Good ... signature` line."""
    return verdict.split()[-1].decode(errors="replace")
