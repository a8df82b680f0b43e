"""An item is a message, memory, agent, team or goal: its observations merged, and its record."""

import re
from collections.abc import Callable

import msgspec

from hotmem_pack.errors import InvalidRecord
from hotmem_pack.lifecycle import annotate
from hotmem_pack.record import Link, Record, derive_id

from .observed_messages import RECEIPT_KEYS, Fields, Observation, text_of, texts_of

_PROJECT = re.compile(r"\[Project: ([^\]\n]{1,200})\] ")
_TEXT_KEYS = {"memory": "text", "message": "content", "agent": "description", "goal": "goal"}
# Fields that name other things: what they name, and the link's label.
_REFERENCES = {
    "in_reply_to_message_id": ("message", "reply-to"),
    "referenced_memory_ids": ("memory", "references"),
    "referenced_message_ids": ("message", "references"),
}


def is_read(receipt: Fields) -> bool:
    return text_of(receipt, "delivery_status").lower() in ("read", "acknowledged")


class Item(msgspec.Struct, gc=False):
    kind: str
    name: str
    fields: Fields = {}
    # By recipient. The key of a read state whose recipient was not named is empty.
    receipts: dict[str, Fields] = {}

    def add(self, observed: Observation) -> None:
        fields = observed.fields
        if self.kind == "message":
            state = {key: found for key in RECEIPT_KEYS if (found := fields.pop(key, None))}
            if state or observed.viewer:
                self._add_receipt(observed.viewer, state)
        if not self.fields:
            self.fields = fields
            return
        if "shared_with" in fields:
            everyone = {*texts_of(self.fields, "shared_with"), *texts_of(fields, "shared_with")}
            fields["shared_with"] = sorted(everyone)
        old, new = sorted((self.fields, fields), key=_changed_at)
        self.fields = {**new, **old, **{k: v for k, v in new.items() if v is not None}}

    def _add_receipt(self, recipient: str, state: Fields) -> None:
        """A log keeps saying "unread", so a read state wins whatever the order of the outputs."""
        if known := self.receipts.get(recipient):
            state = {**state, **known} if is_read(known) else {**known, **state}
        self.receipts[recipient] = state

    def assign_unnamed_receipt(self, slugs: dict[str, str]) -> None:
        """Give a read state that names no recipient to the agent that the message went to."""
        if self.fields.get("recipient_team_id") or not self.receipts.get(""):
            self.receipts.pop("", None)
            return
        named = [name for name in self.receipts if name]
        agent = text_of(self.fields, "recipient_agent_id")
        if recipient := named[0] if named else slugs.get(agent):
            self._add_receipt(recipient, self.receipts.pop(""))


def _changed_at(fields: Fields) -> str:
    return text_of(fields, "updated_at") or text_of(fields, "last_active_at")


def record_id(namespace: str, kind: str, name: str) -> str:
    return derive_id("pmp", namespace, kind, name)


def has_content(kind: str, fields: Fields) -> bool:
    """Whether the item itself was saved, and not only a mention such as an acknowledgement."""
    return kind not in ("memory", "message") or _TEXT_KEYS[kind] in fields


def as_record(item: Item, namespace: str, find: Callable[[str, str], str | None]) -> Record:
    """`find` gives the id of the record of a kind and name, if the input has that."""
    kind, fields = item.kind, item.fields
    text = fields.pop(_TEXT_KEYS.get(kind, ""), None) or ""
    if type(text) is not str:
        raise InvalidRecord(f"the {_TEXT_KEYS[kind]} of {kind} {item.name} is not text")
    record = Record(
        id=record_id(namespace, kind, item.name),
        identifier=f"{namespace}/{kind}/{item.name}",
        namespace=namespace,
        fact_text=text,
        source="pmp",
        created_at=text_of(fields, "sent_at") or text_of(fields, "created_at") or None,
        updated_at=_changed_at(fields) or None,
    )
    native: Fields = {"is": kind, "fields": fields}
    title, label, named = _DESCRIBE[kind](record, item)
    if item.receipts:
        native["receipts"] = item.receipts
    links: list[Link] = []
    for of, name, rel in named:
        if found := find(of, name):
            links.append({"target": name, "id": found, "rel": rel})
    for key, (of, rel) in _REFERENCES.items():
        if value := fields.get(key):
            for name in [value] if type(value) is str else texts_of(fields, key):
                links.append({"target": name, "id": find(of, name), "rel": rel})
    return annotate(
        record,
        format="pmp",
        origin=f"pmp:{namespace}",
        role=kind if kind in ("message", "agent", "team") else "memory",
        title=title,
        kind=label,
        audience="private",
        links=links,
        native=native,
    )


# A title, a kind, and the agents and teams that are linked to if the input has them.
Description = tuple[str, str, list[tuple[str, str, str]]]


def _memory(record: Record, item: Item) -> Description:
    fields = item.fields
    if project := _PROJECT.match(record.fact_text):
        record.tags = [project[1]]
    named = [("agent", text_of(fields, "agent_slug"), "author")]
    named += [("agent", name, "shared-with") for name in texts_of(fields, "shared_with")]
    return "", text_of(fields, "memory_type") or "semantic", named


def _message(record: Record, item: Item) -> Description:
    fields = item.fields
    record.fact_summary = text_of(fields, "context_explanation") or None
    fields.pop("context_explanation", None)
    latest = record.created_at or ""
    for receipt in item.receipts.values():
        latest = max(latest, text_of(receipt, "read_at"))
    record.updated_at = latest or None
    sender, kind = text_of(fields, "sender_slug"), text_of(fields, "message_kind") or "message"
    recipients = sorted(filter(None, item.receipts))
    named = [("agent", sender, "sender")] + [("agent", name, "recipient") for name in recipients]
    if team := text_of(fields, "recipient_team_id"):
        named.append(("team", team, "recipient"))
    to = " to a team" if team else f" to {recipients[0]}" if recipients else ""
    return f"{kind} from {sender}{to}", kind, named


def _agent(record: Record, item: Item) -> Description:
    fields = item.fields
    name = text_of(fields, "name") or item.name
    notes = (f"Agent {name}", text_of(fields, "current_task"), text_of(fields, "context_summary"))
    record.fact_summary = "\n".join(filter(None, notes))
    return name, text_of(fields, "agent_type"), []


def _team(record: Record, item: Item) -> Description:
    name = text_of(item.fields, "name") or item.name
    members = texts_of(item.fields, "member_slugs")
    record.fact_summary = f"Team {name}: {', '.join(members)}"
    return name, "team", [("agent", member, "member") for member in members]


def _goal(record: Record, item: Item) -> Description:
    sender = text_of(item.fields, "sender")
    return f"goal set by {sender}", "goal", [("agent", sender, "author")]


_DESCRIBE = {"memory": _memory, "message": _message, "agent": _agent, "team": _team, "goal": _goal}
