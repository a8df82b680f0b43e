"""A second process that only runs SQL, so that a large load has both cores to itself.

Handing values to SQLite holds the interpreter lock, which a thread would take from the parser.
This file is also that process's whole program, so it imports only the standard library.
"""

import pickle
import sqlite3
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from io import BytesIO
from typing import Any, Self


def connect(path: str) -> sqlite3.Connection:
    """Nothing protects the database against a crash, which is safe under a temporary name."""
    connection = sqlite3.connect(path, isolation_level=None, cached_statements=24)
    try:
        connection.executescript(
            "PRAGMA page_size=16384; PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF;"
            "PRAGMA secure_delete=OFF; PRAGMA cache_size=-24000; BEGIN"
        )
    except sqlite3.Error:
        connection.close()
        raise
    return connection


class WriterProcess:
    """Runs statements some way behind the caller. Leaving the block waits for their commit."""

    def __init__(self, path: str) -> None:
        import subprocess

        from ..system.threads import Worker

        pipe = subprocess.PIPE
        # In its own session, so that Ctrl-C reaches only us. It ends when its input does.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-S", __file__, path],
            stdin=pipe,
            stdout=pipe,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._sender = Worker(backlog=6)
        self._statements: list[tuple[str, Sequence[Any]]] = []
        _widen(self._process.stdin)

    def __enter__(self) -> Self:
        return self

    def execute(self, statement: str, values: Sequence[Any] = (), /) -> None:
        self._statements.append((statement, values))

    def send(self) -> None:
        """Send the statements given so far."""
        message = BytesIO()
        pickler = pickle.Pickler(message, protocol=5)
        pickler.fast = True  # No value holds itself, and looking for that is most of the work.
        pickler.dump(self._statements)
        self._statements = []
        self._sender.submit(self._write, message.getvalue())

    def _write(self, message: bytes) -> None:
        assert self._process.stdin
        self._process.stdin.write(message)
        self._process.stdin.flush()

    def __exit__(self, failure: type[BaseException] | None, *details: Any) -> None:
        try:
            # A broken pipe means that the process has failed, and it says why below.
            with suppress(BrokenPipeError), self._sender:
                if failure:
                    self._process.kill()
                else:
                    self.execute("COMMIT")
                    self.send()
            reason = self._process.communicate()[0]
        finally:
            self._process.kill()
            self._process.wait()
        if failure in (None, BrokenPipeError) and (code := self._process.returncode):
            raise sqlite3.OperationalError(reason.decode() or f"its writer ended with code {code}")


def _widen(pipe: Any) -> None:
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20)


def _serve(path: str) -> None:
    try:
        with closing(connect(path)) as connection, suppress(EOFError):
            while True:
                for statement, values in pickle.load(sys.stdin.buffer):
                    connection.execute(statement, values)
    except sqlite3.Error as error:
        print(error, end="")
        sys.exit(1)


if __name__ == "__main__":
    _serve(sys.argv[1])
