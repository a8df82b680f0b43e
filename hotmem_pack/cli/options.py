"""Arguments and options that several commands share."""

from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer


class AudienceName(StrEnum):
    private = "private"
    team = "team"
    public = "public"


class DateOrder(StrEnum):
    day_first = "day-first"
    month_first = "month-first"


def flag(name: str, description: str) -> Any:
    return Annotated[bool, typer.Option(name, help=description)]


def value(name: str, metavar: str, description: str, kind: Any = str) -> Any:
    return Annotated[kind | None, option(name, metavar, description)]


def values(name: str, metavar: str, description: str) -> Any:
    """An option that may be given several times."""
    return value(name, metavar, description, list[str])


def option(name: str, metavar: str, description: str) -> Any:
    return typer.Option(*name.split(), metavar=metavar, help=description, show_default=False)


def argument(metavar: str, description: str) -> Any:
    return typer.Argument(metavar=metavar, help=description, show_default=False)


_SOURCE = "A folder, archive, store, JSONL, package, mount, repository or URL; - for stdin."
Source = Annotated[str, argument("SOURCE", _SOURCE)]
Sources = Annotated[list[str], argument("SOURCE...", _SOURCE)]
Mount = Annotated[str, option("--mount -m", "DIR", "The mount's folder.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]

_AUDIENCE = typer.Option(help="Only the records that this audience may see.")
_SELECT = (
    "Only records with this namespace, path, id, identifier, tag, kind or role, or dated after or "
    "before this. KEY!=VALUE leaves out."
)
# The options that several commands share, by the keyword that each is in the Python API.
_SHARED = {
    "format": value("--from", "FORMAT", "The source's format, if not detected."),
    "namespace": value("--namespace", "NAME", "Name the source. Default: its folder's name."),
    "audience": Annotated[AudienceName | None, _AUDIENCE],
    "select": values("--select", "KEY=VALUE", _SELECT),
    "include": values("--include", "PATTERN", "Read files that would be left out."),
    "exclude": values("--exclude", "PATTERN", "Leave files out."),
    "allow_secrets": values("--allow-secrets", "PATTERN", "Share these paths despite a secret."),
    "map": values("--map", "FIELD=COLUMN", "Take a field, such as text, from this table column."),
    "dates": Annotated[DateOrder | None, typer.Option(help="How a table means 01/02/2026.")],
    "identity": values("--identity", "FILE", "An age or SSH key for an encrypted package."),
    "trust": value("--trust", "FILE", "Accept only packages signed by these allowed signers."),
    "sign": value("--sign", "KEY", "Sign with this SSH key file."),
    "encrypt_to": values(
        "--encrypt-to", "RECIPIENT", "An age or SSH public key, or a file of them."
    ),
    "force": flag("--force", "Do what a refusal says that --force would do."),
    "since": value("--since", "OLD", "Write only what changed since this source."),
    "rewind": flag("--rewind", "Go back to the source, even if it is an older copy."),
    "strict": flag("--strict", "Refuse the whole input if any record is invalid."),
    "dry_run": flag("--dry-run", "Report what would happen, and change nothing."),
}
FILTERS = (
    *("namespace", "audience", "select", "include", "exclude", "allow_secrets"),
    *("map", "dates", "identity"),
)
SOURCE = ("format", *FILTERS, "force")


def takes(*shared: str, **own: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command more options. Those that are used reach it as `**options`, for the API."""
    added = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in (own | {name: _SHARED[name] for name in shared}).items()
    ]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**given: Any) -> None:
            command(**{name: one for name, one in given.items() if one is not None})

        parameters = [*list(signature(command).parameters.values())[:-1], *added]
        vars(run)["__signature__"] = Signature(parameters)
        run.__annotations__ = {one.name: one.annotation for one in parameters}
        return run

    return decorate
