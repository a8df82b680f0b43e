"""The JSON values in saved output: one to a line, or pretty-printed one after another."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from hotmem_pack.errors import UsageError
from hotmem_pack.folders import File, walk
from hotmem_pack.record import MAX_RECORD_BYTES
from hotmem_pack.source import Source, numbered_lines

from . import LOG_NAME, SECRET_FILES, may_be_output

_PRETTY_STARTS = (b"{", b"[", b"[{")
_STRING = re.compile(rb'"(?:[^"\\]|\\.)*+"?')
_decode = msgspec.json.Decoder().decode


def saved_files(source: Source) -> list[File]:
    if source.path.is_file():
        if source.path.resolve().name == SECRET_FILES[0]:
            raise UsageError(
                f"{source.name} holds an API key and is never read; "
                "save `cogx agent list --json` for the agents"
            )
        return [File("", str(source.path))]
    files = walk(source, admit=lambda path: path.endswith("/") or may_be_output(Path(path).name))
    files = [file for file in files if Path(file.location).resolve().name not in SECRET_FILES]
    # A rotated log is older than the current one, so it is read first.
    return sorted(files, key=lambda file: file.path.replace(f"{LOG_NAME}.1", "events"))


def documents(source: Source, files: list[File]) -> Iterator[Any]:
    """Each JSON value, with `source.file` and `source.line` set to where it starts."""
    for file in files:
        source.file = file.path
        lines = numbered_lines(source, Path(file.location))
        for text in lines:
            first = last = source.line
            if len(text) < 8 and text.strip() in _PRETTY_STARTS:
                text = _rest_of_value(source, text, lines)
                last, source.line = source.line, first
            try:
                value = _decode(text)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                source.reject("invalid-record", f"not valid JSON: {error}")
            else:
                yield from value if type(value) is list else (value,)
            source.line = last
    source.file = ""


def _rest_of_value(source: Source, start: bytes, lines: Iterator[bytes]) -> bytes:
    text, depth = bytearray(start), len(start.strip())
    for line in lines:
        text += line + b"\n"
        if len(text) > MAX_RECORD_BYTES:
            raise UsageError(
                f"{source.where}: a value is over the limit of {MAX_RECORD_BYTES >> 20} MiB; "
                "save one output to a line"
            )
        bare = _STRING.sub(b"", line)
        depth += bare.count(b"{") + bare.count(b"[") - bare.count(b"}") - bare.count(b"]")
        if depth <= 0:
            break
    return bytes(text)
