"""Seeded inputs. Each is made once, by a process of its own, and kept in the work folder."""

import base64
import json
import random
import struct
import subprocess
import sys
from hashlib import sha256
from importlib import import_module
from pathlib import Path

from . import workload
from .harness import ROOT, WORK


def make(kind: str, count: int, seed: int) -> str:
    """The input's name in the work folder."""
    name = f"input-{kind}-{count}-{seed}"
    if not (WORK / name).exists():
        unfinished = WORK / f"unfinished-{name}"
        command = [sys.executable, "-m", __name__, kind, str(count), unfinished, str(seed)]
        subprocess.run(command, cwd=ROOT, check=True)
        unfinished.rename(WORK / name)
    return name


def edit_one_percent(name: str) -> str:
    """A copy of a JSONL input in which each hundredth record has a new text."""
    edited = WORK / f"{name}-edited"
    with (WORK / name).open(encoding="utf-8") as lines, edited.open("w", encoding="utf-8") as out:
        for number, line in enumerate(lines):
            out.write(line if number % 100 else line.replace('_text": "', '_text": "Revised: ', 1))
    return edited.name


def _write_lines(count: int, out: Path, fields) -> None:
    with out.open("w", encoding="utf-8") as file:
        for number in range(count):
            record = {"id": f"r{number}", "identifier": f"note/{number}", **fields()}
            file.write(json.dumps(record, ensure_ascii=False) + "\n")


def _write_pages(count: int, out: Path, body) -> None:
    for number in range(count):
        page = out / f"area-{number % 50}" / f"page-{number}.md"
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(f"---\ntype: Note\ntitle: Page {number}\n---\n{body()}\n", "utf-8")


def chinese(count: int, out: Path, prose: workload.Prose) -> None:
    rng = prose.rng

    def skewed(choices: int) -> int:
        return int(choices * rng.random() ** 3)

    words = ["".join(chr(0x4E00 + skewed(3500)) for _ in range(2)) for _ in range(20_000)]

    def fields() -> dict:
        clauses = ("".join(words[skewed(20_000)] for _ in range(7)) for _ in range(7))
        return {"fact_text": "，".join(clauses) + "。"}

    _write_lines(count, out, fields)


def vectors(count: int, out: Path, prose: workload.Prose) -> None:
    def fields() -> dict:
        vector = struct.pack("<768f", *(prose.rng.random() - 0.5 for _ in range(768)))
        model = {"embedding_dim": 768, "embedding_model": "example/base"}
        return {
            "fact_text": prose.text(45),
            "embedding": base64.b64encode(vector).decode(),
            **model,
        }

    _write_lines(count, out, fields)


def large_pages(count: int, out: Path, prose: workload.Prose) -> None:
    _write_pages(count, out, lambda: "\n\n".join(prose.text(100) for _ in range(3200)))


def small_pages(count: int, out: Path, prose: workload.Prose) -> None:
    _write_pages(count, out, lambda: prose.text(25))


def linked_pages(count: int, out: Path, prose: workload.Prose) -> None:
    def body() -> str:
        targets = (prose.rng.randrange(count) for _ in range(3000))
        return "\n".join(f"- [{prose.name()}](/area-{n % 50}/page-{n}.md)" for n in targets)

    _write_pages(count, out, body)


def attachment(megabytes: int, out: Path, prose: workload.Prose) -> None:
    _write_pages(1, out, lambda: prose.text(25))
    with (out / "recording.bin").open("wb") as file:
        for _ in range(megabytes):
            file.write(prose.rng.randbytes(1_000_000))


def bundle(count: int, out: Path, prose: workload.Prose) -> None:
    out.mkdir()
    (out / "memory.md").write_text(prose.text(100), "utf-8")
    facts = [{"fact": prose.text(45), "tags": [prose.name()]} for _ in range(count)]
    (out / "facts.json").write_text(json.dumps(facts), "utf-8")


def handoff(count: int, out: Path, prose: workload.Prose) -> None:
    out.mkdir()
    workload.write_records(count, out / "memories.jsonl", prose)
    payload = (out / "memories.jsonl").read_bytes()
    files = {"memories.jsonl": {"size": len(payload), "sha256": sha256(payload).hexdigest()}}
    manifest = {"format": "hotmem-handoff-v1", "files": files, "counts": {"memories": count}}
    (out / "manifest.json").write_text(json.dumps(manifest))


_SHAPES = (
    bundle,
    handoff,
    chinese,
    vectors,
    large_pages,
    small_pages,
    linked_pages,
    attachment,
)
_FROM_PROSE = {"records": workload.write_records, "okf": workload.write_okf} | {
    shape.__name__: shape for shape in _SHAPES
}
_FROM_SEED = {
    "wiki": ("wiki_pages", "write_wiki"),
    "mem0": ("mem0_history", "write_history"),
    "pmp": ("pmp_log", "write_pmp"),
    "claude_home": ("agent_homes", "write_claude"),
    "codex_home": ("agent_homes", "write_codex"),
    "gemini_home": ("agent_homes", "write_gemini"),
    "chatgpt": ("chat_exports", "write_chatgpt"),
    "claude_ai": ("chat_exports", "write_claude_ai"),
    "chroma": ("chroma_store", "write_chroma"),
}

if __name__ == "__main__":
    kind, count, out, seed = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4])
    if kind in _FROM_PROSE:
        _FROM_PROSE[kind](count, out, workload.Prose(random.Random(seed)))
    else:
        module, function = _FROM_SEED[kind]
        getattr(import_module(f"benchmarks.{module}"), function)(count, out, seed)
