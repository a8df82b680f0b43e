"""Packages as they are, read by DuckDB and by zstd."""

import json
import random
import re
import subprocess

import peers
import pytest
from support import ROOT, fact, page, run, write_jsonl, write_tree

import hotmem_pack

QUERY = """
import duckdb, json, sys
offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
print(json.dumps(duckdb.connect(config=offline).execute(sys.stdin.read()).fetchall()))
"""


def duckdb(statements, folder):
    command = [peers.python_peer("duckdb", "duckdb") / "python", "-c", QUERY]
    output = subprocess.check_output(command, input=statements, cwd=folder, text=True)
    return json.loads(output)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Has brains/: a package of several frames, and a signed one with a large attachment."""
    folder = tmp_path_factory.mktemp("duckdb")
    facts = [fact(f"f{n}", f"{n} " + "word " * 400, namespace="chat") for n in range(8000)]
    hotmem_pack.pack(write_jsonl(folder / "facts.jsonl", facts), folder / "brains/chat.hmpack")
    files = {
        "index.md": '---\nokf_version: "0.2"\n---\n# Shop\n',
        "refunds.md": page("A refund takes a week.", title="Refunds"),
        "old.md": page("A refund took a month.", title="Old", status="deprecated"),
        "scan.bin": random.Random(1).randbytes(3 << 20),
    }
    ssh_keygen = peers.debian_peer("ssh-keygen", "openssh-client")
    subprocess.run([ssh_keygen, "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"], check=True)
    shop = write_tree(folder / "shop", files)
    hotmem_pack.pack(shop, folder / "brains/shop.hmpack", sign=folder / "key")
    return folder


def test_the_recipe_in_the_docs(folder):
    text = (ROOT / "docs/remote.md").read_text()
    view, count, search = re.findall(r"```sql\n(.*?)```", text, re.DOTALL)
    counts = [["brains/chat.hmpack", "chat", 8000], ["brains/shop.hmpack", "shop", 4]]
    assert duckdb(view + count, folder) == counts
    assert duckdb(view + search, folder) == [["shop/refunds.md", "Refunds"]]


@pytest.mark.parametrize("name", ["chat", "shop"])
def test_zstd_prints_the_jsonl(folder, name):
    package = folder / f"brains/{name}.hmpack"
    printed = subprocess.check_output([peers.debian_peer("zstd", "zstd"), "-dc", package])
    is_same = printed == run("import", package).stdout
    assert is_same and printed.count(b"\n") == hotmem_pack.verify(package).records
