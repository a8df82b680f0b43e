"""Saved PMP output as records. It is never a whole account, so it removes nothing from a mount."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from hotmem_pack.digest import Ids
from hotmem_pack.errors import InvalidRecord
from hotmem_pack.folders import File
from hotmem_pack.record import Record, complete
from hotmem_pack.report import Report
from hotmem_pack.source import Source

from . import LOG_NAME
from .documents import documents, saved_files
from .sightings import Sorter, text_of
from .subjects import Subject, as_record, has_content, record_id


class Census:
    """A first pass, so that the second holds a thing only until it has been seen in full."""

    def __init__(self, source: Source, files: list[File]) -> None:
        self.present = Ids()
        self.repeats: Counter[str] = Counter()
        self.slugs: dict[str, str] = {}  # By agent id.
        self.viewer = ""
        seen = Ids()
        quiet = replace(source, report=Report())
        sorter = Sorter(quiet)
        for output in documents(quiet, files):
            for kind, name, fields, viewer in sorter.sightings(output):
                key = f"{kind}/{name}"
                if not seen.add(key):
                    self.repeats[key] += 1
                if has_content(kind, fields):
                    self.present.add(key)
                if kind == "message":
                    self.viewer = self.viewer or viewer
                    self.slugs[text_of(fields, "sender_agent_id")] = text_of(fields, "sender_slug")
                    if viewer and not fields.get("recipient_team_id"):
                        self.slugs[text_of(fields, "recipient_agent_id")] = viewer
        self.slugs.pop("", None)

    def has(self, kind: str, name: str) -> bool:
        return f"{kind}/{name}" in self.present


def read(source: Source) -> Iterator[Record]:
    files = saved_files(source)
    census = Census(source, files)
    namespace = source.namespace
    # Every agent's log has the same name, and its own read state for a team's messages.
    if source.path.name.startswith(LOG_NAME) and not source.options.get("namespace"):
        namespace = census.viewer or namespace
    for subject in _subjects(source, files, census):
        if not has_content(subject.kind, subject.fields):
            message = f"{subject.kind} {subject.name} is named, but its text was not saved"
            source.warn("no-content", message)
            continue
        subject.settle(census.slugs)
        try:
            yield complete(as_record(subject, namespace, census.has))
        except InvalidRecord as error:
            source.reject("invalid-record", str(error))
            source.unread.add(record_id(namespace, subject.kind, subject.name))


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
