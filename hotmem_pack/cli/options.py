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
Audience = Annotated[
    AudienceName | None, flag("--audience", "Only the records that this audience may see.")
]
_SELECT = (
    "Only records with this namespace, path, id, identifier, tag, kind or role, or dated after or "
    "before this. KEY!=VALUE leaves out."
)
Select = Annotated[list[str] | None, value("--select", "KEY=VALUE", _SELECT)]
Since = Annotated[str | None, value("--since", "OLD", "Write only what changed since this source.")]
Force = Annotated[bool, flag("--force", "Do what a refusal says that --force would do.")]
Rewind = Annotated[bool, flag("--rewind", "Go back to the source, even if it is an older copy.")]
Strict = Annotated[bool, flag("--strict", "Refuse the whole input if any record is invalid.")]
DryRun = Annotated[bool, flag("--dry-run", "Report what would happen, and change nothing.")]
Json = Annotated[bool, flag("--json", "Print one JSON object.")]


Command = Callable[..., None]
_One, _Many = str | None, list[str] | None
_SOURCE_OPTIONS = {
    "format": Annotated[_One, value("--from", "FORMAT", "The source's format, if not detected.")],
    "namespace": Annotated[
        _One, value("--namespace", "NAME", "Default: the source folder's name.")
    ],
    "audience": Audience,
    "select": Select,
    "include": Annotated[
        _Many, value("--include", "PATTERN", "Read files that would be left out.")
    ],
    "exclude": Annotated[_Many, value("--exclude", "PATTERN", "Leave files out.")],
    "allow_secrets": Annotated[
        _Many, value("--allow-secrets", "PATTERN", "Share these paths though they hold a secret.")
    ],
    "identity": Annotated[_Many, value("--identity", "FILE", "An age or SSH key to decrypt with.")],
    "trust": Annotated[_One, value("--trust", "FILE", "Require one of these allowed signers.")],
}


def reads_source(
    *, only: Collection[str] = (), without: Collection[str] = ("trust",)
) -> Callable[[Command], Command]:
    """Put the source options in place of a command's `options`, which is given their values."""
    names = only or [name for name in _SOURCE_OPTIONS if name not in without]
    kind = Parameter.KEYWORD_ONLY
    shared = [Parameter(n, kind, default=None, annotation=_SOURCE_OPTIONS[n]) for n in names]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**given: Any) -> None:
            options = {name: value for name in names if (value := given.pop(name)) is not None}

            command(**given, options=options)

        own = [one.replace(kind=kind) for one in signature(command).parameters.values()]
        at = [one.name for one in own].index("options")
        own[at : at + 1] = shared
        vars(run)["__signature__"] = Signature(own)
        run.__annotations__ = {one.name: one.annotation for one in own}
        return run

    return decorate
