"""From what the user typed to a `Source`: a path, `-`, an archive or a URL."""

import os
import re
import shutil
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from .archives import archive_kind, unpack
from .errors import UsageError
from .homes import lies_in_home
from .report import Report
from .source import Place, ReadOptions, Source
from .staging import WORKSPACE_PREFIX, workspace

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")


def is_url(place: Place) -> bool:
    return isinstance(place, str) and _URL.match(place) is not None


def without_secrets(url: str) -> str:
    """A URL as it may be shown: no user, password or query."""
    scheme, _, rest = url.partition("://")
    before_query, _, query = rest.partition("?")
    # An @ after the first ? is in a password or in the query, and nothing tells which.
    return f"{scheme}://{'...' if '@' in query else before_query.rpartition('@')[2]}"


def locate(place: Place, options: ReadOptions, report: Report, cleanup: ExitStack) -> Source:
    name = os.fspath(place)
    if is_url(place):
        return Source(without_secrets(name), Path(os.devnull), options, report, cleanup, url=name)
    path = Path(name).expanduser()
    if name == "-":
        name, path = "stdin", cleanup.enter_context(workspace()) / "stdin"
        with path.open("wb") as copy:
            shutil.copyfileobj(sys.stdin.buffer, copy)
    elif not name or not path.exists():
        raise UsageError(f"{name or 'a source with an empty name'} does not exist; check the path")
    elif path.is_fifo():
        pipe, path = path, cleanup.enter_context(workspace()) / "stdin"
        with pipe.open("rb") as stream, path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
    source = Source(name, path, options, report, cleanup)
    if path.parent.name.startswith(WORKSPACE_PREFIX) and path.name == "stdin":
        source.copy_of = None
    else:
        source.is_in_home = lies_in_home(path)
    if not (source.head or (path.is_dir() and any(path.iterdir()))):
        raise UsageError(f"{name} is empty; there is nothing to read")
    if kind := archive_kind(source.head):
        root = unpack(source, kind, cleanup.enter_context(workspace()))
        source = replace(source, path=root)
        source.copy_of = path if source.copy_of is False else None
        source.is_in_home |= lies_in_home(root)
    return source
