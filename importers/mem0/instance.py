"""The Mem0 instance that an export writes to: its configuration, and opening it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec

from hotmem_pack.destination import Export
from hotmem_pack.errors import InvalidRecord, UsageError
from hotmem_pack.source import read_json

from .layout import DEFAULT_COLLECTION, HISTORY_FILE, QDRANT_FOLDER, qdrant_in, vector_sizes
from .library import Library, started

# Mem0 will not start without a language model. With `infer=False` it never calls one.
_UNUSED_LLM = {"provider": "openai", "config": {"api_key": "unused"}}
# Nor will it without an embedder. This one has no address, so no text can reach it.
_UNUSED_EMBEDDER = {"api_key": "unused", "openai_base_url": "unused:"}
_URL_KEYS = {name: f"{name}_base_url" for name in ("openai", "ollama", "lmstudio", "huggingface")}


class _Section(msgspec.Struct):
    provider: str = ""
    config: dict[str, Any] = {}


class _Config(msgspec.Struct):
    """The parts that we use of a Mem0 configuration."""

    embedder: _Section = msgspec.field(default_factory=_Section)
    vector_store: _Section = msgspec.field(default_factory=_Section)
    history_db_path: str = ""


class Instance:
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
        self.is_new = self.is_folder and not any(path.glob("[!.]*"))
        self.given = given = _Config() if self.is_folder else _read_config(path)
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
    def opened(self, known_size: int | None = None) -> Iterator[tuple[Library, sqlite3.Connection]]:
        """Mem0 and its history database. A new folder appears only if the block succeeds.

        `known_size` is that of the vectors, if each record has one. No embedder is needed then.
        """
        export = self.export
        if known_size:
            self.given.embedder = _Section("openai", dict(_UNUSED_EMBEDDER))
        if not self.given.embedder.provider:
            raise UsageError(
                "Mem0 sends each text to an embedder, and none is configured; name the one that "
                "your Mem0 uses, such as --set embedder=ollama --set model=nomic-embed-text, or "
                'give -o a Mem0 configuration with an "embedder"'
            )
        with ExitStack() as stack:
            folder = export.path if self.is_folder else None
            if self.is_new:
                folder = stack.enter_context(export.adding_to(export.path, all_or_none=True)).staged
            mem0 = stack.enter_context(started())
            with failing_as("Mem0 could not be opened"):
                history = self._open(mem0, folder, known_size)
            if self.is_folder and export.path.exists():
                _make_private(export.path)
            yield mem0, stack.enter_context(closing(sqlite3.connect(history, isolation_level=None)))

    def _open(self, mem0: Library, folder: Path | None, known_size: int | None) -> Path:
        """Returns the path of the history database."""
        given, embedder, store = self.given, self.given.embedder, self.given.vector_store
        # This also proves that the embedder works, before anything is changed.
        with failing_as(f"the embedder {embedder.provider} does not work"):
            size = known_size or mem0.call("vector_size", embedder.provider, embedder.config)
        home = Path(os.environ.get("MEM0_DIR") or Path.home() / ".mem0")
        history = Path(given.history_db_path or (folder or home) / HISTORY_FILE)
        store.provider = store.provider or "qdrant"
        if folder:
            store.config["path"] = str(qdrant_in(folder) or folder / QDRANT_FOLDER)
        if store.provider == "qdrant":
            store.config.setdefault("embedding_model_dims", size)
        config = msgspec.to_builtins(given) | {"history_db_path": str(history), "llm": _UNUSED_LLM}
        settings = mem0.call("store_settings", config)
        sizes = {settings["embedding_model_dims"]}
        self.export.check_place(history, force=True)
        if settings["path"] and not (settings["url"] or settings["host"]):
            self.export.check_place(local := Path(settings["path"]), force=True, folder=True)
            if (meta := local / "meta.json").is_file():
                collection = store.config.get("collection_name", DEFAULT_COLLECTION)
                sizes.add(vector_sizes(meta).get(collection))
        if others := sizes - {size, None}:
            raise UsageError(
                f"the store holds vectors of {others.pop()} values, but the embedder makes {size}; "
                "name the embedder and model that this Mem0 uses"
            )
        mem0.call("open", config)
        return history


def _read_config(path: Path) -> _Config:
    try:
        config: _Config = read_json(path, _Config)
    except InvalidRecord as error:
        raise UsageError(
            f"{path} {error}; name a Mem0 configuration in JSON, or a folder"
        ) from error
    return config


def _make_private(folder: Path) -> None:
    """Close the folder and Mem0's files in it to other users. Other files keep their modes."""
    qdrant = qdrant_in(folder) or folder / QDRANT_FOLDER
    for path in (folder, folder / HISTORY_FILE, qdrant, *qdrant.rglob("*")):
        if path.exists():
            path.chmod(path.stat().st_mode & 0o700)


@contextmanager
def failing_as(message: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, sqlite3.Error) as error:
        raise UsageError(f"{message} ({error})") from error
