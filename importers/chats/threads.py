"""A conversation's tree of messages as records. Only the branch that was kept is live."""

from collections.abc import Callable, Iterator

from msgspec import Struct

from hotmem_pack.errors import InvalidRecord
from hotmem_pack.lifecycle import parse_instant
from hotmem_pack.record import Record

Maker = Callable[..., Record]  # `Download.record`, with an origin.


class Node(Struct, gc=False):
    parent: str | None
    speaker: str = ""
    text: str = ""  # Empty if the chat does not show it.
    time: str | None = None
    position: int | None = None
    status: str = "superseded"


def messages(
    make: Maker, thread: str, title: str | None, nodes: dict[str, Node], last: str = ""
) -> Iterator[Record]:
    """The kept branch ends at `last`, or else at the newest leaf. Sets each node's `status`."""
    for start in nodes.values():
        path, node = list[Node](), start
        while node.position is None:
            if len(path) > len(nodes):
                raise InvalidRecord("its messages are each other's parents")
            path.append(node)
            node = nodes.get(node.parent or "") or Node(None, position=0)
        position = node.position
        for node in reversed(path):
            node.position = position = position + bool(node.text)
    if last not in nodes:
        inner = {node.parent for node in nodes.values()}
        leaves = {
            key: parse_instant(nodes[key].time) for key in reversed(nodes) if key not in inner
        }
        last = max(leaves, key=lambda key: (bool(leaves[key]), leaves[key] or 0), default="")
    while last and last in nodes:
        nodes[last].status, last = "", nodes[last].parent or ""
    for key, node in sorted(nodes.items(), key=lambda item: (item[1].position, item[0])):
        if node.text:
            who = {"kind": node.speaker, "speaker": node.speaker, "status": node.status}
            place = {"thread": thread, "position": node.position}
            yield make(f"{thread}/{key}", node.text, node.time, "message", title, **who, **place)
