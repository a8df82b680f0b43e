"""The inputs that a hydrate refuses outright."""

from ..destination import Plan
from ..errors import RefusedError, UsageError
from ..lifecycle import audiences_within
from ..pipeline.intake import Intake
from ..pipeline.plans import Rules
from ..report import Report


def check_input(intake: Intake, rules: Rules, *, is_whole: bool = False) -> None:
    """`is_whole` says that it has been read to its end."""
    report = intake.report
    if is_whole and rules.strict and report.invalid:
        message = f"{report.invalid} invalid, so --strict refuses the whole input"
        raise RefusedError(message, report.problems)
    if (delta := intake.delta) is None:
        return
    if rules.keep or rules.mirror:
        raise UsageError("a delta is applied as it is, so --keep and --mirror do not apply")
    is_wider = not set(audiences_within(delta.audience)) <= set(intake.audiences)
    if is_wider or report.withheld or intake.selection or intake.options.get("exclude"):
        raise UsageError("a delta cannot be filtered; give the filters to `pack --since` instead")
    if is_whole and report.invalid:
        raise RefusedError("the delta has invalid records; get a new copy", report.problems)


def report_plan(plan: Plan, report: Report, rules: Rules) -> None:
    if rules.strict and plan.problems:
        raise RefusedError("it is an older copy, so --strict refuses all of it", plan.problems)
    plan.add_to(report)
