"""PMP, the Persistent Memory Protocol: what its client `cogx` prints and logs."""

import re
from itertools import islice
from pathlib import Path

from hotmem_pack.registry import Format, Match
from hotmem_pack.source import Source

LOG_NAME = "events.ndjson"
# These hold an API key and a webhook's secret URL.
SECRET_FILES = ("credentials.json", "state.json")
_SAVED_SUFFIXES = (".json", ".jsonl", ".ndjson")
_OPENING = re.compile(rb"(\xef\xbb\xbf)?\s*[\[{]")
_KEY = re.compile(rb'"([a-z_]+)"\s*:')
_REQUEST = re.compile(rb'"path"\s*:\s*"/api/(agents/register|consciousness/remember|teams)"')
# Keys that occur together in no other format.
_MARKS = [
    set(keys.split())
    for keys in (
        b"sender_slug context_explanation",
        b"member_slugs owner_user_id",
        b"ok member_slugs",
        b"ok slug agent_type",
        b"slug agent_type last_active_at",
        b"ok query memories",
        b"ok memory_id shared_with",
        b"ok slug unread_count",
        b"ok goal dispatched",
        b"ok message_id delivery_status",
        b"event agent_slug observed_at",
        b"ok event agent_slug",
    )
]
_LOOKED_AT = 50


def detect(source: Source) -> Match:
    if source.url:
        return Match.NO
    if source.head:
        return Match.LIKELY if looks_saved(source.head) else Match.NO
    root = source.path
    try:
        if any(root.glob(f"notifications/*/{LOG_NAME}*")):
            return Match.LIKELY
        if any(page.name != "README.md" for page in islice(root.glob("*.md"), 2)):
            return Match.NO
        files = [*islice(root.glob("*json*"), _LOOKED_AT), *root.glob(f"*/{LOG_NAME}")]
        found = any(not file.is_symlink() and is_saved(file) for file in files)
    except OSError:
        return Match.NO
    return Match.LIKELY if found else Match.NO


def looks_saved(head: bytes) -> bool:
    if not _OPENING.match(head):
        return False
    keys = set(_KEY.findall(head))
    return any(mark <= keys for mark in _MARKS) or _REQUEST.search(head) is not None


def may_be_saved(name: str) -> bool:
    is_named = name.lower().endswith(_SAVED_SUFFIXES) or name.startswith(LOG_NAME)
    return is_named and name.lower() not in SECRET_FILES


def is_saved(path: Path) -> bool:
    if not (may_be_saved(path.name) and path.is_file()):
        return False
    with path.open("rb") as file:
        return looks_saved(file.read(1 << 16))


FORMAT = Format(
    name="pmp",
    summary="PMP: saved `cogx --json` output and notification logs in; requests to replay out",
    carries="memories, agents, teams, messages and handoffs; threads; read state by recipient",
    tested="description",
    detect=detect,
    reader=f"{__name__}.reader:read",
    writer=f"{__name__}.writer:write",
    marks_private=True,
    is_home=True,
    settings=("agent",),
)
