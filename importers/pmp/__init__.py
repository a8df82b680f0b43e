"""PMP, the Persistent Memory Protocol: what its client `cogx` prints and logs."""

import re
from itertools import islice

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
_MARKERS = [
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
_MAX_FILES = 50


def detect(source: Source) -> Match:
    if source.url:
        return Match.NO
    if source.head:
        return Match.LIKELY if _is_cogx_output(source.head) else Match.NO
    root = source.path
    try:
        if any(root.glob(f"notifications/*/{LOG_NAME}*")):
            return Match.LIKELY
        if any(page.name != "README.md" for page in islice(root.glob("*.md"), 2)):
            return Match.NO
        files = [*islice(root.glob("*json*"), _MAX_FILES), *root.glob(f"*/{LOG_NAME}")]
        files = [file for file in files if may_be_output(file.name) and not file.is_symlink()]
        found = any(_is_cogx_output(source.preview(file).head) for file in files)
    except OSError:
        return Match.NO
    return Match.LIKELY if found else Match.NO


def _is_cogx_output(head: bytes) -> bool:
    if not _OPENING.match(head):
        return False
    keys = set(_KEY.findall(head))
    return any(marker <= keys for marker in _MARKERS) or _REQUEST.search(head) is not None


def may_be_output(name: str) -> bool:
    is_named = name.lower().endswith(_SAVED_SUFFIXES) or name.startswith(LOG_NAME)
    return is_named and name.lower() not in SECRET_FILES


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
