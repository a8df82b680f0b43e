"""Claude.ai's memories, projects and conversations. Each account is an origin of its own."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from msgspec import Struct, convert

from hotmem_pack.errors import InvalidRecord
from hotmem_pack.record import Record, derive_id
from hotmem_pack.source import Source

from ..markdown import with_lf
from ..markdown.syntax import frontmatter
from .download import Download, Time
from .threads import Maker, Node, messages

_NOT_SAID = ("thinking", "tool_use", "tool_result", "injected_prompt_block")


class _Account(Struct, gc=False):
    uuid: str | None = None


class _File(Struct, gc=False):  # A memory file, or a project's document.
    content: str | None
    path: str = ""
    uuid: str = ""
    filename: str | None = None
    created_at: Time = None
    updated_at: Time = None


class _Memory(Struct, gc=False):
    account_uuid: str | None = None
    conversations_memory: str | None = None
    project_memories: dict[str, str | None] | None = None
    memory_files: list[_File] | None = None


class _Project(Struct, gc=False):
    uuid: str
    name: str | None
    description: str | None = None
    prompt_template: str | None = None
    is_starter_project: bool | None = None
    creator: _Account | None = None
    created_at: Time = None
    docs: list[_File] | None = None


class _Block(Struct, gc=False):
    type: str = ""
    text: str | None = None


class _Attachment(Struct, gc=False):
    file_name: str | None = None
    extracted_content: str | None = None


class _Message(Struct, gc=False):
    sender: str
    uuid: str | None = None
    text: str | None = None
    content: list[_Block] | None = None
    created_at: Time = None
    attachments: list[_Attachment] | None = None
    parent_message_uuid: str | None = None


class _Conversation(Struct, gc=False):
    uuid: str
    chat_messages: list[_Message] | None
    name: str | None = None
    summary: str | None = None
    created_at: Time = None
    account: _Account | None = None


def read(source: Source) -> Iterator[Record]:
    marker = re.search(rb'"(chat_messages|\w+_memor(y|ies)|memory_files|docs)"\s*:', source.head)
    key = marker[1] if marker else b""
    lone = "memories" if b"memor" in key else "projects" if key == b"docs" else "conversations"
    reader = _Reader(download := Download(source, ("memories", "projects", "conversations"), lone))
    yield from download.records("memories", dict[str, Any], reader.memory)
    yield from download.records("projects", _Project, reader.project)
    yield from download.records("conversations", _Conversation, reader.conversation)
    whole = {(owner, category) for owner in reader.members for category in download.whole}
    for owner, category in sorted(whole | reader.origins):
        origin, is_part = f"{owner}:{category}", (owner, category) not in whole
        source.saw_all_of(origin, group=owner, partial=is_part, saved_at=download.saved_at)


class _Reader:
    def __init__(self, download: Download) -> None:
        self.download, self.time = download, download.time
        self.origins: set[tuple[str, str]] = set()
        self.members: set[str] = set()  # Those whose export this is.

    def _maker(self, account: str | None, category: str) -> Maker:
        owner = f"claude-ai:{self.download.namespace}:{_short_hash(account)}"
        self.origins.add((owner, category))
        if category != "projects" or not account:  # A colleague's project may only be shared.
            self.members.add(owner)
        return partial(self.download.record, origin=f"{owner}:{category}")

    def memory(self, fields: dict[str, Any]) -> Iterator[Record]:
        if unknown := ", ".join(sorted(fields.keys() - _Memory.__struct_fields__)):
            if fields.keys().isdisjoint(_Memory.__struct_fields__[1:]):
                raise InvalidRecord(f"its keys are not known: {unknown:.200}")
            self.download.source.warn("unknown-key", f"left out, as not known: {unknown:.200}")
        memory = convert(fields, _Memory)
        account = memory.account_uuid or self.download.item_name
        make, name = self._maker(account, "memories"), f"memory/{_short_hash(account)}"
        if text := memory.conversations_memory:
            yield make(f"{name}/summary", text, None, "memory", "Memory", kind="summary")
        for key, text in (memory.project_memories or {}).items():
            if text:
                record = make(f"{name}/{key}", text, None, "memory", "Memory", kind="project")
                record.parent_memory = self.download.id_of(f"project/{key}")
                yield record
        for file in memory.memory_files or ():
            if (text := with_lf(file.content or "")).strip():
                head, header, _ = frontmatter.read(text)
                place, title = f"{name}/files{file.path}", str(header.get("name") or file.path)
                info = {"kind": "file", "native": {"head": head} if head else None}
                record = make(place, text[len(head) :], None, "memory", title, **info)
                record.fact_summary = str(header.get("description") or title)
                record.updated_at = self.time(file.updated_at)
                yield record

    def project(self, project: _Project) -> Iterator[Record]:
        if project.is_starter_project:
            return self.download.source.leave_out()
        make = self._maker(project.creator.uuid if project.creator else None, "projects")
        name, time, title = f"project/{project.uuid}", self.time(project.created_at), project.name
        yield make(name, project.description or title or project.uuid, time, "project", title)
        if text := project.prompt_template:
            yield make(f"{name}/instructions", text, time, "instructions", title)
        for number, doc in enumerate(project.docs or ()):
            if text := doc.content:
                time = self.time(doc.created_at)
                yield make(f"{name}/{doc.uuid or number}", text, time, "source", doc.filename)

    def conversation(self, chat: _Conversation) -> Iterator[Record]:
        make = self._maker(chat.account.uuid if chat.account else None, "conversations")
        thread, listed, nodes, key = chat.uuid, chat.chat_messages or (), dict[str, Node](), ""
        for number, message in enumerate(listed):
            # Earlier exports name no parents, and list just the branch that was kept.
            parent, key = message.parent_message_uuid or key, message.uuid or str(number)
            speaker = "user" if message.sender == "human" else message.sender
            time = self.time(message.created_at or chat.created_at)
            nodes[key] = Node(parent, speaker, _said(message), time)
        if len(nodes) < len(listed):
            raise InvalidRecord("two of its messages have one id")
        yield from messages(make, thread, chat.name, nodes)
        make = partial(make, thread=thread)
        for (key, node), message in zip(nodes.items(), listed, strict=True):
            for number, file in enumerate(message.attachments or (), 1):
                if text := file.extracted_content:
                    name, title = f"{thread}/{key}/{number}", file.file_name or chat.name
                    yield make(name, text, node.time, "source", title, status=node.status)
        if text := chat.summary:
            yield make(f"{thread}/summary", text, self.time(chat.created_at), "summary", chat.name)


def _short_hash(account: str | None) -> str:
    return derive_id(account or "")[:12]


def _said(message: _Message) -> str:
    """Where there are blocks, `text` is a copy of them with filler for each tool that ran."""
    if message.text is None and message.content is None:
        raise InvalidRecord("a message has neither text nor content")
    blocks = message.content or ()
    text = "\n\n".join([one.text for one in blocks if one.type == "text" and one.text])
    return text if text or any(one.type in _NOT_SAID for one in blocks) else message.text or ""
