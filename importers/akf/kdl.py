"""Reading KDL of version 1 or 2, and writing the subset that is valid in both."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import ckdl
import msgspec

from hotmem_pack.record import MAX_DEPTH

MAX_KDL_BYTES = 1 << 20
# Version 2 needs these escaped: control, line-end and text-direction characters.
_needs_escape = re.compile(r'["\\\x00-\x1f\x7f\x85\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff]')


class Node(msgspec.Struct, gc=False):
    """A property counts as a child with one value, since a writer may have chosen either."""

    name: str  # In lower case, with underscores for dashes.
    values: list[Any]
    children: list["Node"]


def parse(data: bytes) -> list[Node]:
    """Raises `ValueError`, with the reason."""
    if len(data) > MAX_KDL_BYTES:
        raise ValueError(f"over the limit of {MAX_KDL_BYTES >> 20} MiB")
    try:
        return _nodes(ckdl.parse(data.decode("utf-8-sig"), version="any").nodes, 1)
    except UnicodeError:
        raise ValueError("not UTF-8") from None
    except ckdl.ParseError:
        raise ValueError("not valid KDL, in version 1 or 2") from None


def _nodes(parsed: Iterable[Any], depth: int) -> list[Node]:
    if depth > MAX_DEPTH:
        raise ValueError(f"nested more than {MAX_DEPTH} levels deep")
    nodes = []
    for node in parsed:
        children = []
        for key, value in node.properties.items():
            children.append(Node(_name(key), [_untyped(value)], []))
        if inner := node.children:
            children += _nodes(inner, depth + 1)
        nodes.append(Node(_name(node.name), list(map(_untyped, node.args)), children))
    return nodes


@lru_cache(maxsize=256)
def _name(name: str) -> str:
    return name.lower().replace("-", "_")


def _untyped(value: Any) -> Any:
    return value.value if type(value) is ckdl.Value else value


def descend(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        if node.children:
            yield from descend(node.children)


def block(name: str, fields: dict[str, list[str]]) -> bytes:
    """One node with a child for each field. ckdl's own writer leaves some strings unquoted."""
    lines = [
        f"    {key} {' '.join(map(_quoted, texts))}\n" for key, texts in fields.items() if texts
    ]
    return f"{name} {{\n{''.join(lines)}}}\n".encode()


def _quoted(text: str) -> str:
    return f'"{_needs_escape.sub(_escaped, text)}"'


def _escaped(found: re.Match[str]) -> str:
    return f"\\{found[0]}" if found[0] in '"\\' else f"\\u{{{ord(found[0]):x}}}"
