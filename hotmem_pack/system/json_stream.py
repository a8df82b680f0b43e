"""The items of a JSON array of any size, one at a time."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import IO, Any

from ..errors import InvalidRecord


def json_items(file: IO[bytes], key: str = "") -> Iterator[Any]:
    """Of the array that is the whole file, or that its object has under `key`.

    Raises `InvalidRecord`, whose message follows the name of the file.
    """
    import ijson

    file.seek(len(BOM_UTF8) * (file.read(len(BOM_UTF8)) == BOM_UTF8))
    try:
        yield from ijson.items(file, f"{key}.item" if key else "item", use_float=True)
    except ijson.JSONError as error:
        raise InvalidRecord("is not valid JSON") from error
