"""The local sources that a mount remembers, by which it knows a folder under a new name."""

import os
import sqlite3

import msgspec

from ..errors import PackError
from ..pipeline.intake import Intake
from ..pipeline.opened import OpenedSource
from ..pipeline.plans import Rules
from ..pipeline.source_checks import TABLE_OPTIONS
from ..record import to_json
from ..report import Report
from ..source import ReadOptions
from ..system.signatures import DATABASE
from .schema import VERSION, version_of

_OPTIONS = ("format", "namespace", "audience", "select", "include", "exclude", "allow_secrets")
_FILES = (
    "SELECT source_uri, coalesce(nullif(source_checksum, ''), fact_text) "
    "FROM memories WHERE namespace = ?"
)


class Remembered(msgspec.Struct, omit_defaults=True):
    options: dict[str, object] = {}  # As they were given.
    namespace: str = ""  # A folder's, whether it was given, is its name, or was its name.
    has_moved: bool = False
    keep: bool = False
    link: bytes = b""  # The path as it was given, if that leads through a link.


def remembered_sources(connection: sqlite3.Connection) -> dict[str, Remembered]:
    """By real path, in the order in which they were last loaded."""
    rows = connection.execute("SELECT path, source FROM pack_sources ORDER BY rowid")
    return {os.fsdecode(path): msgspec.json.decode(text, type=Remembered) for path, text in rows}


def sources_to_refresh(connection: sqlite3.Connection) -> dict[str, Remembered]:
    """By the path that was given, since a link's name may be the namespace."""
    known = remembered_sources(connection) if version_of(connection) == VERSION else {}
    for path, one in known.items():
        if one.namespace not in ("", os.path.basename(path)) and not (one.has_moved or one.link):
            one.options["namespace"] = one.namespace
    return {os.fsdecode(one.link) or path: one for path, one in known.items()}


def remember_sources(connection: sqlite3.Connection, intake: Intake, rules: Rules) -> None:
    if rules.mirror and not intake.coverage.selections:
        connection.execute("DELETE FROM pack_sources")  # A refresh must not bring the others back.
    given = {key: value for key, value in intake.options.items() if key in _OPTIONS and value}
    is_filtered = intake.is_for_others or intake.selection
    for source in intake.sources:
        place = source.named_path
        read = source.coverage.origins.keys()
        # A team's mount is not told of a source of which it may see nothing.
        is_unseen = is_filtered and read and read.isdisjoint(intake.origins_met)
        if place and not (source.url or source.delta or is_unseen):
            has_moved = source.options.get("namespace") != given.get("namespace")
            own = TABLE_OPTIONS if source.entry.has_columns else ()
            options = given | {key: value for key in own if (value := intake.options.get(key))}
            one = Remembered(options, source.namespace if _is_folder(source) else "", has_moved)
            real, named = (os.fsencode(find(place)) for find in (os.path.realpath, os.path.abspath))
            one.keep, one.link = bool(rules and rules.keep), named * (named != real)
            row = real, to_json(one).decode()
            connection.execute("REPLACE INTO pack_sources VALUES (?, ?)", row)


def follow_moves(connection: sqlite3.Connection, intake: Intake) -> None:
    """Give a folder that was renamed the namespace, and so the ids, that it had."""
    folders = [source for source in intake.sources if _is_folder(source)]
    if not folders or intake.options.get("namespace"):
        return
    known = remembered_sources(connection)
    for source in folders:
        path = os.path.realpath(source.path)
        if path in known:
            namespace = known[path].namespace if known[path].has_moved else None
        elif namespace := _earlier_namespace(connection, source, known):
            source.warn("moved", f"this folder was {namespace!r}, and keeps that namespace")
            for old in [old for old, one in known.items() if one.namespace == namespace]:
                connection.execute("DELETE FROM pack_sources WHERE path = ?", (os.fsencode(old),))
                del known[old]
        if namespace:
            source.rename(namespace)


def _is_folder(source: OpenedSource) -> bool:
    return not source.is_copy and source.path.is_dir() and not source.has(DATABASE)


def _earlier_namespace(
    connection: sqlite3.Connection, source: OpenedSource, known: dict[str, Remembered]
) -> str | None:
    """That of a folder which is gone, and which had most of this one's files."""
    # A link that was left at the old name is no folder of its own.
    there = {one.namespace for old, one in known.items() if _is_still_there(old)}
    gone = {one.namespace for one in known.values()} - there - {""}
    if not gone or source.namespace in gone:
        return None
    files = _files_of(source)
    shared = {
        namespace: sum(hash(row) in files for row in connection.execute(_FILES, (namespace,)))
        for namespace in sorted(gone)
    }
    best = max(shared, key=shared.__getitem__)
    return best if 2 * shared[best] > len(files) else None


def _is_still_there(path: str) -> bool:
    return os.path.isdir(path) and os.path.realpath(path) == path


def _files_of(source: OpenedSource) -> set[int]:
    options: ReadOptions = {**source.options, "progress": None, "trust": None}
    options["map"] = options["dates"] = None  # Those are for a table among the other sources.
    try:
        with Intake(source.path, options, Report(), destination=source.destination) as intake:
            records = intake.records()
            return {hash((r.source_uri, r.source_checksum or r.fact_text)) for r in records}
    except PackError:
        return set()  # The hydrate's own reading says why.
