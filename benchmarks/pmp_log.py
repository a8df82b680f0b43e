"""Seeded PMP input: a notification log with recalls among its events."""

import json
import random
import uuid
from pathlib import Path

from .workload import Prose

AGENTS = 12


def write_pmp(count: int, out: Path, seed: int = 1) -> None:
    """Write a file that reads as `count` records: three messages to each memory."""
    prose = Prose(random.Random(seed))
    rng = prose.rng

    def new_id() -> str:
        return str(uuid.UUID(int=rng.getrandbits(128), version=4))

    def text() -> str:
        return prose.text(8 + min(int(rng.lognormvariate(3.4, 0.8)), 2000))

    agents = [(f"agent-{number}", new_id()) for number in range(AGENTS)]
    thread, previous, memory = new_id(), None, None
    with out.open("w", encoding="utf-8") as sink:
        for number in range(count):
            if number % 4 == 0:
                memory = new_id()
                hit = {"id": memory, "text": text(), "memory_type": "semantic", "similarity": 0.8}
                output = {"ok": True, "query": prose.name(), "count": 1, "memories": [hit]}
            else:
                if rng.random() < 0.3:
                    thread, previous = new_id(), None
                (sender, sender_id), (recipient, recipient_id) = rng.sample(agents, 2)
                message = {
                    "id": new_id(),
                    "sender_agent_id": sender_id,
                    "sender_slug": sender,
                    "recipient_agent_id": recipient_id,
                    "recipient_team_id": None,
                    "thread_id": thread,
                    "in_reply_to_message_id": previous,
                    "content": text(),
                    "context_explanation": prose.text(8),
                    "referenced_memory_ids": [memory] if rng.random() < 0.2 else [],
                    "referenced_message_ids": [],
                    "message_kind": rng.choice(["message", "message", "question", "handoff"]),
                    "delivery_status": "unread",
                    "sent_at": prose.instant(),
                    "delivered_at": None,
                    "read_at": None,
                }
                previous = message["id"]
                output = {"event": "pmp_message", "agent_slug": recipient}
                output |= {"observed_at": message["sent_at"], "message": message}
            sink.write(json.dumps(output, ensure_ascii=False, separators=(",", ":")) + "\n")
