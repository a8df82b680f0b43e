"""What many tests need: the command, and small sources built in code."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SAMPLES = ROOT / "samples"
COMMAND = [sys.executable, "-m", "hotmem_pack"]


def run(*arguments, expect=0, stdin=b"", **options):
    """Run hotmem-pack as a process, and check its exit code and that it did not crash."""
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)], input=stdin, capture_output=True, **options
    )
    assert b"Traceback" not in result.stderr, result.stderr.decode()
    assert result.returncode == expect, result.stderr.decode()
    return result


def run_json(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options).stdout)


def write_tree(root, files):
    """Write {relative path: text or bytes} under `root`."""
    for name, content in files.items():
        path = Path(root) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(root)


def read_tree(root):
    files = (path for path in sorted(Path(root).rglob("*")) if path.is_file())
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in files}


def write_jsonl(path, records):
    lines = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    Path(path).write_text(lines, encoding="utf-8")
    return Path(path)


def sql(mount, statement, *values):
    """Run one statement on a mount's database, as another program would."""
    with closing(sqlite3.connect(Path(mount) / "hotmem.sqlite")) as connection, connection:
        return connection.execute(statement, values).fetchall()
