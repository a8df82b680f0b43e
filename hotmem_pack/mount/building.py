"""Building a new database: no journal, a second process for SQLite, indexes and triggers last."""

import sys
from collections.abc import Iterable
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

from ..errors import RefusedError
from ..pipeline.batches import Batch
from ..pipeline.intake import Intake
from ..pipeline.plans import Rules
from ..pipeline.reconcile import reconcile
from ..system.staging import sync
from . import schema
from .bulk import Executor, insert_columns
from .checks import check_input
from .duplicates import set_aside_duplicates
from .report import HydrateReport
from .sources import remember_sources
from .states import note_loaded, require_signers
from .writer import MountWriter, index_rows
from .writer_process import WriterProcess, connect


def build(path: Path, intake: Intake, rules: Rules, report: HydrateReport) -> None:
    """Load all of `intake` into a new database at `path`."""
    with closing(connect(str(path))) as connection:
        connection.execute(f"PRAGMA user_version={schema.HOTMEM_USER_VERSION}")
        schema.create_tables(connection)
        require_signers(connection, intake, rules.force)
        writer = MountWriter(connection, report.vectors, rules.re_embed)
        batches = intake.batches()
        first = list(islice(batches, 2))
        _refuse_delta(intake)
        if len(first) > 1 and sys.executable and not getattr(sys, "frozen", False):
            connection.execute("COMMIT")
            with WriterProcess(str(path)) as process:
                _load(process, writer, chain(first, batches))
                process.send()
                # Both happen while the indexes are made, and leave little to sync at the end.
                _ = intake.digest
                sync(path)
        else:
            _load(connection, writer, chain(first, batches))
            connection.execute("COMMIT")
        check_input(intake, rules, is_whole=True)

        # Making the unique index may fail, and undoing that needs a journal.
        connection.executescript("PRAGMA journal_mode=MEMORY; BEGIN")
        schema.create_triggers(connection)
        schema.set_meta(connection, "digest", intake.digest)
        if not schema.ensure_unique_hashes(connection) and not rules.mirror:
            report.duplicates = report.skipped = len(set_aside_duplicates(writer))
        report.loaded = intake.count - report.duplicates
        plan = reconcile((), (), intake.summary(), {}, rules)
        note_loaded(connection, intake, report, plan, rules)
        remember_sources(connection, intake, rules)
        report.digest = writer.digest()
        report.changes = writer.added() if report.dry_run else []
        connection.execute("COMMIT")
        connection.execute("PRAGMA journal_mode=WAL")


def _refuse_delta(intake: Intake) -> None:
    if intake.delta:
        raise RefusedError(
            f"{intake.sources[0].name} is a delta, and there is no mount to apply it to; "
            "hydrate the package that it follows first"
        )


def _load(database: Executor, writer: MountWriter, batches: Iterable[Batch]) -> None:
    # Large segments, and no merging of them while loading.
    _set_full_text(database, "hashsize", 4 << 20)
    _set_full_text(database, "automerge", 0)
    for batch in batches:
        rows = writer.prepare(batch.records, batch.fingerprints)
        insert_columns(database, "memories", rows.memories)
        index_rows(database, rows)
        if isinstance(database, WriterProcess):
            database.send()
    _set_full_text(database, "automerge", 4)
    schema.create_indexes(database)


def _set_full_text(database: Executor, setting: str, value: int) -> None:
    for table in schema.FULL_TEXT_TABLES:
        database.execute(f"INSERT INTO {table}({table}, rank) VALUES (?, ?)", (setting, value))
