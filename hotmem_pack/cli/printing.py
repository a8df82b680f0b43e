"""Data on stdout; summaries, notices and progress on stderr. Users' text is never markup."""

import io
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import typer

from ..errors import PackError

if TYPE_CHECKING:
    from rich.progress import Progress

    from ..report import Notice, Report, Signature

SHOWN_NOTICES = 20
QUIET_SECONDS = 0.5
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def use_utf8() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


class _WithoutSecrets(io.TextIOWrapper):
    """Stderr for a command line that has a URL: typer repeats a misplaced argument in full."""

    def write(self, text: str) -> int:
        from ..system.files import is_url, without_secrets

        for word in sys.argv[1:]:
            url = word if is_url(word) else word.partition("=")[2]
            if is_url(url):
                text = text.replace(url, without_secrets(url))
        return super().write(text)


def hide_secrets() -> None:
    if any("://" in word for word in sys.argv[1:]):
        stream = open(sys.stderr.fileno(), "wb", closefd=False)  # noqa: SIM115
        sys.stderr = _WithoutSecrets(stream, "utf-8", "backslashreplace", line_buffering=True)


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that a terminal does not obey them."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def say(text: str) -> None:
    print(printable(text), file=sys.stderr)


def out(text: str) -> None:
    print(printable(text), flush=True)


def print_json(result: Any, results: Iterable[Any] | None = None) -> None:
    """`results` are added under that key as they come, so that there may be any number."""
    if results is None:
        print(_json(result), flush=True)
        return
    print(_json(result).removesuffix("}"), end=',"results":[')
    for number, one in enumerate(results):
        print("," * bool(number), _json(one), sep="", end="")
    print("]}", flush=True)


def _json(value: Any) -> str:
    import msgspec

    plain = msgspec.to_builtins(value)
    try:
        text = msgspec.json.encode(plain).decode()
    except UnicodeEncodeError:  # A path that is not UTF-8.
        import json

        text = json.dumps(plain)
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def say_notices(kind: str, notices: Sequence["Notice"]) -> None:
    for notice in notices[:SHOWN_NOTICES]:
        say(one_line(f"{kind}: {notice.where}: {notice.message} [{notice.code}]"))
    if len(notices) > SHOWN_NOTICES:
        say(f"{kind}: and more; --json lists up to a thousand")


def fail(error: PackError, *, as_json: bool) -> None:
    if as_json:
        print_json({"error": str(error), "exit": error.exit_code, "problems": error.problems})
    say_notices("problem", error.problems)
    say(f"hotmem-pack: {error}")


def finish(report: "Report", summary: str, *, as_json: bool, failed: bool = False) -> None:
    """Print a report, and exit with 1 if it has a problem, such as an invalid record."""
    if as_json:
        print_json(report)
    else:
        say_notices("warning", report.warnings)
        is_all_invalid = report.invalid >= len(report.problems)
        say_notices("invalid" if is_all_invalid else "problem", report.problems)
        extras = {"withheld": report.withheld, "left out": report.left_out}
        notes = ", ".join(f"{count:,} {name}" for name, count in extras.items() if count)
        first, newline, rest = summary.partition("\n")
        if summary or notes:
            say((f"{first} ({notes})" if first and notes else first or notes) + newline + rest)
    if report.invalid or report.problems or failed:
        raise typer.Exit(1)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def signature_line(signature: "Signature | None") -> str:
    if signature is None:
        return ""
    if signature.trusted_as:
        return f"\nsigned by {signature.trusted_as} ({signature.key}), a trusted signer"
    return f"\nsigned with {signature.key}; whose key that is was not checked"


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, float | None], None] | None]:
    """A callback that draws a bar, on a terminal and once the work proves long."""
    if not sys.stderr.isatty():
        yield None
        return
    started = time.monotonic()
    bar: Progress | None = None
    with ExitStack() as stack:

        def update(records: int, share: float | None) -> None:
            nonlocal bar
            if bar is None and time.monotonic() - started > QUIET_SECONDS:
                bar = stack.enter_context(_new_bar())
                bar.add_task(label, total=None)
            if bar is not None:
                text = f"{label} {counted(records, 'record')}"
                total = None if share is None else 1
                bar.update(bar.task_ids[0], description=text, total=total, completed=share)

        yield update


def _new_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
