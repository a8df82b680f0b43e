import json
import os
import shutil
import subprocess
from collections import Counter
from contextlib import contextmanager
from itertools import count

import peers
from support import SAMPLES, read_tree, run_json

import hotmem_pack

REAL = peers.SHARED / "real" / "mcp-memory"


@contextmanager
def server(path):
    """A function that calls a tool of the real server, over stdio."""
    programs = peers.npm_peer("mcp-memory", "@modelcontextprotocol/server-memory@2026.8.31")
    with subprocess.Popen(
        [programs / "mcp-server-memory"],
        env=os.environ | {"MEMORY_FILE_PATH": str(path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="utf-8",
    ) as process:
        ids = count(1)

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0"} | message), file=process.stdin, flush=True)

        def request(method, **params):
            send(id=next(ids), method=method, params=params)
            return json.loads(process.stdout.readline())["result"]

        def call(tool, **arguments):
            result = request("tools/call", name=tool, arguments=arguments)
            assert not result.get("isError"), result
            return result["structuredContent"]

        client = {"name": "test", "version": "1"}
        request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        send(method="notifications/initialized")
        yield call


def test_the_real_store_is_read_whole_and_left_alone(tmp_path):
    copy = shutil.copytree(REAL, tmp_path / "real")
    records = list(hotmem_pack.read(copy / "memory.jsonl"))
    roles = Counter(record.pack["role"] for record in records)
    assert roles == {"entity": 5, "memory": 5, "relation": 3}
    assert {record.promotion_state for record in records} == {"HOT"}
    assert list(hotmem_pack.read(copy / "read_graph.json", namespace="memory")) == records
    hotmem_pack.hydrate(copy / "memory.jsonl", tmp_path / "mount")
    hits = run_json("search", "烏龍茶", "--mount", tmp_path / "mount")["results"]
    assert [hit["title"] for hit in hits] == ["Tomo"]
    assert read_tree(copy) == read_tree(REAL)


def test_the_server_reads_the_real_store_after_a_mount_as_it_did_before(tmp_path):
    hotmem_pack.hydrate(REAL / "memory.jsonl", tmp_path / "mount")
    out = tmp_path / "memory.jsonl"
    hotmem_pack.export(tmp_path / "mount", "mcp-memory", out)
    assert out.read_bytes() == (REAL / "memory.jsonl").read_bytes()
    with server(out) as call:
        assert call("read_graph") == json.loads((REAL / "read_graph.json").read_bytes())


def test_the_server_searches_and_changes_what_we_wrote_from_another_format(tmp_path):
    out, mount = tmp_path / "memory.jsonl", tmp_path / "mount"
    hotmem_pack.export(SAMPLES / "mem0", "mcp-memory", out, audience="private")
    with server(out) as call:
        (amara,) = call("search_nodes", query="canal")["entities"]
        assert (amara["name"], len(amara["observations"])) == ("amara", 3)
        assert call("search_nodes", query="banjo")["entities"] == []
        call("add_observations", observations=[{"entityName": "amara", "contents": ["Has a cat"]}])
        hotmem_pack.hydrate(out, mount)
        call(
            "delete_observations",
            deletions=[{"entityName": "amara", "observations": ["Has a cat"]}],
        )
    report = hotmem_pack.hydrate(out, mount)
    assert (report.loaded, report.removed) == (0, 1)
