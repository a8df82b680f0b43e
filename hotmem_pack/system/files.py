"""Paths, URLs and the first bytes of files."""

import os
import re
from hashlib import file_digest
from pathlib import Path

Place = str | os.PathLike[str]  # A path or a URL.
CHUNK_BYTES = 1 << 20
MAX_FOLDER_DEPTH = 200
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")


def is_url(place: Place) -> bool:
    return isinstance(place, str) and _URL.match(place) is not None


def without_secrets(url: str) -> str:
    """A URL as it may be shown: no user, password or query."""
    scheme, _, rest = url.partition("://")
    before_query, _, query = rest.partition("?")
    # An @ after the first ? is in a password or in the query, and nothing tells which.
    return f"{scheme}://{'...' if '@' in query else before_query.rpartition('@')[2]}"


def is_text(head: bytes) -> bool:
    """Whether a file that starts so is text, in any encoding."""
    return head.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" not in head[:8192]


def is_within(path: Place, root: Place) -> bool:
    """Whether `path` is in `root`, with all links followed."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root))


def file_checksum(location: Place) -> str:
    with open(location, "rb") as stream:
        return file_digest(stream, "sha256").hexdigest()
