"""Encrypting a whole package, manifest included, in the age format."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import pyrage

from ..errors import RefusedError, UsageError
from ..source import Place
from ..threads import Worker


@contextmanager
def encrypting(sink: IO[bytes], recipients: Sequence[str]) -> Iterator[IO[bytes]]:
    """A stream whose bytes reach `sink` encrypted. The plain text only passes through a pipe."""
    names = [recipients] if isinstance(recipients, str) else recipients
    keys = [key for name in names for key in _recipients(name)]
    read_end, write_end = os.pipe()

    def encrypt() -> None:
        with open(read_end, "rb") as plain:
            try:
                pyrage.encrypt_io(plain, sink, keys)
            except pyrage.EncryptError as error:
                raise UsageError(f"the package could not be encrypted: {error}") from error

    with Worker() as worker:
        worker.submit(encrypt)
        # A broken pipe means that the worker has failed, and leaving it raises the reason.
        with suppress(BrokenPipeError), open(write_end, "wb") as stream:
            yield stream


@contextmanager
def decrypting(file: IO[bytes], name: str, identities: Sequence[Place]) -> Iterator[IO[bytes]]:
    """The plain package, in a file that has no name, so that no fault can leave it behind."""
    paths = [identities] if isinstance(identities, str | os.PathLike) else identities
    if not paths:
        raise UsageError(f"{name} is encrypted; name your key with --identity FILE")
    keys = [key for path in paths for key in _identities(Path(path).expanduser())]
    file.seek(0)
    with tempfile.TemporaryFile() as plain:
        try:
            pyrage.decrypt_io(file, plain, keys)
        except (pyrage.DecryptError, OSError) as error:
            raise RefusedError(
                f"{name} cannot be decrypted ({error}): it is damaged, or not for this --identity"
            ) from error
        yield plain


def _recipients(name: str) -> list[Any]:
    """A public key, or a file of them."""
    is_file = os.path.isfile(os.path.expanduser(name))
    keys = _key_lines(Path(name).expanduser()) if is_file else [name.strip()]
    try:
        if keys:
            return [
                (pyrage.ssh if key.startswith("ssh-") else pyrage.x25519).Recipient.from_str(key)
                for key in keys
            ]
    except pyrage.RecipientError:
        pass
    # The value is not repeated: it may be a secret key, given by mistake.
    raise UsageError("--encrypt-to takes an age or SSH public key, or a file of them")


def _identities(path: Path) -> list[Any]:
    lines = _key_lines(path)
    try:
        if lines and lines[0].startswith("-----BEGIN"):
            return [pyrage.ssh.Identity.from_buffer("\n".join([*lines, ""]).encode())]
        if lines:
            return [pyrage.x25519.Identity.from_str(line) for line in lines]
    except pyrage.IdentityError:
        pass
    raise UsageError(f"{path} is not an age secret key, or an SSH key without a passphrase")


def _key_lines(path: Path) -> list[str]:
    lines = (line.strip() for line in path.read_text("utf-8-sig", "replace").splitlines())
    return [line for line in lines if line and not line.startswith("#")]
