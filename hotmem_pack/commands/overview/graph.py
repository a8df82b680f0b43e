"""Any number of records reduced to a few groups, the most linked pages, and their links."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from ..check import Node

MAX_GROUPS = 20
MAX_PAGES = 16
# These link to everything, and so say nothing of what belongs together.
_LISTS = ("index", "log")
Parts = tuple[str, ...]


@dataclass
class Group:
    label: str
    size: int
    is_rest: bool = False


@dataclass
class Hub:
    """A much linked page. `senders` counts the pages that link to it, by their group."""

    node: Node
    group: int
    senders: Counter[int]


@dataclass
class Graph:
    """Groups and hubs are referred to by their place in these lists."""

    by_folder: bool
    counts_lists: bool
    groups: list[Group]
    hubs: list[Hub]
    between_groups: Counter[tuple[int, int]]
    between_hubs: Counter[tuple[int, int]]


def summarise(nodes: dict[str, Node]) -> Graph | None:
    """None if no record links to another."""
    proper = {name: node for name, node in nodes.items() if node.role not in _LISTS}
    counts_lists = not any(name in proper for node in proper.values() for name in node.targets)
    shown = nodes if counts_lists else proper
    inbound = Counter(name for node in shown.values() for name in node.targets if name in shown)
    if not inbound:
        return None
    by_folder, places = _places(shown)
    groups, group_at = _groups(Counter(places.values()), by_folder)
    group_of = {name: group_at[place] for name, place in places.items()}
    leading = sorted(inbound, key=lambda name: (-inbound[name], shown[name].title, name))
    # In the order of their groups, far fewer lines cross.
    in_rows = sorted(leading[:MAX_PAGES], key=group_of.__getitem__)
    rank = {name: number for number, name in enumerate(in_rows)}
    hubs = [Hub(shown[name], group_of[name], Counter()) for name in rank]
    graph = Graph(by_folder, counts_lists, groups, hubs, Counter(), Counter())
    for name, node in shown.items():
        group = group_of[name]
        for target in node.targets:
            if (other := group_of.get(target, group)) != group:
                graph.between_groups[min(group, other), max(group, other)] += 1
            if target in rank:
                hubs[rank[target]].senders[group] += 1
                if name in rank:
                    first, second = sorted((rank[name], rank[target]))
                    graph.between_hubs[first, second] += 1
    return graph


def _places(nodes: dict[str, Node]) -> tuple[bool, dict[str, Parts]]:
    """Each record's folder; or, if all are in one, its kind."""
    is_mixed = len({node.namespace for node in nodes.values()}) > 1
    folders = {
        name: ((node.namespace,) if is_mixed else ()) + tuple(node.path.split("/")[:-1])
        for name, node in nodes.items()
    }
    if len(set(folders.values())) > 1:
        return True, folders
    return False, {name: (node.kind or node.role,) for name, node in nodes.items()}


def _groups(sizes: Counter[Parts], by_folder: bool) -> tuple[list[Group], dict[Parts, int]]:
    """Open the largest folders while there are rows for their parts. The smallest share a row."""

    def size(places: list[Parts]) -> int:
        return sum(sizes[place] for place in places)

    groups: dict[Parts, list[Parts]] = {(): list(sizes)}
    closed: set[Parts] = set()
    while unopened := [path for path in groups if path not in closed and len(groups[path]) > 1]:
        path = max(unopened, key=lambda path: (size(groups[path]), path))
        parts: defaultdict[Parts, list[Parts]] = defaultdict(list)
        for place in groups[path]:
            parts[place[: len(path) + 1]].append(place)
        closed.add(path)
        is_dominant = 2 * size(groups[path]) > sizes.total()
        if is_dominant or len(groups) + len(parts) - 1 <= MAX_GROUPS:
            del groups[path]
            groups |= parts
    ranked = sorted(groups, key=lambda path: (-size(groups[path]), _natural(path)))
    kept = sorted(ranked if len(ranked) <= MAX_GROUPS else ranked[: MAX_GROUPS - 1], key=_natural)
    result, group_at = [], dict.fromkeys(sizes, len(kept))
    for number, path in enumerate(kept):
        label = "/".join(groups[path][0] if len(groups[path]) == 1 else path)
        result.append(Group(label or "(top folder)", size(groups[path])))
        group_at |= dict.fromkeys(groups[path], number)
    if others := len(ranked) - len(kept):
        rest = sizes.total() - sum(group.size for group in result)
        result.append(Group(f"{others:,} more {'folders' if by_folder else 'kinds'}", rest, True))
    return result, group_at


def _natural(path: Parts) -> tuple[list[str], Parts]:
    """Sorts `area-2` before `area-10`."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(12), p.casefold()) for p in path], path
