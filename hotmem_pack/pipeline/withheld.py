"""The records that a command keeps from its audience, of which its report must say nothing."""

from ..record import Record
from ..report import Notice, Report
from ..system.sets import Ids
from .opened import OpenedSource


class Withheld:
    def __init__(self, report: Report) -> None:
        self.private_ids = Ids()  # Withheld for their audience.
        self.screened_ids: set[str] = set()  # For a secret, or as files that nothing refers to.
        self._report = report
        self._places = Ids()

    def add_private(self, source: OpenedSource, record: Record) -> None:
        self._report.withheld += 1
        self.private_ids.add(record.id)
        if source.where != source.name:
            self._places.add(source.where)
        if record.memory_type == "file":
            source.withheld_files.add((record.namespace, record.source_uri))

    def add_screened(self, record: Record) -> None:
        self._report.withheld += 1
        self.screened_ids.add(record.id)
        if record.source_uri:
            self._places.add(record.source_uri)

    def __contains__(self, name: str) -> bool:
        return name in self.private_ids or name in self.screened_ids

    def may_show(self, notice: Notice) -> bool:
        """Not if it is about a withheld record, by its place or by an id among its words."""
        if notice.code == "secret":
            return True
        if notice.where in self._places or notice.file in self._places:
            return False
        words = (word.strip(":;,") for word in notice.message.split())
        return not any(len(word) > 7 and word in self.private_ids for word in words)

    def drop_warnings(self) -> None:
        if self._report.withheld:
            self._report.warnings[:] = filter(self.may_show, self._report.warnings)
