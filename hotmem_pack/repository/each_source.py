"""Running `backup` or `sync` over several sources, of which any may fail alone."""

import os
from collections.abc import Callable, Sequence

from ..errors import EmptySource, PackError, UsageError, explained
from ..report import Notice
from ..source import ReadOptions
from ..system.files import Place, is_url, without_secrets
from .recording import Recorder
from .reports import BackupReport, SourceResult
from .settings import Access
from .sources import LocalSource, usual_sources

Places = Place | Sequence[Place] | None
# Each place, with its format if that is known.
Listed = list[tuple[Place, str | None]]


def listed(sources: Places) -> Listed:
    if sources is None:
        return []
    places = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    if not places:  # As from a pattern that matched nothing.
        raise UsageError("the list of sources is empty; None stands for every agent's memory")
    return [(one, None) for one in places]


def found_here(options: ReadOptions) -> Listed:
    if options.get("format") or options.get("namespace"):
        raise UsageError("--from and --namespace need a SOURCE")
    return list(usual_sources())


def access_in(options: ReadOptions, given: Access) -> Access:
    """A repository's own options, with those that it shares with sources."""
    if unknown := options.keys() - ReadOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    given["audience"], given["trust"] = options.pop("audience", None), options.pop("trust", None)
    return {**given, "identity": options.get("identity", ())}


def for_each(
    places: Listed,
    report: BackupReport,
    opened: Callable[[Place, str | None], LocalSource],
    work: Callable[[LocalSource], Recorder],
    *,
    were_found: bool,
) -> None:
    """The error of a lone source that was named is raised. Any other is a problem in the report."""
    done: dict[str, str] = {}  # By a source's folder in the repository, its name here.
    for place, format in dict.fromkeys(places):
        name = without_secrets(str(place)) if is_url(place) else os.fspath(place)
        try:
            with explained():
                source = opened(place, format)
                if (other := done.get(source.copy.folder)) and not source.copy.state.base:
                    raise UsageError(
                        f"{other} has the same name, {source.copy.state.name!r}; give one of "
                        "them a --namespace, in a run of its own"
                    )
                _add_result(report, source, work(source))
                done[source.copy.folder] = source.name
        except PackError as error:
            if len(places) == 1 and not were_found:
                raise
            if not (were_found and isinstance(error, EmptySource)):  # It has no memory yet.
                report.fail(Notice(name, "source-failed", str(error)))


def _add_result(report: BackupReport, source: LocalSource, recorder: Recorder) -> None:
    state, sizes = source.copy.state, source.repository.storage.sizes
    result = SourceResult(name=state.name, format=state.format, path=source.name)
    result.records = state.records
    for snapshot in recorder.snapshots:
        result.added += snapshot.added
        result.changed += snapshot.changed
        result.removed += snapshot.removed
        result.size += sizes.get(snapshot.file, 0)
        report.snapshot = None if report.dry_run else snapshot.id
    report.sources.append(result)
    report.take(recorder.report)
