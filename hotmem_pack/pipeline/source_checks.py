"""The sources, and options for them, that no command accepts."""

from collections.abc import Sequence

from ..errors import RefusedError, UsageError
from ..source import ReadOptions
from .opened import OpenedSource

TABLE_OPTIONS = ("map", "dates")


def refuse_table_options(options: ReadOptions, source: OpenedSource) -> None:
    """For a command that reads no table."""
    if option := next(filter(options.get, TABLE_OPTIONS), None):
        raise UsageError(
            f"--{option} is for tables, and {source.name} is read as {source.format}; leave it "
            "out, or read a table with --from csv, json or parquet"
        )


def check_trust(source: OpenedSource) -> None:
    if source.signers is not None and not source.entry.is_signed:
        raise RefusedError(
            f"{source.name} is not a package, so no trusted signer has signed it; "
            "pack it with --sign. Without --trust, --force loads it unsigned"
        )


def check_delta(source: OpenedSource, *, is_accepted: bool) -> None:
    if source.delta and not is_accepted:
        raise UsageError(
            f"{source.name} is a delta, not a whole set of records; "
            "hydrate it, alone, into a mount that has the state before it"
        )


def check_downloads(source: OpenedSource, sources: Sequence[OpenedSource]) -> None:
    """Loaded as one origin, either download would later remove the other's records."""
    for other in sources:
        if other.path != source.path and other.downloads & source.downloads:
            raise UsageError(
                f"{other.name} and {source.name} are both whole exports; name the newer or, "
                "if they are two people's, load each with its own --namespace"
            )
