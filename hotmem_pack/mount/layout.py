"""The names in a mount."""

DATABASE = "hotmem.sqlite"
MANIFEST = "manifest.json"
ATTACHMENTS = "attachments"
SWAP = "swap.jsonl"
VERSION = 2
