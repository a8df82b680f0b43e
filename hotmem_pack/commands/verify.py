"""`verify`: every byte and every record of a package or a repository."""

from collections.abc import Iterator
from typing import Unpack

from ..errors import PackError, RefusedError, UsageError, explained
from ..package import PACKAGE
from ..package.reader import Package, describe_damage, open_package, records_of
from ..pipeline.intake import Intake
from ..pipeline.locate import AnySource
from ..pipeline.opened import OpenedSource
from ..report import Notice, PackageReport
from ..repository import FORMAT as REPOSITORY
from ..source import ReadOptions
from ..system.sets import LogicalId
from ..system.signatures import REPOSITORY_SETTINGS


@explained()
def verify(package: AnySource, **options: Unpack[ReadOptions]) -> PackageReport:
    """Check a package or a repository. Raises `RefusedError`, with every fault in `problems`.

    Another system's artifact, such as a HotMem package, is checked as far as reading it can.
    """
    if filters := [key for key in ("audience", "select", "include", "exclude") if options.get(key)]:
        raise UsageError(f"a package is verified whole, so `{filters[0]}` cannot apply")
    report = PackageReport()
    with Intake(package, options, report, accept_delta=True) as intake:
        source, *others = intake.sources
        if others:
            raise UsageError("verify one package at a time")
        if source.entry is REPOSITORY:
            return _verify_repository(intake, source, report)
        if source.entry is PACKAGE:
            faults = list(_faults(intake, source, report))
        elif source.entry.has_checksums:
            report.records, report.digest = sum(1 for _ in intake.records()), intake.digest
            report.attachments = len(intake.attachments)
            faults = []
        else:
            raise UsageError(
                f"{source.name} is {source.format}, which has no checksums to verify; "
                "use `inspect` or `check`"
            )
    if problems := report.problems + [Notice(source.name, "damaged", text) for text in faults]:
        raise RefusedError(f"{source.name} is damaged; get a new copy", problems)
    return report


def _verify_repository(
    intake: Intake, source: OpenedSource, report: PackageReport
) -> PackageReport:
    from ..repository.verifying import verify_repository

    if problems := verify_repository(source, report):
        if all(one.where.startswith(REPOSITORY_SETTINGS) for one in problems):
            message = f"the settings of {source.name} need mending; its snapshots are intact"
            raise RefusedError(message, problems)
        raise RefusedError(
            f"{source.name} is damaged; snapshots that need none of these files still restore. "
            "Put back good copies, or else run `backup --full` for a whole snapshot, and then "
            "`prune --force` to give up what is lost",
            problems,
        )
    report.records, report.digest = sum(1 for _ in intake.records()), intake.digest
    report.attachments = len(intake.attachments)
    return report


def _faults(intake: Intake, source: OpenedSource, report: PackageReport) -> Iterator[str]:
    package = open_package(source)
    package.describe(report)
    if damaged := package.damaged_frames():
        yield from map(describe_damage, damaged)
        return
    logical_id = LogicalId()
    try:
        for batch in intake.batches(records_of(source, package)):
            logical_id.update([record.content_hash for record in batch.records])
    except PackError as error:
        yield str(error)
    else:
        manifest = package.manifest
        if intake.count + intake.repeats != manifest.records or intake.repeats:
            yield f"it has {intake.count} distinct records, not {manifest.records}"
        if logical_id.hexdigest() != manifest.logical_id:
            yield "its records do not have its logical_id"
    yield from _attachment_faults(package)


def _attachment_faults(package: Package) -> Iterator[str]:
    attachments = package.attachments()
    if len(attachments) != package.manifest.attachments:
        yield "its attachments are not as many as its manifest says"
    for attachment in attachments.values():
        try:
            attachment.copy_to(len)
        except PackError as error:
            yield str(error)
