"""What `amh export --to ump` writes, put in the specification's shape."""

from typing import Any

from .schema import Document, ump_id

_TIMES = ("created", "valid_from", "valid_to")


def is_dialect(document: Document) -> bool:
    return isinstance(document.get("body"), str) and "ump" not in document


def to_specification(given: Document) -> Document:
    """The old id, and any key that has no place, go to `body.structured.amh`."""
    rest = dict(given)
    name = rest.get("id")
    document: Document = {
        "ump": "1.0",
        "id": _new_id(name),
        "kind": rest.pop("kind", "semantic"),
        "body": {"text": rest.pop("body"), "structured": {"amh": rest}},
        "scope": _scope(rest.pop("scope", {})),
        "time": {key: rest.pop(key) for key in _TIMES if key in rest},
        "lifecycle": {"status": rest.pop("status", "active")},
    }
    if isinstance(rest.get("provenance"), dict):
        document["provenance"] = _provenance(rest.pop("provenance"))
    if parent := rest.pop("supersedes", None):
        document["supersedes"] = [_new_id(parent)]
    if "consent" in rest:
        document["consent"] = rest.pop("consent")
    return document


def _new_id(name: Any) -> Any:
    return ump_id(name) if name and isinstance(name, str) else name


def _scope(scope: Any) -> Any:
    if not isinstance(scope, dict):
        return scope
    return {"project" if key == "namespace" else key: value for key, value in scope.items()}


def _provenance(given: dict[str, Any]) -> dict[str, Any]:
    provenance = {"method": "amh-export", **given}
    if provenance.get("actor_kind") == "human":
        provenance["actor_kind"] = "user"
    if ref := provenance.pop("source", None):
        provenance["source"] = {"ref": ref}
    return provenance
