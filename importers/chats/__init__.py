"""The data exports of ChatGPT and Claude.ai."""

import re
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from hotmem_pack.registry import Format, Match
from hotmem_pack.source import Source

from .layout import entries_of, is_manifest, part_of

_MAX_ENTRIES, _MAX_FILES = 5000, 20
_MARKERS = {
    "chatgpt": rb'"mapping"\s*:\s*\{\s*"[^"]*"\s*:\s*\{\s*"(id|message|parent|children)"'
    rb'|"logical_files"\s*:\s*\{\s*"conversations\.json"',
    "claude-ai": rb'(?s)\A(?=.*(uuid|"sender|"path)").*"(chat_messages|memory_files)"\s*:\s*\['
    rb'|"(conversations_memory|project_memories|is_starter_project)"\s*:'
    rb'|"data_files"\s*:\s*\[\s*\{[^{}]*"export_url"',
}
# Only their names are looked at.
_ACCOUNT_FILES = {
    "chatgpt": {"user.json", "chat.html", "export_manifest.json"},
    "claude-ai": {"users.json"},
}
_ZIPS = {"chatgpt": r"(?i)conversations_.*\.zip", "claude-ai": r"[a-z]+-\d{3}\b.*\.zip"}
_is_page = re.compile(r"(?i)(?!file[-_]|readme\.).*\.(mdx?|markdown)").fullmatch


def _detect(name: str, source: Source) -> Match:
    if source.url or source.path.suffix in (".jsonl", ".ndjson"):
        return Match.NO
    if not source.path.is_dir():
        return Match.CERTAIN if _service_of(source.head) == name else Match.NO
    found, names, account = list[Path](), set[str](), _ACCOUNT_FILES[name]
    with suppress(OSError):
        for depth, path in islice(entries_of(source.path), _MAX_ENTRIES):
            # An export that lies among someone's notes is one of their attachments.
            if _is_page(path.name) and not ("conversations" in names and names & account):
                return Match.NO
            names.add("" if depth else path.name)
            if (part := part_of(path)) or is_manifest(path):
                found.append(path)
                names.add(part.category if part else "")
    heads = (source.preview(path).head for path in found[:_MAX_FILES])
    if service := next(filter(None, map(_service_of, heads)), None):
        return Match.CERTAIN if service == name else Match.NO
    is_zipped = any(re.fullmatch(_ZIPS[name], path.name) for path in found)
    # The reader can then say what is wrong, and no other format takes the account's details.
    return Match.LIKELY if is_zipped or (found and names & account) else Match.NO


def _service_of(head: bytes) -> str | None:
    if not re.match(rb"(\xef\xbb\xbf)?\s*[\[{]", head):
        return None
    return next((name for name, marker in _MARKERS.items() if re.search(marker, head)), None)


CHATGPT = Format(
    name="chatgpt",
    summary="ChatGPT's data export, zipped or not",
    carries="messages, by thread; abandoned branches and traces of memories, as hidden; no uploads",
    tested="description",
    detect=partial(_detect, "chatgpt"),
    reader=f"{__name__}.chatgpt:read",
)
CLAUDE_AI = Format(
    name="claude-ai",
    summary="Claude.ai's data export, zipped or not",
    carries="memories, projects and their documents; messages, by thread, and attached text",
    tested="description",
    detect=partial(_detect, "claude-ai"),
    reader=f"{__name__}.claude_ai:read",
)
