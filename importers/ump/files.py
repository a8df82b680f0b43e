"""UMP records in files: a JSON array, JSON lines, one JSON object, or Markdown."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec

from hotmem_pack.errors import InvalidRecord, RefusedError, UsageError
from hotmem_pack.folders import walk
from hotmem_pack.record import MAX_RECORD_BYTES, to_json
from hotmem_pack.source import CHUNK_BYTES, Source, numbered_lines

from . import RECORD_FOLDER, SUFFIXES, has_record_line

Form = Literal["array", "lines", "object", "markdown"]
_OBJECT_START = re.compile(rb'\{\s*("\w+")')
_JSON_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(\s*\{\s*\".*?)\n---[ \t]*(?:\n|\Z)", re.DOTALL)
_BLANK_LINES = re.compile(r"\A(?:[ \t]*\n)+")
_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


def items(source: Source) -> Iterator[tuple[Form, bytes | msgspec.Raw]]:
    """The JSON of each record, and the form of its file. Keeps the source's place in step."""
    if not source.path.is_dir():
        yield from _items_of(source, source.path)
        return
    files = walk(source, admit=_is_memory)
    for number, file in enumerate(files):
        source.file = file.path
        for item in _items_of(source, Path(file.location)):
            source.progress(number, len(files))
            yield item


def _is_memory(path: str) -> bool:
    """Only record files are read: the server keeps its private key in the same folder."""
    is_hidden = path.rpartition("/")[2].startswith(".")
    return path == f"{RECORD_FOLDER}/" or (path.lower().endswith(SUFFIXES) and not is_hidden)


def _items_of(source: Source, path: Path) -> Iterator[tuple[Form, bytes | msgspec.Raw]]:
    source.line = 0
    form = _form_of(source, path)
    if form == "array":
        yield from ((form, item) for item in _array_items(source, path))
    elif form == "lines":
        yield from ((form, line) for line in numbered_lines(source, path))
    elif path.stat().st_size > MAX_RECORD_BYTES:
        source.reject("too-large", f"the record is over the limit of {MAX_RECORD_BYTES >> 20} MiB")
    elif form == "object":
        yield form, path.read_bytes().removeprefix(BOM_UTF8)
    else:
        try:
            yield form, to_json(_from_markdown(path))
        except InvalidRecord as error:
            source.reject("invalid-record", str(error))


def _form_of(source: Source, path: Path) -> Form:
    with path.open("rb") as file:
        head = file.read(1 << 16).removeprefix(BOM_UTF8).lstrip()
    if head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise UsageError(f"{source.where} is UTF-16; save it as UTF-8")
    if head.startswith(b"["):
        # That may be a damaged first line: in an array, a record is followed by a comma.
        return "lines" if has_record_line(head) and not re.search(rb"\},\r?\n", head) else "array"
    if head.startswith(b"---") or path.suffix.lower() == ".md":
        return "markdown"
    first, _, rest = head.partition(b"\n")
    is_multiline = not first.rstrip().endswith(b"}") and rest.lstrip().startswith(b'"')
    return "object" if is_multiline and not has_record_line(head) else "lines"


def _array_items(source: Source, path: Path) -> Iterator[msgspec.Raw]:
    """Reads a chunk at a time, so that a large array is never in memory whole."""
    source.progress(0, path.stat().st_size)
    with path.open("rb") as file:
        pending = file.read(CHUNK_BYTES).removeprefix(BOM_UTF8)
        while more := file.read(max(CHUNK_BYTES, len(pending))):
            whole, pending = _split_whole_items(pending)
            source.progress(file.tell())
            yield from whole
            pending += more
    try:
        yield from _decode_array(pending)
    except (msgspec.DecodeError, RecursionError) as error:
        # The decoder's offset counts from the last cut, so it would mislead.
        cause = str(error).partition(" (byte")[0]
        raise RefusedError(
            f"{source.where} is damaged or cut short ({cause}); get a new copy"
        ) from error


def _split_whole_items(pending: bytes) -> tuple[list[msgspec.Raw], bytes]:
    """The whole items at the start of a partial array, and the rest as an array of its own."""
    if first := _OBJECT_START.search(pending):
        commas = [gap.start() for gap in re.finditer(rb",\s*\{\s*" + first[1], pending)]
        for comma in commas[:-4:-1]:
            try:
                return _decode_array(pending[:comma] + b"]"), b"[" + pending[comma + 1 :]
            except (msgspec.DecodeError, RecursionError):
                continue
    return [], pending


def _from_markdown(path: Path) -> dict[str, Any]:
    """The SDK writes JSON between the --- lines, and the specification shows YAML."""
    try:
        page = path.read_text("utf-8-sig")
        if match := _JSON_FRONT_MATTER.match(page):
            head, document = match[0], msgspec.json.decode(match[1], type=dict[str, Any])
        else:
            head, document = _yaml_front_matter(page)
    except UnicodeDecodeError:
        raise InvalidRecord("the file is not UTF-8; save it so") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidRecord(f"the front matter is not valid JSON: {error}") from error
    body = document.get("body")
    text = _BLANK_LINES.sub("", page[len(head) :]).rstrip()
    body = body if isinstance(body, dict) else {}
    return {**document, "body": {**body, "text": text or body.get("text", "")}}


def _yaml_front_matter(page: str) -> tuple[str, dict[str, Any]]:
    from ..markdown.syntax import frontmatter

    head, fields, problems = frontmatter.read(page)
    # What is salvaged from bad YAML could lack the very key that withholds or ends the record.
    if unreadable := [problem for problem in problems if problem.is_unreadable]:
        raise InvalidRecord(f"line {unreadable[0].line}: the front matter cannot be read; mend it")
    if not fields:
        raise InvalidRecord("the file does not start with front matter between two --- lines")
    return head, fields
