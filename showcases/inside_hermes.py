"""Run by Hermes's own Python: calls its memory tool, then reports what a new session loads.

Reads a JSON list of the tool's arguments on stdin. No model is involved.
"""

import json
import sys

from tools.memory_tool import MemoryStore, memory_tool

store = MemoryStore()
store.load_from_disk()
replies = [json.loads(memory_tool(store=store, **call)) for call in json.load(sys.stdin)]
session = MemoryStore()
session.load_from_disk()
loaded = {
    "replies": replies,
    "memory": session.memory_entries,
    "user": session.user_entries,
    "prompt": [session.format_for_system_prompt(target) for target in ("memory", "user")],
}
json.dump(loaded, sys.stdout)
