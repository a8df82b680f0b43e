"""The bar chart of docs/performance.md, as SVG."""

from html import escape

from .harness import ROOT

WIDTH, LABELS, BARS, ROW = 820, 260, 420, 38
OUR_COLOUR, THEIR_COLOUR = "#0b6e99", "#b8bec6"


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y}" {style}>{escape(words.replace("`", ""))}</text>'


def _bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{max(width, 1):.1f}" height="13" fill="{colour}"/>'


def draw(seconds: dict[str, tuple[float, float]]) -> None:
    scale = BARS / max(max(pair) for pair in seconds.values())
    height = ROW * len(seconds) + 56
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        _bar(LABELS, 14, 13, OUR_COLOUR),
        _text(LABELS + 19, 25, "hotmem-pack"),
        _bar(LABELS + 130, 14, 13, THEIR_COLOUR),
        _text(LABELS + 149, 25, "HotMem 0.2.6"),
        _text(WIDTH - 12, 25, "Speed-up", 'text-anchor="end"'),
    ]
    for number, (name, (our, their)) in enumerate(seconds.items()):
        top = 46 + ROW * number
        parts.append(_text(LABELS - 10, top + 18, name, 'text-anchor="end"'))
        for y, value, colour in ((top, our, OUR_COLOUR), (top + 15, their, THEIR_COLOUR)):
            parts.append(_bar(LABELS, y, value * scale, colour))
            parts.append(_text(LABELS + value * scale + 6, y + 11, f"{value:.2f} s"))
        bold = 'text-anchor="end" font-weight="bold"'
        parts.append(_text(WIDTH - 12, top + 18, f"{their / our:.1f}x", bold))
    (ROOT / "docs/images/speed.svg").write_text("\n".join([*parts, "</svg>\n"]), "utf-8")
