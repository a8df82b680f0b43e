"""Mem0's library, run in a child process. This file is also that process's whole program.

Mem0 takes its telemetry switch and its home folder from the environment when it is imported, and
creates files under the process's umask. In a child we can set those without changing the caller's.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hotmem_pack.errors import PackError, require_extra


class Library:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self.process = process

    def call(self, method: str, *arguments: Any) -> Any:
        """Run a method of `_Mem0` in the child. Mem0's failures are raised as `RuntimeError`."""
        assert self.process.stdin and self.process.stdout
        try:
            self.process.stdin.write(pickle.dumps((method, arguments)))
            self.process.stdin.flush()
            reply = pickle.load(self.process.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            raise RuntimeError(f"its process ended with code {self.process.wait()}") from None
        if isinstance(reply, Exception):
            raise reply
        return reply


@contextmanager
def started() -> Iterator[Library]:
    """The child has closed its store and ended by the time the block is left."""
    with TemporaryDirectory() as home:
        paths = os.pathsep.join(map(str, sys.path))
        process = subprocess.Popen(
            [sys.executable, "-P", __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"MEM0_TELEMETRY": "False", "MEM0_DIR": home, "PYTHONPATH": paths},
            umask=0o077,
            start_new_session=True,  # Ctrl-C reaches only us.
        )
        try:
            yield Library(process)
        except (KeyboardInterrupt, SystemExit):
            process.kill()  # It may be waiting for a slow embedder.
            raise
        finally:
            process.communicate()


class _Mem0(ExitStack):
    """What the child does. Arguments and results are plain values."""

    def vector_size(self, provider: str, config: dict[str, Any]) -> int:
        factory = require_extra("mem0.utils.factory", "mem0").EmbedderFactory
        return len(factory.create(provider, config, None).embed("size", "add"))

    def store_settings(self, config: dict[str, Any]) -> dict[str, Any]:
        """With Mem0's defaults filled in, such as the path of a store that names none."""
        store = import_module("mem0.configs.base").MemoryConfig(**config).vector_store.config
        names = ("url", "host", "path", "embedding_model_dims")
        return {name: getattr(store, name, None) for name in names}

    def open(self, config: dict[str, Any]) -> None:
        Path(config["history_db_path"]).parent.mkdir(parents=True, exist_ok=True)
        self.memory = import_module("mem0").Memory.from_config(config)
        if config["vector_store"]["provider"] == "qdrant":
            self.callback(self.memory.vector_store.client.close)
        self.callback(self.memory.close)

    def memories(self) -> list[tuple[str, dict[str, Any]]]:
        """Every memory, whoever owns it. Mem0 has no paging, only a limit."""
        limit = 1000
        while True:
            rows = self.memory.vector_store.list(filters=None, top_k=limit)
            if rows and isinstance(rows[0], list | tuple):
                rows = rows[0]
            if len(rows) < limit:
                return [(str(row.id), row.payload or {}) for row in rows]
            limit *= 10

    def add(self, message: dict[str, Any], options: dict[str, Any]) -> Any:
        return self.memory.add([message], infer=False, **options)["results"][0]["id"]

    def update(self, memory_id: str, text: str, metadata: dict[str, Any]) -> None:
        self.memory.update(memory_id, text, metadata=metadata)

    def put(
        self, name: str, payload: dict[str, Any], vector: list[float] | None, old_text: str | None
    ) -> None:
        """As `add` or `update`, which take no id, time or vector."""
        memory, text = self.memory, payload["data"]
        payload["text_lemmatized"] = import_module("mem0.memory.main").lemmatize_for_bm25(text)
        vector = vector or memory.embedding_model.embed(text, "add")
        # The log first: a memory that it ends by deleting reads as deleted, even if it is stored.
        noted = {key: payload.get(key) for key in ("created_at", "updated_at", "actor_id", "role")}
        memory.db.add_history(name, old_text, text, "UPDATE" if old_text else "ADD", **noted)
        memory.vector_store.insert(vectors=[vector], ids=[name], payloads=[payload])

    def delete(self, memory_id: str) -> None:
        self.memory.delete(memory_id)


def _serve() -> None:
    # The pipes move to other descriptors, so that an embedder which prints or prompts misses them.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    with suppress(EOFError, BrokenPipeError), _Mem0() as mem0, replies:  # Until the parent ends.
        while True:
            method, arguments = pickle.load(requests)
            try:
                reply = pickle.dumps(getattr(mem0, method)(*arguments))
            except PackError as error:
                reply = pickle.dumps(error)
            except Exception as error:  # Mem0 passes on any error of its embedder or store.
                reply = pickle.dumps(RuntimeError(f"{type(error).__name__}: {error}"))
            replies.write(reply)
            replies.flush()


if __name__ == "__main__":
    # As in our command line: collecting Mem0's many objects takes a third of a short export.
    gc.set_threshold(100_000, 50)
    _serve()
    gc.freeze()
