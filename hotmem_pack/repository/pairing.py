"""What `restore` writes: in which format, and from which of a repository's sources."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import UsageError
from ..pipeline.intake import Intake
from ..registry import Format, find_format, formats
from ..system.files import Place, is_url
from .reader import Chosen
from .snapshots import family_of
from .sources import MOUNT, described, hints_from


class Destination(NamedTuple):
    """`name` is the one that a backup of it would have. `format` is None if nothing tells it."""

    place: Place
    name: str
    format: str | None
    is_guess: bool = False  # Any folder with some Markdown left in it looks like a wiki.

    @classmethod
    def at(cls, place: Place, to: str | None, projects: Sequence[Place]) -> "Destination":
        name = os.path.basename(place)
        format = find_format(to).name if to else _program_of(name)
        with suppress(UsageError):  # It is new, emptied or damaged.
            found = described(place, {"format": format}, hints_from(projects))
            return cls(place, found.name, found.format, not format and _is_wiki(found.format))
        return cls(place, name, format)


def _is_wiki(format: str) -> bool:
    return family_of(format) == "wiki"


def _program_of(name: str) -> str | None:
    """The format of the program whose usual folder has this name, as `.claude` is Claude Code's."""
    programs = (entry.name for entry in formats() if entry.finder and entry.name != MOUNT)
    return next((one for one in programs if name == "." + one.partition("-")[0]), None)


def choose(every: list[Chosen], destination: Destination, namespace: str | None) -> Chosen | None:
    """The one source that the destination is a copy of. None if it is a mount for all of them."""
    format, name = destination.format, namespace or destination.name
    named = [one for one in every if one.header.source == name]
    if namespace and not named:  # As `log` prints a name that it cannot read.
        named = [one for one in every if one.snapshot.source == namespace]
    fitting = [one for one in every if format and family_of(one.header.format) == family_of(format)]
    both = [one for one in named if one in fitting]
    if namespace or destination.is_guess:
        found = both or named or ([] if namespace else fitting or every)
    elif format == MOUNT and not fitting and len(every) > 1:
        return None
    else:
        found = both or fitting or named or _holding(every, destination.place) or every
    if len(found) == 1:
        return found[0]
    names = ", ".join(sorted(f"{one.header.source} ({one.header.format})" for one in every))
    option = "--to" if len(named) > 1 else "--namespace"
    raise UsageError(f"{every[0].timeline.repository.name} has {names}; choose one with {option}")


def _holding(every: list[Chosen], place: Place) -> list[Chosen]:
    """A store is named after its file, less the suffixes, or after the folder of that."""
    names = Path(place).name.partition(".")[0], Path(place).parent.name
    return [one for one in every if one.header.source in names and not one.header.has_files]


def format_for(destination: Destination, chosen: Chosen | None, intake: Intake) -> Format:
    """The destination's own. A new one gets the format that the source is a copy of."""
    header = chosen.header if chosen else None
    if header and header.has_files and destination.is_guess and header.source == destination.name:
        return find_format(header.format)
    if destination.format:
        return find_format(destination.format)
    entry = find_format(header.format if header else _format_of_records(intake))
    is_local = not (entry.name == "postgres" or is_url(destination.place))
    return entry if entry.writer and is_local else find_format(MOUNT)


def _format_of_records(intake: Intake) -> str:
    """That of the one folder or store that they all come from, or else a mount."""
    source = intake.sources[0]
    if source.format == MOUNT or source.entry.layout:
        return source.format
    names = {record.pack.get("format") for record in intake.records()}
    is_one = len(names) == len(intake.origins_met) == 1
    return next((entry.name for entry in formats() if is_one and entry.name in names), MOUNT)


def store_file(place: Path, format: str) -> Path:
    """For a format that is one file: that file, though its program's folder was named."""
    if not (place.is_dir() or _program_of(place.name)):
        return place
    files = filter(Path.is_file, place.glob("*"))
    stores = [file for file in files if Destination.at(file, None, ()).format == format]
    if len(stores) != 1:
        raise UsageError(f"a store of {format} is one file; name that file in {place}")
    return stores[0]
