"""A wiki as records. No specification governs it, so roles follow the layouts in common use."""

import re
from collections.abc import Iterator
from functools import partial

from hotmem_pack.record import Record
from hotmem_pack.source import Source

from ..markdown import HIDDEN_RAW
from ..markdown.reading.agent_homes import walk_pages
from ..markdown.reading.folder import INSTRUCTION_FILES, read_folder

# `raw/` or `02_sources/`, at the root or one folder down. `wiki/sources/` holds summaries.
_is_raw = re.compile(r"([^/]+/)?([._]?raw|\d+[ _.-]*(raw|sources?))/").match
_is_log = re.compile(r"_?log(-\d{4}(-\d\d)?)?\.md").fullmatch


def read(source: Source) -> Iterator[Record]:
    files = walk_pages(source, include=HIDDEN_RAW)
    # One file must not stand for a whole folder: one of its name, or one that it is written to.
    is_lone = source.path.is_file()
    origin = f"{source.namespace}/{files[0].path}" if is_lone else source.namespace
    source.saw_all_of(origin, partial=is_lone)
    roles = partial(role_of, has_wiki_folder=any(file.path.startswith("wiki/") for file in files))
    for record, _ in read_folder(
        source,
        files,
        format="wiki",
        role_of=roles,
        origin=origin,
        dialect="vault",
        may_pass_over=True,
    ):
        yield record


def role_of(path: str, has_wiki_folder: bool) -> str:
    path = path.lower()
    name = path.rpartition("/")[2]
    if _is_raw(path) or (has_wiki_folder and path.startswith("sources/")):
        return "source"
    if name in INSTRUCTION_FILES or path in ("schema.md", "wiki/schema.md"):
        return "instructions"
    if has_wiki_folder and path.startswith("schema/"):
        return "instructions"
    if name in ("index.md", "index.mdx", "_index.md"):
        return "index"
    return "log" if _is_log(name) else "page"
