"""Hermes's memory goes to a package, a clean mount and a fresh home, where Hermes loads it."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import peers
from support import read_tree, sql

from .installs import hermes_bin
from .steps import confirm, heading, hotmem_pack

CALLS = [
    {"action": "add", "content": "The greenhouse controller answers on port 7000."},
    {"action": "add", "content": "Seed orders go out on Mondays.\nThe supplier closes at noon."},
    {"action": "add", "content": "The old pump is still in use."},
    {"action": "replace", "old_text": "7000", "content": "The controller answers on port 7412."},
    {"action": "remove", "old_text": "old pump"},
    {"action": "add", "target": "user", "content": "Prefers temperatures in °C."},
]
# What the hotmem-hermes provider sends for each kind of event, and a question for each.
PROVIDER_WRITES = [
    ("hermes:user", "hermes:memory_write", 0.9, "Prefers Celsius.", "prefers Celsius"),
    ("hermes:memory", "hermes:memory_write", 0.8, "The vents open at 24 degrees.", "vents open"),
    ("hermes:context", "hermes:pre_compress", 0.6, "Always label seed trays.", "label trays"),
    ("session-1", "hermes:turn", 0.4, "User: When do we sow the basil?", "sow basil"),
    ("session-1", "hermes:turn", 0.3, "Assistant: In the first week of April.", "week of April"),
]


def hermes(home: Path, *calls: dict[str, str]) -> dict[str, Any]:
    """Call the real memory tool in this home. Returns its replies, and what Hermes then loads."""
    result = subprocess.run(
        [hermes_bin() / "python", "-I", Path(__file__).with_name("inside_hermes.py")],
        input=json.dumps(calls),
        env={**peers.QUIET, "PATH": os.defpath, "HOME": str(home), "HERMES_HOME": str(home)},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(result.stdout)


def post(url: str, body: dict[str, Any]) -> dict[str, Any]:
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with build_opener(ProxyHandler({})).open(request, timeout=60) as reply:
        return json.load(reply)


def recall(url: str, query: str) -> str:
    """The text that a HotMem server ranks first."""
    return post(f"{url}/v1/search", {"query": query, "top_k": 1})["memories"][0]["content"]


def built_in_memory(folder: Path) -> None:
    heading("Hermes's memory tool writes a home")
    old, new = folder / "old-home", folder / "new-home"
    before = hermes(old, *CALLS)
    succeeded = all(reply["success"] for reply in before["replies"])
    confirm(succeeded, f"all {len(CALLS)} calls succeeded", before["replies"])

    heading("Home to package to a clean mount to a fresh home")
    hotmem_pack(folder, "pack", "old-home", "-o", "hermes.hmpack")
    hotmem_pack(folder, "clone", "hermes.hmpack", "mount")
    hotmem_pack(folder, "export", "mount", "--to", "hermes", "-o", "new-home")
    files = {name: text for name, text in read_tree(old / "memories").items() if name[-3:] == ".md"}
    confirm(read_tree(new / "memories") == files, "MEMORY.md and USER.md have the same bytes")

    heading("Hermes loads the fresh home")
    after = hermes(new)
    print(*after["prompt"], sep="\n")
    confirm(after["prompt"] == before["prompt"], "the prompt's memory is the same as before", after)
    edited = hermes(new, {"action": "remove", "old_text": "Seed orders"})
    is_editable = edited["replies"][0]["success"] and not list(new.glob("memories/*.bak.*"))
    confirm(is_editable, "Hermes edits the file, and makes no backup of it", edited)


def provider_store(folder: Path) -> None:
    heading("A HotMem store, filled over HTTP with rows of the hotmem-hermes provider's shape")
    (folder / "store").mkdir()
    with peers.hotmem_server("--db", folder / "store" / "hotmem.sqlite") as url:
        for identifier, source, importance, text, _ in PROVIDER_WRITES:
            row = {"identifier": identifier, "source": source, "importance": importance}
            post(f"{url}/v1/add", {**row, "fact": text})
    hotmem_pack(folder, "pack", "store/hotmem.sqlite", "-o", "store.hmpack")
    hotmem_pack(folder, "hydrate", "store.hmpack", "--mount", "restored")
    query = "SELECT id, identifier, fact_text, source, importance, created_at, embedding"
    rows = [
        sql(folder / name, f"{query} FROM memories ORDER BY id") for name in ("store", "restored")
    ]
    is_same = rows[0] == rows[1] and len(rows[0]) == len(PROVIDER_WRITES)
    confirm(
        is_same, f"{len(rows[0])} rows keep their id, text, source, importance, time and vector"
    )

    heading("A real `hotmem serve` recalls from the restored mount")
    with peers.hotmem_server("--mount", folder / "restored") as url:
        for *_, text, question in PROVIDER_WRITES:
            found = recall(url, question)
            confirm(found == text, f"{question!r} finds {text!r} first", found)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        built_in_memory(Path(scratch))
        provider_store(Path(scratch))


if __name__ == "__main__":
    main()
