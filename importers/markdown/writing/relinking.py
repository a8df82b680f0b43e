"""Making a text's links lead to where their records were exported."""

import posixpath
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from hotmem_pack.carry import Replacement
from hotmem_pack.record import Record

from .. import is_markdown
from ..syntax.links import WrittenLink, wikilink_target, written_links
from .names import link_to, quoted, slug


def link_changes(
    record: Record, path: str, paths: Mapping[str, str], renamed: set[str], *, wikilinks: bool
) -> Iterator[Replacement]:
    """`paths` is by id, and `renamed` has the ids of files whose names had to change.

    Without `wikilinks`, each becomes an ordinary link. Only the record's own links are touched,
    so that `[[1, 2]]` in a plain memory stays as it is.
    """
    ids = {
        link.get("target"): link.get("id") or ""
        for link in record.pack.get("links", [])
        if link.get("rel") == "link"
    }
    folder = posixpath.dirname(path)
    for link in written_links(record.fact_text) if ids else ():
        if link.target not in ids and (second := wikilink_target(link.label)) in ids:
            link.target, link.label = second, link.target  # As Dendron writes it.
        is_within_page = link.form == "name" and link.target.startswith("#")
        if link.target not in ids and not is_within_page:
            continue
        name = ids.get(link.target, "")
        if link.form == "name" and (not wikilinks or name in renamed):
            yield _as_markdown_link(record.fact_text, link, paths.get(name), folder)
        elif link.form == "path" and name in paths:
            written, separator, fragment = link.target.partition("#")
            if not _leads_to(written, folder, f"/{paths[name]}"):
                fragment = separator + fragment.replace(" ", "%20")
                yield link.start, link.end, link_to(paths[name], folder) + fragment


def field_paths(record: Record, path: str, paths: Mapping[str, str]) -> dict[str, str]:
    """A path from the root for each link of the frontmatter that would not lead to its file."""
    folder, mended = posixpath.dirname(path), {}
    for link in record.pack.get("links", []) if "frontmatter" in record.metadata else ():
        target, place = link.get("target", ""), paths.get(link.get("id") or "")
        if place and link.get("rel") != "link" and not _leads_to(target, folder, f"/{place}"):
            mended[target] = f"/{quoted(place)}"
    return mended


def _leads_to(written: str, folder: str, place: str) -> bool:
    path = unquote(written)
    return path == place or posixpath.normpath(posixpath.join("/", folder, path)) == place


def _as_markdown_link(text: str, link: WrittenLink, path: str | None, folder: str) -> Replacement:
    name, separator, heading = link.target.partition("#")
    if path:
        destination = link_to(path, folder)
    else:
        # OKF allows a link to what is not written yet.
        is_whole = not name or posixpath.splitext(name)[1][1:].isalpha()
        destination = quoted(name if is_whole else f"{name}.md").replace(":", "%3A")
    destination += f"#{slug(heading)}" if separator else ""
    label = (link.label or link.target).strip().rstrip("\\")
    # An embedded page would show as a broken image.
    is_page = is_markdown(destination.partition("#")[0])
    start = link.start - (is_page and text.endswith("!", 0, link.start))
    return start, link.end, f"[{label}]({destination})"
