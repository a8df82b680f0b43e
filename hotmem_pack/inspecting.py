"""`inspect`: a source's format, counts and digest."""

from typing import Unpack

from .errors import explained
from .intake import Intake
from .report import InspectReport
from .source import Place, ReadOptions
from .tally import Tally


@explained()
def inspect(source: Place, *, force: bool = False, **options: Unpack[ReadOptions]) -> InspectReport:
    """Describe any source. A package is described by its manifest: of a URL, no more is read."""
    report = InspectReport()
    with Intake(source, options, report, force=force, accept_delta=True) as intake:
        report.format = intake.formats[0].name
        if report.format == "hmpack" and not (options.get("audience") or options.get("namespace")):
            from .package.reader import open_package

            package = open_package(intake.sources[0], manifest_only=True)
            if not intake.sources[0].url:
                package.check_frames()
            package.describe(report)
            report.counts = package.manifest.counts
            return report
        tally = Tally()
        for batch in intake.batches():
            tally.add(batch.records)
        report.records, report.digest, report.counts = intake.count, intake.digest, tally.counts()
        report.attachments = len(intake.attachments)
    return report
