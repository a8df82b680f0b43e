"""A folder's files as records: pages with their links resolved, and assets."""

from collections.abc import Callable, Iterator

from hotmem_pack.errors import InvalidRecord
from hotmem_pack.folders import File, asset_record, saw_exported
from hotmem_pack.lifecycle import annotate, stated_audience
from hotmem_pack.record import Audience, Record, content_hash
from hotmem_pack.source import Source

from .. import is_markdown
from ..syntax import frontmatter
from ..syntax.indexes import index_mark
from ..syntax.pages import Page, load_page
from .assets import AssetAudiences
from .carrying import Carried, carried_in, restored
from .linking import Linker
from .meaning import page_record
from .resolving import Resolver
from .survey import Survey

INSTRUCTION_FILES = frozenset({"agents.md", "claude.md", "gemini.md"})


def read_folder(
    source: Source,
    files: list[File],
    *,
    format: str,
    role_of: Callable[[str], str],
    origin: str | None = None,
    audience: Audience | None = None,
    by_name: bool = True,
) -> Iterator[tuple[Record, Page | None]]:
    """Each file's record, for the caller to add to, and its page unless it is an asset.

    `role_of` gives a page's role by its path, and "asset" to have it travel unread. `origin` is
    the namespace by default, and `audience` holds for what states none. With `by_name`, a
    Markdown link may give just the end of a path, as in Obsidian. A page that an export wrote
    gives the record that it carries. The caller says `source.saw_all_of`.
    """
    reader = _Reader(source, files, format, role_of, origin or source.namespace, audience, by_name)
    ids, attached = reader.survey.ids, reader.survey.attached
    # Assets come last, since the pages that show one decide who may see it.
    for done, file in enumerate(sorted(files, key=lambda f: not is_markdown(f.path)), 1):
        source.progress(done)
        source.file, source.line = file.path, 0
        if file.path in ids and file.path not in attached:
            try:
                found = reader.read(file)
            except OSError as error:
                source.reject("unreadable", error.strerror or str(error), id=ids[file.path])
            else:
                yield found
    saw_exported(source, origin or source.namespace, ids.values())


class _Reader:
    def __init__(
        self,
        source: Source,
        files: list[File],
        format: str,
        role_of: Callable[[str], str],
        origin: str,
        audience: Audience | None,
        by_name: bool,
    ) -> None:
        self.source = source
        self.format = format
        self.role_of = role_of
        self.origin = origin
        self.audience = audience
        self.survey = survey = Survey(source, files)
        self.assets = AssetAudiences(survey.ids)
        resolver = Resolver(
            survey.ids, source.namespace, lambda path: role_of(path) == "source", survey.other_names
        )
        self.linker = Linker(source, resolver, survey.ids, by_name=by_name)

    def read(self, file: File) -> tuple[Record, Page | None]:
        role = self.role_of(file.path) if is_markdown(file.path) else "asset"
        page = None if role == "asset" else load_page(self.source, file)
        if page is None:
            return self._asset(file), None
        if frontmatter.CARRY_KEY in page.fields:
            try:
                if carried := carried_in(page.fields[frontmatter.CARRY_KEY]):
                    record = self._carried(page, carried)
                    self.assets.note(record, file)
                    return record, page
            except InvalidRecord as error:
                message = f"the hotmem key is damaged ({error}), so this is read as a new page"
                self.source.warn("bad-carried-record", message)
        record = self._page(page, role)
        self.assets.note(record, file)
        return record, page

    def _page(self, page: Page, role: str) -> Record:
        source, audience = self.source, self.audience
        if role == "index" and (mark := index_mark(page.body)) and mark[1]:
            audience = "private"
        record = page_record(
            page,
            source.namespace,
            format=self.format,
            origin=self.origin,
            role=role,
            audience=audience,
            id=self.survey.ids[page.path],
        )
        info = record.metadata["pack"]
        stated, is_unclear = stated_audience(page.fields) if page.audience else (None, False)
        if not is_unclear and page.audience == "private" != stated:
            source.warn(
                "misplaced-label", "it has a private label outside its own fields, so it is private"
            )
        elif is_unclear:
            message = "its audience is unclear, so the page is private; add `visibility: team`"
            source.warn("unclear-audience", f"{message} if it is not")
        # Nobody may mend the links of preserved material.
        if links := self.linker.links(page, lint=role != "source"):
            info["links"] = links
        return record

    def _asset(self, file: File) -> Record:
        record = asset_record(self.source, file)
        record.source = self.format
        is_private = "audience" not in record.pack and self.assets.is_private(file.path)
        audience = "private" if is_private else record.pack.get("audience", self.audience)
        return annotate(
            record,
            format=self.format,
            origin=self.origin,
            role="asset",
            title=file.path.rpartition("/")[2],
            audience=audience or "",
        )

    def _carried(self, page: Page, carried: Carried) -> Record:
        record, is_rewritten = restored(page, carried)
        record.id = self.survey.ids[page.path]
        if is_rewritten:
            self._relink(record, page)
        elif self.source.is_checked and record.pack.get("links"):
            self.linker.links(page, lint=record.pack.get("role") != "source")
        if file := self.survey.attachments.get(page.path):
            found = asset_record(self.source, file)
            if record.memory_type == "file" and found.source_checksum != record.source_checksum:
                record.source_checksum = found.source_checksum
                record.byte_offset, record.byte_length = 0, found.byte_length
                record.content_hash = content_hash(record)
        elif carried.file:
            self.source.warn("missing-file", f"{carried.file} is no longer beside this page")
        return record

    def _relink(self, record: Record, page: Page) -> None:
        """Take the links of an edited text, and keep the relations that were never in it."""
        kept = [link for link in record.pack.get("links", []) if link.get("rel") != "link"]
        found = [link for link in self.linker.links(page) if link["rel"] == "link"]
        if found or record.pack:
            annotate(record, links=found + kept)
