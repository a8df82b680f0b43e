"""Keeping an agent's credentials, transcripts and private memory out of a folder of pages."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from unicodedata import normalize

from hotmem_pack.errors import UsageError
from hotmem_pack.folders import HOME_NAMES, File, mark_private, walk
from hotmem_pack.registry import formats
from hotmem_pack.source import Source

from .. import MARKDOWN_SUFFIXES, TEXT_SUFFIXES, folders_of
from ..syntax.frontmatter import CARRY_OPENING
from ..syntax.pages import read_bytes

# Only folders above such a file can be a home. Skipping the rest keeps a large wiki fast.
_HOME_FILES = (
    *("MEMORY.md", "USER.md", "SOUL.md", "AGENTS.md", "memory_summary.md", "/instructions.md"),
    *(".json", ".jsonl", ".yaml", ".db", ".sqlite"),
)
_is_state = re.compile(
    r"(^|/)((auth-profiles|oauth_creds|settings\.local|sessions/session[^/]*)\.json"
    r"|(history|rollout-\d[^/]*|(sessions|subagents)/[^/]*)\.jsonl)$"
).search
# Common names, which are an agent's only beside one of its other files.
_IF_BESIDE = {"auth.json": ("config.toml", "config.yaml", "AGENTS.md"), "config.yaml": ("SOUL.md",)}
_CHAT_EXPORTS = ("chatgpt", "claude-ai")
_ACCOUNT_FILES = ("user.json", "users.json", "chat.html")


def walk_pages(source: Source, include: Sequence[str] = ()) -> list[File]:
    """As `walk`, but a folder with an agent's home in it is read only if `--from` is given."""
    if source.path.is_file():
        name = normalize("NFC", source.path.name)
        is_known = name.lower().endswith(MARKDOWN_SUFFIXES + TEXT_SUFFIXES)
        return [File(name if is_known else f"{name}.md", str(source.path))]
    files = walk(source, include=include, parsed=MARKDOWN_SUFFIXES)
    if reasons := [*_homes(source, files), *_chat_exports(source, files)]:
        if not source.options.get("format"):
            raise UsageError(f"{source.name} is not read as {source.format}: {reasons[0]}")
        message = "it is read as you asked, and the agent's files as private, though"
        source.warn("agent-home", f"{message} {reasons[0]}", source.name)
    return files


def _homes(source: Source, files: list[File]) -> Iterator[str]:
    """Make each home or agent's file private, and yield a message that says what to do about it."""
    if os.path.basename(os.path.abspath(source.path)) in HOME_NAMES:
        yield "it holds an agent's settings and credentials; name a folder of notes inside it"
    suspects = {f.path for f in files if f.path.endswith(_HOME_FILES) and not _is_exported(f)}
    readers = [entry for entry in formats() if entry.is_home] if suspects else []
    for folder in sorted(folders_of(suspects)):
        inner = source.preview(source.path / folder)
        for entry in readers:
            if entry.match(inner):
                mark_private(source, f"{folder}/" if folder else "")
                place = posixpath.join(source.name, folder)
                yield (
                    f"{place} is an agent's own folder ({entry.name}); name that folder to read "
                    "only its memory, or leave it out with --exclude"
                )
    for path in sorted(suspects):
        folder, name = posixpath.split(path)
        others = (posixpath.join(folder, other) for other in _IF_BESIDE.get(name, ()))
        if _is_state(path) or any(map(source.has, others)):
            mark_private(source, path)
            yield (
                f"{path} looks like an agent's settings, credentials or transcript; name the "
                "folder that has only the notes, or leave the agent's out with --exclude"
            )


def _chat_exports(source: Source, files: list[File]) -> Iterator[str]:
    """As `_homes`. A file of chats that comes without the account's files is only made private."""
    suspects = [file for file in files if file.path.endswith((".json", ".zip"))]
    readers = [entry for entry in formats() if entry.name in _CHAT_EXPORTS] if suspects else []
    paths = {file.path for file in files} if suspects else set()
    for file in suspects:
        name, inner = posixpath.basename(file.path), source.preview(Path(file.location))
        folder = file.path.removesuffix(name)
        is_account = name == "user.json" and f"{folder}chat.html" in paths
        if not (is_account or any(entry.match(inner) for entry in readers)) or _is_exported(file):
            continue
        has_account = any(folder + other in paths for other in _ACCOUNT_FILES)
        mark_private(source, folder if has_account else file.path)  # Uploads have any name.
        if has_account or "manifest" in name or name.endswith(".zip"):
            yield (
                f"{file.path} belongs to a chat service's export, with an account's details; give "
                "the export a folder of its own and name that, or leave it out with --exclude"
            )
        else:
            message = "it travels as a private file; name it as the source to read its chats"
            source.warn("chat-export", message, file.path)


def _is_exported(file: File) -> bool:
    """Whether it is a page that carries its own record and audience, or the attachment of one."""
    with suppress(OSError):
        page = file if file.path.endswith(".md") else File("", f"{file.location}.md")
        data = read_bytes(page) if os.path.isfile(page.location) else b""
        return bool(CARRY_OPENING.search(data.decode(errors="replace")))
    return False
