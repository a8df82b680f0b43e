"""The best records for a query: scored by the indexes, filtered, then scored again by title."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from ..errors import UsageError
from ..lifecycle import COPY_OF, SUPERSEDED_BY, TRUST_TIERS, is_hidden, is_live, linked_id, trust_of
from ..mount.fulltext import names_of
from ..record import Record
from .indexes import Indexes
from .mount_view import MountView, Row, listed
from .query import fold, phrase, words_of
from .scoring import Scorer

FIRST_BUDGET = 4000
# If this many of the best rows do not fill the results, the filters are applied first instead.
_FIRST_READ = 512
# How many of the best scored records are scored again, at least and at most.
MIN_POOL, MAX_POOL = 40, 200
# Compiled knowledge comes before what it was compiled from, and before lists of it.
ROLE_FACTORS = {"source": 0.35, "index": 0.35, "log": 0.3, "asset": 0.35, "revision": 0.3}
# Of its original's score, the most that a backup or conflict copy gets. It is below those factors.
COPY_FACTOR = 0.25
_MAX_REPLACEMENTS = 20
# As shares of the weights of all the query's terms.
SAME_TITLE_WEIGHT = 3.0
SAME_NAME_WEIGHT = 2.0
TITLE_SHARE_WEIGHT = 1.0


class Filters(NamedTuple):
    """`trust` is the lowest tier to accept."""

    include_hidden: bool = False
    trust: str | None = None

    def check(self) -> None:
        if self.trust is not None and self.trust not in TRUST_TIERS:
            raise UsageError(f"unknown trust {self.trust!r}; use unverified, machine or human")

    def accepts(self, record: Record, view: MountView) -> bool:
        is_trusted = self.trust is None or self.trust in _tiers_up_to(trust_of(record))
        return is_trusted and (self.include_hidden or is_live(record, view.now))

    def found_by(self, row: Row, view: MountView) -> Row | None:
        """The row if it is accepted, or else the one that replaces its deprecated page."""
        for _ in range(_MAX_REPLACEMENTS):
            if self.accepts(record := row[1], view):
                return row
            is_retired = is_hidden(record) and record.pack.get("role") != "revision"
            name = linked_id(record, SUPERSEDED_BY) if is_retired else None
            if not (replacement := name and view.by_id(name)):
                break
            row = replacement
        return None

    def candidates(self, indexes: Indexes) -> list[int]:
        """Rows that may be accepted. SQL finds them far quicker than `accepts` could."""
        view = indexes.view
        may_lead_on = f"({view.may_be_live} OR instr({view.sql['metadata']}, '{SUPERSEDED_BY}'))"
        conditions = [indexes.visible, "1" if self.include_hidden else may_lead_on]
        if self.trust in TRUST_TIERS[1:]:
            conditions.append(view.may_have_labels)
        if self.trust == "human":
            conditions.append(f"""instr({view.sql["metadata"]}, '"human"')""")
        for key, values, is_wanted in view.selection.conditions:
            if key == "tag" and is_wanted and all(map(words_of, values)):
                tagged = indexes.matching(f"tags: ({' OR '.join(map(phrase, values))})")
                conditions.append(f"rowid IN ({listed(tagged)})")
        return view.values(f"SELECT rowid FROM memories WHERE {' AND '.join(conditions)}")


class Ranked(NamedTuple):
    score: float
    rowid: int
    record: Record
    replaces: Record | None = None  # The deprecated page that matched.


def _tiers_up_to(tier: Any) -> tuple[str, ...]:
    return TRUST_TIERS[: TRUST_TIERS.index(tier) + 1]


def rank(scorer: Scorer, filters: Filters, limit: int) -> list[Ranked]:
    budget = FIRST_BUDGET
    if any(one.key in ("id", "identifier", "tag") for one in scorer.view.selection.conditions):
        scorer.restrict(filters.candidates(scorer.indexes))
    while True:
        scores = scorer.scores(budget)
        is_final = scorer.eligible is not None or scorer.is_exhaustive(budget)
        best_first = sorted(scores, key=scores.__getitem__, reverse=True)
        rows = scorer.view.in_order(best_first if is_final else best_first[:_FIRST_READ])
        pool = _pool(_accepted(rows, filters, scorer.view), limit)
        if len(pool) >= limit or scorer.is_exhaustive(budget):
            break
        if scorer.eligible is None:
            scorer.restrict(filters.candidates(scorer.indexes))
        else:
            budget *= 8
    wanted = _folded_words(scorer.query.text)
    ranked = []
    for (rowid, matched), (own_rowid, record) in pool:
        score = _rescored(scorer, wanted, matched, scores[rowid])
        if original := (name := linked_id(matched, COPY_OF)) and scorer.view.by_id(name):
            score = COPY_FACTOR * min(score, scores.get(original[0], score))
        ranked.append(Ranked(score, own_rowid, record, None if record is matched else matched))
    ranked.sort(key=lambda hit: (-hit.score, -hit.record.importance, hit.record.id))
    best: dict[int, Ranked] = {}
    for hit in ranked:
        best.setdefault(hit.rowid, hit)
    return list(islice((hit for hit in best.values() if _may_serve(hit, scorer.view)), limit))


def _may_serve(hit: Ranked, view: MountView) -> bool:
    return view.may_serve(hit.record) and (not hit.replaces or view.may_serve(hit.replaces))


def _accepted(rows: Iterator[Row], filters: Filters, view: MountView) -> Iterator[tuple[Row, Row]]:
    """Each row that matched, with the row to give for it."""
    return ((row, found) for row in rows if (found := filters.found_by(row, view)))


def _pool(pairs: Iterator[tuple[Row, Row]], limit: int) -> list[tuple[Row, Row]]:
    """It reaches past raw sources and the like, which pages with lower scores may overtake."""
    pool: list[tuple[Row, Row]] = []
    compiled: set[int] = set()
    for pair in islice(pairs, max(MAX_POOL, limit)):
        pool.append(pair)
        rowid, record = pair[1]
        if record.pack.get("role") not in (*ROLE_FACTORS, "copy"):
            compiled.add(rowid)
        if len(pool) >= MIN_POOL and len(compiled) >= limit:
            break
    return pool


def _folded_words(text: str) -> list[str]:
    return words_of(fold(text))


def _rescored(scorer: Scorer, wanted: list[str], record: Record, score: float) -> float:
    if not record.pack or not wanted:
        return score
    names = [_folded_words(name) for name in names_of(record)]
    typed = set(wanted)
    share = max(sum(word in typed for word in name) / (len(name) or 1) for name in names)
    bonus = TITLE_SHARE_WEIGHT * share**2
    if wanted == names[0]:
        bonus += SAME_TITLE_WEIGHT
    elif wanted in names or f"/{record.source_uri}".endswith(f"/{scorer.query.text}"):
        bonus += SAME_NAME_WEIGHT
    return (score + bonus * scorer.total_weight) * ROLE_FACTORS.get(record.pack.get("role", ""), 1)
