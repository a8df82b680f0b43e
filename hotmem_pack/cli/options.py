"""Arguments and options that several commands share."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

if TYPE_CHECKING:
    from ..source import ReadOptions


class AudienceName(StrEnum):
    private = "private"
    team = "team"
    public = "public"


def flag(name: str, description: str) -> Any:
    return typer.Option(name, help=description)


def value(name: str, metavar: str, description: str) -> Any:
    return typer.Option(*name.split(), metavar=metavar, help=description, show_default=False)


def argument(metavar: str, description: str) -> Any:
    return typer.Argument(metavar=metavar, help=description, show_default=False)


_SOURCE = "A folder, archive, store, JSONL, package, mount or URL; - for stdin."
Source = Annotated[str, argument("SOURCE", _SOURCE)]
Sources = Annotated[list[str], argument("SOURCE...", _SOURCE)]
Mount = Annotated[str, value("--mount -m", "DIR", "The mount's folder.")]
From = Annotated[str | None, value("--from", "FORMAT", "The source's format, if not detected.")]
Namespace = Annotated[
    str | None, value("--namespace", "NAME", "Name the source. Default: its folder's name.")
]
Audience = Annotated[
    AudienceName | None, flag("--audience", "Only the records that this audience may see.")
]
Include = Annotated[
    list[str] | None, value("--include", "PATTERN", "Read files that would be left out.")
]
Exclude = Annotated[list[str] | None, value("--exclude", "PATTERN", "Leave files out.")]
AllowSecrets = Annotated[
    list[str] | None,
    value("--allow-secrets", "PATTERN", "Let these paths reach a team though they hold a secret."),
]
Identity = Annotated[
    list[str] | None, value("--identity", "FILE", "An age or SSH key for an encrypted package.")
]
Trust = Annotated[
    str | None, value("--trust", "FILE", "Accept only packages signed by these allowed signers.")
]
Since = Annotated[str | None, value("--since", "OLD", "Write only what changed since this source.")]
Force = Annotated[bool, flag("--force", "Go on where the command would refuse, and names --force.")]
Rewind = Annotated[bool, flag("--rewind", "Go back to the source, even if it is an older copy.")]
Strict = Annotated[bool, flag("--strict", "Refuse the whole input if any record is invalid.")]
DryRun = Annotated[bool, flag("--dry-run", "Report what would happen, and change nothing.")]
Json = Annotated[bool, flag("--json", "Print one JSON object.")]

_READ_OPTIONS = (
    "format",
    "namespace",
    "audience",
    "include",
    "exclude",
    "allow_secrets",
    "identity",
    "trust",
)


def read_options(given: dict[str, Any]) -> "ReadOptions":
    """The keyword arguments for reading a source, from a command's `locals()`."""
    options = {name: given[name] for name in _READ_OPTIONS if given.get(name) is not None}
    if "audience" in options:
        options["audience"] = options["audience"].value
    return cast("ReadOptions", options)
