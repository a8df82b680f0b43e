"""Which stored records an input may change or remove, if it was read with `--select`."""

from collections.abc import Callable, Container
from functools import cache

import msgspec

from ..coverage import Origin, StoredOrigin
from ..record import to_json
from .origins import UNDISCLOSED
from .plans import InputSummary
from .selection import Selection

# Gives the ids of the stored records that fit a selection.
Matching = Callable[[Selection], Container[str]]


class SelectedRows:
    """Without `matching`, nothing is known of the stored records, so all are left alone."""

    def __init__(self, summary: InputSummary, matching: Matching | None) -> None:
        self._summary = summary
        self._selection = cache(lambda key: Selection(*msgspec.json.decode(key)))
        self._ids = matching and cache(lambda key: matching(self._selection(key)))

    def may_remove(
        self, name: str, read: Origin | None, stored: StoredOrigin | None, *, mirror: bool
    ) -> bool:
        """Whether a stored record that the input lacks was deleted, and not just passed over."""
        selections = read.selections if read else self._summary.coverage.selections
        if not selections:
            return True
        if not (self._ids and name in self._ids(key := to_json(selections).decode())):
            return False
        if mirror or (stored and stored.selections == selections and len(stored.selected_at) == 1):
            return True  # The store is to have this selection and no more.
        if read and stored and self.has_newer(name, read, stored):
            return False
        return self._summary.is_deleted(name, self._selection(key))

    def has_newer(self, name: str, read: Origin, stored: StoredOrigin) -> bool:
        """Whether a later reading with another selection may have given the stored record."""
        return any(
            not self._ids or msgspec.json.decode(key) == UNDISCLOSED or name in self._ids(key)
            for key in later_selections(read, stored)
        )


def later_selections(read: Origin, stored: StoredOrigin) -> list[str]:
    times = stored.selected_at.items() if read.selections else ()
    return [key for key, time in times if time > (read.as_of or "")]
