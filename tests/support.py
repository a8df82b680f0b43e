"""What many tests need: the command, and small sources built in code."""

import ctypes
import json
import os
import random
import sqlite3
import string
import struct
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from blake3 import blake3

import hotmem_pack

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


def fact(name, text=None, **fields):
    """A plain HotMem record, as a dict."""
    return {"id": name, "identifier": name, "fact_text": text or f"about {name}", **fields}


def page(body, **frontmatter):
    """An OKF page, as text."""
    keys = "".join(f"{key}: {value}\n" for key, value in {"type": "Note", **frontmatter}.items())
    return f"---\n{keys}---\n{body}\n"


def check_mount(mount):
    """Run SQLite's and FTS5's integrity checks, and return the digest of the rows."""
    assert sql(mount, "PRAGMA integrity_check") == [("ok",)]
    for table in ("memories_fts", "pack_fts"):
        sql(mount, f"INSERT INTO {table}({table}, rank) VALUES ('integrity-check', 1)")
    return hotmem_pack.inspect(mount).digest


def manifest_of(data):
    """A reader written from docs/package.md alone."""
    offset, size, signature_size = struct.unpack("<QQQ", data[-64:-40])
    assert blake3(data[offset:-72] + data[-64:-40]).digest() == data[-40:-8]
    assert offset + size + signature_size + 72 == len(data)
    return offset, json.loads(data[offset + 8 : offset + size])


def with_manifest(data, **changes):
    """The package with another manifest and a checksum that fits it."""
    offset, manifest = manifest_of(data)
    text = json.dumps(manifest | changes).encode()
    frame = struct.pack("<II", 0x184D2A50, len(text)) + text
    fields = struct.pack("<QQQ", offset, len(frame), 0)
    checksum = blake3(frame + fields).digest()
    return data[:offset] + frame + data[-72:-64] + fields + checksum + data[-8:]


def private(body):
    return page(body, visibility="private")


def numbered_pages(count=6, text="page"):
    return {f"{number}.md": f"{text} {number}\n" for number in range(count)}


def texts_of(source, **options):
    """By path, the text of each record of any source."""
    return {r.source_uri: r.fact_text for r in hotmem_pack.read(source, **options)}


def made_up_token(seed=0):
    """Has the shape of a GitHub token, and is none."""
    return "ghp_" + "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=36))


def codes(notices):
    return [notice.code for notice in notices]


def drop_privileges():
    """Have root obey file permissions, by giving up CAP_DAC_OVERRIDE."""
    if os.geteuid() == 0:
        assert ctypes.CDLL(None).prctl(24, 1, 0, 0, 0) == 0
