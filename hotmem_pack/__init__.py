"""Portable agent memory. Every command of `hotmem-pack` is one function here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from .checking import check as check
    from .diffing import diff as diff
    from .errors import PackError as PackError
    from .errors import RefusedError as RefusedError
    from .errors import UsageError as UsageError
    from .exporting import export as export
    from .inspecting import inspect as inspect
    from .mount.history import history as history
    from .mount.history import purge_history as purge_history
    from .mount.hydrating import clone as clone
    from .mount.hydrating import hydrate as hydrate
    from .overview import write_overview as write_overview
    from .package.packing import pack as pack
    from .package.verifying import verify as verify
    from .reading import import_jsonl as import_jsonl
    from .reading import read as read
    from .recall.hooks import install_hook as install_hook
    from .recall.hooks import remove_hook as remove_hook
    from .recall.packet import context as context
    from .recall.searching import search as search
    from .recall.server import serve_mcp as serve_mcp
    from .recall.showing import show as show
    from .record import Record as Record
    from .registry import formats as formats
    from .report import Report as Report

# Loaded on first use, so that a search does not pay for the imports of a hydrate.
_HOMES = {
    "PackError": "errors",
    "Record": "record",
    "RefusedError": "errors",
    "Report": "report",
    "UsageError": "errors",
    "check": "checking",
    "clone": "mount.hydrating",
    "context": "recall.packet",
    "diff": "diffing",
    "export": "exporting",
    "formats": "registry",
    "history": "mount.history",
    "hydrate": "mount.hydrating",
    "import_jsonl": "reading",
    "inspect": "inspecting",
    "install_hook": "recall.hooks",
    "pack": "package.packing",
    "purge_history": "mount.history",
    "read": "reading",
    "remove_hook": "recall.hooks",
    "search": "recall.searching",
    "serve_mcp": "recall.server",
    "show": "recall.showing",
    "verify": "package.verifying",
    "write_overview": "overview",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
