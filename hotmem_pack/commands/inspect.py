"""`inspect`: a source's format, counts and digest."""

from dataclasses import dataclass, field
from typing import Unpack

from ..coverage import Coverage, hashed_name
from ..errors import explained
from ..package import PACKAGE
from ..pipeline.intake import Intake
from ..pipeline.label_counts import LabelCounts
from ..pipeline.locate import AnySource
from ..report import PackageReport
from ..source import ReadOptions


@dataclass(kw_only=True)
class InspectReport(PackageReport):
    format: str = ""
    counts: dict[str, dict[str, int]] = field(default_factory=dict)
    # For a copy: by origin, when its folder or store was read, if that is known.
    as_of: dict[str, str | None] = field(default_factory=dict)


@explained()
def inspect(
    source: AnySource, *, force: bool = False, **options: Unpack[ReadOptions]
) -> InspectReport:
    """Describe any source. A package is described by its manifest: of a URL, no more is read."""
    report = InspectReport()
    with Intake(source, options, report, force=force, accept_delta=True) as intake:
        filters = ("audience", "namespace", "select", "include", "exclude")
        if is_one_package(intake) and not any(map(options.get, filters)):
            from ..package.reader import open_package

            package = open_package(intake.sources[0], manifest_only=True)
            if not intake.sources[0].url:
                package.check_frames()
            package.describe(report)
            report.format, report.counts = PACKAGE.name, package.manifest.counts
            intake.sources[0].declare(Coverage.of_copy(package.manifest))
            report.as_of = _times_of(intake)
            return report
        counts = LabelCounts()
        for batch in intake.batches():
            counts.add(batch.records)
        describe(intake, counts, report)
    return report


def describe(intake: Intake, counts: LabelCounts, report: InspectReport) -> None:
    report.format, report.counts = intake.sources[0].format, counts.counts()
    report.records, report.digest = intake.count, intake.digest
    report.attachments, report.as_of = len(intake.attachments), _times_of(intake)


def _times_of(intake: Intake) -> dict[str, str | None]:
    """When a copy's origins were read. Those that the audience may not know of are not named."""
    coverage, met = intake.coverage, intake.origins_met
    return {
        name: origin.as_of
        for name, origin in sorted(coverage.origins.items())
        if name not in coverage.direct and name != hashed_name(name)
        if name in met or not (intake.is_for_others or intake.selection)
    }


def is_one_package(intake: Intake) -> bool:
    return [source.entry for source in intake.sources] == [PACKAGE]
