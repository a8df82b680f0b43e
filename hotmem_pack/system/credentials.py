"""Telling a file of credentials by its name or by its first bytes."""

import re
from collections.abc import Callable
from functools import cache

CREDENTIAL = "it looks like a credential"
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


@cache
def _key_start() -> Callable[[bytes], object]:
    return re.compile(_KEY_START).match


def is_private_key(head: bytes) -> bool:
    return _key_start()(head) is not None


def is_credential(name: str, head: bytes) -> bool:
    name = name.lower()
    if re.fullmatch(_CREDENTIAL_NAME, name) or is_private_key(head):
        return True
    return name in _IF_THEY_SAY and re.search(_TOKEN_KEY, head) is not None
