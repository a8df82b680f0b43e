"""`sync` of two mounts while the real `hotmem serve` serves both."""

import json
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from machines import machines, snapshot_files, unpacked
from peers import hotmem, hotmem_server
from support import check_mount, fact, read_tree, sql, write_jsonl, write_tree

FACTS = [fact("kiln", "The kiln fires on Fridays."), fact("clay", "Clay is from the north pit.")]


def post(url, **body):
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with build_opener(ProxyHandler({})).open(request, timeout=30) as response:
        return json.load(response)


def add(machine, text):
    return post(f"{machine.url}/v1/add", identifier="studio", fact=text)["memory_id"]


def best_hit(machine, query):
    return post(f"{machine.url}/v1/search", query=query)["memories"][0]["content"]


def texts(machine):
    return sorted(text for (text,) in sql(machine.mount, "SELECT fact_text FROM memories"))


def settle(a, b, rounds=2):
    """These rounds bring both into step, and another then adds nothing."""
    for _ in range(rounds + 1):
        before = snapshot_files(a.repo)
        for one in a, b:
            assert one.push(one.mount).problems == []
    assert snapshot_files(a.repo) == before and texts(a) == texts(b)
    check_mount(a.mount), check_mount(b.mount)


@contextmanager
def served(tmp_path, kind="ours"):
    a, b = machines(tmp_path)
    if kind == "in-a-home":
        for one in a, b:
            write_tree(one.root / ".hermes", {"memories/MEMORY.md": "Figs.", "config.yaml": ""})
            one.mount = one.root / ".hermes/hotmem"
    given = write_jsonl(tmp_path / "facts.jsonl", FACTS)
    if kind == "theirs":
        for one in a, b:
            one.mount.mkdir()
            hotmem("hydrate", "--file", given, "--db", one.mount / "hotmem.sqlite")
            (one.mount / "swap.jsonl").touch()
    else:
        a.hydrate(given, a.mount)
        a.push(a.mount), b.push(b.mount)
    with hotmem_server("--mount", a.mount) as a.url, hotmem_server("--mount", b.mount) as b.url:
        settle(a, b)
        yield a, b


@pytest.mark.parametrize("kind", ["ours", "theirs", "in-a-home"])
def test_adds_edits_and_deletes_travel(tmp_path, kind):
    with served(tmp_path, kind) as (a, b):
        wheel = add(a, "The wheel wobbles.")
        add(b, "Celadon needs reduction.")
        settle(a, b)
        assert best_hit(b, "wheel wobbles") == "The wheel wobbles."
        assert best_hit(a, "celadon reduction") == "Celadon needs reduction."

        post(f"{b.url}/v1/memory/{wheel}/candidate", candidate=True)
        post(f"{b.url}/v1/memory/{wheel}/promote", to_state="READY")
        sql(a.mount, "UPDATE memories SET importance = 0.9 WHERE id = ?", wheel)
        sql(a.mount, "UPDATE memories SET fact_text = 'The kiln rests.' WHERE id = 'kiln'")
        sql(b.mount, "DELETE FROM memories WHERE id = 'clay'")
        settle(a, b)
        assert texts(a) == ["Celadon needs reduction.", "The kiln rests.", "The wheel wobbles."]
        assert best_hit(b, "kiln rests") == "The kiln rests."
        query = "SELECT promotion_state, importance FROM memories WHERE id = ?"
        assert sql(a.mount, query, wheel) == sql(b.mount, query, wheel) == [("READY", 0.9)]

        for one in a, b:
            add(one, "Both heard that the glaze runs.")
        settle(a, b, rounds=3)  # Each drops the same one of the two rows, and says so next time.
        assert texts(a).count("Both heard that the glaze runs.") == 1
        for one in b, a:
            add(one, "Both heard that the glaze runs.")
            settle(a, b)
            assert texts(a).count("Both heard that the glaze runs.") == 1

        a.forget(f"id={wheel}", repo=a.repo)
        settle(a, b)
        for place in a.repo, a.root, b.root:
            assert b"wobbles" not in unpacked(place)


def test_no_write_is_lost_while_both_sync(tmp_path):
    with served(tmp_path) as (a, b), ThreadPoolExecutor() as pool:
        syncs = [
            pool.submit(lambda m: [m.run("sync", m.mount, "--repo", m.repo) for _ in range(6)], one)
            for one in (a, b)
        ]
        written = [one["fact_text"] for one in FACTS]
        while not all(one.done() for one in syncs):
            for one in a, b:
                written.append(f"Note {len(written)} of {one.root.name}.")
                add(one, written[-1])
        for one in syncs:
            one.result()
        assert any(text.endswith("of b.") for text in texts(a))
        settle(a, b)
        assert texts(a) == sorted(written)


def test_attachments_vectors_and_hydrated_pages_travel(tmp_path):
    with served(tmp_path) as (a, b):
        a.hydrate(a.write({"glaze.md": "Tenmoku runs.\n", "tile.png": b"\0tile"}), a.mount)
        vector = "SELECT embedding, embedding_model FROM memories WHERE id = 'kiln'"
        for machine, other, first in (a, b, 1.0), (b, a, 2.0):
            blob = struct.pack("<64f", first, *[0.0] * 63)
            change = "UPDATE memories SET embedding = ?, embedding_model = 'm' WHERE id = 'kiln'"
            sql(machine.mount, change, blob)
            settle(a, b)
            assert sql(other.mount, vector) == [(blob, "m")]
        assert list(read_tree(b.mount / "attachments").values()) == [b"\0tile"]
        assert "Tenmoku runs." in best_hit(b, "tenmoku runs")

        add(b, "The wheel wobbles.")
        sql(b.mount, "UPDATE memories SET importance = 0.9 WHERE source_uri = 'glaze.md'")
        settle(a, b)
        (a.wiki / "tile.png").unlink()
        a.hydrate(a.write({"glaze.md": "Tenmoku sets.\n"}), a.mount)
        settle(a, b)
        assert a.hydrate(a.wiki, a.mount).loaded == 0
        own = ["Tenmoku sets.\n", "The wheel wobbles."]
        assert texts(b) == sorted([*own, *(one["fact_text"] for one in FACTS)])
