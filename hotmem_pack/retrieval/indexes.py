"""The full-text indexes of a mount, with temporary ones for the rows that they lack."""

from functools import cached_property
from itertools import islice
from typing import NamedTuple

from ..mount.fulltext import index_entries, search_entries
from ..mount.schema import FULL_TEXT_TABLES, TOKENIZER
from .mount_view import MountView

_DIRTY = "(SELECT row FROM pack_dirty)"


class Index(NamedTuple):
    """An FTS5 table, and the condition under which a row's entry in it is current."""

    schema: str
    name: str
    current: str = "1"

    def select(self, what: str) -> str:
        """SQL that takes one full-text expression."""
        table = f"{self.schema}.{self.name}"
        return f"SELECT {what} FROM {table} WHERE {self.name} MATCH ? AND {self.current}"


class Indexes:
    """Temporary tables belong to the connection, so the mount is never written."""

    def __init__(self, view: MountView, *, tokens_only: bool = False) -> None:
        self.view = view
        # A row with no metadata has no tokens, so it needs no entry if only tokens are sought.
        self._wanted = view.may_have_labels if tokens_only else "1"
        view.connection.execute("PRAGMA temp_store=MEMORY")

    @cached_property
    def text(self) -> Index:
        """The index of `fact_text`: HotMem's, if it is there and whole."""
        if self.view.is_tracked or self._hotmem_indexed_all():
            return Index("main", "memories_fts")
        execute = self.view.connection.execute
        execute(f"CREATE VIRTUAL TABLE temp.text_fts USING fts5(fact_text, {TOKENIZER})")
        execute("INSERT INTO text_fts(rowid, fact_text) SELECT rowid, fact_text FROM memories")
        return Index("temp", "text_fts")

    @cached_property
    def fields(self) -> list[Index]:
        """Indexes with the columns of `pack_fts`, which together hold each row once."""
        if not self.view.is_tracked:
            return [self._index_now("1")]
        if not self.view.values("SELECT 1 FROM pack_dirty LIMIT 1"):
            return [Index("main", "pack_fts")]
        stored = Index("main", "pack_fts", f"+rowid NOT IN {_DIRTY}")
        return [stored, self._index_now(f"rowid IN {_DIRTY}")]

    def matching(self, expression: str) -> list[int]:
        """The rows whose `fields` match."""
        found = (self.view.values(index.select("rowid"), expression) for index in self.fields)
        return [rowid for rowids in found for rowid in rowids]

    def _subquery(self, expression: str) -> str:
        """`matching` as a subquery, for an expression that holds no text of a user."""
        queries = (index.select("rowid").replace("?", f"'{expression}'") for index in self.fields)
        return f"({' UNION ALL '.join(queries)})"

    @cached_property
    def visible(self) -> str:
        """SQL that passes over most rows beyond the audience or the selection, unread."""
        return f"{self.for_audience} AND {self.view.may_be_selected}"

    @property
    def for_audience(self) -> str:
        if "team" not in self.view.audiences:
            return f"rowid IN {self._subquery('marks: public')}"
        if "private" not in self.view.audiences:
            return f"rowid NOT IN {self._subquery('marks: private')}"
        return "1"

    def count(self, expression: str) -> int:
        queries = (index.select("count(*)") for index in self.fields)
        return sum(self.view.values(query, expression)[0] for query in queries)

    def _hotmem_indexed_all(self) -> bool:
        definitions = self.view.values(
            "SELECT sql FROM sqlite_master WHERE name IN "
            "('memories_fts', 'memories_fts_docsize', 'memories_ai', 'memories_ad', 'memories_au')"
        )
        return (
            len(definitions) == 5
            and any("porter unicode61" in definition for definition in definitions)
            and self.view.values("SELECT count(*) FROM memories_fts_docsize") == [self.view.size]
        )

    def _index_now(self, condition: str) -> Index:
        connection = self.view.connection
        # From here on the bare name means this table, which is where `index_entries` writes.
        arguments = FULL_TEXT_TABLES["pack_fts"]
        connection.execute(f"CREATE VIRTUAL TABLE temp.pack_fts USING fts5({arguments})")
        rows = self.view.unchecked(f"{condition} AND {self._wanted}")
        while batch := dict(islice(rows, 512)):
            index_entries(connection, list(batch), search_entries(list(batch.values())))
        return Index("temp", "pack_fts")
