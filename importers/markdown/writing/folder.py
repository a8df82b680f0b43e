"""Records as a folder of Markdown.

One source of the target's own format gets its files back as they were. Any other set of records
becomes pages that carry them, with an index.
"""

import os
import posixpath
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from io import DEFAULT_BUFFER_SIZE
from typing import IO

from msgspec.structs import replace

from hotmem_pack.destination import Export, Spool
from hotmem_pack.errors import UsageError
from hotmem_pack.folders import HOME_NAMES
from hotmem_pack.lifecycle import annotate, audience_of, is_expired, is_hidden, is_live
from hotmem_pack.record import Record, canonical
from hotmem_pack.source import Attachment

from .. import is_markdown
from ..reading.records import page_record
from ..syntax.carried import shown_title
from ..syntax.pages import MAX_PAGE_BYTES, NotAPage, page_bytes, parse_page
from .carrying import carried_page
from .indexes import Entry
from .placing import Contents, Place, Placer, is_file
from .relinking import link_changes

_MAX_LISTED_CHARS = 200
# What the reader works out again from a file and its path.
ASSET_FIELDS = (
    *("attachment", "byte_length", "byte_offset", "fact_summary", "id", "identifier"),
    *("memory_type", "namespace", "source", "source_checksum", "source_format", "source_uri"),
    *("pack.audience", "pack.format", "pack.origin", "pack.role", "pack.title"),
)


@dataclass(frozen=True, kw_only=True)
class Style:
    """How one format's folders differ from another's."""

    wikilinks: bool
    reserved: tuple[str, ...] = ()  # File names that no page may have, in any folder.
    # Gives the path and text of each index: `index.md`, and any with a reserved name.
    indexes: Callable[[list[Entry]], Iterable[tuple[str, str]]] = lambda entries: ()
    # Gives the path and bytes of a file that goes with a record's page, from the page's path.
    sidecar: Callable[[Record, str], tuple[str, bytes]] | None = None


def write_folder(export: Export, style: Style) -> None:
    records = export.spooled()
    contents = Contents.of(records)
    if contents.are_all_files and contents.only_format == export.format:
        _write_own(export, records)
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
    _write_own(export, own)
    placer = Placer(Contents(), style.reserved, [record.source_uri for record in own])
    export.note_written(write_carried(export, others, placer, Style(wikilinks=style.wikilinks)))
    return True


def _write_own(export: Export, records: Spool) -> None:
    for record in records:
        if record.memory_type == "file":
            put_asset(export, record, ASSET_FIELDS, shows_status=False)
        elif (data := own_page(record)) is not None:
            put(export, record.source_uri, data)
        else:
            path, has_expired = record.source_uri, is_expired(record, export.now)
            put(export, path, carried_page(record, path, is_expired=has_expired))


def put_asset(export: Export, record: Record, kept: Iterable[str], *, shows_status: bool) -> bool:
    """Write a file at its own path, if it can be. `kept` has the fields that are not lost."""
    if not (attachment := export.attachment(record)):
        export.withhold("bytes-missing")
        message = "the source has only a reference to this file; export from a package or a mount"
        export.warn("missing-file", message, record.source_uri)
    elif not (shows_status or is_live(record, export.now)):
        export.withhold("hidden")
    else:
        export.lose_all_but(record, kept)
        put(export, record.source_uri, attachment)
        return True
    return False


def own_page(record: Record, finish: Callable[[Record], object] | None = None) -> bytes | None:
    """The page's own file with its present text, unless that would misstate the record.

    `finish` does to a page's record what the format's reader does to it.
    """
    data, info = page_bytes(record), record.pack
    try:
        page = parse_page(record.source_uri, data)
    except NotAPage:
        return None
    read = page_record(
        page,
        record.namespace,
        format=info.get("format", ""),
        origin=info.get("origin", ""),
        role=info.get("role", ""),
    )
    if "audience" in info and not HOME_NAMES.isdisjoint(record.source_uri.split("/")):
        annotate(read, audience="private")  # It lies in an agent's home.
    if finish:
        finish(read)
    # What follows from the text is worked out again by the reader.
    is_rewritten = page.checksum != record.source_checksum
    derived = ("links", "title") if is_rewritten and "title" not in page.fields else ("links",)
    read.metadata["pack"] |= {key: info.get(key) for key in derived if key in info}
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
            is_expired=has_expired,
            attachment=posixpath.basename(place.attachment),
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
        with _created(f"{export.path}/{path}") as file:
            if isinstance(content, bytes):
                file.write(content)
            else:
                content.copy_to(file.write)
    except (FileExistsError, NotADirectoryError):
        raise UsageError(
            f"{path} and another file differ only in case, which this file system cannot hold; "
            "export to one that can, or rename one of them"
        ) from None


def _created(place: str) -> IO[bytes]:
    try:
        # With a size given, `open` does not ask whether the file is a terminal.
        return open(place, "xb", buffering=DEFAULT_BUFFER_SIZE)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(place))
        return open(place, "xb")
