"""The names and bytes by which a mount, a package or a repository is told from other files."""

import os
import re
import struct
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

DATABASE = "hotmem.sqlite"
MANIFEST = "manifest.json"
ATTACHMENTS = "attachments"
SWAP = "swap.jsonl"
# A repository has a file whose name starts so.
REPOSITORY_SETTINGS = "hotmem-pack-repository-"
_SOURCE_FOLDER = re.compile(r"([a-z0-9-]+-)?[0-9a-f]{12}")
_MARK = re.compile(
    rf"{REPOSITORY_SETTINGS}.*\.json|{_SOURCE_FOLDER.pattern}/[0-9]{{8}}T[0-9]{{12}}Z_.*\.hmpack"
)
AGE_MAGICS = (b"age-encryption.org/v1\n", b"-----BEGIN AGE ENCRYPTED FILE-----")
SKIPPABLE_MAGIC = 0x184D2A50
SKIPPABLE_HEAD = struct.Struct("<II")
END_MARK = b"HMPACK\r\n"


def skippable(payload: bytes) -> bytes:
    return SKIPPABLE_HEAD.pack(SKIPPABLE_MAGIC, len(payload)) + payload


# An empty zstd frame for readers that sniff, then our name: cut anywhere, even between frames,
# the file is still known for a package and not taken for whole JSONL.
PREAMBLE = b"\x28\xb5\x2f\xfd\x20\x00\x01\x00\x00" + skippable(b"hmpack\r\n")


def marks_repository(path: str) -> bool:
    """By a file's path from the top: settings, or a snapshot in case those are lost."""
    return bool(_MARK.match(path))


def is_repository(folder: Path, names: Collection[str] | None = None) -> bool:
    """`names` are those in the folder, if it has been listed already."""
    with suppress(OSError, ValueError):
        paths = os.listdir(folder) if names is None else list(names)
        for name in list(filter(_SOURCE_FOLDER.fullmatch, paths)):
            paths += (f"{name}/{file.name}" for file in (folder / name).glob("*.hmpack"))
        return any(map(_MARK.match, paths))
    return False


def may_be_repository(url: str) -> bool:
    return not (url.startswith(("http://", "https://", "postgres")) or url.endswith(".hmpack"))


def is_package(path: Path) -> bool:
    """Whether a file is a package, whole or damaged, or is encrypted as packages are."""
    with path.open("rb") as file:
        head = file.read(64)
        if head.startswith((*AGE_MAGICS, PREAMBLE)) or (head and PREAMBLE.startswith(head)):
            return True
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(END_MARK)))
        return file.read() == END_MARK
