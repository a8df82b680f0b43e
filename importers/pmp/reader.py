"""Saved PMP output as records. It is never a whole account, so it removes nothing from a mount."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from hotmem_pack.errors import InvalidRecord
from hotmem_pack.folders import File
from hotmem_pack.record import Record, complete
from hotmem_pack.source import Ids, Source

from . import LOG_NAME
from .documents import documents, saved_files
from .sightings import Fields, Sorter, text_of
from .subjects import Subject, as_record, has_content, record_id


class Census:
    """A first pass, so that the second holds a thing only until it has been seen in full."""

    def __init__(self, source: Source, files: list[File]) -> None:
        self.present = Ids()
        self.repeats: Counter[str] = Counter()  # Sightings beyond the first.
        self.slugs: dict[str, str] = {}  # By agent id.
        self.viewer = ""
        quiet = source.preview()
        sorter = Sorter(quiet)
        for output in documents(quiet, files):
            for sighting in sorter.sightings(output):
                key = f"{sighting.kind}/{sighting.name}"
                if not (has_content(sighting.kind, sighting.fields) and self.present.add(key)):
                    self.repeats[key] += 1
                if sighting.kind == "message":
                    self._note_agents(sighting.fields, sighting.viewer)
        # Of a thing that is only mentioned, the first sighting was counted too.
        self.repeats.subtract([key for key in self.repeats if key not in self.present])
        self.slugs.pop("", None)

    def _note_agents(self, message: Fields, viewer: str) -> None:
        self.viewer = self.viewer or viewer
        self.slugs[text_of(message, "sender_agent_id")] = text_of(message, "sender_slug")
        if viewer and not message.get("recipient_team_id"):
            self.slugs[text_of(message, "recipient_agent_id")] = viewer


def read(source: Source) -> Iterator[Record]:
    files = saved_files(source)
    census = Census(source, files)
    namespace = source.namespace
    # Every agent's log has the same name, and its own read state for a team's messages.
    if source.path.name.startswith(LOG_NAME) and not source.options.get("namespace"):
        namespace = census.viewer or namespace

    @lru_cache(maxsize=1024)  # The same few agents are named again and again.
    def find(kind: str, name: str) -> str | None:
        return record_id(namespace, kind, name) if f"{kind}/{name}" in census.present else None

    for subject in _subjects(source, files, census):
        if not has_content(subject.kind, subject.fields):
            message = f"{subject.kind} {subject.name} is named, but its text was not saved"
            source.warn("no-content", message)
            continue
        subject.settle(census.slugs)
        try:
            yield complete(as_record(subject, namespace, find))
        except InvalidRecord as error:
            name = record_id(namespace, subject.kind, subject.name)
            source.reject("invalid-record", str(error), id=name)


def _subjects(source: Source, files: list[File], census: Census) -> Iterator[Subject]:
    sorter = Sorter(source)
    waiting: dict[str, Subject] = {}
    for output in documents(source, files):
        for sighting in sorter.sightings(output):
            key = f"{sighting.kind}/{sighting.name}"
            subject = waiting.pop(key, None) or Subject(sighting.kind, sighting.name)
            subject.add(sighting)
            if census.repeats.get(key):
                census.repeats[key] -= 1
                waiting[key] = subject
            else:
                yield subject
    yield from waiting.values()  # Only if a log was rotated between the passes.
    for where, message in sorter.partial.values():
        source.warn("partial", message, where)
