"""One pmem file: its name, its JSON header and body, and the digests that bind them."""

import json
import re
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import msgspec

from hotmem_pack.record import Audience

from . import NAME

CARRY_KEY = "hotmem"
SUPERSEDED = "SUPERSEDED"
# The header's keys in their usual order, each with the value of one that says nothing.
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
class Envelope:
    """`head + body + tail` is the file, but for a byte order mark and Windows line ends."""

    path: str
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
    def is_marked_superseded(self) -> bool:
        marks = (self.header.get("stage"), self.header.get("status"))
        return any(type(mark) is str and mark.strip().upper() == SUPERSEDED for mark in marks)

    @property
    def audience(self) -> Audience:
        grade = self.part("eval").get("classification")
        if self.fault or (grade and str(grade).lower() in _CLASSIFIED):
            return "private"
        sharing = self.part("ucon").get("sharing")
        return "team" if sharing is None else _SHARING.get(str(sharing).lower(), "private")

    @property
    def matches_hash(self) -> bool:
        stated = str(self.header.get("hash")).lower().removeprefix("sha256:")
        # Not every writer strips the body before it hashes it.
        return stated == _digest(self.body) or stated == _digest(self.body + self.tail)


def parse(path: str, data: bytes) -> Envelope:
    """Raises `UnicodeDecodeError`. Any other fault costs the header, never the body."""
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
    named = NAME.fullmatch(file_name)
    key, epoch = (named["key"], int(named["epoch"])) if named else _key_and_epoch(header)
    head, name = text[: len(text) - len(rest)], file_name.removesuffix(".md")
    return Envelope(path, name, head, body, rest[len(body) :], header, fault, key, epoch)


def _key_and_epoch(header: dict[str, Any]) -> tuple[str, int | None]:
    key, epoch = header.get("key"), header.get("epoch")
    is_epoch = type(epoch) is int and 0 <= epoch <= LAST_EPOCH
    return key if type(key) is str else "", epoch if is_epoch else None


def render(header: dict[str, Any], body: str) -> bytes:
    """A file as pmem's reference writer makes it, with `hash`, `cid` and `sig` worked out."""
    header = {**BLANK_HEADER, **header, "hash": _digest(body), "sig": ""}
    header["cid"] = "cid:" + _digest(_signed_json({"body": body, "epoch": header["epoch"]}))[:16]
    header["sig"] = _digest(_signed_json({key: header[key] for key in BLANK_HEADER}))
    indented = msgspec.json.format(msgspec.json.encode(header), indent=2)
    return b"```json\n%b\n```\n\n%b\n" % (indented, body.encode())


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()
