"""Each reader and writer, against JSONL's time for a megabyte."""

from .harness import WORK, Run, ours, publish, size_of, typical
from .inputs import make

MANY, FILES = 100_000, 10_000
TABLES = ("csv", "json", "parquet")
# Format and form, the name to write, and the input: a file for each record means fewer records.
WRITERS = [
    ("jsonl", "our-out.jsonl", "records", MANY),
    ("hotmem-package", "our-out", "records", MANY),
    ("hotmem-snapshot", "our-out", "records", MANY),
    ("amh (db)", "our-out.db", "records", MANY),
    ("amh (json)", "our-out.json", "records", MANY),
    ("ump", "our-out.ump.json", "records", MANY),
    ("mcp-memory", "our-out.jsonl", "records", MANY),
    ("hotmem-delta", "our-out", "records", MANY),
    ("hermes", "our-out", "records", MANY),
    ("pmp", "our-out.jsonl", "records", MANY),
    ("langgraph", "our-out.db", "records", MANY),
    *((name, f"our-out.{name}", "records", MANY) for name in TABLES),
    *((f"{name} (plain)", f"our-out.{name}", "records", MANY) for name in TABLES),
    ("claude-memory", "our-out", "claude_home", FILES),
    ("codex", "our-out", "codex_home", FILES),
    ("gemini", "our-out", "gemini_home", FILES),
    ("pmem", "our-out", "okf", FILES),
    ("okf", "our-out", "okf", FILES),
    ("wiki", "our-out", "wiki", FILES),
    ("akf", "our-out", "okf", FILES),
    ("openclaw", "our-out", "okf", FILES),
]
# Read from inputs of their own, since we do not write what these readers take.
READERS = {
    "pmp": ("pmp", MANY),
    "mem0": ("mem0", MANY),
    "hotmem-bundle": ("bundle", MANY),
    "hotmem-handoff": ("handoff", MANY),
    "chatgpt": ("chatgpt", MANY),
    "claude-ai": ("claude_ai", MANY),
    "chroma": ("chroma", MANY),
}
WRITER_OPTIONS = {
    "hermes": "--set memory_char_limit=99999999",
    "hotmem-delta": "--since our-nothing.jsonl",
    **{f"{name} (plain)": "--set carry=false" for name in TABLES},
}


def _timed(command: str, rounds: int, clear: str) -> Run:
    return typical([ours(command, clear=clear) for _ in range(rounds)])


def main(seed: int, rounds: int) -> None:
    measured: dict[str, dict[str, tuple[float, float]]] = {}

    (WORK / "our-nothing.jsonl").write_text('{"identifier": "a", "fact_text": "a"}')

    def read(label: str, source: str) -> None:
        name = label.split()[0]
        # A delta cannot be imported, and `inspect` reads it all the same.
        command = "inspect" if name == "hotmem-delta" else "import -o our-read.jsonl"
        run = _timed(f"{command} {source} --from {name}", rounds, "our-read.jsonl")
        measured.setdefault(label, {})["read"] = run.seconds, size_of(source) / 1e6

    packed = ""
    for label, output, kind, count in WRITERS:
        name = label.split()[0]
        if kind != packed:
            ours(f"pack {make(packed := kind, count, seed)} -o our.hmpack")
        export = f"export our.hmpack --to {name} -o {output} --audience private"
        run = _timed(f"{export} {WRITER_OPTIONS.get(label, '')}", rounds, "our-out*")
        measured[label] = {"write": (run.seconds, size_of(output) / 1e6)}
        if name not in READERS:
            read(label, output)
    for name, (kind, count) in READERS.items():
        read(name, make(kind, count, seed))

    rows = []
    for label, sides in measured.items():
        row = [label]
        for side, (base_seconds, base_size) in sorted(measured["jsonl"].items()):
            seconds, size = sides.get(side, (0, 0))
            ratio = seconds / size / (base_seconds / base_size) if size else 0
            row += [f"{size:.0f} MB in {seconds:.2f} s", f"{ratio:.1f}x"] if size else ["", ""]
        rows.append(row)
    publish("formats", ["Format", "Read", "Per MB", "Write", "Per MB"], rows)
