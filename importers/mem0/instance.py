"""Opening the destination through Mem0's own library: no telemetry, and no default embedder."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec

from hotmem_pack.destination import Export, restrict, stage, workspace
from hotmem_pack.errors import PackError, UsageError, require_extra

from .layout import DEFAULT_COLLECTION, HISTORY_FILE, QDRANT_FOLDER, qdrant_in, vector_sizes

Config = dict[str, Any]
# Mem0 will not start without a language model. With `infer=False` it never calls one.
_UNUSED_LLM = {"provider": "openai", "config": {"api_key": "unused"}}
_URL_KEYS = {name: f"{name}_base_url" for name in ("openai", "ollama", "lmstudio", "huggingface")}


class _Section(msgspec.Struct):
    provider: str = ""
    config: dict[str, Any] = {}


class _File(msgspec.Struct):
    """What is used of a Mem0 configuration."""

    embedder: _Section = msgspec.field(default_factory=_Section)
    vector_store: _Section = msgspec.field(default_factory=_Section)
    history_db_path: str = ""


class Destination:
    """A folder or a configuration file, with `--set` applied. Making one changes nothing."""

    def __init__(self, export: Export) -> None:
        self.export = export
        path, settings = export.path, export.settings
        if export.url:
            raise UsageError("name a folder, or a Mem0 configuration as a JSON file, not a URL")
        self.is_folder = not path.is_file()
        if self.is_folder and path.suffix == ".json" and not path.exists():
            raise UsageError(f"{path} does not exist; name a Mem0 configuration, or a folder")
        if self.is_folder and not qdrant_in(path):
            export.check_place(path, force=export.force, folder=True)
        self.is_new = self.is_folder and not (path.exists() and any(path.iterdir()))
        self.given = given = _File() if self.is_folder else _read_config(path)
        embedder = given.embedder
        embedder.provider = settings.get("embedder", embedder.provider)
        if "model" in settings:
            embedder.config["model"] = settings["model"]
        if "base_url" in settings:
            if embedder.provider not in _URL_KEYS:
                raise UsageError(f"base_url needs one of these embedders: {', '.join(_URL_KEYS)}")
            embedder.config[_URL_KEYS[embedder.provider]] = settings["base_url"]
        if "collection" in settings:
            given.vector_store.config["collection_name"] = settings["collection"]

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """A `mem0.Memory`. A new folder appears only if the block ends well."""
        export = self.export
        if not self.given.embedder.provider:
            raise UsageError(
                "Mem0 sends each text to an embedder, and none is configured; name the one that "
                "your Mem0 uses, such as --set embedder=ollama --set model=nomic-embed-text, or "
                'give -o a Mem0 configuration with an "embedder"'
            )
        home = Path(os.environ.get("MEM0_DIR") or Path.home() / ".mem0")
        with ExitStack() as stack:
            mem0 = stack.enter_context(_quiet_mem0())
            stack.callback(os.umask, os.umask(0o077))
            staged = stack.enter_context(stage(export.path)) if self.is_new else None
            folder = staged.path if staged else export.path
            with failing_as("Mem0 could not be opened"):
                config = self._config(folder if self.is_folder else None, home)
                memory = mem0.Memory.from_config(config)
            try:
                if self.is_folder and export.is_private:
                    restrict(folder)
                yield memory
            finally:
                memory.close()
                if self.is_folder or config["vector_store"]["provider"] == "qdrant":
                    memory.vector_store.client.close()
            if staged:
                staged.publish(private=True)

    def _config(self, folder: Path | None, home: Path) -> Config:
        given, store = self.given, self.given.vector_store
        store.provider = store.provider or "qdrant"
        history = Path(given.history_db_path or (folder or home) / HISTORY_FILE)
        size = self._vector_size()
        if folder:
            store.config["path"] = str(qdrant_in(folder) or folder / QDRANT_FOLDER)
        if store.provider == "qdrant":
            store.config.setdefault("embedding_model_dims", size)
        config = msgspec.to_builtins(given) | {"history_db_path": str(history), "llm": _UNUSED_LLM}
        # Mem0 fills in the path of a store that names none.
        checked = import_module("mem0.configs.base").MemoryConfig(**config).vector_store.config
        is_remote = getattr(checked, "url", None) or getattr(checked, "host", None)
        sizes = {getattr(checked, "embedding_model_dims", None)}
        self.export.check_place(history, force=True)
        if not is_remote and (local := getattr(checked, "path", None)):
            self.export.check_place(Path(local), force=True, folder=True)
            if (meta := Path(local) / "meta.json").is_file():
                collection = store.config.get("collection_name", DEFAULT_COLLECTION)
                sizes.add(vector_sizes(meta).get(collection))
        if others := sizes - {size, None}:
            raise UsageError(
                f"the store holds vectors of {others.pop()} values, but the embedder makes {size}; "
                "name the embedder and model that this Mem0 uses"
            )
        history.parent.mkdir(parents=True, exist_ok=True)
        return dict(config)

    def _vector_size(self) -> int:
        """Also proves that the embedder works, before anything is changed."""
        embedder = self.given.embedder
        factory = import_module("mem0.utils.factory").EmbedderFactory
        with failing_as(f"the embedder {embedder.provider} does not work"):
            return len(
                factory.create(embedder.provider, embedder.config, None).embed("size", "add")
            )


def _read_config(path: Path) -> _File:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=_File)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(
            f"{path} is not a Mem0 configuration in JSON ({error}); name one, or a folder"
        ) from error


@contextmanager
def failing_as(message: str) -> Iterator[None]:
    """Mem0 passes on the errors of whichever embedder and store it was given."""
    try:
        yield
    except PackError:
        raise
    except Exception as error:
        raise UsageError(f"{message} ({type(error).__name__}: {error})") from error


@contextmanager
def _quiet_mem0() -> Iterator[ModuleType]:
    """Mem0 reads its environment, and writes to its home folder, when it is imported."""
    if sys.modules.get("mem0"):
        if import_module("mem0.memory.telemetry").MEM0_TELEMETRY:
            raise UsageError(
                "this program has imported mem0 with its telemetry on; "
                "set MEM0_TELEMETRY=False before that import"
            )
        yield sys.modules["mem0"]
        return
    with workspace() as home:
        quiet = {"MEM0_TELEMETRY": "False", "MEM0_DIR": str(home)}
        before = {name: os.environ[name] for name in quiet if name in os.environ}
        os.environ.update(quiet)
        try:
            yield require_extra("mem0", "mem0")
        finally:
            for name in quiet:
                del os.environ[name]
            os.environ.update(before)
            # A later import by the calling program must not be left with our scratch home.
            for name in [name for name in sys.modules if name.partition(".")[0] == "mem0"]:
                del sys.modules[name]
