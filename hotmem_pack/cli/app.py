"""The table of commands, and running one of them."""

import os
import signal
import sys
from importlib import import_module
from types import FrameType
from typing import Annotated

import typer

from .. import __version__
from ..errors import PackError, explained
from .printing import fail, hide_secrets, use_utf8

# Command: module and function. A command that is a `typer.Typer` has commands of its own.
COMMANDS = {
    "import": "transfer:import_",
    "pack": "transfer:pack",
    "verify": "transfer:verify",
    "hydrate": "transfer:hydrate",
    "clone": "transfer:clone",
    "export": "transfer:export",
    "backup": "repository:backup",
    "log": "repository:log",
    "restore": "repository:restore",
    "sync": "repository:sync",
    "prune": "repository:prune",
    "forget": "repository:forget",
    "search": "retrieval:search",
    "list": "examine:list_",
    "show": "retrieval:show",
    "history": "examine:history",
    "inspect": "examine:inspect",
    "check": "examine:check",
    "diff": "examine:diff",
    "formats": "examine:formats",
    "context": "retrieval:context",
    "hook": "retrieval:hook",
    "mcp": "retrieval:mcp",
}


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"hotmem-pack {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Move an agent's memory anywhere, and prove that nothing was lost."""


def build_app(only: str | None = None) -> typer.Typer:
    """The application, or just enough of it for one command, which starts quicker."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_root)
    for name in [only] if only and only in COMMANDS else COMMANDS:
        module, _, function = COMMANDS[name].partition(":")
        command = getattr(import_module(f".{module}", __package__), function)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def _stop(number: int, frame: FrameType | None) -> None:
    sys.exit(128 + number)  # Unwinds, so that temporary files are cleared.


def run() -> None:
    # Nothing here multiplies matrices, and starting OpenBLAS's threads is half of numpy's import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signal.signal(signal.SIGTERM, _stop)
    use_utf8()
    hide_secrets()
    try:
        with explained():
            build_app(sys.argv[1] if len(sys.argv) > 1 else None)(prog_name="hotmem-pack")
    except PackError as error:
        fail(error, as_json="--json" in sys.argv)
        sys.exit(error.exit_code)
    except SystemExit as end:
        if isinstance(end.__context__, BrokenPipeError):
            sys.exit(141)  # As if by SIGPIPE. Typer's 1 would mean invalid records.
        raise
