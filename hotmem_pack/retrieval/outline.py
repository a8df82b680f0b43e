"""An outline of a mount: its folders, index pages and most linked pages."""

from collections import Counter
from collections.abc import Iterator
from heapq import nlargest
from itertools import islice

from ..lifecycle import is_live
from ..mount.fulltext import link_target, link_token
from ..record import AUDIENCE_KEYS, Record
from .indexes import Indexes
from .mount_view import listed

COUNTED_ROWS = 3000
_NOT_KNOWLEDGE = ("index", "log", "source", "asset", "copy", "instructions", "message")


def held_back(indexes: Indexes) -> int:
    """How many records the audience may not see."""
    view, audiences = indexes.view, indexes.view.audiences
    if view.selection and "private" not in audiences:
        rows = view.unchecked(f"NOT ({indexes.for_audience}) AND {view.may_be_selected}")
        return sum(view.selection.matches(record) for _, record in rows)
    if "team" not in audiences:
        return indexes.view.size - indexes.count("marks: public")
    return 0 if "private" in audiences else indexes.count("marks: private")


def folders(indexes: Indexes) -> Counter[str]:
    """Live records by namespace and folder, two deep, among the `COUNTED_ROWS` newest."""
    view = indexes.view
    sql = view.sql
    doubt = f"{sql['ttl_seconds']} IS NOT NULL OR {sql['promotion_state']} = 'ARCHIVED'"
    if "private" not in view.audiences:
        # A row that cannot be read, or is in a mount of version 1, may lack its token in the index.
        text = f"lower({sql['metadata']})"
        keys = sorted({key.lower() for key in AUDIENCE_KEYS})
        doubt += "".join(f""" OR instr({text}, '"{key}"')""" for key in keys)
        doubt += f" OR NOT json_valid({text})"
    doubt = "1" if view.selection else doubt
    rows = view.connection.execute(
        f"SELECT rowid, {sql['namespace']}, {sql['source_uri']}, {doubt} FROM memories "
        f"WHERE {indexes.visible} ORDER BY rowid DESC LIMIT {COUNTED_ROWS}"
    ).fetchall()
    doubtful = [rowid for rowid, *_, is_doubtful in rows if is_doubtful]
    seen = {rowid for rowid, *_ in rows}.difference(doubtful)
    seen.update(rowid for rowid, record in view.in_order(doubtful) if is_live(record, view.now))
    counts: Counter[str] = Counter()
    for rowid, namespace, path, _ in rows:
        if rowid in seen:
            above = str(path or "").split("/")[:-1]
            is_relative = above and above[0] and ":" not in above[0]
            parts = (namespace, f"{'/'.join(above[:2])}/" if is_relative else "")
            counts["/".join(str(part) for part in parts if part) or "(no namespace)"] += 1
    return counts


def root_indexes(indexes: Indexes, limit: int) -> list[Record]:
    """The topmost index page of each namespace."""
    view = indexes.view
    path = view.sql["source_uri"]
    shallow_first = view.values(
        f"SELECT rowid FROM memories WHERE rowid IN ({listed(indexes.matching('marks: index'))}) "
        f"AND {indexes.visible} ORDER BY length({path}) - length(replace({path}, '/', '')), "
        "identifier LIMIT ?",
        10 * limit,
    )
    found: dict[str, Record] = {}
    for _, record in view.in_order(shallow_first):
        if is_live(record, view.now):
            found.setdefault(record.namespace, record)
    return list(found.values())[:limit]


def leading_pages(indexes: Indexes, limit: int) -> list[Record]:
    """The most linked pages and then, where links are few, the newest records."""
    view = indexes.view
    pages = _most_linked(indexes, limit)
    known = {page.id for page in pages}
    rows = view.where(f"{indexes.visible} AND {view.may_be_live} ORDER BY rowid DESC")
    newest = (record for _, record in rows)
    others = (r for r in newest if r.id not in known and _is_knowledge(r, indexes))
    return pages + list(islice(others, limit - len(pages)))


def _is_knowledge(record: Record, indexes: Indexes) -> bool:
    return (
        record.pack.get("role") not in _NOT_KNOWLEDGE
        and bool(record.fact_text or record.fact_summary)
        and is_live(record, indexes.view.now)
    )


def _most_linked(indexes: Indexes, limit: int) -> list[Record]:
    """Links from index pages, and from pages that the audience may not see, do not count."""
    audiences = indexes.view.audiences
    linkers = "NOT index"
    if "private" not in audiences:
        linkers += " NOT private" if "team" in audiences else " AND public"
    pages = (page for page in _link_targets(indexes) if _is_knowledge(page, indexes))
    counted = [
        (indexes.count(f"marks: ({link_token(page.id)} {linkers})"), page)
        for page in sorted(islice(pages, 2 * limit), key=lambda page: page.identifier)
    ]
    return [page for count, page in nlargest(limit, counted, key=lambda pair: pair[0]) if count]


def _link_targets(indexes: Indexes) -> Iterator[Record]:
    """Records by the number of entries that link to them, whatever those entries are."""
    execute = indexes.view.connection.execute
    counts: Counter[str] = Counter()
    for index in indexes.fields:
        words = f"temp.{index.schema}_words"
        execute(f"CREATE VIRTUAL TABLE {words} USING fts5vocab({index.schema}, {index.name}, col)")
        query = f"SELECT term, doc FROM {words} WHERE term >= 'toh' AND term <= 'toy' AND col = ?"
        counts.update(dict(execute(query, ("marks",)).fetchall()))
    for token, _ in counts.most_common():
        if row := indexes.view.by_id(link_target(token)):
            yield row[1]
