"""A second thread for work that runs outside the interpreter: SQLite, zstd and pipes."""

import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Self, TypeVar

Result = TypeVar("Result")
# A worker needs the interpreter lock after each call into C, and by default waits 5 ms for it.
_SWITCH_SECONDS = 0.0003


class Worker:
    """Runs jobs in order, at most `backlog` behind. A failed job fails a later call."""

    def __init__(self, backlog: int = 3) -> None:
        self._pool = ThreadPoolExecutor(1, "hotmem-pack")
        self._pending: deque[Future[Any]] = deque()
        self._backlog = backlog

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: Any) -> None:
        try:
            if failure is None:
                self.wait()
        finally:
            self._pool.shutdown(cancel_futures=True)

    def submit(self, job: Callable[..., Result], *arguments: Any) -> Future[Result]:
        while self._pending and (self._pending[0].done() or len(self._pending) >= self._backlog):
            self._pending.popleft().result()
        self._pending.append(self._pool.submit(job, *arguments))
        return self._pending[-1]

    def wait(self) -> None:
        while self._pending:
            self._pending.popleft().result()


@contextmanager
def quick_switching() -> Iterator[None]:
    usual = sys.getswitchinterval()
    sys.setswitchinterval(min(usual, _SWITCH_SECONDS))
    try:
        yield
    finally:
        if usual > _SWITCH_SECONDS:
            sys.setswitchinterval(usual)
