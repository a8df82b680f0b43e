"""A record's hash and its Ed25519 signature."""

from base64 import b64decode
from functools import lru_cache, reduce

import msgspec
from blake3 import blake3

from .schema import Document, base32

_BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
_DID_KEY = "did:key:z"
_ED25519_DID = _DID_KEY + "6Mk"
_ED25519_DID_LENGTH = 56


class _Integrity(msgspec.Struct):
    content_hash: str
    signature: str | None = None
    signer: str | None = None


class Uncheckable(Exception):
    """The hash or signature is of a kind that cannot be checked offline."""


def content_hash(document: Document) -> str:
    import rfc8785

    signed = {key: value for key, value in document.items() if key != "integrity"}
    try:
        return "blake3:" + base32(blake3(rfc8785.dumps(signed)).digest())
    except (rfc8785.CanonicalizationError, RecursionError) as error:
        raise Uncheckable(f"the record has no canonical form ({error})") from error


def hash_fault(document: Document) -> str | None:
    """What is wrong with the hash in `integrity`, if anything. Raises `Uncheckable`."""
    try:
        stated = msgspec.convert(document["integrity"], _Integrity)
    except msgspec.ValidationError as error:
        return f"integrity is malformed ({error})"
    if not stated.content_hash.startswith("blake3:"):
        raise Uncheckable("the hash is not BLAKE3")
    is_right = stated.content_hash == content_hash(document)
    return None if is_right else "the record does not match its content_hash"


def signature_fault(document: Document) -> str | None:
    """What is wrong with the signature, if anything, once the hash is known to be right."""
    stated = msgspec.convert(document["integrity"], _Integrity)
    if not stated.signature:
        return None
    scheme, _, signature = stated.signature.partition(":")
    if scheme != "ed25519" or not (stated.signer or "").startswith(_ED25519_DID):
        raise Uncheckable("only an Ed25519 signature by a did:key can be checked")
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    try:
        message = blake3(stated.content_hash.encode()).digest()
        key = Ed25519PublicKey.from_public_bytes(_key_bytes(stated.signer))
        key.verify(b64decode(signature, validate=True), message)
    except (InvalidSignature, ValueError):
        return "the signature is not the signer's"
    return None


@lru_cache(maxsize=256)
def _key_bytes(signer: str) -> bytes:
    if len(signer) != _ED25519_DID_LENGTH:
        raise ValueError("not an Ed25519 key")
    digits = map(_BASE58.index, signer.removeprefix(_DID_KEY))
    number = reduce(lambda total, digit: total * 58 + digit, digits)
    return number.to_bytes(34).removeprefix(b"\xed\x01")
