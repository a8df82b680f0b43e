"""Arguments and options that several commands share."""

from collections.abc import Callable, Collection
from enum import StrEnum
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer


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
Select = Annotated[
    list[str] | None,
    value(
        "--select",
        "KEY=VALUE",
        "Only records with this namespace, path, id, identifier, tag, kind or role, or "
        "dated after or before this. KEY!=VALUE leaves out.",
    ),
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
Force = Annotated[bool, flag("--force", "Do what a refusal says that --force would do.")]
Rewind = Annotated[bool, flag("--rewind", "Go back to the source, even if it is an older copy.")]
Strict = Annotated[bool, flag("--strict", "Refuse the whole input if any record is invalid.")]
DryRun = Annotated[bool, flag("--dry-run", "Report what would happen, and change nothing.")]
Json = Annotated[bool, flag("--json", "Print one JSON object.")]


Command = Callable[..., None]
_SOURCE_OPTIONS = {
    "format": From,
    "namespace": Namespace,
    "audience": Audience,
    "select": Select,
    "include": Include,
    "exclude": Exclude,
    "allow_secrets": AllowSecrets,
    "identity": Identity,
    "trust": Trust,
}


def reads_source(
    *, only: Collection[str] = (), without: Collection[str] = ("trust",)
) -> Callable[[Command], Command]:
    """Put the source options in place of a command's `options`, which is given their values."""
    names = only or [name for name in _SOURCE_OPTIONS if name not in without]
    shared = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=_SOURCE_OPTIONS[name])
        for name in names
    ]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**given: Any) -> None:
            options = {name: value for name in names if (value := given.pop(name)) is not None}
            if "audience" in options:
                options["audience"] = options["audience"].value
            command(**given, options=options)

        own = [
            one.replace(kind=Parameter.KEYWORD_ONLY)
            for one in signature(command).parameters.values()
        ]
        at = [one.name for one in own].index("options")
        own[at : at + 1] = shared
        vars(run)["__signature__"] = Signature(own)
        run.__annotations__ = {one.name: one.annotation for one in own}
        return run

    return decorate
