"""Claude Code's auto memory as one private record for each file."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from hotmem_pack.lifecycle import annotate
from hotmem_pack.record import PackInfo, Record
from hotmem_pack.source import Source

from ..markdown.reading.folder import read_folder
from ..markdown.syntax.fields import as_text
from .detection import claude_depth, folder_name, is_project_name
from .homes import VISIBLE_NAME, memory_files

_LEVELS = ("projects", VISIBLE_NAME, "memory")


def read(source: Source) -> Iterator[Record]:
    depth = claude_depth(source.path) or 0
    levels = _LEVELS[len(_LEVELS) - depth :]
    project = Path(os.path.abspath(source.path)).parent.name
    if folder_name(source.path) == "memory" and is_project_name(project):
        # Every project's folder is named "memory", so as a namespace that would mix them up.
        source.namespace = source.options.get("namespace") or project
    prefix = "".join(f"{level}/" for level in levels)
    parents = ["/".join(levels[:end]) + "/?" for end in range(1, depth + 1)]
    is_memory = re.compile(rf"{prefix}({VISIBLE_NAME}/)*{VISIBLE_NAME}\.md").fullmatch
    files = memory_files(source, is_memory, "|".join([*parents, f"{prefix}({VISIBLE_NAME}/)+"]))
    origin = f"claude-memory:{source.namespace}"
    source.saw_all_of(origin)
    for record, page in read_folder(
        source, files, format="claude-memory", origin=origin, role_of=_role_of
    ):
        fields = page.fields if page else {}
        nested = fields.get("metadata")
        info: PackInfo = {"audience": "private"}
        if "title" not in fields and (name := as_text(fields.get("name"))):
            info["title"] = name
        if "type" not in fields and type(nested) is dict:
            info["kind"] = as_text(nested.get("type"))
        yield annotate(record, **info)


def _role_of(path: str) -> str:
    return "index" if path.rpartition("/")[2] == "MEMORY.md" else "memory"
