"""Counting names that seldom repeat, for readers that must tell copies apart."""

from collections import Counter

from .digest import Ids


class Occurrences:
    """Far smaller than a `Counter`, since only a name that comes again takes a count."""

    def __init__(self) -> None:
        self._seen = Ids()
        self._repeats: Counter[str] = Counter()

    def count(self, name: str) -> int:
        """Note `name`, and say how often it came before."""
        if self._seen.add(name):
            return 0
        self._repeats[name] += 1
        return self._repeats[name]

    def __contains__(self, name: str) -> bool:
        return name in self._seen
