"""The names and bytes by which a mount, a package or a repository is told from other files."""

import os
import struct
from contextlib import suppress
from pathlib import Path

DATABASE = "hotmem.sqlite"
MANIFEST = "manifest.json"
ATTACHMENTS = "attachments"
SWAP = "swap.jsonl"
# A repository has a file whose name starts so.
REPOSITORY_SETTINGS = "hotmem-pack-repository-"
AGE_MAGICS = (b"age-encryption.org/v1\n", b"-----BEGIN AGE ENCRYPTED FILE-----")
SKIPPABLE_MAGIC = 0x184D2A50
SKIPPABLE_HEAD = struct.Struct("<II")
END_MARK = b"HMPACK\r\n"


def skippable(payload: bytes) -> bytes:
    return SKIPPABLE_HEAD.pack(SKIPPABLE_MAGIC, len(payload)) + payload


# An empty zstd frame for readers that sniff, then our name: cut anywhere, even between frames,
# the file is still known for a package and not taken for whole JSONL.
PREAMBLE = b"\x28\xb5\x2f\xfd\x20\x00\x01\x00\x00" + skippable(b"hmpack\r\n")


def is_repository(folder: Path) -> bool:
    with suppress(OSError, ValueError):
        return any(name.startswith(REPOSITORY_SETTINGS) for name in os.listdir(folder))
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
