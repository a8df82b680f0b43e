"""A mount as one audience sees it now, within a selection. Every record served passes here."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import InvalidRecord, UsageError, explained
from ..lifecycle import audience_of, audiences_within, needs_referrer, referred_ids
from ..mount.access import reading
from ..mount.fulltext import link_token
from ..mount.rows import expressions, to_record, to_records, without_stale_trust
from ..mount.schema import is_tracked
from ..mount.selecting import selecting_sql
from ..pipeline.selection import Selection, terms_of
from ..record import Record, Select
from ..system.files import Place
from .secrets import SecretCheck

Row = tuple[int, Record]
_BATCH = 64


class MountView:
    def __init__(
        self, connection: sqlite3.Connection, audience: str | None, selection: Selection
    ) -> None:
        self.selection = selection
        self.connection = connection
        self.audience = audience
        self.audiences = audiences_within(audience)
        self._secrets = SecretCheck(connection)
        self.now = datetime.now(UTC)
        self.is_tracked = is_tracked(connection)
        self.sql = {
            name: text
            for name, text in expressions(connection).items()
            if not name.startswith("embedding")
        }
        if "NULL" in (self.sql["id"], self.sql["identifier"], self.sql["fact_text"]):
            raise UsageError("the mount's database is not HotMem's; name another folder")
        # Cheap conditions in SQL, which some rows pass that should not.
        rowids = selecting_sql(selection, self.sql) if selection else None
        self.may_be_selected = f"rowid IN ({rowids})" if rowids else "1"
        self.may_be_live = f"{self.sql['promotion_state']} IS NOT 'ARCHIVED'"
        self.may_have_labels = f"{self.sql['metadata']} != '{{}}'"

    def values(self, query: str, *arguments: Any) -> list[Any]:
        """The first column of a query's rows."""
        return [row[0] for row in self.connection.execute(query, arguments)]

    @cached_property
    def size(self) -> int:
        """The number of rows, whoever may see them."""
        return int(self.values("SELECT count(*) FROM memories")[0])

    def unchecked(self, condition: str, arguments: Sequence[Any] = ()) -> Iterator[Row]:
        """Rows of any audience, for indexing and counting. An invalid row is passed over."""
        names = list(self.sql)
        query = f"SELECT rowid, {', '.join(self.sql.values())} FROM memories WHERE {condition}"
        cursor = self.connection.execute(query, arguments)
        while rows := cursor.fetchmany(_BATCH):
            if len(rows) == _BATCH and (records := to_records([row[1:] for row in rows], names)):
                yield from zip((row[0] for row in rows), records, strict=True)
                continue
            for rowid, *values in rows:
                with suppress(InvalidRecord):
                    yield rowid, to_record(values, names)

    def where(self, condition: str, arguments: Sequence[Any] = ()) -> Iterator[Row]:
        rows = self.unchecked(condition, arguments)
        seen = (row for row in rows if audience_of(row[1]) in self.audiences)
        seen = (row for row in seen if self.selection.matches(row[1]))
        return ((rowid, without_stale_trust(record)) for rowid, record in seen)

    def in_order(self, rowids: Iterable[int]) -> Iterator[Row]:
        """These rows, read only as far as the caller goes."""
        rowids = iter(rowids)
        while batch := list(islice(rowids, _BATCH)):
            found = dict(self.where(f"rowid IN ({listed(batch)})"))
            yield from ((rowid, found[rowid]) for rowid in batch if rowid in found)

    def may_serve(self, record: Record) -> bool:
        """Asked last, and only of the records that an answer would hold, since it is slow."""
        if "private" in self.audiences:
            return True
        is_unshared = record.fact_text and needs_referrer(record) and not self._is_shared(record)
        return not (is_unshared or self._secrets.withholds(record))

    def _is_shared(self, file: Record) -> bool:
        """Whether a record that this audience may see links to the file."""
        if self._secrets.was_screened(file):
            return True
        linkers = "rowid IN (SELECT rowid FROM main.pack_fts WHERE pack_fts MATCH ?)"
        rows = self.unchecked(linkers, [f"marks: {link_token(file.id)}"]) if self.is_tracked else ()
        return any(
            audience_of(other) in self.audiences
            and not needs_referrer(other)
            and file.id in referred_ids(other)
            and self.may_serve(other)
            for _, other in rows
        )

    def by_id(self, name: str) -> Row | None:
        return next(self.where("id = ?", (name,)), None)


def storable(text: str) -> str:
    """Text that SQLite can take. An argument that was not UTF-8 holds lone surrogates."""
    return text.encode(errors="replace").decode()


def listed(rowids: Iterable[int]) -> str:
    return ",".join(map(str, rowids))


@contextmanager
def open_view(mount: Place, audience: str | None, *selects: Select) -> Iterator[MountView]:
    selection = Selection(*map(terms_of, selects))
    with explained(), reading(Path(mount)) as connection:
        yield MountView(connection, audience, selection)
