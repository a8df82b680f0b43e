"""What each path in a bundle is."""

import posixpath
from collections.abc import Collection

from ..markdown import is_markdown

BUNDLE = "_bundle.kdl"
INDEX = "_index.md"
CHANGELOG = "_changelog.md"
CONTEXT_RULE = "CONTEXT-RULE.md"
EVIDENCE = "evidence/"
HISTORY = "_history/"
INTEGRITY = "_integrity/"
MANIFEST = "_integrity/manifest.json"
GENERATOR = "hotmem-pack"


def role_of(path: str) -> str:
    """The role of the Markdown file at this path."""
    if path.startswith(INTEGRITY):
        return "asset"
    if path.startswith(HISTORY):
        return "revision"
    name = path.rpartition("/")[2]
    if name == INDEX:
        return "index"
    if name == CHANGELOG:
        return "log"
    if path == CONTEXT_RULE:
        return "instructions"
    return "source" if path.startswith(EVIDENCE) else "page"


def is_page(path: str) -> bool:
    return is_markdown(path) and role_of(path) == "page"


def is_summary(path: str) -> bool:
    """Whether the file describes the whole bundle, and so could reveal any page."""
    is_listing = path.rpartition("/")[2] in (INDEX, CHANGELOG)
    return is_listing or path == BUNDLE or path.startswith(INTEGRITY)


def stem_of(path: str) -> str:
    return posixpath.splitext(path)[0]


def sidecar_names(path: str) -> tuple[str, ...]:
    """Where a file's sidecar may be. The first is where an export puts it."""
    if path.endswith(".kdl") or path.startswith(INTEGRITY):
        return ()
    by_stem, by_name = f"{stem_of(path)}.kdl", f"{path}.kdl"
    names = (by_stem, by_name) if is_markdown(path) else (by_name, by_stem)
    return tuple(name for name in names if name != BUNDLE)


def pair_sidecars(paths: Collection[str]) -> dict[str, str]:
    """The sidecar of each file that has one. If two files could share one, the page gets it."""
    free = {path for path in paths if path.endswith(".kdl")}
    pairs: dict[str, str] = {}
    for path in sorted(paths, key=lambda path: not is_markdown(path)):
        if name := next((name for name in sidecar_names(path) if name in free), None):
            pairs[path] = name
            free.remove(name)
    return pairs
