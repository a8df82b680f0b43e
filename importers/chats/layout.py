"""Which files of an export hold what, by their names. People unpack exports at any depth."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# The last group is what a browser or file manager adds to the name of a second download.
_NAME = r"(?i)(conversations|projects|memories)(?:(?:_.*)?-(\d{1,9}))?( ?\(\d+\)| \d+| copy)?"
_named = re.compile(_NAME).fullmatch


class Part(NamedTuple):
    category: str
    number: int | None  # None if the category is not split.
    name: str = ""  # Of one file in the category's folder.


def part_of(path: Path) -> Part | None:
    if path.suffix not in (".json", ".zip"):
        return None
    own, *folders = map(_named, (path.stem, *(parent.name for parent in path.parents[:3])))
    if not (found := own or (path.suffix == ".json" and _named(path.parent.name))):
        return None
    category = found[1].lower()
    numbers = [int(one[2]) for one in (own, *folders) if one and one[2] and one[1] == found[1]]
    is_read = own or category != "conversations"
    return Part(category, next(iter(numbers), None), "" if own else path.name) if is_read else None


def is_manifest(path: Path) -> bool:
    return path.suffix == ".json" and path.name.startswith(("export_manifest", "manifest-"))


def entries_of(root: Path) -> Iterator[tuple[int, Path]]:
    """Each file with its depth, from the root down. In a folder, JSON comes first."""
    folders = [(0, os.path.abspath(root))]
    for depth, folder in folders:
        for entry in sorted(
            os.scandir(folder), key=lambda one: (one.name[-5:] != ".json", one.name)
        ):
            if entry.name.startswith((".", "__MACOSX", "node_modules")):
                continue
            if entry.is_dir(follow_symlinks=False):
                folders.append((depth + 1, entry.path))
            else:
                yield depth, Path(entry.path)
