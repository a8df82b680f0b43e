"""Portable agent memory. Every command of `hotmem-pack` is one function here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# By module, the names that it gives. Each is imported on first use, so that a search does not pay
# for the imports of a hydrate.
_MODULES = {
    "agents.hooks": "HookReport install_hook remove_hook",
    "agents.mcp_server": "serve_mcp",
    "commands.backup": "backup",
    "commands.check": "CheckReport check",
    "commands.context": "context",
    "commands.diff": "DiffReport diff",
    "commands.export": "export",
    "commands.forget": "ForgetReport forget",
    "commands.history": "PurgeReport history purge_history",
    "commands.hydrate": "clone hydrate",
    "commands.inspect": "InspectReport inspect",
    "commands.listing": "ListReport list_records",
    "commands.log": "LogReport log",
    "commands.overview": "write_overview",
    "commands.pack": "pack",
    "commands.prune": "PruneReport prune",
    "commands.read": "import_jsonl read",
    "commands.restore": "restore",
    "commands.search": "SearchReport search",
    "commands.show": "ShowReport show",
    "commands.sync": "sync",
    "commands.verify": "verify",
    "errors": "PackError RefusedError UsageError",
    "mount.report": "HydrateReport",
    "record": "Record",
    "registry": "Format formats",
    "report": "ExportReport Notice PackageReport RecordsReport Report",
    "repository.reports": "BackupReport RestoreReport SyncReport",
    "retrieval.packet": "ContextReport",
}
_MODULE_OF = {name: module for module, names in _MODULES.items() for name in names.split()}

if TYPE_CHECKING:
    from .agents.hooks import (
        HookReport as HookReport,
        install_hook as install_hook,
        remove_hook as remove_hook,
    )
    from .agents.mcp_server import serve_mcp as serve_mcp
    from .commands.backup import backup as backup
    from .commands.check import CheckReport as CheckReport, check as check
    from .commands.context import context as context
    from .commands.diff import DiffReport as DiffReport, diff as diff
    from .commands.export import export as export
    from .commands.forget import ForgetReport as ForgetReport, forget as forget
    from .commands.history import (
        PurgeReport as PurgeReport,
        history as history,
        purge_history as purge_history,
    )
    from .commands.hydrate import clone as clone, hydrate as hydrate
    from .commands.inspect import InspectReport as InspectReport, inspect as inspect
    from .commands.listing import ListReport as ListReport, list_records as list_records
    from .commands.log import LogReport as LogReport, log as log
    from .commands.overview import write_overview as write_overview
    from .commands.pack import pack as pack
    from .commands.prune import PruneReport as PruneReport, prune as prune
    from .commands.read import import_jsonl as import_jsonl, read as read
    from .commands.restore import restore as restore
    from .commands.search import SearchReport as SearchReport, search as search
    from .commands.show import ShowReport as ShowReport, show as show
    from .commands.sync import sync as sync
    from .commands.verify import verify as verify
    from .errors import (
        PackError as PackError,
        RefusedError as RefusedError,
        UsageError as UsageError,
    )
    from .mount.report import HydrateReport as HydrateReport
    from .record import Record as Record
    from .registry import Format as Format, formats as formats
    from .report import (
        ExportReport as ExportReport,
        Notice as Notice,
        PackageReport as PackageReport,
        RecordsReport as RecordsReport,
        Report as Report,
    )
    from .repository.reports import (
        BackupReport as BackupReport,
        RestoreReport as RestoreReport,
        SyncReport as SyncReport,
    )
    from .retrieval.packet import ContextReport as ContextReport
else:  # A type checker must not see this, or it would accept any name.
    __all__ = list(_MODULE_OF)

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_MODULE_OF[name]}", __name__), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_MODULE_OF})
