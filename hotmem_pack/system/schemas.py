"""Naming every way in which a document misses one of the published JSON Schemas.

msgspec validates what is read, and stops at the first fault. jsonschema takes longer to import than
most commands take to run, so it is asked only about a document that is to be reported.
"""

from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Any

import msgspec

if TYPE_CHECKING:
    from jsonschema import Draft202012Validator, ValidationError

_MAX_FAULTS = 20


def schema_faults(name: str, document: Any, *, is_part: bool = False) -> list[str]:
    """No value is quoted, since it may be private. With `is_part`, no key is required."""
    errors = _validator(name).iter_errors(document)
    wanted = (error for error in errors if not (is_part and error.validator == "required"))
    return sorted(set(map(_described, islice(wanted, _MAX_FAULTS))))


@cache
def _validator(name: str) -> "Draft202012Validator":
    from importlib.resources import files

    from jsonschema import Draft202012Validator

    schema = files("hotmem_pack.schemas").joinpath(f"{name}.schema.json").read_bytes()
    return Draft202012Validator(msgspec.json.decode(schema))


def _described(error: "ValidationError") -> str:
    # Of the choices of an `anyOf`, the one whose type fits has the more exact fault.
    if exact := [one for one in error.context if one.validator != "type" or one.path]:
        return _described(exact[0])
    place = error.json_path.removeprefix("$").lstrip(".")[:100] or "it"
    if error.validator == "required":
        return f"{place}: {error.message}"
    rules = error.context or [error]
    wanted = " or ".join(str(rule.validator_value) for rule in rules)
    verb = "be" if rules[0].validator == "type" else f"fit {error.validator}"
    return f"{place} must {verb} {wanted}"
