"""Which files of an export hold what, by their names. People unpack exports at any depth."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# The last group is what a browser or file manager adds to the name of a second download.
_NAME = r"(?i)(conversations|projects|memories)(?:(?:_.*)?-(\d{1,9}))?( ?\(\d+\)| \d+| copy)?"
_named = re.compile(_NAME).fullmatch
_is_account = re.compile(r"user|login_history").match
is_page = re.compile(r"(?i)(?!file[-_]|readme\.).*\.(mdx?|markdown)").fullmatch  # And no upload.


class Part(NamedTuple):
    category: str
    number: int | None  # None if the category is not split.
    name: str = ""  # Of one file in the category's folder.


def part_of(path: Path) -> Part | None:
    """By the file's name, or its folder's. An unpacked part's folder may give the number."""
    if path.suffix not in (".json", ".zip") or is_manifest(path) or _is_account(path.name):
        return None
    own = _named(path.stem)
    found = own or (path.suffix == ".json" and _named(path.parent.name))
    if not found or (not own and found[1].lower() == "conversations"):
        return None
    above = re.findall(rf"(?i)/{found[1]}-(\d{{3}})\b", "/".join(("", *path.parts[-4:-1])))
    number = (own and own[2]) or (above[-1] if above else None)
    return Part(found[1].lower(), int(number) if number else None, "" if own else path.name)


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
