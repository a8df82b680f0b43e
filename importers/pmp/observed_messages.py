"""What each saved output of cogx says about a message, memory, agent, team or goal."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import msgspec

from hotmem_pack.folders import File
from hotmem_pack.source import Source

from .documents import documents

Fields = dict[str, Any]
RECEIPT_KEYS = ("delivery_status", "delivered_at", "read_at")
# These depend on the query and on the day, not on the memory.
_QUERY_KEYS = ("similarity", "age_days")
_NAME_KEYS = {"memory": "id", "agent": "slug", "team": "id", "message": "id", "goal": "thread_id"}
_LISTS = {
    "memories": "memory",
    "agents": "agent",
    "registered_agents": "agent",
    "teams": "team",
    "messages": "message",
}
_CONTAINERS = frozenset({*_LISTS, "message", "team", "events"})
_QUIET_EVENTS = ("timeout", "poll_error", "pmp_notification_test")


class Observation(msgspec.Struct, gc=False):
    """What one output says about one thing. The same thing may be observed many times."""

    kind: str
    name: str
    fields: Fields
    viewer: str = ""  # For a message, the agent whose read state `fields` has.


def slug(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:64]


def text_of(fields: Fields, key: str) -> str:
    found = fields.get(key)
    return found if type(found) is str else ""


def texts_of(fields: Fields, key: str) -> list[str]:
    found = fields.get(key)
    return [item for item in found if type(item) is str and item] if type(found) is list else []


class OutputParser:
    """Recognises outputs by their keys, and notes those that show the input to be partial."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.partial: dict[str, tuple[str, str]] = {}  # By cause, a place and a warning.

    def observations(self, files: list[File]) -> Iterator[Observation]:
        return chain.from_iterable(map(self._of_output, documents(self.source, files)))

    def _of_output(self, output: Any) -> Iterator[Observation]:
        source = self.source
        if type(output) is not dict:
            source.reject("invalid-record", "an output of cogx is a JSON object")
        elif output.get("ok") is False:
            source.warn("failed-command", f"cogx had failed here: {output.get('error')}"[:300])
        elif output.get("event") in _QUIET_EVENTS:
            return
        elif "method" in output and "path" in output:
            yield from self._of_request(output)
        elif "sender_slug" in output:
            yield from self._observe("message", output)
        elif "member_slugs" in output:
            yield from self._observe("team", output)
        elif "slug" in output and "agent_type" in output:
            yield from self._of_listing(output)
            yield from self._observe(
                "agent", _without(output, "ok", "created", "registered_agents")
            )
        elif "dispatched" in output:
            yield from self._of_orchestration(output)
        elif "memory_id" in output:
            about = _without(output, "ok", "memory_id", "event_id")
            if type(about.get("shared_with")) is str:
                about["shared_with"] = [about["shared_with"]]
            yield from self._observe("memory", {**about, "id": output["memory_id"]})
        elif "message_id" in output and "delivery_status" in output:
            state = {"id": output["message_id"], "delivery_status": output["delivery_status"]}
            yield from self._observe("message", state, text_of(output, "agent_slug"))
        elif "api_key" not in output and not output.keys().isdisjoint(_CONTAINERS):
            yield from self._of_listing(output)
        else:
            source.warn("unknown-output", "not an output of cogx that holds records; left out")

    def _observe(self, kind: str, fields: Any, viewer: str = "") -> list[Observation]:
        """A list of one observation, or an empty one if the fields name nothing."""
        name = fields.get(_NAME_KEYS[kind]) if type(fields) is dict else None
        if type(name) not in (str, int) or name == "":
            self.source.reject("invalid-record", f"the {kind} has no {_NAME_KEYS[kind]}")
        elif name != "notification-test":
            kept = _without(fields, *_QUERY_KEYS) if kind == "memory" else fields
            return [Observation(kind, str(name), kept, viewer)]
        return []

    def _of_listing(self, output: Fields) -> Iterator[Observation]:
        viewer = text_of(output, "agent_slug") or text_of(output, "slug")
        if "message" in output:
            # What `send` prints is the sender's view, and only an event's is a recipient's.
            is_event = "event" in output
            yield from self._observe("message", output["message"], viewer if is_event else "")
            if is_event:
                return
        if "thread_id" in output:
            viewer = ""
        if "team" in output:
            yield from self._observe("team", output["team"])
        for key, kind in _LISTS.items():
            for item in self._listed(output, key) if key in output else ():
                if not (kind == "agent" and type(item) is str):
                    yield from self._observe(kind, item, viewer)
        if "memories" in output:
            message = "a recall is a ranked search, so the account may hold more memories"
            self.partial.setdefault("recall", (self.source.where, message))
        else:
            for event in self._listed(output, "events"):
                yield from self._of_output(event)
        if output.get("has_more"):
            message = "this list says that it has a next page; save that too, or it is missing"
            self.partial[f"inbox {viewer}"] = (self.source.where, message)
        elif "has_more" in output:
            self.partial.pop(f"inbox {viewer}", None)

    def _listed(self, output: Fields, key: str) -> list[Any]:
        found = output.get(key) or []
        if type(found) is list:
            return found
        self.source.reject("invalid-record", f"{key} is not a list")
        return []

    def _of_orchestration(self, output: Fields) -> Iterator[Observation]:
        yield from self._observe("goal", _without(output, "ok"))
        for sent in self._listed(output, "dispatched"):
            recipient = text_of(sent, "recipient") if type(sent) is dict else ""
            if recipient and not recipient.startswith("team:"):
                yield from self._observe("message", {"id": sent.get("message_id")}, recipient)

    def _of_request(self, request: Fields) -> Iterator[Observation]:
        """A request that `export` wrote, as the server would answer it."""
        given = _resolved(request.get("body"))
        named = _resolved(request.get("params")).get("id") or request.get("ref")
        body = {**given, "id": named}
        match text_of(request, "path").split("/")[2:]:
            case ["agents", "register"]:
                yield from self._observe("agent", {**given, "slug": slug(text_of(given, "name"))})
            case ["teams"]:
                yield from self._observe("team", body)
            case ["consciousness", "remember"]:
                text = body.pop("content", None)
                yield from self._observe("memory", {"agent_slug": None, **body, "text": text})
            case ["memories", _, "share"]:
                shared = {"id": named, "shared_with": [given.get("target_agent_slug")]}
                yield from self._observe("memory", shared)
            case ["agents", sender, "message" | "handoff" as route]:
                if route == "handoff":
                    body["content"] = body.pop("active_task_summary", None)
                recipient = body.pop("to_slug", None) or body.pop("recipient_slug", None)
                sent = {"sender_slug": sender, "thread_id": named, "message_kind": route, **body}
                sent["delivery_status"] = "unread"
                yield from self._observe(
                    "message", sent, recipient if type(recipient) is str else ""
                )
            case ["agents", reader, "inbox", _, "ack"]:
                state = {"id": named, "delivery_status": "acknowledged"}
                yield from self._observe("message", state, reader)
            case _:
                self.source.warn("unknown-output", "not a request that makes a record; left out")


def _without(fields: Fields, *keys: str) -> Fields:
    return {key: value for key, value in fields.items() if key not in keys}


def _resolved(fields: Any) -> Fields:
    """A request's fields, with each reference to a reply replaced by that request's name."""

    def name(value: Any) -> Any:
        return value.get("$ref") if type(value) is dict else value

    items = fields.items() if type(fields) is dict else ()
    return {key: list(map(name, v)) if type(v) is list else name(v) for key, v in items}
