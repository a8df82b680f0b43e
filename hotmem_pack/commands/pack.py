"""`pack`: any sources to a package, or what changed in them to a delta."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Unpack

from ..errors import UsageError, explained
from ..package.packing import write_delta, write_whole
from ..package.writer import FrameWriter, signer_for
from ..pipeline.intake import Intake
from ..pipeline.locate import AnySource, Sources
from ..report import PackageReport
from ..source import ReadOptions
from ..system.files import Place, is_url
from ..system.machine import source_date_epoch
from ..system.signatures import AGE_MAGICS, is_package
from ..system.staging import check_destination, stage
from ..system.threads import Worker, quick_switching


@explained()
def pack(
    source: Sources,
    output: Place,
    *,
    since: AnySource | None = None,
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
        signer = signer_for(sign)
        stream = stack.enter_context(_output(output, path, intake, force))
        if encrypt_to:
            from ..package.encryption import encrypting

            stream = stack.enter_context(encrypting(stream, encrypt_to))
        stack.enter_context(quick_switching())
        writer = FrameWriter(stream, stack.enter_context(Worker()))
        manifest = write_delta(writer, earlier, intake) if earlier else write_whole(writer, intake)
        intake.warn_of_lacking_attachments()
        writer.finish(manifest, signer)
    report.records, report.attachments = manifest.records, manifest.attachments
    report.digest = manifest.delta.after if manifest.delta else manifest.digest
    report.removals = manifest.delta.removals if manifest.delta else None
    report.size = writer.size
    return report


def _is_surely_package(path: Path) -> bool:
    """Only its name tells an encrypted package from any other age file."""
    with path.open("rb") as file:
        return ".hmpack" in path.name if file.read(64).startswith(AGE_MAGICS) else is_package(path)


@contextmanager
def _output(output: Place, path: Path | None, intake: Intake, force: bool) -> Iterator[IO[bytes]]:
    if path:
        with stage(path) as staged:
            with staged.path.open("wb") as file:
                yield file
            staged.publish(private=intake.has_private)
    elif is_url(output):
        from ..system.remote import uploading

        if output in intake.places:
            raise UsageError("the output is the source; name another place")
        with uploading(os.fspath(output), force=force) as stream:
            yield stream
    elif sys.stdout.isatty():
        raise UsageError("a package is not for a terminal; redirect stdout, or use -o FILE")
    else:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
