"""Seeded `conversations.json` files, as ChatGPT and Claude.ai export them."""

import json
import random
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from .workload import Prose


class _Chats:
    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)
        self.prose, self.now, self.account = Prose(self.rng), 1.7e9, self.new_id()

    def new_id(self) -> str:
        return str(uuid.UUID(int=self.rng.getrandbits(128), version=4))

    def turns(self, count: int, parent: str):
        """Short questions and longer answers, of which one in twenty is asked for again."""
        is_user = True
        for _ in range(count):
            self.now += self.rng.random() * 90
            words = 4 + min(int(self.rng.lognormvariate(2.8 if is_user else 4.8, 0.8)), 2000)
            key = self.new_id()
            yield key, parent, is_user, self.prose.text(words)
            if is_user or self.rng.random() > 0.05:
                parent, is_user = key, not is_user

    def chatgpt(self, count: int) -> dict:
        key, thread, start = self.new_id(), self.new_id(), self.now
        mapping = {key: {"id": key, "message": None, "parent": None}}
        for key, parent, is_user, text in self.turns(count, next(iter(mapping))):
            message = {
                "id": key,
                "author": {"role": "user" if is_user else "assistant", "name": None},
                "create_time": round(self.now, 6),
                "content": {"content_type": "text", "parts": [text]},
                "metadata": {} if is_user else {"model_slug": "gpt-5"},
            }
            mapping[key] = {"id": key, "message": message, "parent": parent}
        head = {"title": self.prose.text(4), "create_time": start, "update_time": self.now}
        return head | {"mapping": mapping, "current_node": key, "conversation_id": thread}

    def claude_ai(self, count: int) -> dict:
        messages = []
        for key, parent, is_user, text in self.turns(count, str(uuid.UUID(int=0, version=4))):
            time = datetime.fromtimestamp(self.now, UTC).isoformat().replace("+00:00", "Z")
            messages.append(
                {
                    "uuid": key,
                    "text": text,
                    "content": [{"type": "text", "text": text, "citations": []}],
                    "sender": "human" if is_user else "assistant",
                    "created_at": time,
                    "updated_at": time,
                    "attachments": [],
                    "files": [],
                    "parent_message_uuid": parent,
                }
            )
        head = {"uuid": self.new_id(), "name": self.prose.text(4), "summary": ""}
        return head | {"account": {"uuid": self.account}, "chat_messages": messages}


def _write(count: int, out: Path, seed: int, conversation: Callable[[_Chats, int], dict]) -> None:
    chats, separator = _Chats(seed), "["
    with out.open("w", encoding="utf-8") as sink:
        while count:
            size = min(count, 2 + int(chats.rng.lognormvariate(2.3, 1)))
            sink.write(separator + json.dumps(conversation(chats, size)))
            count, separator = count - size, ", "
        sink.write("]")


def write_chatgpt(count: int, out: Path, seed: int = 1) -> None:
    """Write a file that reads as `count` messages."""
    _write(count, out, seed, _Chats.chatgpt)


def write_claude_ai(count: int, out: Path, seed: int = 1) -> None:
    """Write a file that reads as `count` messages."""
    _write(count, out, seed, _Chats.claude_ai)
