"""A sample of every format that can be read from a file or folder, by `format` or `format:form`."""

from support import SAMPLES

_FOLDERS = [
    "akf",
    "claude-memory",
    "hermes",
    "hotmem-bundle",
    "hotmem-handoff",
    "hotmem-package",
    "hotmem-snapshot",
    "mem0",
    "okf",
    "openclaw",
    "pmem",
    "pmp",
    "wiki",
]
SOURCES = {name: SAMPLES / name for name in _FOLDERS} | {
    "amh": SAMPLES / "amh/memory.json",
    "jsonl": SAMPLES / "jsonl/memories.jsonl",
    "mcp-memory": SAMPLES / "mcp-memory/memory.jsonl",
    "mem0:history": SAMPLES / "mem0/history.db",
    "mem0:saved": SAMPLES / "mem0/get_all.json",
    "ump": next((SAMPLES / "ump").glob("*.ump.json")),
}
