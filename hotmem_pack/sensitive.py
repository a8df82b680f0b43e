"""Files that are never read as part of a folder: credentials, and what hotmem-pack itself wrote."""

import re
from collections.abc import Callable, Container
from contextlib import suppress
from functools import cache
from pathlib import Path

from .mount.layout import ATTACHMENTS, DATABASE, MANIFEST, SWAP

CREDENTIAL = "it looks like a credential"
_OWN = "it is hotmem-pack's own output, and may hold private records"
_CREDENTIAL_NAME = (
    r"id_(rsa|dsa|ecdsa|ed25519)(_sk)?|\.?credentials(\.(json|ya?ml|toml|ini|csv|xml))?"
    r"|(client_secrets?|service[-_]?account).*\.json|token\.pickle|kubeconfig"
    r"|secrets?\.(json|ya?ml|toml|ini)|.*\.(env|p12|pfx|jks|keystore|kdbx|ppk|tfstate(\.backup)?)|\.env\..*"
    r"|[._]netrc|\.(npmrc|pypirc|pgpass|git-credentials|htpasswd)"
)
# After any comments, as age writes, or attributes, as OpenSSL does.
_KEY_START = (
    rb"(\xef\xbb\xbf)?(?:(?:#|Bag Attributes|Key Attributes| ).*+\n|\r?\n)*+"
    rb"(-----BEGIN [A-Z0-9 ]*PRIVATE KEY|---- BEGIN SSH2 |AGE-SECRET-KEY-|PuTTY-User-Key-File)"
)
# Names that harmless files have too.
_IF_THEY_SAY = ("auth.json", "token.json", "tokens.json")
_TOKEN_KEY = rb'(?i)(token|api_?key|secret|password)"\s*:'
_MOUNT_ENTRIES = (ATTACHMENTS, MANIFEST, SWAP)


@cache
def _key_start() -> Callable[[bytes], object]:
    return re.compile(_KEY_START).match


def is_private_key(head: bytes) -> bool:
    return _key_start()(head) is not None


def is_of_mount(name: str, neighbours: Container[str]) -> bool:
    return name.startswith(DATABASE) or (name in _MOUNT_ENTRIES and DATABASE in neighbours)


def reason_to_leave_out(name: str, location: str, neighbours: Container[str]) -> str | None:
    if is_of_mount(name, neighbours):
        return _OWN
    if re.fullmatch(_CREDENTIAL_NAME, name.lower()):
        return CREDENTIAL
    with suppress(OSError), open(location, "rb", buffering=0) as file:
        head = file.read(1024)
        if is_private_key(head) or (name.lower() in _IF_THEY_SAY and re.search(_TOKEN_KEY, head)):
            return CREDENTIAL
        if _is_own_output(Path(location), head):
            return _OWN
    return None


def _is_own_output(path: Path, head: bytes) -> bool:
    from .jsonl import GZIP_MAGIC, ZSTD_MAGIC, is_jsonl
    from .package.layout import PREAMBLE

    if head.startswith(PREAMBLE) or ".hmpack" in path.suffixes:
        return True
    is_canonical = re.match(rb'\{("byte_\w+":\d+,)*"content_hash":', head)
    return bool(is_canonical or head.startswith((GZIP_MAGIC, ZSTD_MAGIC))) and is_jsonl(path)
