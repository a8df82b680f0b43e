"""Records that a Python program gives: dicts, or `Record`s. Neither is changed."""

import os
from collections.abc import Iterator, Mapping
from struct import pack
from typing import Any

import msgspec

from ..errors import InvalidRecord
from ..record import Record, parse_line
from .opened import OpenedSource


def read(source: OpenedSource) -> Iterator[Record]:
    """Each goes through JSON, so that it is checked as a line of JSONL is. `line` counts them."""
    for number, item in enumerate(source.items or (), 1):
        source.line = number
        try:
            record = parse_line(_encode(_with_packed_vector(item)))
        except InvalidRecord as error:
            source.reject("invalid-record", error)
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            source.reject("invalid-record", f"it cannot be written as JSON: {error}")
        else:
            yield record


def _with_packed_vector(item: object) -> object:
    vector = item.get("embedding") if isinstance(item, Mapping) else None
    if not isinstance(item, Mapping) or isinstance(vector, str | bytes | float | None):
        return item
    values = list(map(float, vector))
    # With no model's name, 64 values would be taken for HotMem's own vector, and computed again.
    about = {"embedding_dim": len(values), "embedding_model": "unknown"}
    return {**about, **item, "embedding": pack(f"<{len(values)}f", *values)}


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "isoformat"):  # As pandas's times.
        return value.isoformat()
    if hasattr(value, "tolist"):  # As numpy's arrays and numbers.
        return value.tolist()
    raise TypeError(f"it has a value of type {type(value).__name__}")


_encode = msgspec.json.Encoder(enc_hook=_plain).encode
