"""From what the user gave to a `Source`: a path, a URL, a stream or records."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from ..errors import EmptySource, UsageError
from ..record import Record
from ..report import Report
from ..source import ReadOptions
from ..system.archives import Unpacker, archive_kind, holds_only_parts
from ..system.files import Place, is_url, without_secrets
from ..system.homes import HOME_NAMES, lies_in_home
from ..system.signatures import is_repository, may_be_repository
from ..system.staging import workspace
from .opened import OpenedSource

Item = Record | Mapping[str, Any]
AnySource = Place | IO[bytes] | Iterable[Item]
Sources = AnySource | Iterable[AnySource]


def each_source(given: Any) -> list[AnySource]:
    """Only the first item is looked at, to tell records from a list of sources."""
    if _is_one_source(given):
        return [given]
    if isinstance(given, Mapping | Record):
        return [[given]]
    if isinstance(given, bytes) or not isinstance(given, Iterable):
        raise UsageError(
            f"a source is a path, a URL, a binary file or an iterable of records, not "
            f"{type(given).__name__}"
        )
    items = iter(given)
    if not (first := list(islice(items, 1))):
        raise UsageError("name at least one source, or give at least one record")
    if _is_one_source(first[0]) or isinstance(first[0], list | Iterator):
        return [source for one in chain(first, items) for source in each_source(one)]
    return [chain(first, items)]


def _is_one_source(given: object) -> bool:
    return isinstance(given, str | os.PathLike) or hasattr(given, "read")


def locate(place: Any, options: ReadOptions, report: Report, cleanup: ExitStack) -> OpenedSource:
    nowhere = Path(os.devnull)
    if not _is_one_source(place):
        return OpenedSource("records", nowhere, options, report, cleanup, items=iter(place))
    if isinstance(place, str | os.PathLike) and (parts := _repository_and_rest(os.fspath(place))):
        source = locate(parts[0], options, report, cleanup)
        source.name, source.snapshot = source.name + parts[1], parts[1]
        return source
    if is_url(place):
        return OpenedSource(without_secrets(place), nowhere, options, report, cleanup, place)
    is_stream = not isinstance(place, str | os.PathLike)
    name = _name_of(place) if is_stream else os.fspath(place)
    source = OpenedSource(name, path := Path(name).expanduser(), options, report, cleanup)
    if is_stream:
        source.path = _saved(place, cleanup, path.name)
        source.is_undated = name == "stdin"
        if not source.is_undated:
            source.is_in_home = lies_in_home(path)
            os.utime(source.path, (path.stat().st_mtime,) * 2)
    elif name == "-":
        source.name, source.path = "stdin", _saved(sys.stdin.buffer, cleanup)
        source.is_undated = True
    elif not name or not path.exists():
        raise UsageError(f"{name or 'a source with an empty name'} does not exist; check the path")
    elif path.is_fifo():
        with path.open("rb") as stream:
            source.path, source.is_undated = _saved(stream, cleanup), True
    else:
        source.named_path, source.is_in_home = path, lies_in_home(path)
    if not (source.head or (source.path.is_dir() and any(source.path.iterdir()))):
        raise EmptySource(f"{source.name} is empty; there is nothing to read")
    kind = archive_kind(source.head)
    if kind or (source.path.is_dir() and holds_only_parts(source.path)):
        unpacker = Unpacker(cleanup.enter_context(workspace()))
        root = unpacker.unpack(source.path, source.name, kind)
        # An archive of a home's contents has the home's name, which unpacking does not keep.
        if kind and (home := ".".join(path.name.split(".")[:2])) in HOME_NAMES:
            root = root.rename(root.with_name(home)) if root.name == home[1:] else root
            source.is_in_home = True
        source = replace(source, path=root, as_of=unpacker.as_of, unpacker=unpacker)
        source.is_in_home |= lies_in_home(root)
        source.report_unpacking(unpacker)
    return source


def _repository_and_rest(place: str) -> tuple[str, str] | None:
    """`R@SNAPSHOT`, `R#SOURCE` or both, in two parts. A file of that very name comes first."""
    if is_url(place):
        found = may_be_repository(place) and re.fullmatch(r"(.+?://.*/[^/@#]*)([@#][^/]*)", place)
        return (found[1], found[2]) if found else None
    for mark in reversed(list(re.finditer("[@#]", place))):  # Its own name may have them too.
        folder = Path(place[: mark.start()]).expanduser()
        if is_repository(folder) and not os.path.lexists(os.path.expanduser(place)):
            return place[: mark.start()] or ".", place[mark.start() :]
    return None


def _name_of(stream: Any) -> str:
    """That of its file, which gives the namespace that the path would."""
    if isinstance(stream.read(0), str):
        raise UsageError('the file is open as text; open it with "rb"')
    name = getattr(stream, "name", None)
    return name if isinstance(name, str) and os.path.isfile(name) else "stdin"


def _saved(stream: IO[bytes], cleanup: ExitStack, name: str = "stdin") -> Path:
    path = cleanup.enter_context(workspace()) / "saved" / name
    path.parent.mkdir()
    with path.open("wb") as copy:
        shutil.copyfileobj(stream, copy)
    return path
