"""An ordered list of the requests that would put the records on a PMP server. None is sent."""

from collections.abc import Iterator
from typing import Any

import msgspec

from hotmem_pack.destination import Export
from hotmem_pack.errors import UsageError
from hotmem_pack.lifecycle import audience_of
from hotmem_pack.record import Record, derive_id
from hotmem_pack.source import Ids, scratch_database

from .items import is_read
from .observed_messages import Fields, slug, text_of, texts_of

MEMORY_TYPES = ("semantic", "episodic", "procedural", "foundational")
# Fields that do not count as lost: a request has them, or they only name the record's origin.
_KEPT = ("fact_text", "pack.audience", "pack.format", "pack.origin")
_KEPT_OF_OWN = (*_KEPT, "fact_summary", "source", "pack.kind", "pack.role", "pack.title")
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


def write(export: Export) -> None:
    # Agents and teams must come first, and messages in order of time, so the rest waits on disk.
    with scratch_database() as database, export.path.open("wb") as file:
        database.execute("CREATE TABLE later (is_message, sent_at, value)")
        requests = _Requests(export)
        database.executemany("INSERT INTO later VALUES (?, ?, ?)", requests.memories_and_messages())
        file.writelines(_encode(one) + b"\n" for one in requests.agents_and_teams())
        for is_message, value in database.execute(
            "SELECT is_message, value FROM later ORDER BY is_message, sent_at, rowid"
        ):
            if is_message:
                file.writelines(_encode(one) + b"\n" for one in requests.send(_decode(value)))
            else:
                file.write(value + b"\n")


def _post(path: str, body: Fields | None = None, **more: Any) -> Fields:
    return {"method": "POST", "path": f"/api/{path}", **more, "body": body}


def _reply(name: str, key: str = "id") -> Fields:
    """Stands for a key of the reply to an earlier request, since the server assigns ids."""
    return {"$ref": name, "key": key}


def _object(value: Any) -> Fields:
    return value if type(value) is dict else {}


class _Requests:
    def __init__(self, export: Export) -> None:
        self.export = export
        self.agents: dict[str, Fields] = {}
        self.teams: dict[str, Fields] = {}
        self.memories = Ids()
        self.messages = Ids()
        self.threads: dict[str, str] = {}  # The request that opened each.
        self.owner = slug(export.settings.get("agent", ""))
        if "agent" in export.settings and not self.owner:
            raise UsageError("--set agent= needs a name with a letter from a to z or a digit")

    def memories_and_messages(self) -> Iterator[tuple[bool, str, bytes]]:
        """Rows for the table `later`. Agents and teams are collected along the way."""
        for record in self.export.records():
            native = record.pack.get("native", {}) if record.pack.get("format") == "pmp" else {}
            fields, kind = _object(native.get("fields")), native.get("is")
            name = str(fields.get("id") or record.id)
            if record.memory_type == "file":
                self.export.withhold("file")
            elif kind == "message":
                message = self._message(record, name, fields, _object(native.get("receipts")))
                yield True, record.created_at or "", _encode(message)
            elif kind == "agent" and (agent := self._register(text_of(fields, "slug"))):
                self._describe_agent(agent, record, fields)
            elif kind == "team":
                members = [self._register(member) for member in texts_of(fields, "member_slugs")]
                self.teams[name] = {"name": record.pack.get("title", name), "member_slugs": members}
                self.export.lose_all_but(record, {*_KEPT_OF_OWN, "pack.links"} - {"fact_text"})
            elif record.fact_text or record.fact_summary:
                yield from ((False, "", _encode(r)) for r in self._remember(record, name, fields))
            else:
                self.export.withhold("no text")

    def agents_and_teams(self) -> Iterator[Fields]:
        yield from (_post("agents/register", self.agents[name]) for name in sorted(self.agents))
        yield from (_post("teams", team, ref=name) for name, team in self.teams.items())

    def _register(self, name: str) -> str:
        """The slug of an agent, which is registered even if only its name is known."""
        if name and name not in self.agents and (name := slug(name)):
            blank = {"name": name, "agent_type": "tool", "description": None, "current_task": None}
            self.agents.setdefault(name, blank)
        return name

    def _describe_agent(self, agent: str, record: Record, fields: Fields) -> None:
        title = record.pack.get("title", "")
        self.agents[agent] = {
            "name": title if slug(title) == agent else agent,
            "agent_type": record.pack.get("kind") or "tool",
            "description": record.fact_text or None,
            "current_task": text_of(fields, "current_task") or None,
        }
        self.export.lose_all_but(record, _KEPT_OF_OWN)

    def _remember(self, record: Record, name: str, fields: Fields) -> Iterator[Fields]:
        kind = record.pack.get("kind", "")
        is_typed = kind in MEMORY_TYPES or (kind and "memory_type" in fields)
        text = record.fact_text or record.fact_summary
        body = {"content": text, "memory_type": kind if is_typed else MEMORY_TYPES[0]}
        if owner := self._owner(record, fields):
            body["agent_slug"] = owner
        self.memories.add(name)
        yield _post("consciousness/remember", body, ref=name)
        shared_with = texts_of(fields, "shared_with") if owner else []
        for target in filter(None, map(self._register, shared_with)):
            yield _post(
                "memories/{id}/share",
                {"target_agent_slug": target, "actor_agent_slug": owner},
                params={"id": _reply(name, "memory_id")},
                headers={"Idempotency-Key": f"cogx:{{id}}:{target}"},
            )
        kept = [*_KEPT, "pack.kind" if is_typed else "", "" if record.fact_text else "fact_summary"]
        self.export.lose_all_but(record, kept)

    def _owner(self, record: Record, fields: Fields) -> str:
        """Every agent can recall a memory that has no owner, so a private one is given an owner."""
        if "agent_slug" in fields or "sender" in fields:
            return self._register(text_of(fields, "agent_slug") or text_of(fields, "sender"))
        if self.owner or audience_of(record) != "private":
            return self._register(self.owner)
        name = record.namespace
        # Two people must not come to share an agent because their names have the same slug.
        exact = name if name and slug(name) == name else f"{name[:40]}-{derive_id(name)[:8]}"
        if slug(exact) not in self.agents:
            message = f"private memories with no owner go to the agent {slug(exact)}"
            self.export.warn("new-agent", f"{message}; name another with --set agent=NAME")
        return self._register(exact)

    def _message(self, record: Record, name: str, fields: Fields, receipts: Fields) -> Fields:
        self.export.lose_all_but(record, (*_KEPT_OF_OWN, "pack.links"))
        return {
            **fields,
            "id": name,
            "content": record.fact_text,
            "context_explanation": record.fact_summary or "",
            "message_kind": record.pack.get("kind") or "message",
            "sender_slug": self._register(text_of(fields, "sender_slug")),
            "read": {
                self._register(who): is_read(_object(r)) for who, r in receipts.items() if who
            },
        }

    def send(self, message: Fields) -> Iterator[Fields]:
        team = text_of(message, "recipient_team_id")
        readers = {who: has_read for who, has_read in message["read"].items() if who}
        if not message["sender_slug"] or not (team in self.teams or readers):
            self.export.withhold("unknown sender or recipient")
        elif team in self.teams:
            to_team = {"recipient_team_id": _reply(team)}
            yield from self._deliver(message, message["id"], to_team, readers)
        else:
            if team:
                self.export.lose("team")
            for number, (who, has_read) in enumerate(readers.items()):
                name = f"{message['id']}/{who}" if number else message["id"]
                yield from self._deliver(message, name, {"recipient_slug": who}, {who: has_read})

    def _deliver(
        self, message: Fields, name: str, to: Fields, readers: dict[str, bool]
    ) -> Iterator[Fields]:
        sender, references = message["sender_slug"], self._references(message, name)
        context = {"context_explanation": message["context_explanation"]}
        # The route for handoffs takes no team, thread or earlier message.
        is_plain = "recipient_slug" in to and references.keys() <= {"referenced_memory_ids"}
        if message["message_kind"] == "handoff" and is_plain:
            body = {"to_slug": to["recipient_slug"], "active_task_summary": message["content"]}
            body |= {**context, "referenced_memory_ids": [], **references}
            yield _post(f"agents/{sender}/handoff", body, ref=name)
        else:
            body = {**to, "content": message["content"], "message_kind": message["message_kind"]}
            yield _post(f"agents/{sender}/message", body | context | references, ref=name)
        self.messages.add(name)
        for reader in (who for who, has_read in readers.items() if has_read):
            yield _post(f"agents/{reader}/inbox/{{id}}/ack", params={"id": _reply(name)})

    def _references(self, message: Fields, name: str) -> Fields:
        found: Fields = {}
        thread = text_of(message, "thread_id")
        if thread and (opener := self.threads.setdefault(thread, name)) != name:
            found["thread_id"] = _reply(opener, "thread_id")
        earlier = text_of(message, "in_reply_to_message_id")
        if earlier and (replies := self._replies_to([earlier], self.messages, "id")):
            found["in_reply_to_message_id"] = replies[0]
        for key, sent, reply_key in (
            ("referenced_memory_ids", self.memories, "memory_id"),
            ("referenced_message_ids", self.messages, "id"),
        ):
            if replies := self._replies_to(texts_of(message, key), sent, reply_key):
                found[key] = replies
        return found

    def _replies_to(self, names: list[str], sent: Ids, key: str) -> list[Fields]:
        """References to the replies to those of `names` that were sent. The rest are lost."""
        replies = [_reply(name, key) for name in names if name in sent]
        if len(replies) < len(names):
            self.export.lose("pack.links", len(names) - len(replies))
        return replies
