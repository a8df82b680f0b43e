"""Lines set aside on disk, for work that needs a second pass."""

import tempfile
from collections.abc import Iterable, Iterator
from typing import Any, Self


class LineSpool:
    """Lines in a file that has no name, so that no fault can leave it behind."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=1 << 20)  # noqa: SIM115
        self._count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        self._file.close()

    def __len__(self) -> int:
        return self._count

    def extend(self, lines: Iterable[bytes]) -> None:
        for line in lines:
            self._file.write(line + b"\n")
            self._count += 1

    def lines(self) -> Iterator[bytes]:
        """From the start, once all are written. One pass at a time."""
        self._file.seek(0)
        return (line[:-1] for line in self._file)
