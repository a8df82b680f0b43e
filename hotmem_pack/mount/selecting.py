"""A selection as SQL, which passes over most other rows without their being read."""

import re
import sqlite3
from collections.abc import Container, Mapping
from datetime import timedelta
from unicodedata import normalize

from ..pipeline.selection import Condition, Selection, date_limit
from ..system.sets import Ids
from .rows import expressions, select_list, stored_record
from .schema import day_sql


def selecting_sql(selection: Selection, sql: Mapping[str, str]) -> str | None:
    """A query for the rowids that may be selected, or None if SQL can rule out none.

    `sql` has the expression for each field. The caller still tests each record.
    """
    wanted = (one for one in selection.conditions if one.is_wanted)
    tests = [test for one in wanted if (test := _test(one, sql))]
    return f"SELECT rowid FROM memories WHERE {' AND '.join(tests)}" if tests else None


def selected_ids(connection: sqlite3.Connection, selection: Selection) -> Container[str]:
    rowids = selecting_sql(selection, expressions(connection))
    query = f"SELECT {select_list(connection)} FROM memories"
    rows = connection.execute(f"{query} WHERE rowid IN ({rowids})" if rowids else query)
    found = Ids()
    for record in filter(selection.matches, map(stored_record, rows)):
        found.add(record.id)
    return found


def _test(condition: Condition, sql: Mapping[str, str]) -> str | None:
    key, values, _ = condition
    if key in ("after", "before"):
        # A time's zone may move it to another day.
        limit, day = date_limit(condition), day_sql(sql["updated_at"], sql["created_at"])
        if not 1 < limit.year < 9999:
            return None
        if key == "after":
            return (
                f"({day} = '' OR {day} BETWEEN '{(limit - timedelta(1)).date()}' AND '9999-99-99')"
            )
        return f"{day} BETWEEN '' AND '{(limit + timedelta(1)).date()}'"
    if "" in values:
        return None
    if key in ("id", "identifier", "namespace"):
        forms = {
            form for one in values for form in (one, normalize("NFC", one), normalize("NFD", one))
        }
        return f"{sql[key]} IN ({', '.join(map(_literal, sorted(forms)))})"
    if key == "path":
        return f"{sql['source_uri']} != ''"
    # The rest lie in JSON, which may spell other characters in more than one way.
    words = [value.lower() for value in values]
    is_default = key == "role" and "memory" in words
    if is_default or len(words) > 100 or not all(re.fullmatch(r"[a-z0-9 _-]+", w) for w in words):
        return None
    column = sql["tags" if key == "tag" else "metadata"]
    return f"({' OR '.join(f'instr(lower({column}), {_literal(word)})' for word in words)})"


def _literal(text: str) -> str:
    """In hex, so that no text can be taken for SQL."""
    return f"CAST(x'{text.encode().hex()}' AS TEXT)"
