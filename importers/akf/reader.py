"""A bundle as records, in two passes: no file's audience is known until all have been seen."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from unicodedata import normalize

from msgspec.structs import replace

from hotmem_pack.destination import Spool
from hotmem_pack.folders import File, asset_record, walk
from hotmem_pack.lifecycle import (
    annotate,
    audience_of,
    audiences_within,
    narrowest,
    stated_audience,
)
from hotmem_pack.record import Audience, Link, Record, canonical
from hotmem_pack.source import Source

from ..markdown import is_markdown
from ..markdown.reading.folder import read_folder
from ..markdown.reading.resolving import Resolver
from ..markdown.syntax.links import is_external
from ..markdown.syntax.pages import Page, read_bytes
from . import integrity, manifest, sidecars
from .audiences import Audiences, FileInfo
from .layout import BUNDLE, HISTORY, INTEGRITY, MANIFEST, is_page, pair_sidecars, role_of
from .native import Native, is_generated_bundle, set_native
from .sidecars import Labels, Sidecar

_NAMES_PRIVATE_PAGE = "it links to a private file, and so shows its name to a wider audience"


def read(source: Source) -> Iterator[Record]:
    return _Bundle(source).records()


class _Bundle:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.invalid_before, self.left_out_before = source.invalid, source.left_out
        self.files = {file.path: file for file in walk(source, parsed=(".md", ".kdl"))}
        self.checksums = integrity.check(source, self.files)
        self.wanted = audiences_within(source.options.get("audience"))
        self.sidecar_paths = pair_sidecars(self.files)
        self.sidecars: dict[str, Sidecar] = {}
        self.infos: dict[str, FileInfo] = {}
        self.ids: dict[str, str] = {}
        # The paths of carried records that were not edited since the export.
        self.as_exported: set[str] = set()

    def records(self) -> Iterator[Record]:
        source = self.source
        source.saw_all_of(source.namespace)
        with Spool() as spool:
            self._first_pass(spool)
            order = list(self.infos)
            self._drop_generated()
            self.audiences = Audiences(self.infos, self._has_unread())
            self.resolver = Resolver(self.ids, source.namespace, lambda path: False, tuple)
            self.paths = {name: path for path, name in self.ids.items()}
            for path, record in zip(order, spool, strict=True):
                if path in self.infos:
                    source.file = path
                    yield from self._finished(path, record)

    def _first_pass(self, spool: Spool) -> None:
        source, paired = self.source, set(self.sidecar_paths.values())
        files = [file for path, file in self.files.items() if path not in paired]
        source.progress(0, len(files))
        for record, page in read_folder(source, files, format="akf", role_of=role_of):
            self.ids[source.file] = record.id
            self.infos[source.file] = self._info(source.file, record, page)
            spool.extend([canonical(record)])

    def _info(self, path: str, record: Record, page: Page | None) -> FileInfo:
        # A record that was restored from a page does not have that page's checksum.
        is_carried = page is not None and record.source_checksum != page.checksum
        labels = Labels()
        if path in self.sidecar_paths:
            self.sidecars[path] = self._load_sidecar(self.files[self.sidecar_paths[path]])
            labels = self.sidecars[path].labels
        if page:
            # A carried record's text may quote a label, and only its own audience counts.
            is_quoted = is_carried and audience_of(record) != "private"
            own = stated_audience(page.fields)[0] if is_quoted else page.audience
        else:
            own = audience_of(record) if "audience" in record.pack else None
        audience = narrowest(own, labels.audience)
        if not audience and is_page(path):
            message = "it states no audience, so it is private; give its sidecar one if it is not"
            self.source.lint("no-audience", message, f"{path}:1")
        found = self.sidecars.get(path)
        if is_carried and found and found.is_generated and audience == audience_of(record):
            self.as_exported.add(path)
        names = record.pack.get("title", ""), labels.title, labels.name
        return FileInfo(audience, names, is_carried)

    def _load_sidecar(self, file: File) -> Sidecar:
        try:
            return sidecars.parse(read_bytes(file))
        except ValueError as reason:
            self.source.warn("bad-sidecar", f"{reason}, so its page is private", file.path)
            return Sidecar(Labels(audience="private"))

    def _drop_generated(self) -> None:
        """The `_bundle.kdl` and the manifest that an export added are not records."""
        if not any(info.is_carried for info in self.infos.values()):
            return
        if BUNDLE in self.infos and is_generated_bundle(read_bytes(self.files[BUNDLE])):
            del self.infos[BUNDLE]
        if MANIFEST in self.infos:
            data = read_bytes(self.files[MANIFEST])
            with suppress(ValueError):
                if manifest.render(manifest.parse(data)) == data:
                    del self.infos[MANIFEST]

    def _has_unread(self) -> bool:
        """Whether a file was invalid, or a page was left out."""
        source, root = self.source, self.source.path
        if source.invalid > self.invalid_before:
            return True
        if source.left_out == self.left_out_before:
            return False
        paths = (normalize("NFC", path.relative_to(root).as_posix()) for path in root.rglob("*"))
        return any(is_markdown(p) and p not in self.files and "/." not in f"/{p}" for p in paths)

    def _finished(self, path: str, record: Record) -> Iterator[Record]:
        """The record with its labels, and then its sidecar if that cannot travel inside it."""
        narrowed_for, sidecar_path = self.audiences.narrowed_for, self.sidecar_paths.get(path, "")
        is_carried, audience = self.infos[path].is_carried, self.audiences.by_path[path]
        if not (is_carried or is_page(path)):
            audience = narrowed_for(record.head + record.fact_text, audience)
        sidecar = self.sidecars.get(path) or Sidecar(Labels())
        sidecar_audience = audience
        if sidecar.text and not (is_carried and sidecar.is_generated):
            sidecar_audience = narrowed_for(sidecar.text, audience)
        labels, links = replace(sidecar.labels, audience=audience), sidecar.links
        if sidecar_audience != audience:

            def is_secret(text: str) -> bool:
                return narrowed_for(text, audience) != audience

            labels = sidecars.without(labels, is_secret)
            links = [link for link in links if not is_secret(link[0])]
        if is_carried:
            is_separate = not sidecar.is_generated
            if is_separate:
                sidecars.apply(record, labels)
            elif audience != audience_of(record):
                annotate(record, audience=audience)
        else:
            text = sidecar.text if sidecar_audience == audience else None
            is_separate = text is None
            self._label(path, record, Native(labels, sidecar_path, text))
        self._link(path, record, links)
        yield record
        if sidecar_path and is_separate:
            yield self._sidecar_record(self.files[sidecar_path], sidecar_audience)

    def _label(self, path: str, record: Record, native: Native) -> None:
        if path == BUNDLE:
            native.covers = manifest.bundle_checksum(self.checksums)
        elif path.startswith(INTEGRITY):
            native.labels.kind = "manifest" if path == MANIFEST else "signature"
            native.covers = self.checksums.get(MANIFEST, "")
        elif path.startswith(HISTORY):
            annotate(record, role="revision")
            native.labels.status = "superseded"
        sidecars.apply(record, native.labels)
        set_native(record, native)

    def _link(self, path: str, record: Record, stated: list[tuple[str, str]]) -> None:
        if path.startswith(HISTORY) and not self.infos[path].is_carried:
            pages = self.audiences.pages_revised(path)
            stated = stated + [(f"/{page}", "revision_of") for page in pages[-1:]]
        links: list[Link] = list(record.pack.get("links", []))
        for target, rel in dict.fromkeys(stated):
            if not is_external(target):
                found = self.resolver.by_path(target, posixpath.dirname(path))
                links.append({"target": target, "id": self.ids.get(found or ""), "rel": rel})
        audience, by_path = audience_of(record), self.audiences.by_path
        for link in links:
            other = self.paths.get(link.get("id") or "", "")
            is_as_exported = path in self.as_exported and other in self.as_exported
            if is_as_exported and by_path[other] in self.wanted:
                continue
            # An id is a hash of a path, and would tell a wider audience that the page exists.
            if narrowest(audience, by_path.get(other)) != audience:
                link["id"] = None
                if by_path[other] == "private":
                    self.source.warn("names-private-page", _NAMES_PRIVATE_PAGE, path)
        if links:
            annotate(record, links=links)

    def _sidecar_record(self, file: File, audience: Audience) -> Record:
        self.source.file = file.path
        record = asset_record(self.source, file)
        role = "revision" if file.path.startswith(HISTORY) else "asset"
        origin = self.source.namespace
        return annotate(
            record, format="akf", origin=origin, role=role, kind="sidecar", audience=audience
        )
