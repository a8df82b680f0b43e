"""Qdrant's pickled points as plain values. Nothing that a pickle names is imported or run."""

import datetime
import io
import pickle
import re
from decimal import Decimal
from typing import Any
from uuid import UUID

from hotmem_pack.errors import InvalidRecord
from hotmem_pack.record import MAX_DEPTH

MAX_EXPANSION = 100


class _Model:
    """Stands in for a pydantic model of Qdrant's."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.fields = state["__dict__"]


class _Uuid:
    def __setstate__(self, state: dict[str, Any]) -> None:
        self.text = str(UUID(int=state["int"]))


_ALLOWED: dict[tuple[str, str], type] = {
    ("qdrant_client.http.models.models", "PointStruct"): _Model,
    ("qdrant_client.http.models.models", "SparseVector"): _Model,
    ("uuid", "UUID"): _Uuid,
    ("decimal", "Decimal"): Decimal,
    **{
        ("datetime", name): getattr(datetime, name)
        for name in ("date", "datetime", "time", "timedelta", "timezone")
    },
}
# A run of the opcodes that protocols 4 and 5 use for data, up to the end or to a long text.
_skip_opcodes = re.compile(
    rb"(?:[\x94(\]})abestuNR\x81\x85-\x89\x8f-\x91\x93]|(?:G.{8})++|[\x8c\x8aC](?:%b)"
    rb"|[Kh\x80].|M..|[Jj].{4}|\x95.{8})*+"
    % b"|".join(rb"\x%02x.{%d}" % (size, size) for size in range(256)),
    re.DOTALL,
).match


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        if (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it names {f'{module}.{name}'!r}, which is not loaded")
        return _ALLOWED[module, name]


def load(data: bytes) -> Any:
    """Raises `InvalidRecord`."""
    try:
        _check_opcodes(data)
        return _Unpickler(io.BytesIO(data)).load()
    except Exception as error:  # A damaged pickle can raise any error at all.
        raise InvalidRecord(f"not a readable Qdrant point: {error}") from error


def load_point(data: bytes) -> tuple[Any, Any, Any]:
    """A point's id, payload and dense vector. Raises `InvalidRecord`."""
    fields = getattr(load(data), "fields", None)
    if type(fields) is not dict:
        raise InvalidRecord("not a Qdrant point")
    vector = fields.get("vector")
    name, payload = _Plain(len(data)).of([fields.get("id"), fields.get("payload")])
    return name, payload, vector.get("") if type(vector) is dict else vector


def _check_opcodes(data: bytes) -> None:
    """Refuse the opcodes with which a few damaged bytes make `pickle` take gigabytes."""
    position = 0
    while skipped := _skip_opcodes(data, position):
        position = skipped.end()
        opcode = data[position : position + 1]
        if opcode == pickle.STOP:
            return
        if opcode not in (pickle.BINUNICODE, pickle.BINBYTES):
            break
        position += 5 + int.from_bytes(data[position + 1 : position + 5], "little")
    raise pickle.UnpicklingError("it is cut short, or holds more than plain data")


class _Plain:
    """Turns unpickled values into JSON's. A pickle can repeat a value, or hold it in itself."""

    def __init__(self, size: int) -> None:
        self.budget = MAX_EXPANSION * size

    def of(self, value: Any, depth: int = 0) -> Any:
        kind = type(value)
        self.budget -= len(value) + 1 if kind is str or kind is bytes else 1
        if self.budget < 0 or depth > MAX_DEPTH:
            raise InvalidRecord(
                f"the payload is over {MAX_DEPTH} levels deep or {MAX_EXPANSION} times its size"
            )
        if value is None or kind in (str, int, float, bool):
            return value
        if kind is dict:
            return {str(self.of(k, depth + 1)): self.of(v, depth + 1) for k, v in value.items()}
        if kind in (list, tuple):
            return [self.of(item, depth + 1) for item in value]
        if kind in (set, frozenset):
            return sorted((self.of(item, depth + 1) for item in value), key=repr)
        if kind in (datetime.date, datetime.datetime, datetime.time):
            return value.isoformat()
        if kind in (Decimal, datetime.timedelta):
            return str(value)
        if kind is _Uuid and hasattr(value, "text"):
            return value.text
        raise InvalidRecord(f"the payload holds a {kind.__name__}, which JSON cannot")
