"""A bundle as records, in two passes: no file's audience is known until all have been seen."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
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
from .disclosure import Claim, Disclosure
from .layout import BUNDLE, HISTORY, INTEGRITY, MANIFEST, is_page, pair_sidecars, role_of
from .native import Kept, is_generated_bundle, keep
from .sidecars import Labels, Sidecar


@dataclass(slots=True)
class _Found:
    """A sidecar on disk. It has no text if it could not be read."""

    file: File
    text: str | None
    says: Sidecar


def read(source: Source) -> Iterator[Record]:
    return _Bundle(source).records()


class _Bundle:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.before = source.invalid, source.left_out
        self.files = {file.path: file for file in walk(source, parsed=(".md", ".kdl"))}
        self.digests = integrity.check(source, self.files)
        self.wanted = audiences_within(source.options.get("audience"))
        self.pairs = pair_sidecars(self.files)
        self.sidecars: dict[str, _Found] = {}
        self.claims: dict[str, Claim] = {}
        self.ids: dict[str, str] = {}
        # Carried records that are as they were exported, with the links that they had then.
        self.untouched: set[str] = set()

    def records(self) -> Iterator[Record]:
        source = self.source
        source.saw_all_of(source.namespace)
        with Spool() as spool:
            self._survey(spool)
            order = list(self.claims)
            self._forget_generated()
            self.disclosure = Disclosure(self.claims, self._has_unseen())
            self.resolver = Resolver(self.ids, source.namespace, lambda path: False, tuple)
            self.paths = {name: path for path, name in self.ids.items()}
            for path, record in zip(order, spool, strict=True):
                if path in self.claims:
                    source.file = path
                    yield from self._finished(path, record)

    def _survey(self, spool: Spool) -> None:
        source, paired = self.source, set(self.pairs.values())
        files = [file for path, file in self.files.items() if path not in paired]
        source.progress(0, len(files))
        for record, page in read_folder(source, files, format="akf", role_of=role_of):
            self.ids[source.file] = record.id
            self.claims[source.file] = self._claim(source.file, record, page)
            spool.extend([canonical(record)])

    def _claim(self, path: str, record: Record, page: Page | None) -> Claim:
        # A record that was restored from a page does not have that page's checksum.
        is_carried = page is not None and record.source_checksum != page.checksum
        labels = Labels()
        if path in self.pairs:
            self.sidecars[path] = self._load_sidecar(self.files[self.pairs[path]])
            labels = self.sidecars[path].says.labels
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
        if is_carried and found and found.says.is_generated and audience == audience_of(record):
            self.untouched.add(path)
        return Claim(
            audience, (record.pack.get("title", ""), labels.title, labels.name), is_carried
        )

    def _load_sidecar(self, file: File) -> _Found:
        data = read_bytes(file)
        try:
            says = sidecars.parse(data)
        except ValueError as reason:
            self.source.warn("bad-sidecar", f"{reason}, so its page is private", file.path)
            return _Found(file, None, Sidecar(Labels(audience="private")))
        return _Found(file, data.decode(), says)

    def _forget_generated(self) -> None:
        """What an export added to records from elsewhere is not one of them."""
        if not any(claim.is_carried for claim in self.claims.values()):
            return
        if BUNDLE in self.claims and is_generated_bundle(read_bytes(self.files[BUNDLE])):
            del self.claims[BUNDLE]
        if MANIFEST in self.claims:
            data = read_bytes(self.files[MANIFEST])
            with suppress(ValueError):
                if manifest.render(manifest.parse(data)) == data:
                    del self.claims[MANIFEST]

    def _has_unseen(self) -> bool:
        source, root = self.source, self.source.path
        if source.invalid > self.before[0]:
            return True
        if source.left_out == self.before[1]:
            return False
        paths = (normalize("NFC", path.relative_to(root).as_posix()) for path in root.rglob("*"))
        return any(is_markdown(p) and p not in self.files and "/." not in f"/{p}" for p in paths)

    def _finished(self, path: str, record: Record) -> Iterator[Record]:
        """The record with its labels, and then its sidecar if that cannot travel inside it."""
        disclosure, found = self.disclosure, self.sidecars.get(path)
        is_carried, audience = self.claims[path].is_carried, disclosure.audiences[path]
        if not (is_carried or is_page(path)):
            audience = disclosure.fit_for(record.head + record.fact_text, audience)
        says = found.says if found else Sidecar(Labels())
        sidecar_audience = audience
        if found and not (is_carried and says.is_generated):
            sidecar_audience = disclosure.fit_for(found.text or "", audience)
        labels, links = replace(says.labels, audience=audience), says.links
        if sidecar_audience != audience:

            def is_secret(text: str) -> bool:
                return disclosure.fit_for(text, audience) != audience

            labels = sidecars.without(labels, is_secret)
            links = [link for link in links if not is_secret(link[0])]
        if is_carried:
            is_apart = not says.is_generated
            if is_apart:
                sidecars.apply(record, labels)
            elif audience != audience_of(record):
                annotate(record, audience=audience)
        else:
            text = found.text if found and sidecar_audience == audience else None
            is_apart = text is None
            self._label(path, record, Kept(labels, found.file.path if found else "", text))
        self._link(path, record, links)
        yield record
        if found and is_apart:
            yield self._sidecar_record(found.file, sidecar_audience)

    def _label(self, path: str, record: Record, kept: Kept) -> None:
        if path == BUNDLE:
            kept.covers = manifest.tree_digest(self.digests)
        elif path.startswith(INTEGRITY):
            kept.labels.kind = "manifest" if path == MANIFEST else "signature"
            kept.covers = self.digests.get(MANIFEST, "")
        elif path.startswith(HISTORY):
            annotate(record, role="revision")
            kept.labels.status = "superseded"
        sidecars.apply(record, kept.labels)
        keep(record, kept)

    def _link(self, path: str, record: Record, stated: list[tuple[str, str]]) -> None:
        if path.startswith(HISTORY) and not self.claims[path].is_carried:
            stated = stated + [
                (f"/{p}", "revision_of") for p in self.disclosure.pages_revised(path)[-1:]
            ]
        links: list[Link] = list(record.pack.get("links", []))
        for target, rel in dict.fromkeys(stated):
            if not is_external(target):
                found = self.resolver.by_path(target, posixpath.dirname(path))
                links.append({"target": target, "id": self.ids.get(found or ""), "rel": rel})
        audience = audience_of(record)
        for link in links:
            other = self.paths.get(link.get("id") or "", "")
            is_as_exported = path in self.untouched and other in self.untouched
            if is_as_exported and self.disclosure.audiences[other] in self.wanted:
                continue
            # An id is a hash of a path, and would tell a wider audience that the page exists.
            if narrowest(audience, self.disclosure.audiences.get(other)) != audience:
                link["id"] = None
                if self.disclosure.audiences[other] == "private":
                    message = (
                        "it links to a private file, and so shows its name to a wider audience"
                    )
                    self.source.warn("names-private-page", message, path)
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
