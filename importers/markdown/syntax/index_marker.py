"""The comment that ends a generated index page. It gives the page's audience and checksum."""

import re

from hotmem_pack.carry import checksum

from .. import INDEX_MARKER

_MARKER = re.compile(re.escape(INDEX_MARKER) + r"\w+: (\w+), (\w+) -->")


def with_marker(text: str, format: str, is_private: bool) -> str:
    audience = "private" if is_private else "shared"
    return f"{text}\n\n{INDEX_MARKER}{format}: {audience}, {checksum(text.strip().encode())} -->\n"


def is_unedited_index(body: str) -> bool:
    """Whether the body is that of a generated index, as it was written."""
    if not (marker := _MARKER.search(body)):
        return False
    return checksum((body[: marker.start()] + body[marker.end() :]).strip().encode()) == marker[2]


def lists_private_page(body: str) -> bool:
    """Whether the body is that of a generated index, edited or not, that named a private page."""
    return (marker := _MARKER.search(body)) is not None and marker[1] == "private"
