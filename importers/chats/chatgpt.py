"""ChatGPT's conversations as messages, and what they show of past memories as hidden records."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from msgspec import Struct

from hotmem_pack.errors import InvalidRecord
from hotmem_pack.record import Record, derive_id
from hotmem_pack.source import Ids, Source

from .download import Download, Time
from .threads import Node, messages

_NOT_SAID = ("thoughts", "reasoning_recap", "user_editable_context", "model_editable_context")
# Private-use characters enclose a kind and its arguments, which the app draws as a widget.
_WIDGET = re.compile("\ue200([^\ue200-\ue202]*+)([^\ue200\ue201]*+)\ue201")


class _Author(Struct, gc=False):
    role: str


class _Content(Struct, gc=False):
    content_type: str = ""
    parts: list[Any] | None = None
    text: Any = None
    model_set_context: str | None = None
    user_profile: str | None = None
    user_instructions: str | None = None


class _Notes(Struct, gc=False):
    is_visually_hidden_from_conversation: bool | None = None


class _Message(Struct, gc=False):
    author: _Author
    content: _Content | None
    create_time: Time = None
    recipient: str | None = None
    metadata: _Notes | None = None


class _Node(Struct, gc=False):
    parent: str | None = None
    message: _Message | None = None


class _Conversation(Struct, gc=False):
    mapping: dict[str, _Node]
    conversation_id: str | None = None
    id: str | None = None
    title: str | None = None
    create_time: Time = None
    current_node: str | None = None
    is_do_not_remember: bool | None = None


def read(source: Source) -> Iterator[Record]:
    download = Download(source, ("conversations",), "conversations")
    reader = _Reader(download)
    yield from download.records("conversations", _Conversation, reader.records)
    source.saw_all_of(reader.origin, partial=not download.whole, saved_at=download.saved_at)


class _Reader:
    def __init__(self, download: Download) -> None:
        self.download, self.origin = download, f"chatgpt:{download.namespace}"
        self.make = partial(download.record, origin=self.origin)
        # Hidden, since the export does not show whether the user has deleted it since.
        self.make_trace = partial(self.make, status="deprecated")
        self.contexts = Ids()

    def records(self, chat: _Conversation) -> Iterator[Record]:
        if not (thread := chat.conversation_id or chat.id):
            raise InvalidRecord("it has no id")
        nodes, unshown = {}, {}
        for key, node in chat.mapping.items():
            nodes[key] = Node(node.parent)
            if (message := node.message) and (text := _said(message)):
                time = self.download.time(message.create_time or chat.create_time)
                nodes[key] = Node(node.parent, message.author.role, text, time)
            elif message:
                unshown[key] = message
        if len(nodes) > 1 and not any(node.message for node in chat.mapping.values()):
            raise InvalidRecord("none of its nodes has a message")
        yield from messages(self.make, thread, chat.title, nodes, chat.current_node or "")
        for key, message in sorted(unshown.items()):
            if chat.is_do_not_remember or not message.content:
                self.download.source.leave_out()
            elif message.recipient == "bio" and (text := _text(message.content)):
                name = f"{thread}/{key}"
                time = self.download.time(message.create_time or chat.create_time)
                yield self.make_trace(name, text, time, "memory", chat.title, kind="bio")
            else:
                yield from self._contexts(message.content)

    def _contexts(self, content: _Content) -> Iterator[Record]:
        """Many chats repeat these, so each text is one record, of no chat and no time."""
        found = [
            ("memory", "model_set_context", content.model_set_context),
            ("instructions", "user_profile", content.user_profile),
            ("instructions", "user_instructions", content.user_instructions),
        ]
        if not any(text for _, _, text in found):
            self.download.source.leave_out()
        for role, kind, text in found:
            if text and self.contexts.add(name := f"{kind}/{derive_id(text)}"):
                yield self.make_trace(name, text, None, role, None, kind=kind)


def _said(message: _Message) -> str:
    """The text that the chat shows, if it shows this message."""
    content, notes = message.content, message.metadata
    if (
        content is None
        or content.content_type in _NOT_SAID
        or message.author.role in ("system", "tool", "function")
        or message.recipient not in (None, "all")
        or (notes and notes.is_visually_hidden_from_conversation)
    ):
        return ""
    if content.content_type == "text" and content.parts is None and content.text is None:
        raise InvalidRecord("a message of text has no parts")
    text = _text(content)
    return _WIDGET.sub(_widget_text, text) if "\ue200" in text else text


def _text(content: _Content) -> str:
    parts = content.parts or [content.text]
    texts = (part.get("text") if type(part) is dict else part for part in parts)
    return "\n".join([text for text in texts if type(text) is str and text.strip()])


def _widget_text(widget: re.Match[str]) -> str:
    kind, arguments = widget[1], widget[2].replace("\ue202", " ").strip()
    named = kind.endswith("entity") and re.match(r'\["[^"]*",\s*"([^"\\]*)"', arguments)
    return named[1] if named else "" if kind.endswith("cite") else arguments
