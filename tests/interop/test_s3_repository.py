"""A repository in an object store: moto's S3 server, always through a proxy on loopback."""

import json
import random
import re
import subprocess

import peers
import pyrage
import pytest
from machines import Machine, unpacked
from servers import Proxy, s3_environment, s3_request, s3_server
from support import ROOT, fact, numbered_pages, private, read_tree, sql, write_jsonl, write_tree

URL = "s3://brains/team/memory"


class Client(Machine):
    """Its `cli` is a hotmem-pack that has the extra `s3`."""

    def __init__(self, root, proxy):
        super().__init__(root, URL)
        self.proxy = proxy

    def cli(self, *arguments, expect=0):
        command = peers.python_peer("s3", "-e", f"{ROOT}[s3]") / "hotmem-pack"
        environment = s3_environment(self.proxy.port) | self.environment
        result = subprocess.run(
            [command, *arguments, "--json"], capture_output=True, env=environment
        )
        assert result.returncode == expect, result.stderr.decode()
        return json.loads(result.stdout)

    def on_repo(self, *arguments, **options):
        return self.cli(*arguments, "--repo", URL, **options)

    def requests(self, *arguments):
        self.proxy.reset()
        self.cli(*arguments)
        return self.proxy.requests


def objects(port):
    keys = re.findall("<Key>(.*?)</Key>", s3_request(port, "GET", "/brains").decode())
    return {key: s3_request(port, "GET", f"/brains/{key}") for key in keys}


@pytest.fixture(scope="module")
def port():
    with s3_server() as port:
        yield port


@pytest.fixture
def clients(port, tmp_path):
    s3_request(port, "POST", "/moto-api/reset")
    s3_request(port, "PUT", "/brains")
    with Proxy(port) as proxy:
        yield [Client(tmp_path / name, proxy) for name in "ab"]


@pytest.mark.parametrize("is_encrypted", [False, True])
def test_every_command(clients, port, tmp_path, is_encrypted):
    first, second = clients
    (tmp_path / "key").write_text(str(key := pyrage.x25519.Identity.generate()))
    terms = ["--encrypt-to", str(key.to_public())] if is_encrypted else ["--no-encrypt"]
    identity = ["--identity", tmp_path / "key"]
    pages = read_tree(first.write(numbered_pages() | {"secret.md": private("A zebra.")}))
    first.hydrate(write_jsonl(tmp_path / "a.jsonl", map(fact, "ab")), first.mount)
    assert "--encrypt-to" in first.on_repo("backup", first.mount, first.wiki, expect=2)["error"]
    assert objects(port) == {}
    name = first.on_repo("backup", first.mount, first.wiki, *terms)["snapshot"]
    assert [one["id"] for one in second.on_repo("log")["snapshots"]] == [name]
    second.on_repo("sync", second.wiki, second.mount, *identity)

    for machine, change in (first, "importance = 0.9"), (second, "fact_text = 'new'"):
        machine.append("0.md", f"from {machine.root.name}\n")
        sql(machine.mount, f"UPDATE memories SET {change} WHERE id = 'a'")
    reports = [m.on_repo("sync", m.wiki, m.mount, *identity) for m in (first, second, first)]
    assert [report["merged"] for report in reports] == [0, 2, 0]
    assert first.files == second.files and first.files["0.md"].count("from") == 2
    query = "SELECT fact_text, importance FROM memories WHERE id = 'a'"
    assert sql(first.mount, query) == sql(second.mount, query) == [("new", 0.9)]

    assert second.cli("inspect", f"{URL}@{name}")["records"] == 9
    second.cli("restore", f"{URL}@{name}#wiki", tmp_path / "then")
    assert read_tree(tmp_path / "then") == pages
    assert (b"zebra" in unpacked(write_tree(tmp_path / "before", objects(port)))) != is_encrypted
    assert second.on_repo("forget", "--select", "path=secret.md", "--yes")["records"] == 1
    assert b"zebra" not in unpacked(write_tree(tmp_path / "after", objects(port)))
    assert second.on_repo("prune", "--keep-last", "1")["removed"] == 6
    assert first.on_repo("sync")["erased"] == 1
    assert first.cli("verify", URL)["records"] == 8


def test_a_cut_connection_changes_nothing(clients, port):
    first, second = clients
    first.on_repo("sync", first.write(numbered_pages()))
    second.on_repo("sync", second.wiki)
    before = objects(port)
    first.write({"scan.bin": random.Random(1).randbytes(2 << 20)})
    first.proxy.reset(up=500_000)
    assert first.on_repo("sync", first.wiki, expect=2)["error"].startswith(f"cannot write {URL}")
    assert first.proxy.cuts and objects(port) == before
    first.proxy.reset()
    first.on_repo("sync", first.wiki)
    before = objects(port)
    first.proxy.reset(down=500_000)
    # A file that could not be fetched is not taken for damaged.
    for command in ("sync", second.wiki), ("prune", "--force"):
        assert second.on_repo(*command, expect=2)["error"].startswith("cannot read")
    assert (second.files, objects(port)) == (numbered_pages(), before)
    first.proxy.reset()
    second.on_repo("sync", second.wiki)
    assert read_tree(second.wiki) == read_tree(first.wiki)


def test_requests_do_not_grow_with_the_number_of_snapshots(clients, port, tmp_path):
    """The history is made in a folder, which is quicker, and then copied to the bucket."""
    first, _ = clients
    maker, counts = Machine(tmp_path / "maker", tmp_path / "repo"), []
    maker.write(numbered_pages())
    for days, rules in (range(1), None), (range(1, 41), None), (range(0), {"keep_weekly": 9}):
        for day in days:
            maker.clock = 1_790_000_000 + day * 86400
            maker.append("0.md", f"day {day}\n")
            maker.backup(maker.wiki, maker.repo, full=day == days[-1])
        if rules:
            assert maker.prune(maker.repo, **rules).kept > 5
        s3_request(port, "POST", "/moto-api/reset")
        s3_request(port, "PUT", "/brains")
        for name, data in read_tree(maker.repo).items():
            s3_request(port, "PUT", f"{URL[4:]}/{name}", data)
        first.on_repo("sync", first.wiki)
        commands = [("sync", "-r", URL), ("log", "-r", URL), ("restore", URL, tmp_path / "out")]
        counts.append([first.requests(*command) for command in commands])
        assert read_tree(tmp_path / "out") == read_tree(first.wiki) == read_tree(maker.wiki)
    print(counts)
    assert counts[0] == counts[1] == counts[2] and min(counts[0]) > 0
