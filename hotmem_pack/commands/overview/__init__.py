"""`inspect --html`: one self-contained page that shows what a source holds."""

from collections import Counter
from pathlib import Path
from typing import Unpack

from ...errors import UsageError, explained
from ...package.reader import open_package
from ...pipeline.intake import Intake
from ...pipeline.label_counts import LabelCounts
from ...pipeline.locate import AnySource
from ...source import ReadOptions
from ...system.files import Place, is_url
from ...system.staging import check_destination, stage
from ..check import Checker
from ..inspect import InspectReport, describe, is_one_package
from .page import OPENING, render


@explained()
def write_overview(
    source: AnySource, output: Place, *, force: bool = False, **options: Unpack[ReadOptions]
) -> InspectReport:
    """`inspect`, and write a page of counts, links and the findings of `check` to `output`."""
    if output == "-" or is_url(output):
        raise UsageError("the report page goes to a file; name one, such as report.html")
    path, report = Path(output).expanduser(), InspectReport()
    with Intake(source, options, report, force=force, destination=path) as intake:
        check_destination(path, intake.paths, force=force, is_own_kind=_is_overview)
        with stage(path) as staged:
            checker, counts = Checker(intake), LabelCounts()
            kinds: Counter[str] = Counter()
            for records in checker.batches():
                counts.add(records)
                kinds.update([r.pack.get("kind", "") if r.pack else r.memory_type for r in records])
            if is_one_package(intake):
                open_package(intake.sources[0], manifest_only=True).describe(report)
            describe(intake, counts, report)
            staged.path.write_bytes(render(report, kinds, checker).encode(errors="replace"))
            staged.publish(private=intake.has_private)
    return report


def _is_overview(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(OPENING)) == OPENING.encode()
