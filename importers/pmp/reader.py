"""Saved PMP output as records. It is never a whole account, so it removes nothing from a mount."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from hotmem_pack.errors import InvalidRecord
from hotmem_pack.folders import File
from hotmem_pack.record import Record, complete
from hotmem_pack.source import Ids, Source

from . import LOG_NAME
from .documents import saved_files
from .items import Item, as_record, has_content, record_id
from .observed_messages import Fields, OutputParser, text_of


class _FirstPass:
    """Counts observations, so that the second pass keeps an item only until its last one."""

    def __init__(self, source: Source, files: list[File]) -> None:
        self.present = Ids()
        self.repeats: Counter[str] = Counter()  # Observations beyond the first.
        self.slugs: dict[str, str] = {}  # By agent id.
        self.viewer = ""
        for observed in OutputParser(source.preview()).observations(files):
            key = f"{observed.kind}/{observed.name}"
            if not (has_content(observed.kind, observed.fields) and self.present.add(key)):
                self.repeats[key] += 1
            if observed.kind == "message":
                self._note_agents(observed.fields, observed.viewer)
        # For an item that is only ever mentioned, the first observation was counted too.
        self.repeats.subtract([key for key in self.repeats if key not in self.present])
        self.slugs.pop("", None)

    def _note_agents(self, message: Fields, viewer: str) -> None:
        self.viewer = self.viewer or viewer
        self.slugs[text_of(message, "sender_agent_id")] = text_of(message, "sender_slug")
        if viewer and not message.get("recipient_team_id"):
            self.slugs[text_of(message, "recipient_agent_id")] = viewer


def read(source: Source) -> Iterator[Record]:
    files = saved_files(source)
    first_pass = _FirstPass(source, files)
    namespace = source.namespace
    # Every agent's log has the same name, and its own read state for a team's messages.
    if source.path.name.startswith(LOG_NAME) and not source.options.get("namespace"):
        namespace = first_pass.viewer or namespace

    @lru_cache(maxsize=1024)  # The same few agents are named again and again.
    def find(kind: str, name: str) -> str | None:
        return record_id(namespace, kind, name) if f"{kind}/{name}" in first_pass.present else None

    for item in _items(source, files, first_pass):
        if not has_content(item.kind, item.fields):
            message = f"{item.kind} {item.name} is named, but its text was not saved"
            source.warn("no-content", message)
            continue
        item.assign_unnamed_receipt(first_pass.slugs)
        try:
            yield complete(as_record(item, namespace, find))
        except InvalidRecord as error:
            name = record_id(namespace, item.kind, item.name)
            source.reject("invalid-record", str(error), id=name)


def _items(source: Source, files: list[File], first_pass: _FirstPass) -> Iterator[Item]:
    parser = OutputParser(source)
    waiting: dict[str, Item] = {}
    for observed in parser.observations(files):
        key = f"{observed.kind}/{observed.name}"
        item = waiting.pop(key, None) or Item(observed.kind, observed.name)
        item.add(observed)
        if first_pass.repeats.get(key):
            first_pass.repeats[key] -= 1
            waiting[key] = item
        else:
            yield item
    yield from waiting.values()  # Only if a log was rotated between the passes.
    for where, message in parser.partial.values():
        source.warn("partial", message, where)
