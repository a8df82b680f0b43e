"""Records as a folder of Markdown.

One source of the target's own format gets its files back as they were. Any other set of records
becomes pages that carry them, with an index.
"""

import os
import posixpath
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from io import DEFAULT_BUFFER_SIZE
from typing import IO, Any

from msgspec.structs import replace

from hotmem_pack.destination import Export, Spool
from hotmem_pack.errors import InvalidRecord, UsageError
from hotmem_pack.folders import HOME_NAMES, PERSONAL_FILE
from hotmem_pack.lifecycle import annotate, audience_of, is_expired, is_hidden, is_live
from hotmem_pack.record import MAX_RECORD_BYTES, Record, canonical
from hotmem_pack.source import Attachment

from .. import is_markdown
from ..reading.records import page_record
from ..syntax.canvas import canvas_text
from ..syntax.carried import shown_title
from ..syntax.pages import MAX_PAGE_BYTES, NotAPage, page_bytes, parse_page
from .carrying import carried_page
from .indexes import Entry
from .placing import Contents, Place, Placer, is_file
from .relinking import field_paths, link_changes

_MAX_LISTED_CHARS = 200
# What the reader works out again from a file and its path.
ASSET_FIELDS = (
    *("attachment", "byte_length", "byte_offset", "fact_summary", "id", "identifier"),
    *("memory_type", "namespace", "source", "source_checksum", "source_format", "source_uri"),
    *("pack.audience", "pack.format", "pack.links", "pack.origin", "pack.role", "pack.title"),
)


@dataclass(frozen=True, kw_only=True)
class Style:
    """How one format's folders differ from another's."""

    wikilinks: bool
    is_okf: bool = False
    reserved: tuple[str, ...] = ()  # File names that no page may have, in any folder.
    # Gives the path and text of each index: `index.md`, and any with a reserved name.
    indexes: Callable[[list[Entry]], Iterable[tuple[str, str]]] = lambda entries: ()
    # Gives the path and bytes of a file that goes with a record's page, from the page's path.
    sidecar: Callable[[Record, str], tuple[str, bytes]] | None = None


def write_folder(export: Export, records: Spool, style: Style) -> None:
    contents = Contents.of(records)
    if contents.are_all_files and contents.only_format == export.format:
        _write_own(export, records, contents, style)
    elif not _write_beside_own(export, records, style):
        ids = write_carried(export, records, Placer(contents, style.reserved, ["index.md"]), style)
        export.note_written(ids)


def _write_beside_own(export: Export, records: Spool, style: Style) -> bool:
    """In the folder that they came from, pages keep their places, whatever else a mount holds."""
    if (origin := export.origin_of_folder()) is None:
        return False
    own, others = (export.keep_open(Spool()) for _ in range(2))
    for record in records:
        (own if record.pack.get("origin") == origin else others).extend([canonical(record)])
    contents = Contents.of(own)
    if not (contents.are_all_files and contents.only_format == export.format):
        return False
    _write_own(export, own, contents, style)
    placer = Placer(Contents(), style.reserved, [record.source_uri for record in own])
    export.note_written(
        write_carried(export, others, placer, Style(wikilinks=style.wikilinks, is_okf=style.is_okf))
    )
    return True


def _write_own(export: Export, records: Spool, contents: Contents, style: Style) -> None:
    for record in records:
        path = record.source_uri
        if record.memory_type == "file" or record.source_format == "txt":
            put_asset(export, record, ASSET_FIELDS, shows_status=False)
            continue
        # A page may be private or hidden only by the word of another file.
        other = str(_implied(record).get("by", path))
        is_whole = other in contents.paths or export.origin_of_folder()
        data = own_page(record) if is_whole else None
        if data is None:
            has_expired = is_expired(record, export.now)
            data = carried_page(record, path, is_expired=has_expired, is_okf=style.is_okf)
        put(export, path, data)


def put_asset(export: Export, record: Record, kept: Iterable[str], *, shows_status: bool) -> bool:
    """Write a file at its own path, if it can be. `kept` has the fields that are not lost."""
    content = export.attachment(record) if record.memory_type == "file" else page_bytes(record)
    if content is None:
        export.withhold("bytes-missing")
        message = "the source has only a reference to this file; export from a package or a mount"
        export.warn("missing-file", message, record.source_uri)
    elif not (shows_status or is_live(record, export.now)):
        export.withhold("hidden")
    else:
        has_text = record.fact_text and (isinstance(content, bytes) or _is_canvas(record, content))
        export.lose_all_but(record, (*kept, "fact_text", "pack.native") if has_text else kept)
        put(export, record.source_uri, content)
        return True
    return False


def _is_canvas(record: Record, attachment: Attachment) -> bool:
    """Whether the bytes are a canvas that has the record's text."""
    with suppress(InvalidRecord), attachment.open() as file:
        return canvas_text(file.read(MAX_RECORD_BYTES)) == record.fact_text
    return False


def _implied(record: Record) -> dict[str, Any]:
    implied = record.pack.get("native", {}).get("implied")
    return implied if type(implied) is dict else {}


def own_page(record: Record, finish: Callable[[Record], object] | None = None) -> bytes | None:
    """The page's own file with its present text, unless that would misstate the record.

    `finish` does to a page's record what the format's reader does to it.
    """
    data, info = page_bytes(record), record.pack
    try:
        page = parse_page(record.source_uri, data)
    except NotAPage:
        return None
    if implied := _implied(record):
        page.native["implied"] = implied
    is_rewritten = page.checksum != record.source_checksum
    if page.head and not (record.head or is_rewritten):  # It was read as text from end to end.
        page = replace(page, head="", fields={}, body=page.head + page.body)
        del page.native["head"]
    read = page_record(
        page,
        record.namespace,
        format=info.get("format", ""),
        origin=info.get("origin", ""),
        role=info.get("role", ""),
    )
    parts = record.source_uri.split("/")
    if "audience" in info and (parts[-1] == PERSONAL_FILE or not HOME_NAMES.isdisjoint(parts)):
        annotate(read, audience="private")  # It lies in an agent's home.
    if finish:
        finish(read)
    # What follows from the text is worked out again by the reader.
    title = info.get("title", "")
    is_quoted = title in record.fact_text or title in record.source_uri
    has_derived_title = (is_rewritten or is_quoted) and "title" not in page.fields
    derived = ("links", "title") if has_derived_title else ("links",)
    read.metadata["pack"] |= {key: info.get(key) for key in derived if key in info}
    if record.fact_summary == title and has_derived_title and not record.fact_text.strip():
        read.fact_summary = title
    read.content_hash, read.source_checksum = record.content_hash, record.source_checksum
    # Comparing the texts as they are is much faster than encoding them.
    is_same = read.fact_text == record.fact_text and _but_text(read) == _but_text(record)
    return data if is_same else None


def _but_text(record: Record) -> bytes:
    return canonical(replace(record, fact_text="", embedding=None))


def write_carried(export: Export, records: Spool, placer: Placer, style: Style) -> list[str]:
    """Each record as a page that carries it, with its attachment, and indexes. Gives the ids."""
    places: dict[str, Place] = {}
    renamed: set[str] = set()
    for record in records:
        places[record.id] = place = placer.place(record, bool(export.attachment(record)))
        name = posixpath.basename(_linked(place))
        if not is_file(record) or name != posixpath.basename(record.source_uri):
            renamed.add(record.id)
    paths = {name: _linked(place) for name, place in places.items()}
    entries = []
    for record in records:
        place, has_expired = places[record.id], is_expired(record, export.now)
        page = carried_page(
            record,
            place.page,
            links=link_changes(record, place.page, paths, renamed, wikilinks=style.wikilinks),
            paths=field_paths(record, place.page, paths) if style.is_okf else None,
            is_expired=has_expired,
            attachment=posixpath.basename(place.attachment),
            is_okf=style.is_okf,
        )
        if len(page) > MAX_PAGE_BYTES:
            export.lose("all but the text")
            export.warn("too-large", "this page would be read back as an asset", place.page)
        put(export, place.page, page)
        if attachment := export.attachment(record):
            put(export, place.attachment, attachment)
        if style.sidecar:
            put(export, *style.sidecar(record, place.page))
        entries.append(index_entry(record, place.page, has_expired))
    for path, text in style.indexes(entries):
        put(export, path, text.encode())
    return list(places)


def _linked(place: Place) -> str:
    """Where links to a record lead: to an asset itself, not to the page about it."""
    is_asset = place.attachment and not is_markdown(place.attachment.removesuffix(".original"))
    return place.attachment if is_asset else place.page


def index_entry(record: Record, path: str, has_expired: bool) -> Entry:
    is_retired = has_expired or is_hidden(record)
    summary = "Deprecated." if is_retired else (record.fact_summary or "")[:_MAX_LISTED_CHARS]
    title = shown_title(record)[:_MAX_LISTED_CHARS]
    return Entry(path, title, summary, audience_of(record) == "private")


def put(export: Export, path: str, content: bytes | Attachment) -> None:
    """A new file in the export."""
    try:
        with _created(os.fsencode(export.path) + f"/{path}".encode()) as file:
            if isinstance(content, bytes):
                file.write(content)
            else:
                content.copy_to(file.write)
    except (FileExistsError, NotADirectoryError):
        raise UsageError(
            f"{path} and another file differ only in case, which this file system cannot hold; "
            "export to one that can, or rename one of them"
        ) from None


def _created(place: bytes) -> IO[bytes]:
    try:
        # With a size given, `open` does not ask whether the file is a terminal.
        return open(place, "xb", buffering=DEFAULT_BUFFER_SIZE)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(place))
        return open(place, "xb")
