"""A page's links as its record holds them, and what `check` says of them."""

import marshal
import re
from urllib.parse import unquote

from blake3 import blake3

from hotmem_pack.lifecycle import SUPERSEDED_BY
from hotmem_pack.record import Link
from hotmem_pack.source import Source

from ..syntax.links import (
    Form,
    body_targets,
    field_targets,
    is_external,
    wikilink_target,
    written_links,
)
from ..syntax.pages import Page
from .implied import Dialect
from .resolving import Candidates, Resolver

_is_file_name = re.compile(r"\S*[^\s\d]\.[A-Za-z]\w{1,7}|.*\.md").fullmatch
# A target resolves to a path, to None if there is no such file, or to this if it is no link.
_NO_LINK = ""
# A page's wikilinks, the targets of its Markdown links, and its other links with their relations.
_Targets = tuple[list[str], list[str], list[tuple[str, Form, str]]]


class Linker:
    """`ids` has each record's id by its path."""

    def __init__(
        self, source: Source, resolver: Resolver, ids: dict[str, str], dialect: Dialect
    ) -> None:
        self.source = source
        self.resolver = resolver
        self.ids = ids
        self.by_name = not dialect.startswith("okf")  # Whether the end of a path is enough.
        self.is_strict = dialect == "okf-0.3"
        # Dendron and GitHub's wikis write `[[label|page]]`, and Obsidian never does.
        self._is_dendron = "dendron.yml" in ids or "root.schema.yml" in ids
        self._is_github = "_Sidebar.md" in ids or "_Footer.md" in ids
        self._may_have_labels_first = not source.has(".obsidian")
        # Most wikilinks lead to the same file from any page.
        self._known: dict[str, Link] = {}
        self._ambiguous: dict[str, str] = {}
        self.asked: list[tuple[_Targets, list[Link]]] = []  # Since the caller last cleared it.

    def links(self, page: Page, *, lint: bool = True) -> list[Link]:
        names, paths, cited = body_targets(page.body)
        others = list(field_targets(page.fields, page.head))
        if successor := page.native.get("implied", {}).get(SUPERSEDED_BY):
            others.append((str(successor), "name", SUPERSEDED_BY))
        for name in cited:
            others.append((name, "mention", "source"))
        links = self._resolved(page.path, targets := (names, paths, others))
        self.asked.append((targets, links))
        if lint and self.source.is_checked:
            self._lint(page, links)
        return links

    def summary(self) -> tuple[bytes, bytes]:
        """What was `asked`, and a hash of the answers."""
        if not self.asked:
            return b"", b""
        targets, answers = zip(*self.asked, strict=True)
        return marshal.dumps(targets, 2), _hashed(answers)

    def answers_alike(self, path: str, asked: bytes, answers: bytes) -> bool:
        """Whether a page with this `summary` would get the same links now."""
        found = tuple(self._resolved(path, one) for one in marshal.loads(asked)) if asked else ()
        return not found or _hashed(found) == answers

    def _resolved(self, own_path: str, targets: _Targets) -> list[Link]:
        folder, ids, known = own_path.rpartition("/")[0], self.ids, self._known.get
        self._ambiguous.clear()
        names, paths, others = targets
        links: dict[str | tuple[str, str], Link] = {}
        for name in () if self.is_strict else names:
            if link := known(name) or self._wikilink(name, folder):
                links[link["target"]] = link.copy()
        for target in paths:
            if target not in links and (path := self._path(target, folder)) != _NO_LINK:
                links[target] = {"target": target, "id": path and ids[path], "rel": "link"}
        for target, form, rel in others:
            if (path := self._field(target, form, rel, folder)) not in (_NO_LINK, own_path):
                links[target, rel] = {"target": target, "id": path and ids[path], "rel": rel}
        return list(links.values())

    def _labelled(self, written: str, folder: str) -> Link | None:
        """A wikilink in two parts, either of which may be its label."""
        first, _, second = written.partition("|")
        second = second.partition("|")[0]
        if self._is_dendron:
            return self._wikilink(second, folder)
        link = self._known.get(first) or self._wikilink(first, folder)
        if self._is_github:
            other = self._wikilink(second, folder)
            return other if other and (other["id"] or not (link and link["id"])) else link
        if self._may_have_labels_first and link and not link["id"]:
            page = second.partition("#")[0].strip()
            if self.resolver.has_name(page) or self.resolver.has_name(page.replace(" ", "-")):
                return self._wikilink(second, folder)
        return link

    def _wikilink(self, written: str, folder: str) -> Link | None:
        if "|" in written:
            return self._labelled(written, folder)
        target = wikilink_target(written)
        path, is_same_everywhere = self._name(target, folder)
        if path == _NO_LINK:
            return None
        link: Link = {"target": target, "id": path and self.ids[path], "rel": "link"}
        if is_same_everywhere:
            self._known[written] = link
        return link

    def _name(self, target: str, folder: str, is_cited: bool = False) -> tuple[str | None, bool]:
        """The path, and whether it is the same from every folder."""
        name = target.split("/", 3)[-1] if target.startswith("dendron://") else target
        if "#" in name or "^" in name:
            name = name.partition("#")[0].partition("^")[0].strip()
        if not name or "://" in name:
            return _NO_LINK, True
        if name.startswith(("./", "../", "/")):
            if path := self.resolver.by_path(name, folder):
                return path, False
            found = self.resolver.by_name(name.lstrip("./"), prefer_source=is_cited)
            return self._pick(found, target, folder), False
        # `[[C#]]` may be a page's name.
        name = target if name is not target and self.resolver.has_name(target) else name
        found = self.resolver.by_name(name, prefer_source=is_cited)
        return self._pick(found, target, folder), not found or len(found.paths) == 1

    def _path(self, target: str, folder: str) -> str | None:
        if not target or target[0] == "#" or is_external(target):
            return _NO_LINK
        path = self.resolver.by_path(target, folder, is_strict=self.is_strict)
        if path is None and self.by_name:
            found = self.resolver.by_ending(unquote(target.partition("#")[0]))
            return self._pick(found, target, folder)
        return path

    def _field(self, target: str, form: Form, rel: str, folder: str) -> str | None:
        is_cited = rel == "source"
        if form == "name" or not target:
            return _NO_LINK if self.is_strict else self._name(target, folder, is_cited)[0]
        path = self.resolver.by_path(target, folder, is_strict=self.is_strict)
        # A summary often has the name of the source that it cites.
        is_bare = self.by_name and is_cited and "/" not in target
        if (not path or is_bare) and not self.is_strict:
            found = self.resolver.by_ending(target, prefer_source=is_cited)
            path = self._pick(found, target, folder)
        # Text that neither names a file nor looks like a file name is a description.
        return path or (None if _is_file_name(target[-300:]) else _NO_LINK)

    def _pick(self, found: Candidates | None, target: str, folder: str) -> str | None:
        if found is None:
            return None
        path, is_ambiguous = found.nearest(folder)
        if is_ambiguous:
            # Others must not learn the name of that file, which may be private.
            which = "" if self.source.is_for_others else f", and is taken for {path}"
            self._ambiguous[target] = f"fits {len(found.paths)} files{which}"
        return path

    def _lint(self, page: Page, links: list[Link]) -> None:
        faulty = [link for link in links if not link["id"] or link["target"] in self._ambiguous]
        if not faulty:
            return
        lines: dict[str, int] = {}
        line, counted = page.body_line, 0
        for written in written_links(page.body):
            line, counted = line + page.body.count("\n", counted, written.start), written.start
            lines.setdefault(written.target, line)
        for link in faulty:
            target = link["target"]
            if link["rel"] == "link":
                line = lines.get(target, page.body_line)
            else:
                line = page.head.count("\n", 0, max(page.head.find(target, 0, 1 << 14), 0)) + 1
            if link["id"]:
                code, message = "ambiguous-link", f"{self._ambiguous[target]}; add its folder"
            else:
                code, message = "dangling-link", "leads to no file"
            self.source.lint(code, f"the link to {target} {message}", f"{page.path}:{line}")


def _hashed(answers: tuple[list[Link], ...]) -> bytes:
    # Version 2 spells equal values alike, whichever of them are one object.
    return blake3(marshal.dumps(answers, 2)).digest(12)
