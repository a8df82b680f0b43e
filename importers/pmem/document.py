"""One pmem file: its name, its JSON header and body, and the checksums in that header."""

import json
import re
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import msgspec

from hotmem_pack.record import Audience

from . import FILE_NAME

CARRY_KEY = "hotmem"
SUPERSEDED = "SUPERSEDED"
# The header's keys in their usual order, each with its empty value.
BLANK_HEADER: dict[str, Any] = {
    "id": "",
    "scope": "agent",
    "key": "",
    "epoch": 0,
    "host_pid": "hotmem-pack:0",
    "hash": "",
    "cid": "",
    "aicp": {"prov": {}, "ucon": {}, "eval": {}},
    "sources": [],
    "edges": [],
    "metrics": {},
    "thresholds": {},
    "tags": [],
    "sig": "",
}
LAST_EPOCH = 10**11 - 1

_OPENING = re.compile(r"\s*```json[ \t]*\n")
_SHARING: dict[str, Audience] = {
    "public": "public",
    **dict.fromkeys(("team", "crew", "internal", "shared"), "team"),
}
_CLASSIFIED = frozenset({"private", "confidential", "restricted", "secret"})
_decode = msgspec.json.Decoder(dict[str, Any]).decode
_signed_json = json.JSONEncoder(sort_keys=True).encode


@dataclass(slots=True)
class Document:
    """`head + body + tail` is `data`, apart from a byte order mark and Windows line ends."""

    path: str
    data: bytes
    name: str
    head: str
    body: str
    tail: str
    header: dict[str, Any]
    fault: str  # Why the header could not be read.
    key: str
    epoch: int | None

    def part(self, name: str) -> dict[str, Any]:
        """`prov`, `ucon` or `eval`: provenance, usage control or evaluation."""
        aicp = self.header.get("aicp")
        found = aicp.get(name) if type(aicp) is dict else None
        return found if type(found) is dict else {}

    def listed(self, key: str) -> list[Any]:
        found = self.header.get(key)
        return found if type(found) is list else [found] if found else []

    @property
    def folder(self) -> str:
        """The name of the folder that the file is in: usually short or long."""
        return self.path.rpartition("/")[0].rpartition("/")[2]

    @property
    def is_marked_superseded(self) -> bool:
        values = (self.header.get("stage"), self.header.get("status"))
        return any(type(value) is str and value.strip().upper() == SUPERSEDED for value in values)

    @property
    def audience(self) -> Audience:
        classification = self.part("eval").get("classification")
        if self.fault or (classification and str(classification).lower() in _CLASSIFIED):
            return "private"
        sharing = self.part("ucon").get("sharing")
        return "team" if sharing is None else _SHARING.get(str(sharing).lower(), "private")

    @property
    def matches_hash(self) -> bool:
        stated = str(self.header.get("hash")).lower().removeprefix("sha256:")
        # Not every writer strips the body before it hashes it.
        return stated == _sha256(self.body) or stated == _sha256(self.body + self.tail)


def parse(path: str, data: bytes) -> Document:
    """Raises `UnicodeDecodeError`. On any other fault the header is empty and the body is kept."""
    text = data.decode("utf-8-sig")
    # Under a header with LF line ends, a CR belongs to the text.
    if text.partition("\n")[0].endswith("\r"):
        text = text.replace("\r\n", "\n")
    header: dict[str, Any] = {}
    fault, start = "", 0
    opening = _OPENING.match(text)
    closing = text.find("\n```", opening.end() - 1) if opening else -1
    if not opening or closing < 0:
        fault = "the file does not start with a closed ```json block"
    else:
        start = closing + len("\n```")
        try:
            header = _decode(text[opening.end() : closing])
        except (msgspec.DecodeError, RecursionError) as error:
            fault = f"the header is not a JSON object ({error})"
    rest = text[start:].lstrip()
    body = rest.rstrip()
    file_name = path.rpartition("/")[2]
    named = FILE_NAME.fullmatch(file_name)
    key, epoch = (named["key"], int(named["epoch"])) if named else _key_and_epoch(header)
    head, name = text[: len(text) - len(rest)], file_name.removesuffix(".md")
    return Document(path, data, name, head, body, rest[len(body) :], header, fault, key, epoch)


def _key_and_epoch(header: dict[str, Any]) -> tuple[str, int | None]:
    key, epoch = header.get("key"), header.get("epoch")
    is_epoch = type(epoch) is int and 0 <= epoch <= LAST_EPOCH
    return key if type(key) is str else "", epoch if is_epoch else None


def render(header: dict[str, Any], body: str) -> bytes:
    """A file as pmem's reference writer makes it, with `hash`, `cid` and `sig` worked out."""
    header = {**BLANK_HEADER, **header, "hash": _sha256(body), "sig": ""}
    header["cid"] = "cid:" + _sha256(_signed_json({"body": body, "epoch": header["epoch"]}))[:16]
    header["sig"] = _sha256(_signed_json({key: header[key] for key in BLANK_HEADER}))
    indented = msgspec.json.format(msgspec.json.encode(header), indent=2)
    return b"```json\n%b\n```\n\n%b\n" % (indented, body.encode())


def _sha256(text: str) -> str:
    return sha256(text.encode()).hexdigest()
