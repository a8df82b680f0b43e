"""The switches of a hydrate, and the inputs that they refuse outright."""

from dataclasses import dataclass

from ..errors import RefusedError, UsageError
from ..intake import Intake
from ..lifecycle import audiences_within


@dataclass(frozen=True, kw_only=True)
class Rules:
    strict: bool = False
    keep: bool = False
    mirror: bool = False
    force: bool = False
    re_embed: bool = False

    def __post_init__(self) -> None:
        if self.keep and self.mirror:
            raise UsageError("--keep removes nothing and --mirror removes all the rest; pick one")

    def check(self, intake: Intake, *, finished: bool = False) -> None:
        report = intake.report
        if finished and self.strict and report.invalid:
            message = f"{report.invalid} invalid, so --strict refuses the whole input"
            raise RefusedError(message, report.problems)
        if (delta := intake.delta) is None:
            return
        if self.keep or self.mirror:
            raise UsageError("a delta is applied as it is, so --keep and --mirror do not apply")
        if not set(audiences_within(delta.audience)) <= set(intake.audiences):
            raise UsageError("a delta cannot be filtered; make it with `pack --since --audience`")
        if finished and report.invalid:
            raise RefusedError("the delta has invalid records; get a new copy", report.problems)
