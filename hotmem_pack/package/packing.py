"""`pack`: any sources to a package, or what changed in them to a delta."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Literal, Unpack

from ..changes import compare
from ..coverage import source_date_epoch, stamp, state_of
from ..digest import Fingerprints, LogicalId
from ..errors import UsageError, explained
from ..intake import Intake, Places
from ..locate import is_url
from ..record import Record, fingerprint, line_and_fingerprint, to_json
from ..report import PackageReport
from ..source import Attachment, Place, ReadOptions, State
from ..staging import check_destination, stage
from ..tally import Tally
from ..threads import Worker, quick_switching
from . import AGE_MAGICS, is_package
from .layout import FORMAT_NAME, MAJOR_VERSION, MINOR_VERSION, Base, Change, Manifest
from .writer import FrameWriter

_SAMPLE = 64


@explained()
def pack(
    source: Places,
    output: Place,
    *,
    since: Place | None = None,
    sign: Place | None = None,
    encrypt_to: Sequence[str] = (),
    force: bool = False,
    **options: Unpack[ReadOptions],
) -> PackageReport:
    """Write a package to a file, a URL or stdout (`-`). With `since`, write a delta."""
    report = PackageReport(encrypted=bool(encrypt_to))
    path = None if output == "-" or is_url(output) else Path(output).expanduser()
    with ExitStack() as stack:
        intake = stack.enter_context(Intake(source, options, report, force=force, destination=path))
        earlier = None if since is None else stack.enter_context(intake.earlier(since))
        source_date_epoch()  # A bad one is refused before anything is written.
        if path:
            sources = intake.paths + (earlier.paths if earlier else [])
            check_destination(path, sources, force=force, is_own_kind=_is_surely_package)
        signer = _signer(sign)
        stream = stack.enter_context(_output(output, path, intake, force))
        if encrypt_to:
            from .encryption import encrypting

            stream = stack.enter_context(encrypting(stream, encrypt_to))
        stack.enter_context(quick_switching())
        contents = _Contents(FrameWriter(stream, stack.enter_context(Worker())))
        manifest = _delta(contents, earlier, intake) if earlier else _whole(contents, intake)
        intake.warn_of_lacking_attachments()
        contents.writer.finish(manifest, signer)
    report.records, report.attachments = manifest.records, manifest.attachments
    report.digest = manifest.delta.after if manifest.delta else manifest.digest
    report.removals = manifest.delta.removals if manifest.delta else None
    report.size = contents.writer.size
    return report


def _is_surely_package(path: Path) -> bool:
    """Only its name tells an encrypted package from any other age file."""
    with path.open("rb") as file:
        return ".hmpack" in path.name if file.read(64).startswith(AGE_MAGICS) else is_package(path)


def _signer(key: Place | None) -> Callable[[bytes], bytes] | None:
    if key is None:
        return None
    from .signing import sign

    if not Path(key).expanduser().is_file():
        raise UsageError(f"the signing key {key} does not exist; name an SSH key file")
    return partial(sign, key=Path(key).expanduser())


@contextmanager
def _output(output: Place, path: Path | None, intake: Intake, force: bool) -> Iterator[IO[bytes]]:
    if path:
        with stage(path) as staged:
            with staged.path.open("wb") as file:
                yield file
            staged.publish(private=intake.has_private)
    elif is_url(output):
        from .remote import uploading

        if output in intake.places:
            raise UsageError("the output is the source; name another place")
        with uploading(os.fspath(output), force=force) as stream:
            yield stream
    elif sys.stdout.isatty():
        raise UsageError("a package is not for a terminal; redirect stdout, or use -o FILE")
    else:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()


class _Contents:
    """Writes records and attachments, and gathers what the manifest says of them."""

    def __init__(self, writer: FrameWriter) -> None:
        self.writer = writer
        self._count = 0
        self._tally = Tally()
        self._logical_id = LogicalId()
        self._models: set[str] = set()

    def add(self, records: list[Record], lines: list[bytes]) -> None:
        self.writer.add_lines("records", lines)
        self._count += len(records)
        self._tally.add(records)
        self._logical_id.update([record.content_hash for record in records])
        self._models |= {r.embedding_model for r in records if r.embedding and r.has_foreign_vector}

    def close(
        self, intake: Intake, attachments: dict[str, Attachment], digest: Callable[[], str]
    ) -> Manifest:
        for _, attachment in sorted(attachments.items()):
            self.writer.add_attachment(attachment)
        self.writer.flush()
        return Manifest(
            format=FORMAT_NAME,
            version=f"{MAJOR_VERSION}.{MINOR_VERSION}",
            records=self._count,
            attachments=len(attachments),
            digest=digest(),
            logical_id=self._logical_id.hexdigest(),
            counts=self._tally.counts(),
            embedding_models=sorted(self._models),
            frames=[],
            screened=intake.screens or all(source.is_screened for source in intake.sources),
            **intake.scope(),
        )


def _whole(contents: _Contents, intake: Intake) -> Manifest:
    for batch in intake.batches():
        contents.add(batch.records, batch.lines)
    return contents.close(intake, intake.attachments, lambda: intake.digest)


def _delta(contents: _Contents, earlier: Intake, later: Intake) -> Manifest:
    upserted, removals = Fingerprints(), 0
    growth: Counter[str] = Counter()  # By origin, how much the sum of the fingerprints grows.

    def add_change(old: Record, action: Literal["replace", "remove"]) -> None:
        mark, is_private = (
            fingerprint(old),
            action == "remove" and old.id in later.withheld.private_ids,
        )
        growth[old.pack.get("origin", "")] -= int.from_bytes(mark)
        line = to_json(Change(old.id, mark.hex(), action, is_private))
        contents.writer.add_lines("changes", [line])

    earlier.is_base = True
    with compare(earlier, later) as changes:
        changes.check_audience()
        for _, record in changes.upserts():
            line, mark = line_and_fingerprint(record)
            contents.add([record], [line])
            upserted.update([mark])
            growth[record.pack.get("origin", "")] += int.from_bytes(mark)
        for old, _ in changes.upserts():
            if old:
                add_change(old, "replace")
        for old in changes.certain_removals():
            add_change(old, "remove")
            removals += 1
    new = {key: file for key, file in later.attachments.items() if key not in earlier.attachments}
    manifest = contents.close(later, new, upserted.digest)
    origins = sorted(later.origins_met | growth.keys())
    after = {name: later.sums[name] for name in origins if name}
    before = {name: total - growth[name] for name, total in after.items()}
    manifest.delta = Base(
        earlier.digest,
        later.digest,
        origins,
        manifest.audience,
        removals,
        as_of=source_date_epoch() or stamp(),
        states=(_state(earlier, before), _state(later, after)),
    )
    return manifest


def _state(intake: Intake, sums: dict[str, int]) -> State:
    sample = [mark[:8].hex() for mark in intake.fingerprints.lowest(_SAMPLE)]
    return State(len(intake.fingerprints), {name: state_of(n) for name, n in sums.items()}, sample)
