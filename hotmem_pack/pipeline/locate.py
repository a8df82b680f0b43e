"""From what the user typed to a `Source`: a path, `-`, an archive or a URL."""

import os
import shutil
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO

from ..errors import UsageError
from ..report import Report
from ..source import ReadOptions
from ..system.archives import archive_kind, unpack
from ..system.files import Place, is_url, without_secrets
from ..system.homes import lies_in_home
from ..system.staging import workspace
from .opened import OpenedSource


def locate(place: Place, options: ReadOptions, report: Report, cleanup: ExitStack) -> OpenedSource:
    name = os.fspath(place)
    if is_url(place):
        return OpenedSource(without_secrets(name), Path(os.devnull), options, report, cleanup, name)
    source = OpenedSource(name, path := Path(name).expanduser(), options, report, cleanup)
    if name == "-":
        source.name, source.path = "stdin", _saved(sys.stdin.buffer, cleanup)
    elif not name or not path.exists():
        raise UsageError(f"{name or 'a source with an empty name'} does not exist; check the path")
    elif path.is_fifo():
        with path.open("rb") as stream:
            source.path = _saved(stream, cleanup)
    else:
        source.named_path, source.is_in_home = path, lies_in_home(path)
    if not (source.head or (source.path.is_dir() and any(source.path.iterdir()))):
        raise UsageError(f"{source.name} is empty; there is nothing to read")
    if kind := archive_kind(source.head):
        unpacked = unpack(source.path, source.name, kind, cleanup.enter_context(workspace()))
        source = replace(source, path=unpacked.root, as_of=unpacked.as_of)
        source.is_in_home |= lies_in_home(unpacked.root)
        report.left_out += unpacked.left_out
        for problem in unpacked.problems:
            source.reject(problem.code, problem.message, problem.where)
    return source


def _saved(stream: IO[bytes], cleanup: ExitStack) -> Path:
    path = cleanup.enter_context(workspace()) / "stdin"
    with path.open("wb") as copy:
        shutil.copyfileobj(stream, copy)
    return path
