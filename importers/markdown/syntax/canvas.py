"""What an Obsidian canvas says, in the JSON Canvas format."""

from msgspec import Struct

from hotmem_pack.source import read_json


class _Item(Struct):
    """A card, a group or an arrow."""

    text: str | None = None
    label: str | None = None
    url: str | None = None
    file: str | None = None


class _Canvas(Struct):
    nodes: list[_Item] = []
    edges: list[_Item] = []


def canvas_text(data: bytes) -> str:
    """Its words as Markdown, with an embed for each file that it shows. Raises `InvalidRecord`."""
    canvas: _Canvas = read_json(data, _Canvas)
    parts = (
        item.text or item.label or item.url or (item.file and f"![[{item.file}]]")
        for item in (*canvas.nodes, *canvas.edges)
    )
    return "\n\n".join(filter(None, parts))
