"""The filters that hold for records of every format: agents' homes, and `--exclude`."""

from collections.abc import Iterator

from ..destination import Spool
from ..errors import UsageError
from ..lifecycle import annotate
from ..record import Record, to_json
from ..system.ignoring import matcher
from .opened import OpenedSource


def labelled_private(source: OpenedSource, records: Iterator[Record]) -> Iterator[Record]:
    """The records, of which those that lie in an agent's home are now private."""
    if source.is_in_home and source.is_for_others:
        message = "it lies in an agent's home, so it is private; move it out to share it"
        source.warn("agent-home", message, f"a source in the format {source.format}")
    for record in records:
        if source.is_in_home or (source.homes and source.file.startswith(source.homes)):
            annotate(record, audience="private")
        yield record


def excluded_removed(source: OpenedSource, records: Iterator[Record]) -> Iterator[Record]:
    """The records whose `source_uri` is not excluded. A source with no paths is an error."""
    is_excluded = matcher(source.options.get("exclude", ()))
    for record in _having_paths(source, records):
        if record.source_uri and is_excluded(record.source_uri):
            if source.delta:
                raise UsageError(
                    "a delta cannot be filtered; make it with `pack --since --exclude`"
                )
            source.report.left_out += 1
            source.is_altered = True
        else:
            yield record


def _having_paths(source: OpenedSource, records: Iterator[Record]) -> Iterator[Record]:
    """Records wait until one has a path, so that none is written if the filter cannot apply."""
    with Spool() as waiting:
        for record in records:
            if record.source_uri or source.walked is not None or source.delta:
                yield from waiting
                yield record
                yield from records
                return
            waiting.extend([to_json(record)])
        if len(waiting):
            raise UsageError(
                f"no record of {source.name} has a path (source_uri), so --include and --exclude "
                "cannot apply to it; leave them out, or read it in a run of its own"
            )
