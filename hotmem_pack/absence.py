"""Which stored records an input shows to be gone, and the guard against removing too many."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from .errors import RefusedError
from .intake import Intake
from .lifecycle import AUDIENCES, audiences_within
from .record import Audience


def find_gone(
    rows: Iterable[tuple[str, str, str, bool]],
    intake: Intake,
    *,
    mirror: bool,
    force: bool,
    added: Callable[[], Mapping[str, int]] = dict,
    keep_hint: str = "--keep",
) -> list[str]:
    """The ids to remove, of `rows`: id, origin, audience and whether the record is still there.

    `added` counts, by origin, the rows that this very input has added.
    """
    report, unread = intake.report, intake.unread
    scopes = {origin: audiences_within(audience) for origin, audience in intake.origins.items()}
    if not (scopes or mirror or report.withheld):
        return []
    if mirror and intake.has_nameless_invalid:
        message = "nothing was removed, since an invalid record could be any stored one"
        report.warn(intake.sources[0].name, "not-mirrored", message)
        return []
    gone: list[str] = []
    held: Counter[str] = Counter()
    absent: Counter[str] = Counter()
    for name, origin, audience, is_there in rows:
        is_covered = audience in scopes.get(origin, ())
        if is_covered and is_there:
            held[origin] += 1
        # A record that has turned private must leave a team's copy, whatever its origin.
        if audience in intake.audiences and report.withheld and name in intake.withheld_ids:
            if name not in intake.ids:
                gone.append(name)
        elif (is_covered or mirror) and name not in intake.ids and name not in unread:
            gone.append(name)
            absent[origin] += bool(is_there)
    if absent and not (mirror or force):
        held.subtract(added())
        for origin, count in sorted(absent.items()):
            if count and 2 * count > held[origin]:
                raise RefusedError(
                    f"this would remove {count} of the {held[origin]} records of {origin!r}. If "
                    "it is another source of the same name, import or pack it with --namespace; "
                    f"to add and update only, {keep_hint}; to remove them, --force"
                )
    return gone


def merged_origins(known: Mapping[str, Audience], intake: Intake) -> dict[str, Audience]:
    """The origins that a store has seen whole, each with the narrowest audience it was given."""
    return dict(known) | {
        origin: min(audience, known.get(origin, audience), key=AUDIENCES.index)
        for origin, audience in intake.origins.items()
    }
