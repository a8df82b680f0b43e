"""BM25 over the indexes, a term at a time, with a bound on the work that common words cause."""

from collections import defaultdict
from math import log
from typing import NamedTuple

from .indexes import Index, Indexes
from .mount_view import listed
from .query import Query, Term, as_prefix, phrase

# What a term adds by being in a field. In the text it adds up to 2.2, and 1 for a usual mention.
FIELD_WEIGHTS = {"title": 1.2, "description": 0.6, "tags": 0.5}
# What the whole query adds, as a share of all its terms' weights.
TITLE_START_WEIGHT = 0.5
PHRASE_WEIGHT = 1.0
IDENTIFIER_WEIGHT = 3.0
MAX_TERMS = 64
_MAX_PHRASE_WORDS = 64
# A term's whole list of rows is read even to score a few: this many entries for each one scored.
_READ_PER_SCORED = 25


class _Counted(NamedTuple):
    """A term, its weight, and how many rows have it: in all, and in each index of text."""

    term: Term
    weight: float
    rows: int
    in_texts: list[tuple[Index, str, int]]


class Scorer:
    def __init__(self, indexes: Indexes, query: Query) -> None:
        self.indexes = indexes
        self.view = indexes.view
        self.query = query
        self.eligible: int | None = None
        self._among = "1"
        self._sizes: dict[Index, int] = {indexes.text: self.view.size}
        counted = map(self._count_whole_or_start, query.terms)
        self.terms = sorted((c for c in counted if c.rows), key=lambda c: c.rows)[:MAX_TERMS]
        self.weights = {c.term: c.weight for c in self.terms}
        self.total_weight = sum(self.weights.values()) or 1.0

    def restrict(self, rowids: list[int]) -> None:
        """From now on, spend the budget on these rows only."""
        execute = self.view.connection.execute
        execute("CREATE TEMP TABLE eligible(row INTEGER PRIMARY KEY)")
        execute("INSERT INTO eligible SELECT value FROM json_each(?)", (f"[{listed(rowids)}]",))
        self.eligible, self._among = len(rowids), "+rowid IN temp.eligible"

    def is_exhaustive(self, budget: int) -> bool:
        """Whether `scores` covers every matching row."""
        most = self.view.size if self.eligible is None else self.eligible
        return sum(min(c.rows, most) for c in self.terms) <= budget

    def scores(self, budget: int) -> dict[int, float]:
        """Scores by rowid, for about `budget` pairs of row and term at most."""
        terms, among = self.terms, self._among
        scores = self._as_a_whole(budget // 8)
        if not self.is_exhaustive(budget):
            terms = _rarest(terms, budget * _READ_PER_SCORED) or terms[:1]
            among = f"+rowid IN ({listed(self._shortlist(terms, budget).union(scores))})"
        for counted in terms:
            self._add(counted, among, scores)
        return scores

    def _as_a_whole(self, limit: int) -> dict[int, float]:
        """Scores for rows that have the query as their identifier, or its words in a row."""
        words, fields = self.query.words, self.indexes.fields
        named = "SELECT rowid FROM memories WHERE identifier = ? AND identifier != ''"
        found = [(IDENTIFIER_WEIGHT, self.view.values(named, self.query.text))]
        whole = phrase(" ".join(words))
        if self.terms and whole.count(" ") < _MAX_PHRASE_WORDS:
            found.append((TITLE_START_WEIGHT, self._newest(fields, f"title: ^{whole}", limit)))
            if len(words) > 1:
                in_text = self._newest([self.indexes.text], whole, limit)
                elsewhere = self._newest(fields, f"{{title description cjk}}: {whole}", limit)
                found.append((PHRASE_WEIGHT, list({*in_text, *elsewhere})))
        scores: dict[int, float] = defaultdict(float)
        for weight, rowids in found:
            for rowid in rowids:
                scores[rowid] += weight * self.total_weight
        return scores

    def _newest(self, indexes: list[Index], expression: str, limit: int) -> list[int]:
        newest = f"AND {self._among} ORDER BY rowid DESC LIMIT ?"
        queries = (f"{index.select('rowid')} {newest}" for index in indexes)
        return [row for query in queries for row in self.view.values(query, expression, limit)]

    def _count_whole_or_start(self, term: Term) -> _Counted:
        counted, start = self._count(term), as_prefix(term)
        return self._count(start) if start and not self._is_seen(counted) else counted

    def _is_seen(self, counted: _Counted) -> bool:
        """Whether the audience may see a row with the term. Others must not change what matches."""
        if not counted.rows or ("private" in self.view.audiences and not self.view.selection):
            return bool(counted.rows)
        places = [(index, expression) for index, expression, _ in counted.in_texts]
        places += [(index, _in_fields(counted.term)) for index in self.indexes.fields]
        visible = f"AND +({self.indexes.visible}) LIMIT 1"
        return any(self.view.values(f"{i.select('1')} {visible}", e) for i, e in places)

    def _count(self, term: Term) -> _Counted:
        places = [(index, f"cjk: {term.expression}") for index in self.indexes.fields]
        if not term.is_unspaced:
            places.append((self.indexes.text, term.expression))
        # Stale entries are counted too, since FTS5's own weight of the term counts them.
        counts = [(i, e, self._rows(i._replace(current="1"), e)) for i, e in places]
        in_fields = self.indexes.count(_in_fields(term))
        rows = max(in_fields, sum(count for _, _, count in counts))
        weight = log(1 + (max(self.view.size - rows, 0) + 0.5) / (rows + 0.5))
        return _Counted(term, weight, rows, [place for place in counts if place[2]])

    def _rows(self, index: Index, expression: str) -> int:
        return int(self.view.values(index.select("count(*)"), expression)[0])

    def _shortlist(self, terms: list[_Counted], budget: int) -> set[int]:
        """Rows with all the terms, rows with a rare one, then rows with ever fewer of the rest."""
        found: set[int] = set()
        room = budget // 2
        groups = [terms[:count] for count in range(len(terms), 1, -1)][-8:]
        rare = _rarest(terms, room)
        for group in [*([c] for c in rare), *groups, *([c] for c in terms[len(rare) :])]:
            expression = " AND ".join(c.term.expression for c in group)
            is_rare = len(group) == 1 and group[0] in rare
            columns = f"{{{' '.join(FIELD_WEIGHTS)} cjk}}: ({expression})"
            places = [(index, columns) for index in self.indexes.fields]
            for index, wanted in [*places, (self.indexes.text, expression)]:
                limit = -1 if is_rare else max(room, 0) // len(group)
                if limit:
                    rowids = self._newest([index], wanted, limit)
                    found.update(rowids)
                    room -= 0 if is_rare else len(rowids) * len(group)
        return found

    def _add(self, counted: _Counted, among: str, scores: dict[int, float]) -> None:
        execute = self.view.connection.execute
        in_text: dict[int, float] = {}
        for index, expression, count in counted.in_texts:
            # FTS5 weighs a term by one index alone, and by next to nothing in a small one.
            scale = -counted.weight / max(
                log((self._size(index) - count + 0.5) / (count + 0.5)), 1e-6
            )
            query = f"{index.select(f'rowid, bm25({index.name})')} AND {among}"
            most = 2.2 * counted.weight
            in_text |= {row: min(raw * scale, most) for row, raw in execute(query, (expression,))}
        for rowid, score in in_text.items():
            scores[rowid] += score
        for index in self.indexes.fields:
            for column, weight in FIELD_WEIGHTS.items():
                query = f"{index.select('rowid')} AND {among}"
                for (rowid,) in execute(query, (f"{column}: {counted.term.expression}",)):
                    scores[rowid] += weight * counted.weight

    def _size(self, index: Index) -> int:
        if index not in self._sizes:
            query = f"SELECT count(*) FROM {index.schema}.{index.name}_docsize"
            self._sizes[index] = self.view.values(query)[0]
        return self._sizes[index]


def _in_fields(term: Term) -> str:
    return f"{{{' '.join(FIELD_WEIGHTS)}}}: {term.expression}"


def _rarest(terms: list[_Counted], rows: int) -> list[_Counted]:
    """As many of the rarest terms as have no more than `rows` rows between them."""
    taken = []
    for counted in terms:
        rows -= counted.rows
        if rows < 0:
            break
        taken.append(counted)
    return taken
