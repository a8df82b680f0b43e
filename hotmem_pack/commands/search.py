"""`search`: ranked hits with citations."""

from dataclasses import dataclass

from ..errors import UsageError
from ..record import Select
from ..retrieval.citations import Citation, cite
from ..retrieval.indexes import Indexes
from ..retrieval.mount_view import open_view
from ..retrieval.passages import best_passage
from ..retrieval.query import parse
from ..retrieval.ranking import Filters, rank
from ..retrieval.scoring import Scorer
from ..system.files import Place


@dataclass(kw_only=True)
class Hit(Citation):
    """`heading` and `line` place the snippet in the record's text, if it matched there."""

    snippet: str
    heading: str
    line: int | None
    score: float
    replaces: str = ""  # The path of the deprecated page that matched, and names this one.

    @property
    def cautions(self) -> list[str]:
        return super().cautions + [f"replaces {self.replaces}"] * bool(self.replaces)


@dataclass
class SearchReport:
    results: list[Hit]


def search(
    query: str,
    mount: Place,
    *,
    limit: int = 10,
    include_hidden: bool = False,
    namespace: str | None = None,
    tag: str | None = None,
    kind: str | None = None,
    role: str | None = None,
    trust: str | None = None,
    audience: str | None = None,
    select: Select = None,
) -> SearchReport:
    """The records that best match some plain words. `trust` is the lowest tier to accept."""
    if limit < 1:
        raise UsageError("the limit must be at least 1")
    filters = Filters(include_hidden, trust)
    given = {"namespace": namespace, "tag": tag, "kind": kind, "role": role}
    own = {key: value for key, value in given.items() if value is not None}
    filters.check()
    with open_view(mount, audience, select, own) as view:
        scorer = Scorer(Indexes(view), parse(query))
        hits = [
            Hit(
                **cite(record, view.now),
                **best_passage(scorer, rowid, record)._asdict(),
                score=round(score, 4),
                replaces=(old.source_uri or old.identifier) if old else "",
            )
            for score, rowid, record, old in rank(scorer, filters, limit)
        ]
    return SearchReport(hits)
