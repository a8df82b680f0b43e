"""The graph as SVG. Every label has a row of its own, so none can cover another."""

from collections import Counter
from collections.abc import Iterator

from .graph import Graph
from .markup import fitted, text

WIDTH, TOP, ROW = 1080, 34, 27
# The left and right edges of the two columns of boxes.
GROUPS, HUBS = (120, 390), (620, 990)
BOX = 22
COLOURS = 10
SENDERS_DRAWN = 3
ARCS_DRAWN = 16


def draw(graph: Graph) -> str:
    height = max(len(graph.groups), len(graph.hubs)) * ROW
    group_ys, hub_ys = _rows(len(graph.groups), height), _rows(len(graph.hubs), height)
    colours = _colours(graph)
    labels = [text(group.label) for group in graph.groups]
    titles = [text(hub.node.title, 60) for hub in graph.hubs]
    # Many small groups together would outweigh each named one, and say nothing.
    rest = len(labels) - 1 if graph.groups[-1].is_rest else None
    shapes = [
        _headings(GROUPS, "Folders" if graph.by_folder else "Kinds", "records"),
        _headings(HUBS, "Most linked", "links to it"),
        *_arcs(graph.between_groups, "g", group_ys, labels, rest),
        *_arcs(graph.between_hubs, "h", hub_ys, titles),
        *_flows(graph, group_ys, hub_ys, colours, rest),
    ]
    largest = max(group.size for group in graph.groups if not group.is_rest)
    for number, group in enumerate(graph.groups):
        label, classes = fitted(group.label, 28, keep_end=True), f"g{number} {colours[number]}"
        shapes.append(
            _box(GROUPS, group_ys[number], classes, label, group.label, group.size, largest)
        )
    most = max(hub.senders.total() for hub in graph.hubs)
    for number, hub in enumerate(graph.hubs):
        label, classes = fitted(hub.node.title, 42), f"h{number} {colours[hub.group]}"
        tip = f"{hub.node.title} ({hub.node.path})" if hub.node.path else hub.node.title
        shapes.append(_box(HUBS, hub_ys[number], classes, label, tip, hub.senders.total(), most))
    names = [f"g{n}" for n in range(len(group_ys))] + [f"h{n}" for n in range(len(hub_ys))]
    pointed = ",".join(f"svg:has(.box.{name}:hover) path.{name}" for name in names)
    return (
        f"<style>{pointed}{{opacity:.9}}</style>"
        f'<svg viewBox="0 0 {WIDTH} {TOP + height}" role="img" '
        f'aria-label="How the groups of records and the most linked ones connect">'
        f"{''.join(shapes)}</svg>"
    )


def _colours(graph: Graph) -> list[str]:
    """No two groups share a colour. Those with hubs get one first, then the largest."""
    groups, with_hubs = graph.groups, {hub.group for hub in graph.hubs}
    named = [number for number, group in enumerate(groups) if not group.is_rest]
    chosen = sorted(named, key=lambda n: (n not in with_hubs, -groups[n].size))[:COLOURS]
    return [f"c{chosen.index(n)}" if n in chosen else "rest" for n in range(len(groups))]


def _rows(count: int, height: int) -> list[float]:
    """The middle of each row: spread over the height, but never far apart."""
    step = min(height / count, 2 * ROW)
    return [round(TOP + (height - step * count) / 2 + step * (n + 0.5), 1) for n in range(count)]


def _headings(column: tuple[int, int], name: str, unit: str) -> str:
    return (
        f'<text class="heading" x="{column[0]}" y="18">{name}</text>'
        f'<text class="count" x="{column[1]}" y="18">{unit}</text>'
    )


def _box(
    column: tuple[int, int], y: float, classes: str, label: str, tip: str, count: int, most: int
) -> str:
    left, right = column
    place = f'x="{left}" y="{y - BOX / 2:.1f}" height="{BOX}"'
    return (
        f'<g class="box {classes}"><title>{text(tip)}</title>'
        f'<rect class="back" {place} width="{right - left}"/>'
        f'<rect class="share" {place} width="{(right - left) * min(count / most, 1):.1f}"/>'
        f'<rect class="edge" {place} width="4"/>'
        f'<text class="label" x="{left + 11}" y="{y + 4.5:.1f}">{label}</text>'
        f'<text class="count" x="{right - 6}" y="{y + 4.5:.1f}">{count:,}</text></g>'
    )


def _arcs(
    weights: Counter[tuple[int, int]],
    prefix: str,
    ys: list[float],
    labels: list[str],
    rest: int | None = None,
) -> Iterator[str]:
    """Links within a column. Only the strongest show until a box is pointed at."""
    x, room = (GROUPS[0], -GROUPS[0]) if prefix == "g" else (HUBS[1], WIDTH - HUBS[1])
    ranked = sorted(weights, key=lambda pair: (rest in pair, -weights[pair], pair))
    for place, (first, second) in enumerate(ranked):
        weight = weights[first, second]
        top, bottom = ys[first], ys[second]
        bulge = x + room * (0.2 + 1.05 * (bottom - top) / (ys[-1] - ys[0]))
        weak = " weak" if place >= ARCS_DRAWN or second == rest else ""
        yield (
            f'<path class="arc {prefix}{first} {prefix}{second}{weak}" '
            f'stroke-width="{_thickness(weight, weights[ranked[0]], 3)}" '
            f'd="M{x} {top}C{bulge:.0f} {top} {bulge:.0f} {bottom} {x} {bottom}">'
            f"<title>{labels[first]} and {labels[second]}: {weight:,}</title></path>"
        )


def _flows(
    graph: Graph, group_ys: list[float], hub_ys: list[float], colours: list[str], rest: int | None
) -> Iterator[str]:
    """From each group to the hubs that it links to."""
    most = max(max(hub.senders.values()) for hub in graph.hubs)
    left, right = GROUPS[1], HUBS[0]
    middle = (left + right) // 2
    for number, hub in enumerate(graph.hubs):
        ranked = sorted(hub.senders.items(), key=lambda item: (item[0] == rest, -item[1], item[0]))
        for place, (group, count) in enumerate(ranked):
            start, end = group_ys[group], hub_ys[number]
            weak = " weak" if place >= SENDERS_DRAWN else ""
            yield (
                f'<path class="flow g{group} h{number} {colours[group]}{weak}" '
                f'stroke-width="{_thickness(count, most, 7)}" '
                f'd="M{left} {start}C{middle} {start} {middle} {end} {right} {end}">'
                f"<title>{count:,} from {text(graph.groups[group].label)}</title></path>"
            )


def _thickness(count: int, most: int, span: int) -> float:
    return round(1.2 + min(count - 1, span * count / most, span), 1)
