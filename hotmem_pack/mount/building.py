"""Building a new database: no journal, two threads in SQLite, and indexes and triggers last."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from ..errors import RefusedError
from ..intake import Intake
from ..report import HydrateReport
from ..threads import Worker
from . import schema
from .bulk import insert_columns
from .duplicates import take_back_duplicates
from .fulltext import index_entries
from .rules import Rules
from .states import hold_to_signers, record_arrival
from .writer import MountWriter, NewRows

_TEXT_SETTINGS = {"hashsize": 4 << 20, "automerge": 0}
_BACKLOG = 6
_SHADOW_TABLES = [
    *(f"memories_fts_{name}" for name in ("data", "idx", "docsize")),
    *(f"pack_fts_{name}" for name in ("data", "idx", "docsize", "content")),
]


@contextmanager
def _scratch_database(path: Path, cache_mib: int) -> Iterator[sqlite3.Connection]:
    """Nothing protects it against a crash, which is safe while it has a temporary name."""
    connection = sqlite3.connect(
        path, isolation_level=None, check_same_thread=False, cached_statements=24
    )
    with closing(connection):
        connection.executescript(
            "PRAGMA page_size=16384; PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF;"
            f"PRAGMA secure_delete=OFF; PRAGMA cache_size=-{cache_mib << 10}; BEGIN"
        )
        yield connection


def build(path: Path, scratch: Path, intake: Intake, rules: Rules, report: HydrateReport) -> None:
    """Load all of `intake` into a new database at `path`."""
    with ExitStack() as stack:
        connection = stack.enter_context(_scratch_database(path, 32))
        connection.execute(f"PRAGMA user_version={schema.HOTMEM_USER_VERSION}")
        schema.create_tables(connection)
        hold_to_signers(connection, intake, rules.force)
        writer = MountWriter(connection, report.vectors)
        writer.re_embed = rules.re_embed
        # SQLite has one writer a file, so the full-text indexes are built in a second file.
        text_path = scratch / "full-text" if _can_copy_indexes(connection) else None
        text_connection = connection
        if text_path:
            text_connection = stack.enter_context(_scratch_database(text_path, 2))
            _prepare_for_bulk(text_connection)
        rows = stack.enter_context(Worker(_BACKLOG))
        texts = stack.enter_context(Worker(_BACKLOG)) if text_path else rows

        for batch in intake.batches():
            _refuse_delta(intake)
            # The workers run only SQLite: in Python they would hold this thread up.
            prepared = writer.prepare(batch.records, batch.fingerprints)
            rows.submit(writer.insert, prepared)
            texts.submit(_index_text, text_connection, prepared)
        _refuse_delta(intake)
        rules.check(intake, finished=True)
        report.loaded = intake.count
        rows.submit(schema.create_indexes, connection)
        hashes_differ = rows.submit(_index_hashes, connection)
        if text_path:
            texts.submit(text_connection.execute, "COMMIT")
        digest = intake.digest
        texts.wait()
        rows.wait()

        if text_path:
            _copy_indexes(connection, text_path)
        schema.create_triggers(connection)
        schema.set_meta(connection, "digest", digest)
        if not hashes_differ.result() and not rules.mirror:
            report.duplicates = report.skipped = len(take_back_duplicates(writer))
            report.loaded -= report.duplicates
        record_arrival(connection, intake, report, mirror=True)
        report.digest = writer.digest()
        connection.execute("COMMIT")
        connection.execute("PRAGMA main.journal_mode=WAL")


def _refuse_delta(intake: Intake) -> None:
    if intake.delta:
        raise RefusedError(
            f"{intake.sources[0].name} is a delta, and there is no mount to apply it to; "
            "hydrate the package that it follows first"
        )


def _index_hashes(connection: sqlite3.Connection) -> bool:
    # A failure must be undone, and only that needs a journal.
    connection.execute("COMMIT")
    connection.execute("PRAGMA journal_mode=MEMORY")
    connection.execute("BEGIN")
    return schema.ensure_unique_hashes(connection)


def _index_text(connection: sqlite3.Connection, rows: NewRows) -> None:
    texts = {name: rows.memories[name] for name in ("rowid", "fact_text")}
    insert_columns(connection, "memories_fts", texts)
    index_entries(connection, rows.rowids, rows.search)


def _can_copy_indexes(connection: sqlite3.Connection) -> bool:
    """SQLite in its defensive mode, as on macOS, lets no one write to an index's own tables."""
    try:
        connection.execute("DELETE FROM pack_fts_docsize")
    except sqlite3.OperationalError:
        return False
    return True


def _prepare_for_bulk(connection: sqlite3.Connection) -> None:
    schema.create_full_text_tables(connection)
    for table in schema.FULL_TEXT_TABLES:
        for setting in _TEXT_SETTINGS.items():
            connection.execute(f"INSERT INTO {table}({table}, rank) VALUES (?, ?)", setting)


def _copy_indexes(connection: sqlite3.Connection, text_path: Path) -> None:
    connection.execute("COMMIT")
    connection.execute("ATTACH ? AS built", (str(text_path),))
    connection.execute("BEGIN")
    for table in _SHADOW_TABLES:
        connection.execute(f"DELETE FROM main.{table}")
        connection.execute(f"INSERT INTO main.{table} SELECT * FROM built.{table}")
    connection.execute("COMMIT")
    connection.execute("DETACH built")
    connection.execute("BEGIN")
