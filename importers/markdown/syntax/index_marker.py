"""The comment that ends a generated index page. It gives the page's audience and checksum."""

import re

from hotmem_pack.carry import checksum

from .. import INDEX_MARKER
from . import frontmatter

_MARKER = re.compile(re.escape(INDEX_MARKER) + r"\w+: (\w+), (\w+) -->")


def with_marker(text: str, format: str, is_private: bool) -> str:
    audience = "private" if is_private else "shared"
    return f"{text}\n\n{INDEX_MARKER}{format}: {audience}, {_checksum(text)} -->\n"


def is_unedited_index(text: str) -> bool:
    """Whether it is a generated index, as it was written."""
    marker = _MARKER.search(text)
    return bool(marker and _checksum(text[: marker.start()] + text[marker.end() :]) == marker[2])


def _checksum(text: str) -> str:
    """Frontmatter counts if it says more than the version of OKF."""
    if text.startswith("---") and (found := frontmatter.read(text)).fields.keys() <= {
        "okf_version"
    }:
        text = text[len(found.head) :]
    return checksum(text.strip().encode())


def lists_private_page(body: str) -> bool:
    """Whether the body is that of a generated index, edited or not, that named a private page."""
    return (marker := _MARKER.search(body)) is not None and marker[1] == "private"
