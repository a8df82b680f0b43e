"""A local folder or store, matched with its source in the repository."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from ..errors import EmptySource, RefusedError, UsageError
from ..layout import Layout
from ..pipeline.intake import Intake
from ..pipeline.refresh import signature_of
from ..record import to_json
from ..registry import Format, built_in, find_format, formats
from ..report import Report
from ..source import ReadOptions
from ..system.files import Place, is_url, without_secrets
from ..system.homes import HOME_NAMES
from ..system.machine import place_token
from ..system.signatures import DATABASE
from .folder_target import FolderTarget
from .local_copy import LocalCopy, State, move_state, remembered, state_files
from .moves import moved_from
from .repository import Repository
from .snapshots import Header, Snapshot, family_of
from .targets import Target
from .timeline import Timeline, timelines

MOUNT = "mount"
_REMEMBERED = ("namespace", "select", "include", "exclude", "allow_secrets", "map", "dates")


def usual_sources() -> list[tuple[Path, str]]:
    """The memory that agents keep on this machine, each place with its format."""
    found = ((place, entry.name) for entry in formats() for place in entry.usual_places())
    return list(dict.fromkeys(found))


def is_blank(place: Place) -> bool:
    """Whether it is a new or empty folder. Git or Obsidian may have been there first."""
    if is_url(place) or not os.path.isdir(place):
        return not (is_url(place) or os.path.lexists(place))
    return all(name.startswith(".") and name != ".raw" for name in os.listdir(place))


def hints_from(projects: Sequence[Place]) -> list[Path]:
    listed = [projects] if isinstance(projects, str | os.PathLike) else projects
    return [Path.cwd(), *(Path(one).expanduser().absolute() for one in listed)]


def described(place: Place, options: ReadOptions, hints: Sequence[Path] = ()) -> State:
    """What a place is, by its contents. Raises `EmptySource`."""
    if is_blank(place):
        reason = "is empty" if os.path.isdir(place) else "does not exist"
        raise EmptySource(f"{place} {reason}; check the path")
    with Intake(place, options, Report()) as intake:
        source = intake.sources[0]
        is_folder = not (source.url or source.is_copy) and source.path.is_dir()
        layout = source.entry.layout_of(source.path) if is_folder else None
        name = source.namespace
        if source.url and not options.get("namespace"):
            name = source.name.rstrip("/").rpartition("/")[2]
        elif layout and not options.get("namespace"):
            layout.match_projects({}, {}, hints)
            name = layout.shared_name(name)
        return State(b"", name, source.format, layout is not None)


def matching(headers: Sequence[Header], name: str, format: str | None = None) -> Header | None:
    """The source of this name, or else the only one."""
    fitting = [one for one in headers if not format or family_of(one.format) == family_of(format)]
    named = [one for one in fitting if one.source == name] or fitting
    return named[0] if len(named) == 1 else None


def check_fits_name(place: Place, format: str) -> None:
    """As any other format, a repository could put settings and hooks into a new home."""
    if Path(os.path.abspath(place)).name in HOME_NAMES and not find_format(format).is_home:
        raise UsageError(f"{place} is an agent's home, and the source is {format}; name a folder")


class LocalSource:
    """`joins` is for `sync`: a place that is new here may take the name of one that is not."""

    def __init__(
        self,
        repository: Repository,
        place: Place,
        given: ReadOptions,
        *,
        joins: bool = False,
        projects: Sequence[Place] = (),
    ) -> None:
        if os.fspath(place) in ("", "-"):
            raise UsageError("a stream has no earlier state to compare with; name a folder or file")
        self.repository = repository
        self.name = without_secrets(str(place)) if is_url(place) else os.fspath(place)
        self.path = None if is_url(place) else Path(os.path.abspath(Path(place).expanduser()))
        if self.path and self.path.name == DATABASE and self.path.is_file():
            self.path = self.path.parent
            given = {**given, "format": MOUNT}
        self.place: Place = self.path or place
        self._hints, self._progress = hints_from(projects), given.get("progress")
        self._refuse_overlap()
        # Taken before anything is read, so that a change meanwhile shows the next time.
        self.signature = signature_of(self.path) if self.path else None
        token = place_token(self.path or self.name)
        if (state := self._remembered(token, given)) is None:
            token, state = self._new_here(token, given, joins)
        self.copy = LocalCopy(repository, token, state)
        self.timeline = Timeline(repository, self.copy.folder)
        own = self.copy.state
        options = own.options | state.options
        options |= {key: value for key in _REMEMBERED if (value := cast(Any, given).get(key))}
        if to_json([options, state.format]) != to_json([own.options, own.format]):
            own.options, own.format, own.signature = options, state.format, None
        own.place = os.fsencode(self.path or self.name)

    # These are not needed for a source that has not been touched, and take time to import.

    @cached_property
    def entry(self) -> Format:
        return find_format(self.copy.state.format)

    @cached_property
    def options(self) -> ReadOptions:
        options = cast(ReadOptions, dict(self.copy.state.options))
        options["format"], options["progress"] = self.entry.name, self._progress
        if not self.repository.is_private:
            options["audience"] = self.repository.settings.audience
        if self.entry in built_in():  # It would give the namespace to records that have none.
            options["namespace"] = None
        return options

    @cached_property
    def layout(self) -> Layout | None:
        if not (self.path and self.copy.state.has_files):
            return None
        return self.entry.layout_of(self.path, self.options.get("include", ()))

    @property
    def has_pages(self) -> bool:
        """Two such folders with no path in common are two sources. Two homes are not."""
        return self.copy.state.has_files and not self.entry.is_home

    def unrelated_to(self, snapshot: Snapshot) -> RefusedError:
        return RefusedError(
            f"{self.name} and the {self.copy.state.name!r} of {snapshot.machine} have no path in "
            "common; if they are two sources of one name, give this one a --namespace. "
            "--force takes them for one"
        )

    def refuse_namesake(self) -> None:
        """For a first backup, which would otherwise stand for another folder's too."""
        for other in remembered(self.repository):
            is_namesake = other.base and other.folder_in(self.repository) == self.copy.folder
            if is_namesake and not other.is_gone and other.place != self.copy.state.place:
                raise RefusedError(
                    f"{os.fsdecode(other.place)} has the same name, {other.name!r}; give "
                    f"{self.name} a --namespace, in a run of its own. --force takes them for one"
                )

    def _refuse_overlap(self) -> None:
        folder = self.repository.storage.folder
        if folder and self.path and self.path.resolve().is_relative_to(folder.resolve()):
            raise UsageError(f"{self.name} is or lies in the repository; name another place")

    def _remembered(self, token: str, given: ReadOptions) -> State | None:
        format, namespace = given.get("format"), given.get("namespace")
        for known in remembered(self.repository, token):
            is_same_format = not format or family_of(format) == family_of(known.format)
            if is_same_format and namespace in (None, known.name, known.options.get("namespace")):
                # A folder of pages may become one whose labels are in other files.
                is_untouched = self.signature and self.signature == known.signature
                if format or (not is_untouched and find_format(known.format).output == "folder"):
                    known.format = format or self._present_format(known)
                return known
        return None

    def _new_here(self, token: str, given: ReadOptions, joins: bool) -> tuple[str, State]:
        """The token under which its state is kept, and that state."""
        repository, namespace = self.repository, given.get("namespace")
        try:
            state = described(self.place, given, self._hints)
        except EmptySource:
            if not joins:
                raise
            state, joins = self._to_fill(namespace, given.get("format")), False
        entry = find_format(state.format)
        if entry.is_sealed and not repository.is_private:
            state.has_files = False  # Its manifest and sidecars tell of the private files too.
        if self.path and (
            file := moved_from(repository, self.path, state, is_named=bool(namespace))
        ):
            old_token = file.name.partition("_")[0]
            old = dict(state_files(repository, old_token))[file]
            message = f"it was {os.fsdecode(old.place)}, and goes on as {old.name!r}"
            repository.report.warn(self.name, "moved", message)
            if old.has_files and not entry.is_home:
                old.options["namespace"] = old.name
            if repository.dry_run:
                return old_token, old
            move_state(file, token)
            return token, old
        may_join = joins and not namespace and (entry.name == MOUNT or entry.is_home)
        return token, self._joined(state) if may_join else state

    def _present_format(self, known: State) -> str:
        try:
            format = described(self.place, {}).format
        except UsageError:
            return known.format  # The reading says what is wrong, if anything is.
        if family_of(format) != family_of(known.format):
            raise UsageError(
                f"{self.name} was {known.format}, and now looks like {format}; choose with --from"
            )
        return format

    def _headers(self) -> list[Header]:
        return list(filter(None, (one.newest_header() for one in timelines(self.repository))))

    def _to_fill(self, namespace: str | None, format: str | None) -> State:
        assert self.path
        headers = [one for one in self._headers() if one.has_files or one.format == MOUNT]
        header = matching(headers, namespace or self.path.name, format)
        if header is None or (namespace and namespace != header.source):
            names = ", ".join(sorted(f"{one.source} ({one.format})" for one in headers))
            choice = f"choose one of {names} with --namespace" if names else "it has no source yet"
            raise EmptySource(
                f"{self.name} is new or empty, and cannot be filled from {self.repository.name}: "
                + choice
            )
        check_fits_name(self.path, header.format)
        state = State(b"", header.source, header.format, header.has_files)
        if header.has_files and not find_format(header.format).is_home:
            state.options["namespace"] = header.source
        return state

    def _joined(self, state: State) -> State:
        """The name of a mount's folder or of a home is no namespace that the user chose."""
        layout = find_format(state.format).layout_of(self.path or Path())
        if layout and self.path and layout.shared_name(self.path.name) != self.path.name:
            return state  # It is one project's memory.
        taken = {(one.name, one.format) for one in remembered(self.repository)}
        free = [
            one
            for one in self._headers()
            if one.source == state.name or (one.source, one.format) not in taken
        ]
        if (header := matching(free, state.name, state.format)) and header.source != state.name:
            message = f"it is synced with {header.source!r}; --namespace would keep it apart"
            self.repository.report.warn(self.name, "joined", message)
            state.name = header.source
        return state

    def match_projects(self, headers: Iterable[Header]) -> None:
        """Every snapshot lists all the projects that its machine has heard of."""
        if not self.layout:
            return
        state = self.copy.state
        for header in headers:
            state.other_projects = state.other_projects | header.projects
        found = self.layout.match_projects(state.projects, state.other_projects, self._hints)
        for prefix, old in state.projects.items():
            if found.get(prefix, old).folder != old.folder:
                # It has moved. Its files have yet to be written there, and are not deleted.
                query = "UPDATE entries SET local_digest = x'' WHERE instr(key, ?) = 1"
                self.copy.database.execute(query, (prefix,))
        if found != state.projects:
            state.projects, state.signature = found, None
            self.copy.database.execute("UPDATE entries SET local_fingerprints = NULL")

    @cached_property
    def target(self) -> Target | None:
        """None for a store that `sync` cannot write."""
        repository = self.repository
        if self.layout:
            return FolderTarget(
                self.layout,
                self.options.get("exclude", ()),
                is_home=self.entry.is_home,
                is_private=repository.is_private,
                dry_run=repository.dry_run,
            )
        if self.path and self.entry.name == MOUNT and not self.path.is_file():
            from .mount_target import MountTarget

            return MountTarget(self.path, dry_run=repository.dry_run)
        return None
