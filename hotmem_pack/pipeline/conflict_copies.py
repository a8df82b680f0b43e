"""The names of the conflict copies that `sync` makes."""

import re

_MARK = re.compile(r" \(conflict copy [0-9a-f]{8}\)")


def copy_stem(stem: str, digest: bytes) -> str:
    """For the copy whose content has this SHA-256."""
    return f"{stem} (conflict copy {digest[:4].hex()})"


def original_of(path: str) -> str:
    """That of which `sync` made this conflict copy, or else the path itself."""
    return _MARK.sub("", path)
