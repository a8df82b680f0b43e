"""Encrypting a whole package, manifest included, in the age format."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Self

import pyrage

from ..errors import RefusedError, UsageError
from ..system.files import Place
from ..system.signatures import PREAMBLE
from ..system.threads import Worker


class _Sink:
    """Keeps a failure to write, which pyrage rewords or, for the last bytes, drops."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._failure: OSError | None = None

    def write(self, data: bytes) -> int:
        try:
            return self._stream.write(data)
        except OSError as error:
            self._failure = error
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: Any) -> None:
        if self._failure:
            raise self._failure from None


@contextmanager
def encrypting(sink: IO[bytes], recipients: Sequence[Place]) -> Iterator[IO[bytes]]:
    """A stream whose bytes reach `sink` encrypted. The plain text only passes through a pipe."""
    keys = list(map(_recipient, public_keys(recipients)))
    read_end, write_end = os.pipe()

    def encrypt() -> None:
        with open(read_end, "rb") as plain, _Sink(sink) as encrypted:
            try:
                pyrage.encrypt_io(plain, encrypted, keys)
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
    if not identities:
        raise UsageError(f"{name} is encrypted; name your key with --identity FILE")
    keys = [key for path in _listed(identities) for key in _identities(path)]
    file.seek(0)
    with tempfile.TemporaryFile() as plain:
        with _Sink(plain) as decrypted:
            try:
                pyrage.decrypt_io(file, decrypted, keys)
            except (pyrage.DecryptError, OSError) as error:
                if "No matching keys" in str(error):
                    raise RefusedError(
                        f"{name} is not encrypted to this --identity; name a recipient's key"
                    ) from error
                raise RefusedError(
                    f"{name} cannot be decrypted ({error}): it is damaged or cut short; "
                    "get a new copy"
                ) from error
        plain.seek(0)
        if plain.read(len(PREAMBLE)) != PREAMBLE:
            raise RefusedError(
                f"what {name} holds does not start as a package does; decrypt it with `age -d`"
            )
        yield plain


def _listed(given: Sequence[Place]) -> list[str]:
    places = [given] if isinstance(given, str | os.PathLike) else given
    return [os.fspath(place) for place in places]


def public_keys(recipients: Sequence[Place]) -> list[str]:
    """Each recipient is a public key, or a file of them. A key's comment is left out."""
    keys = set()
    for name in _listed(recipients):
        lines = _key_lines(name) if os.path.exists(os.path.expanduser(name)) else [name.strip()]
        for line in lines or [""]:
            _recipient(line)
            keys.add(" ".join(line.split()[:2]))
    return sorted(keys)


def _recipient(key: str) -> Any:
    try:
        return (pyrage.ssh if key.startswith("ssh-") else pyrage.x25519).Recipient.from_str(key)
    except pyrage.RecipientError:
        # The value is not repeated: it may be a secret key, given by mistake.
        raise UsageError(
            "--encrypt-to takes a public key (age1..., ssh-ed25519 or ssh-rsa), "
            "or a file that exists and has one on each line"
        ) from None


def _identities(path: str) -> list[Any]:
    if "AGE-SECRET-KEY-" in path or "PRIVATE KEY-" in path:
        raise UsageError("--identity takes the name of a key file, not the key itself")
    lines = _key_lines(path)
    try:
        if lines and lines[0].startswith("-----BEGIN"):
            return [pyrage.ssh.Identity.from_buffer("\n".join([*lines, ""]).encode())]
        if lines:
            return [pyrage.x25519.Identity.from_str(line) for line in lines]
    except pyrage.IdentityError:
        pass
    raise UsageError(
        f"{path} is not an age secret key, or an Ed25519 or RSA SSH key without a passphrase"
    )


def _key_lines(path: str) -> list[str]:
    text = Path(path).expanduser().read_text("utf-8-sig", "replace")
    return [line for line in map(str.strip, text.splitlines()) if line and line[0] != "#"]
