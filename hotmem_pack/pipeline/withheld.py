"""The records that a command withholds or does not select, of which its report must say nothing."""

from ..record import Record
from ..report import Notice, Report
from ..system.sets import Ids
from .opened import OpenedSource


class Withheld:
    def __init__(self, report: Report) -> None:
        self.private_ids = Ids()  # Withheld for their audience.
        self.screened_ids: set[str] = set()  # For a secret, or as files that nothing refers to.
        self.unselected_ids, self.unselected = Ids(), 0
        self._report = report
        self._places = Ids()

    def add_private(self, source: OpenedSource, record: Record) -> None:
        self._report.withheld += 1
        self.private_ids.add(record.id)
        self._note_place(source, record)

    def add_unselected(self, source: OpenedSource, record: Record) -> None:
        self.unselected += 1
        self.unselected_ids.add(record.id)
        # Nearly all of a large source may pass here, and few of them have a notice.
        if source.is_checked or self._report.warnings or record.memory_type == "file":
            self._note_place(source, record)

    def _note_place(self, source: OpenedSource, record: Record) -> None:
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
        return name in self.private_ids or name in self.screened_ids or name in self.unselected_ids

    def __bool__(self) -> bool:
        return bool(self._report.withheld or self.unselected)

    def may_show(self, notice: Notice) -> bool:
        """Not if it is about a withheld record, by its place or by an id among its words."""
        if notice.code == "secret":
            return True
        if notice.where in self._places or notice.file in self._places:
            return False
        words = (word.strip(":;,") for word in notice.message.split())
        return not any(len(word) > 7 and word in self.private_ids for word in words)

    def drop_warnings(self) -> None:
        if self:
            self._report.warnings[:] = filter(self.may_show, self._report.warnings)
