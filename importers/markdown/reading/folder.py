"""A folder's files as records: pages with their links resolved, and assets."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

from msgspec import Struct

from hotmem_pack.errors import InvalidRecord
from hotmem_pack.folders import File, asset_record, recall, saw_exported, written_audience
from hotmem_pack.lifecycle import COPY_OF, SUPERSEDED_BY, annotate, stated_audience
from hotmem_pack.record import Audience, Link, Record, content_hash
from hotmem_pack.source import Source

from .. import is_markdown
from ..syntax import frontmatter
from ..syntax.canvas import canvas_text
from ..syntax.carried import carried_in
from ..syntax.index_marker import lists_private_page
from ..syntax.pages import NotAPage, Page, load_page, read_bytes
from ..syntax.tags import inline_tags, with_tags
from .assets import AssetAudiences
from .copies import originals, restrictions
from .implied import Dialect, implied_fields
from .linking import Linker
from .notes import Notes
from .prescan import Prescan
from .records import make_text, page_record
from .refreshing import Names, Refresh
from .resolving import Resolver
from .restoring import has_new_fields, restored

INSTRUCTION_FILES = frozenset({"agents.md", "claude.md", "gemini.md"})
_UNEDITED = ("source", "copy")  # Nobody mends these, so their links are not worth a finding.


def read_folder(
    source: Source,
    files: list[File],
    *,
    format: str,
    role_of: Callable[[str], str],
    origin: str | None = None,
    audience: Audience | None = None,
    dialect: Dialect = "",
    may_pass_over: bool = False,
) -> Iterator[tuple[Record, Page | None]]:
    """Each file's record, for the caller to add to, and its page unless it is an asset.

    `role_of` gives a page's role by its path, and "asset" to have it travel unread. `origin` is
    the namespace by default, and `audience` is for files that state none. A page that an export
    wrote gives the record that it carries. The caller must call `source.saw_all_of`.
    With `may_pass_over`, for a caller that adds nothing, a refresh skips what has not changed.
    """
    recalled = recall(source, files, Notes, dialect) if may_pass_over else None
    notes = recalled.notes if recalled else {}
    scan = Prescan(source, files, notes, expect_names=not dialect.startswith("okf"))
    ids, attached = scan.ids, {file.path for file in scan.attachments.values()}
    copies = originals({file.path: file for file in files if file.path in ids}) if dialect else {}
    names, assets = Names(scan, copies), AssetAudiences(ids)
    resolver = Resolver(ids, source.namespace, lambda path: role_of(path) == "source", names)
    linker, origin = Linker(source, resolver, ids, dialect), origin or source.namespace
    context = scan, linker, assets, copies, notes
    reader = _Reader(source, format, origin, audience, dialect, role_of, *context)
    refresh = recalled and Refresh(source, recalled, scan, copies, names, linker, assets, role_of)
    # Assets come last, since the pages that show one decide who may see it.
    in_order = sorted(files, key=lambda f: not is_markdown(f.path)) if assets.paths else files
    for done, file in enumerate(in_order, 1):
        if file.path not in ids or file.path in attached or (refresh and refresh.passes_over(file)):
            continue
        source.progress(done)
        warned = source.warned
        try:
            found = reader.read(file)
        except OSError as error:
            source.reject("unreadable", error.strerror or str(error), id=ids[file.path])
        else:
            if refresh:
                refresh.note(file.path, has_warned=source.warned > warned)
            yield found
    source.progress(len(files))
    if refresh:
        by_path = cache(lambda: {file.path: file for file in files})
        refresh.finish(lambda path: reader.read(by_path()[path])[0])
    saw_exported(source, origin, ids.values())


class _Reader(Struct):
    source: Source
    format: str
    origin: str
    audience: Audience | None
    dialect: Dialect
    role_of: Callable[[str], str]
    scan: Prescan
    linker: Linker
    assets: AssetAudiences
    copies: dict[str, File]  # By the path of each backup or conflict copy, its original.
    notes: dict[str, Notes]

    def read(self, file: File) -> tuple[Record, Page | None]:
        self.source.file, self.source.line = file.path, 0
        self.linker.asked.clear()
        role = self.role_of(file.path) if is_markdown(file.path) else "asset"
        page = None if role == "asset" else load_page(self.source, file)
        if page is None:
            return self._asset(file), None
        record = None
        if frontmatter.CARRY_KEY in page.fields:
            try:
                record = self._carried(page)
            except InvalidRecord as error:
                message = f"the record in it is damaged ({error}), so it is read as a new page"
                self.source.warn("bad-carried-record", message)
        notes = self.notes[file.path]
        notes.is_carried, record = record is not None, record or self._page(page, role)
        notes.shown = self.assets.shown_by(record)
        self.assets.note(file, notes.shown)
        return record, page

    def _page(self, page: Page, role: str) -> Record:
        source, is_private_index = self.source, role == "index" and lists_private_page(page.body)
        implied = implied_fields(source, page.fields, page.body, self.dialect)
        if page.path in self.copies:
            role, implied = "copy", implied | self._restrictions()
        if implied:
            page.native["implied"] = implied
        record = page_record(
            page,
            source.namespace,
            format=self.format,
            origin=self.origin,
            role=role,
            audience="private" if is_private_index else self.audience,
            id=self.scan.ids[page.path],
        )
        stated, is_unclear = stated_audience(page.fields) if page.audience else (None, False)
        if is_unclear:
            message = "its audience is unclear, so the page is private; add `visibility: team`"
            source.warn("unclear-audience", f"{message} if it is not")
        elif page.audience == "private" and stated != "private":
            message = "it has a private label outside its own fields, so it is private"
            source.warn("misplaced-label", message)
        if links := self._with_original(self.linker.links(page, lint=role not in _UNEDITED)):
            record.metadata["pack"]["links"] = links
        return record

    def _asset(self, file: File) -> Record:
        record = asset_record(self.source, file)
        record.source = self.format
        is_private = None if "audience" in record.pack else self.assets.is_private(file.path)
        self.notes[file.path].is_private_asset = is_private
        audience = "private" if is_private else record.pack.get("audience", self.audience)
        if "private" in self._restrictions():
            audience = "private"
        annotate(
            record,
            format=self.format,
            origin=self.origin,
            role="asset",
            title=file.path.rpartition("/")[2],
            audience=audience or "",
        )
        links = self._read_text(record, file) if self.dialect else []
        return annotate(record, links=self._with_original(links))

    def _read_text(self, record: Record, file: File) -> list[Link]:
        """Give the record of a text file or a canvas its text. Returns a canvas's links."""
        try:
            if record.source_format == "canvas":
                record.fact_text = text = canvas_text(read_bytes(file))
                if written_audience(text, is_page=False) == "private":
                    annotate(record, audience="private")
                links = self.linker.links(Page(file.path, "", "", {}, [], text, {}, None))
                return [link for link in links if link["id"] != record.id]
            if record.source_format == "txt":
                is_raw = self.role_of(file.path) == "source"
                role = "copy" if file.path in self.copies else "source" if is_raw else "page"
                make_text(record, read_bytes(file), role)
        except (NotAPage, InvalidRecord) as reason:
            self.source.warn("not-a-page", f"{reason}, so it travels as an asset")
        return []

    def _restrictions(self) -> dict[str, Any]:
        original = self.copies.get(self.source.file)
        return restrictions(self.source, original, self.dialect) if original else {}

    def _with_original(self, links: list[Link]) -> list[Link]:
        if not (original := self.copies.get(self.source.file)):
            return links
        return [
            *links,
            Link(target=original.path, id=self.scan.ids.get(original.path), rel=COPY_OF),
        ]

    def _carried(self, page: Page) -> Record | None:
        if not (carried := carried_in(page.fields[frontmatter.CARRY_KEY])):
            return None
        implied = partial(implied_fields, self.source, body="", dialect=self.dialect)
        record, is_rewritten = restored(page, carried, implied)
        record.id = self.scan.ids[page.path]
        if is_rewritten:
            self._relink(record, page)
            if self.dialect == "vault":
                record.tags = with_tags(record.tags, inline_tags(page.body))
        elif self.source.is_checked and record.pack.get("links"):
            self.linker.links(page, lint=record.pack.get("role") != "source")
        if SUPERSEDED_BY in page.fields and has_new_fields(page, carried):
            self._relink(record, page, SUPERSEDED_BY)
        if page.path in self.copies:
            self._restrict_copy(record, page, is_new=carried.path != page.path)
        if file := self.scan.attachments.get(page.path):
            found = asset_record(self.source, file)
            if record.memory_type == "file" and found.source_checksum != record.source_checksum:
                record.source_checksum = found.source_checksum
                record.byte_offset, record.byte_length = 0, found.byte_length
                record.content_hash = content_hash(record)
        elif carried.file:
            self.source.warn("missing-file", f"{carried.file} is no longer beside this page")
        return record

    def _restrict_copy(self, record: Record, page: Page, *, is_new: bool) -> None:
        """`is_new` is whether the copy was made after the export."""
        found = self._restrictions()
        if "private" in found:
            annotate(record, audience="private")
        if is_new:
            record.source_uri, record.identifier = page.path, f"{record.namespace}/{page.path}"
            record.content_hash = content_hash(record)
            limits: Any = {key: found[key] for key in ("status", "expires_at") if key in found}
            links = self._with_original(record.pack.get("links", []))
            annotate(record, role="copy", links=links, **limits)

    def _relink(self, record: Record, page: Page, rel: str = "link") -> None:
        """Take the edited page's links of one relation, and keep the others."""
        kept = [link for link in record.pack.get("links", []) if link.get("rel") != rel]
        found = [link for link in self.linker.links(page) if link["rel"] == rel]
        if found or record.pack:
            annotate(record, links=found + kept)
