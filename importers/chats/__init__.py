"""The data exports of ChatGPT and Claude.ai."""

import re
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from hotmem_pack.registry import Format, Match
from hotmem_pack.source import Source

from .layout import entries_of, is_manifest, is_page, part_of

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
_starts_as_json = re.compile(rb"(\xef\xbb\xbf)?\s*[\[{]").match
# A file's path and a key in it, which give away an export of a layout that is not known.
_SIGNS = {
    "chatgpt": (
        r"(?i)/(conversations|message_feedback)\b[^/]*$",
        rb'"(conversation_id|chat_id|role|sender|messages)"\s*:',
    ),
    "claude-ai": (
        r"(?i)/((memories|projects)\b[^/]*(/[^/]*)?|stdin)$",
        rb'"account_uuid"\s*:|"prompt_template"\s*:(?s:.*)"docs"\s*:',
    ),
}


def _detect(name: str, source: Source) -> Match:
    if source.url:
        return Match.NO
    if not source.path.is_dir():
        return _detect_file(name, source)
    found, names, account = list[Path](), set[str](), _ACCOUNT_FILES[name]
    with suppress(OSError):
        for depth, path in islice(entries_of(source.path), _MAX_ENTRIES):
            # An export that lies among someone's notes is one of their attachments.
            if is_page(path.name) and not ("conversations" in names and names & account):
                return Match.NO
            names.add("" if depth else path.name)
            if (part := part_of(path)) or is_manifest(path):
                found.append(path)
                names.add(part.category if part else "")
    heads = (source.preview(path).head for path in found[:_MAX_FILES])
    if service := next(filter(None, map(service_of, heads)), None):
        return Match.CERTAIN if service == name else Match.NO
    is_zipped = any(re.fullmatch(_ZIPS[name], path.name) for path in found)
    # The reader can then say what is wrong, and no other format takes the account's details.
    has_account = len(names & account) > (0 if found else 1)
    return Match.LIKELY if is_zipped or has_account else Match.NO


def _detect_file(name: str, source: Source) -> Match:
    head, (place, key) = source.head, _SIGNS[name]
    if head.startswith(b"PK"):  # Among a wiki's files. A source is unpacked before it gets here.
        return Match.LIKELY if _is_export_zip(name, source.path) else Match.NO
    if source.path.suffix not in (".jsonl", ".ndjson") and (service := service_of(head)):
        return Match.CERTAIN if service == name else Match.NO
    is_like = re.search(place, source.path.absolute().as_posix()) and _starts_as_json(head)
    if not is_like or source.options.get("map") or re.search(rb'"(hotmem|fact_text)"\s*:', head):
        return Match.NO
    # The reader then refuses it. As a table, it would be the team's.
    return Match.LIKELY if re.search(key, head) else Match.NO


def _is_export_zip(name: str, path: Path) -> bool:
    from zipfile import BadZipFile, ZipFile

    with suppress(OSError, ValueError, NotImplementedError, BadZipFile), ZipFile(path) as archive:
        members = list(map(Path, archive.namelist()[:_MAX_ENTRIES]))
        has_account = any(member.name in _ACCOUNT_FILES[name] for member in members)
        return bool(has_account or part_of(path)) and any(map(part_of, members))
    return False


def service_of(head: bytes) -> str | None:
    if not _starts_as_json(head):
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
