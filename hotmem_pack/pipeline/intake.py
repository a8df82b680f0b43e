"""From sources to checked, fingerprinted records. Every command reads through this."""

from collections.abc import Callable, Container, Iterator
from contextlib import ExitStack, suppress
from itertools import chain, islice
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

from blake3 import blake3

from ..coverage import Coverage, Delta
from ..errors import EmptySource, InvalidRecord, RefusedError, UsageError
from ..lifecycle import audience_of, audiences_within, drop_trust, has_no_labels, has_stale_trust
from ..record import Record, complete, line_and_fingerprint
from ..registry import built_in
from ..report import Report
from ..source import ReadOptions, mapped_columns
from ..system.machine import timestamp
from .batches import BATCH_BYTES, BATCH_RECORDS, Batch
from .detection import detect_format
from .filtering import excluded_removed, labelled_private
from .limits import SHALLOW_BYTES, check_limits
from .locate import AnySource, Sources, each_source, locate
from .opened import OpenedSource
from .origins import combined, manifest_keys, state_of
from .plans import InputSummary
from .record_set import RecordSet, note_outcome
from .selection import Selection, terms_of
from .source_checks import check_delta, check_downloads, check_trust, refuse_table_options

_checksum = attrgetter("source_checksum")


class Intake(RecordSet):
    """Opens and detects sources, then yields their records once. Use it in a `with` block."""

    def __init__(
        self,
        places: Sources,
        options: ReadOptions,
        report: Report,
        *,
        force: bool = False,
        destination: Path | None = None,
        accept_delta: bool = False,
    ) -> None:
        if unknown := options.keys() - ReadOptions.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        super().__init__(report)
        self.selection = Selection(terms_of(options.get("select")))
        self.options: ReadOptions = {**options, "select": next(iter(self.selection.groups), None)}
        if options.get("map"):
            self.options["map"] = mapped_columns(options)
        if options.get("dates") not in (None, "day-first", "month-first"):
            raise UsageError("--dates takes day-first or month-first")
        self.places = each_source(places)
        self.audiences = audiences_within(options.get("audience"))
        self._accepts_delta = accept_delta and len(self.places) == 1
        self.is_for_others = "private" not in self.audiences
        # Whether it is the base of a delta, which is taken as its holders have it.
        self.is_base = False
        self.keeps_places = False  # Whether batches say which file each record is from.
        self._has_own_namespaces = False
        trust = options.get("trust")
        signers = None if trust is None else Path(trust).expanduser().read_bytes()
        with ExitStack() as cleanup:
            self.sources = [locate(place, self.options, report, cleanup) for place in self.places]
            for source in self.sources:
                source.entry = detect_format(source)
            self._cleanup = cleanup.pop_all()
        self._has_table = any(source.entry.has_columns for source in self.sources)
        for source in self.sources:
            source.cleanup, source.format, source.force = self._cleanup, source.entry.name, force
            source.destination = destination.resolve() if destination else None
            source.signers = signers
            # `--namespace` may yet name a record.
            source.selection = Selection() if options.get("namespace") else self.selection

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        self._cleanup.__exit__(*failure)
        self.withheld.drop_warnings()
        if failure[0] is None:  # `inspect` reads no record of a package.
            self._check_table_options()

    @property
    def paths(self) -> list[Path]:
        """The local files and folders being read, which no output may replace."""
        return [source.named_path for source in self.sources if source.named_path]

    @property
    def coverage(self) -> Coverage:
        """What the sources covered together. It is whole once they have been read."""
        whole = combined((one.coverage for one in self.sources), self.audiences[0], self.selection)
        whole.is_trimmed = bool(self.options.get("exclude"))
        return whole

    def scope(self) -> dict[str, Any]:
        """The coverage, as the manifest of a copy gives it."""
        coverage = self.coverage
        if self.has_private:
            coverage.audience = "private"
        return manifest_keys(coverage, self.origins_met)

    def summary(self) -> InputSummary:
        """All that `reconcile` needs of the input beside its records, once they have been read."""
        coverage = self.coverage
        return InputSummary(
            name=", ".join(source.name for source in self.sources),
            coverage=coverage,
            now=timestamp(),
            count=self.count,
            ids=self.ids,
            states={name: state_of(self.sums[name]) for name in (*coverage.origins, *self.sums)},
            is_deleted=self.is_deleted,
            audience=self.audiences[0],
            private_ids=self.withheld.private_ids,
            screened_ids=self.withheld.screened_ids,
        )

    @property
    def delta(self) -> Delta | None:
        """Known from the first batch on."""
        return self.sources[0].delta

    def is_deleted(self, name: str, selection: Selection) -> bool:
        """Whether a record that fitted `selection`, and was not read, is surely gone at the source.

        An edit may instead have taken it out of the selection, which only a whole read can see.
        """
        is_whole = selection.groups == self.selection.groups and not any(
            source.skips_unselected or source.coverage.is_selected for source in self.sources
        )
        return (is_whole or selection.survives_edits) and name not in self.withheld.unselected_ids

    def earlier(self, place: AnySource) -> "Intake":
        """An earlier state of the same source, read under the same filters, to compare with."""
        options: ReadOptions = {**self.options, "format": None, "progress": None, "trust": None}
        earlier = Intake(place, options, Report(), force=self.sources[0].force)
        earlier._has_table = self._has_table = earlier._has_table or self._has_table
        return earlier

    def refresh(
        self, held: Container[bytes], has_attachment: Callable[[str, int], bool] | None = None
    ) -> None:
        """Let readers pass over unchanged records whose fingerprints the caller holds.

        Those still count, as in `ids` and `digest`, but come in no batch and bring no attachment.
        With `has_attachment`, a record is also read if that denies its file's checksum and size.
        """
        self._held, self._has_attachment = held, has_attachment
        for source in self.sources:
            self._refresh(source)

    def records(self) -> Iterator[Record]:
        for batch in self.batches():
            yield from batch.records

    def batches(self, opened: Iterator[Record] | None = None) -> Iterator[Batch]:
        """`opened` is for a caller that has begun to read the first source itself."""
        self._check_table_options()
        progress = self.options.get("progress")
        for source in self.sources:
            before = self._seen()
            check_trust(source)
            records = self._filtered(source, opened or source.entry.read(source))
            opened = None
            for batch in self._screened(source, self._batches_of(source, records)):
                check_delta(source, is_accepted=self._accepts_delta)
                self.count += len(batch.records)
                for record in filter(_checksum, batch.records):
                    self._note_attachment(source, record)
                if batch.records:
                    yield batch
                if progress:
                    progress(self.count, source.done / source.total if source.total else None)
            self._file_passed()
            if self._screened_out:
                self.fingerprints.discard_all(self._screened_out)
            check_delta(source, is_accepted=self._accepts_delta)
            may_be_empty = source.claimed_digest or source.delta or source.skips_unselected
            if self._seen() == before and not may_be_empty:
                hint = "; --include reads files that are ignored" * bool(self.report.left_out)
                raise EmptySource(
                    f"{source.name} holds no records; check the path and --from{hint}"
                )
            self._check_claim(source)
            check_downloads(source, self.sources)
            if source.memo:
                source.memo.save(self._screened_out)
                source.memo = None
        self._require_records()
        if self.selection and not (self.count or self.report.withheld):
            self.report.warn(self.sources[0].name, "none-selected", "no record fits --select")

    def lines_only(self) -> Iterator[Batch]:
        """As `batches`, but a lone package's lines come unparsed and without records."""
        self._check_table_options()
        source = self.sources[0]
        records = source.entry.read(source)
        is_filtered = self.is_for_others or any(map(self.options.get, ("include", "exclude")))
        if self.is_base:
            is_filtered = source.coverage.audience not in self.audiences
        is_filtered |= bool(self.selection or self.options.get("namespace"))
        if source.lines is None or source.delta or is_filtered or len(self.sources) > 1:
            yield from self.batches(records)
            return
        for lines in source.lines:
            batch = Batch([], lines, [blake3(line).digest() for line in lines])
            self.fingerprints.update(batch.fingerprints)
            yield batch
        self.attachments = source.attachments
        self._check_claim(source)

    def _filtered(self, source: OpenedSource, records: Iterator[Record]) -> Iterator[Record]:
        entry = source.entry
        # These formats' readers know of homes, or their checksums fix their labels.
        knows_homes = entry.is_home or entry.has_checksums or entry.knows_homes
        if not knows_homes and (source.is_in_home or source.path.is_dir()):
            records = labelled_private(source, records)
        if (self.options.get("include") or self.options.get("exclude")) and not self.is_base:
            records = excluded_removed(source, records)
        return records

    def _screened(self, source: OpenedSource, batches: Iterator[Batch]) -> Iterator[Batch]:
        """A package says at once whether it needs this, and a mount with its first record."""
        if not self.is_for_others and not source.is_checked:
            return batches
        from .screening import referred_to, scanned

        if not self.is_for_others:
            return scanned(source, batches, None)
        if self.is_base or source.is_screened:
            first = list(islice(batches, 1))
            batches = chain(first, batches)
            if source.coverage.audience in self.audiences:
                return batches
        batches = scanned(source, batches, self._screen_out)
        # The pages that refer to a delta's files need not be in it.
        if source.delta:
            return batches
        return referred_to(source, batches, self._screen_out, self._screen_out_passed)

    def _require_records(self) -> None:
        """Refuse to go on with nothing, if that is because every record was invalid."""
        if self.report.invalid and not (self.count or self.selection):
            first = self.report.problems[0]
            raise UsageError(f"no record is valid; first, {first.where}: {first.message}")

    def _seen(self) -> int:
        passed_over = self.report.invalid + self.report.withheld + self.withheld.unselected
        return self.count + self.repeats + passed_over

    def _batches_of(self, source: OpenedSource, records: Iterator[Record]) -> Iterator[Batch]:
        namespace, audiences = self.options.get("namespace"), self.audiences
        add_id, sums = self.ids.add, self.sums
        keeps_places = self.keeps_places or source.is_checked
        batch, size, filed, selects = Batch(), 0, 0, bool(self.selection)
        for record in records:
            if namespace and record.namespace != namespace:
                self._name(source, record, namespace)
            if selects and not self._is_selected(source, record):
                continue
            if has_no_labels(record.metadata):
                audience, info = "team", None
            else:
                audience, info = audience_of(record), record.pack
            if audience not in audiences:
                self.withheld.add_private(source, record)
                note_outcome(source, record, "private")
                continue
            try:
                if not (record.id and record.content_hash):
                    complete(record)
                elif info and (record.embedding or info.get("trust") in ("machine", "human")):
                    self._check_for_edit(source, record)
                line, fingerprint = line_and_fingerprint(record)
                flat = len(record.fact_text) + len(record.content_hash) + len(record.id)
                if len(line) - flat > SHALLOW_BYTES or len(line) > BATCH_BYTES:
                    check_limits(record, line)
            except (InvalidRecord, UnicodeEncodeError, RecursionError) as error:
                source.reject("invalid-record", str(error), id=record.id)
                continue
            if not add_id(record.id):
                self.fingerprints.update(batch.fingerprints[filed:])
                filed = len(batch.fingerprints)
                self._repeated(source, record, fingerprint)
                continue
            if info and (origin := info.get("origin")):
                sums[origin] += int.from_bytes(fingerprint)
            else:
                self._has_plain = True
            if audience == "private":
                self.has_private = True
            if source.memo and source.memo.is_noting:
                note_outcome(source, record, "taken", fingerprint)
            if keeps_places:
                batch.file_lines.append((source.file, source.line))
            batch.records.append(record)
            batch.lines.append(line)
            batch.fingerprints.append(fingerprint)
            size += len(line)
            if size >= BATCH_BYTES or len(batch.lines) == BATCH_RECORDS:
                self.fingerprints.update(batch.fingerprints[filed:])
                yield batch
                batch, size, filed = Batch(), 0, 0
        if batch.records:
            self.fingerprints.update(batch.fingerprints[filed:])
            yield batch

    def _is_selected(self, source: OpenedSource, record: Record) -> bool:
        if source.delta:
            raise UsageError("a delta cannot be filtered; give --select to `pack --since` instead")
        if not record.id:
            with suppress(InvalidRecord, UnicodeEncodeError, RecursionError):
                complete(record)
        if self.selection.matches(record):
            return True
        self.withheld.add_unselected(source, record)
        note_outcome(source, record, "unselected")
        source.is_altered = True
        return False

    def _check_for_edit(self, source: OpenedSource, record: Record) -> None:
        if has_stale_trust(record):
            drop_trust(record)
            source.is_altered = True

    def _name(self, source: OpenedSource, record: Record, namespace: str) -> None:
        if not record.namespace:
            record.namespace = namespace
        elif source.entry in built_in() and not self._has_own_namespaces:
            self._has_own_namespaces = True
            source.warn("namespace-kept", "records that have a namespace keep it, and their ids")

    def _check_table_options(self) -> None:
        """Not on opening, since the table may be the source that this one is compared with."""
        if not self._has_table:
            refuse_table_options(self.options, self.sources[0])

    def _check_claim(self, source: OpenedSource) -> None:
        is_as_written = not (
            self.report.withheld or self.options.get("namespace") or source.is_altered
        )
        claim = source.claimed_digest
        if claim and len(self.sources) == 1 and is_as_written and claim != self.digest:
            raise RefusedError(f"{source.name} is damaged: its records do not have its digest")
