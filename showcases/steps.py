"""What the showcases share: running a command in view, and checking a claim."""

import shlex
from pathlib import Path

import support


def heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def hotmem_pack(folder: Path, *arguments: str) -> None:
    print(f"$ hotmem-pack {shlex.join(arguments)}")
    result = support.run(*arguments, cwd=folder)
    print((result.stdout + result.stderr).decode(), end="", flush=True)


def confirm(holds: bool, claim: str, evidence: object = "") -> None:
    if not holds:
        raise SystemExit(f"FAILED: {claim}\n{evidence}")
    print(f"ok: {claim}", flush=True)
