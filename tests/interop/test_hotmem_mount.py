"""Our JSONL and mounts under the real HotMem, and its databases under us."""

import json
import random
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from hashlib import sha256
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from peers import SHARED, free_port, hotmem, hotmem_server, python_peer, serving
from support import (
    SAMPLES,
    numbered_pages,
    private,
    read_tree,
    run,
    run_json,
    sql,
    texts_of,
    write_jsonl,
    write_tree,
)

import hotmem_pack
from hotmem_pack.mount.forgetting import choose_in, erase, sources_holding
from hotmem_pack.pipeline.selection import Selection

JSON_COLUMNS = ("metadata_json", "provenance_json", "related_memories", "tags")
LONG_AGO = "2020-01-01T00:00:00Z"
PAGES = {
    "index.md": "---\nokf_version: '0.2'\n---\n# Orchard\n",
    "pears.md": "---\ntype: note\ntitle: Pears\n---\nPrune the pear trees in February.\n",
    "plums.md": "---\ntype: note\nstatus: deprecated\n---\nPrune the plum trees in winter.\n",
}
FACTS = [
    {"id": "kiln", "identifier": "pottery", "fact_text": "The kiln fires on Fridays."},
    {"id": "glaze", "identifier": "pottery", "fact_text": "Celadon glaze needs reduction."},
    {"id": "clay", "identifier": "pottery", "fact_text": "Clay comes from the north pit."},
]


def post(url, **body):
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with build_opener(ProxyHandler({})).open(request, timeout=30) as response:
        return json.load(response)


def rows(mount):
    """Every column of every row, by id, with the JSON columns parsed."""
    with closing(sqlite3.connect(mount / "hotmem.sqlite")) as connection:
        connection.row_factory = sqlite3.Row
        found = [dict(row) for row in connection.execute("SELECT * FROM memories")]
    for row in found:
        row.update({name: json.loads(row[name] or "null") for name in JSON_COLUMNS})
    return {row["id"]: row for row in found}


def their_mount(folder, jsonl):
    folder.mkdir()
    hotmem("hydrate", "--file", jsonl, "--db", folder / "hotmem.sqlite")
    return folder


def their_search(mount, query):
    result = hotmem("search", query, "--db", mount / "hotmem.sqlite", "--top-k", 100, "--json")
    return [hit["content"] for hit in json.loads(result.stdout)]


def assert_sound(mount):
    assert sql(mount, "PRAGMA integrity_check") == [("ok",)]
    sql(mount, "INSERT INTO memories_fts(memories_fts, rank) VALUES ('integrity-check', 1)")


def assert_hotmem_loads_all(source, tmp_path):
    jsonl = tmp_path / "ours.jsonl"
    run("import", source, "-o", jsonl)
    ours = {record.id: record.fact_text for record in hotmem_pack.read(jsonl)}
    (tmp_path / "theirs").mkdir()
    result = hotmem("hydrate", "--file", jsonl, "--db", tmp_path / "theirs/hotmem.sqlite")
    assert "invalid=0" in result.stdout
    assert dict(sql(tmp_path / "theirs", "SELECT id, fact_text FROM memories")) == ours


def test_hotmem_loads_every_record_of_the_sample_bundle(tmp_path):
    empties = {"empty.md": "", "bare.md": "---\ntype: note\n---\n", "empty.bin": b""}
    bundle = write_tree(tmp_path / "brain", read_tree(SAMPLES / "okf") | empties)
    assert_hotmem_loads_all(bundle, tmp_path)
    assert {(name,) for name in empties} <= set(
        sql(tmp_path / "theirs", "SELECT source_uri FROM memories")
    )


@pytest.mark.parametrize("name", ["acme_retail", "awesome-okf", "deutsches-recht", "openwiki"])
def test_hotmem_loads_every_record_of_a_public_bundle(name, tmp_path):
    (archive,) = (SHARED / "corpora").glob(f"{name}.*")
    assert_hotmem_loads_all(archive, tmp_path)


def test_hotmem_finds_our_live_records_and_hides_the_rest(tmp_path):
    timed = [
        {"identifier": "t", "fact_text": text, "created_at": LONG_AGO, "ttl_seconds": ttl}
        for text, ttl in [("Prune the figs this week.", 60), ("Prune the vines yearly.", 10**10)]
    ]
    sources = [write_tree(tmp_path / "orchard", PAGES), write_jsonl(tmp_path / "t.jsonl", timed)]
    mount = tmp_path / "mount"
    run("hydrate", *sources, "--mount", mount)
    with hotmem_server("--mount", mount) as url:
        served = post(f"{url}/v1/search", query="prune pear trees", top_k=100)["memories"]
    for hits in ([hit["content"] for hit in served], their_search(mount, "prune pear trees")):
        assert "pear trees in February" in hits[0]
        assert any("vines" in hit for hit in hits)
        assert not any("plum" in hit or "figs" in hit for hit in hits)
    assert_sound(mount)


def test_hotmem_serves_equal_memories_of_two_namespaces(tmp_path):
    twins = [FACTS[0] | {"id": name, "namespace": name} for name in ("ann", "bo")]
    mount = tmp_path / "mount"
    run("hydrate", write_jsonl(tmp_path / "in.jsonl", twins), "--mount", mount)
    with hotmem_server("--mount", mount) as url:
        post(f"{url}/v1/add", identifier="pottery", fact="The wheel wobbles.")
        hits = post(f"{url}/v1/search", query="kiln fires")["memories"]
    assert {hit["memory_id"] for hit in hits[:2]} == {"ann", "bo"}
    assert_sound(mount)


def fill_through_the_api(mount):
    (mount / "rates.csv").write_bytes(b"zone,rate\nnorth,4\n")
    file = {"identifier": "rates", "file_uri": "rates.csv", "source_format": "csv"}
    checksum = sha256(b"north,4\n").hexdigest()
    with hotmem_server("--mount", mount) as url:
        add = f"{url}/v1/add"
        post(add, **file, byte_offset=0, byte_length=9)
        post(add, **file, byte_offset=10, byte_length=8, source_checksum=checksum, summary="Rates")
        post(add, identifier="api", fact="Lasts an hour.", ttl_seconds=3600, importance=1)
        post(add, identifier="api", fact="Größe 𝄞", metadata={"a": [1, 2.0, None], "pack": 6})
        post(add, identifier="blank", fact="")
        old = post(add, identifier="api", fact="To be archived.", source="chat")["memory_id"]
        post(f"{url}/v1/memory/{old}/candidate", candidate=True)
        for state in ("READY", "PROMOTED", "ARCHIVED"):
            post(f"{url}/v1/memory/{old}/promote", to_state=state)


def test_a_database_that_hotmem_wrote_returns_with_all_30_columns(tmp_path):
    full = {
        "id": "full",
        "identifier": "ops/Ünïcode",
        "fact_text": "Line one\r\nline two\u2028 and a NUL \0 after it",
        "fact_summary": "Every field is set",
        "source": "notes",
        "importance": 1e-7,
        "metadata": {"big": 2**70, "tiny": 1e-9, "nested": {"é": []}},
        "provenance": {"by": "import"},
        "ttl_seconds": 5,
        "created_at": LONG_AGO,
        "updated_at": "2021-02-03T04:05:06+01:00",
        "namespace": "ops",
        "tier": "cold",
        "source_uri": "a/b.md",
        "source_format": "md",
        "source_checksum": "not hex",
        "content_hash": "any string",
        "snapshot_id": "s1",
        "promotion_state": "READY",
        "promotion_candidate": 1,
        "parent_memory": "kiln",
        "related_memories": ["kiln", "clay"],
        "tags": ["a", 1],
        "schema_version": 2,
        "unknown_key": {"kept": True},
    }
    summary_only = {"id": "summary", "identifier": "s", "fact_summary": "Only a summary"}
    given = write_jsonl(tmp_path / "in.jsonl", [*FACTS, full, summary_only])
    theirs = their_mount(tmp_path / "theirs", given)
    fill_through_the_api(theirs)

    run("pack", theirs / "hotmem.sqlite", "-o", tmp_path / "brain.hmpack")
    run("hydrate", tmp_path / "brain.hmpack", "--mount", tmp_path / "ours")
    expected = rows(theirs)
    assert len(expected) == 11 and len(expected["full"]) == 30
    assert rows(tmp_path / "ours") == expected


def test_our_vectors_are_hotmems_bit_for_bit(tmp_path):
    draw = random.Random(7)
    texts = [
        *("a", "ab", "abc", "é", "日本", "𝄞", "𝄞𝄞𝄞𝄞", " ", "\n\n\n", "\0\0\0\0", "a\0b", "aaaa"),
        *("İ", "İİ", "İstanbul IŞIK ıi", "Σ", "ΑΣ", "ΟΔΟΣ ΟΔΟΣ. Σίσυφος", "STRAẞE ǅ ﬁ K Å"),
        "The quick brown fox jumps over the lazy dog.",
        "Съешь же ещё этих мягких французских булок",
        "敏捷的棕色狐狸跳过了懒狗。いろはにほへと 다람쥐 헌 쳇바퀴",
        "نص حكيم له سر قاطع · דג סקרן שט בים · ऋषियों को सताने वाले · เป็นมนุษย์สุดประเสริฐ",
        "e\u0301 é 👩‍👩‍👧 \U0010ffff\ufeff",
        "".join(draw.choices("abcdefgh İΣж日𝄞", k=600_000)),
        *("".join(draw.choices("abΣ ж", k=draw.randint(1, 12))) for _ in range(300)),
    ]
    records = [{"id": f"{n}", "identifier": f"{n}", "fact_text": t} for n, t in enumerate(texts)]
    given = write_jsonl(tmp_path / "in.jsonl", records)
    theirs = their_mount(tmp_path / "theirs", given)
    report = run_json("hydrate", given, "--mount", tmp_path / "ours")
    query = "SELECT id, embedding, embedding_model, embedding_dim FROM memories ORDER BY id"
    assert report["vectors"]["computed"] == len(texts)
    assert sql(tmp_path / "ours", query) == sql(theirs, query)


def test_we_hydrate_into_a_database_that_hotmem_created(tmp_path):
    mount = their_mount(tmp_path / "mount", write_jsonl(tmp_path / "a.jsonl", FACTS[:2]))
    untouched = rows(mount)["kiln"]
    newer = [FACTS[1] | {"fact_text": "Tenmoku glaze runs."}, FACTS[2]]
    report = run_json("hydrate", write_jsonl(tmp_path / "b.jsonl", newer), "--mount", mount)
    assert (report["loaded"], report["updated"]) == (2, 1)
    assert report["digest"] == run_json("inspect", mount)["digest"]
    assert rows(mount)["kiln"] == untouched
    assert their_search(mount, "tenmoku")[0] == "Tenmoku glaze runs."
    assert [hit["id"] for hit in run_json("search", "kiln", "--mount", mount)["results"]] == [
        "kiln"
    ]
    assert_sound(mount)


def test_what_hotmem_changes_in_our_mount_stands(tmp_path):
    dated = [fact | {"created_at": LONG_AGO} for fact in FACTS]
    given, mount = write_jsonl(tmp_path / "in.jsonl", dated), tmp_path / "mount"
    run("hydrate", given, "--mount", mount)
    database = mount / "hotmem.sqlite"

    hotmem("snapshot", "--package", "--db", database, "--file", tmp_path / "base")
    upstream = their_mount(tmp_path / "upstream", tmp_path / "base")
    sql(upstream, "UPDATE memories SET fact_text = 'Clay is bought in.' WHERE id = 'clay'")
    delta = ["--base", tmp_path / "base", "--out", tmp_path / "delta"]
    hotmem("delta", "produce", *delta, "--db", upstream / "hotmem.sqlite")
    hotmem("delta", "apply", "--delta", tmp_path / "delta", "--db", database)
    with hotmem_server("--mount", mount) as url:
        added = post(f"{url}/v1/add", identifier="pottery", fact="The wheel wobbles.")["memory_id"]
        for state in ("READY", "PROMOTED", "ARCHIVED"):
            post(f"{url}/v1/memory/kiln/promote", to_state=state)
        # Adding what is there replaces the row, under a new id.
        again = post(f"{url}/v1/add", identifier="pottery", fact=FACTS[1]["fact_text"])["memory_id"]
    changed = rows(mount)
    assert changed.keys() == {"kiln", "clay", added, again}

    def found(query):
        return [hit["id"] for hit in run_json("search", query, "--mount", mount)["results"]]

    for _ in ("before we next write", "after"):
        assert list(map(found, ["wheel", "bought", "celadon", "north", "kiln"])) == [
            [added],
            ["clay"],
            [again],
            [],
            [],
        ]
        report = run_json("hydrate", given, "--mount", mount)
        assert (report["loaded"], report["skipped"], report["conflicts"]) == (0, 3, 0)
        assert report["digest"] == run_json("inspect", mount)["digest"]
        assert rows(mount) == changed
    assert_sound(mount)


def get(url):
    with build_opener(ProxyHandler({})).open(url, timeout=30) as response:
        return response.read().decode()


def test_a_fresh_server_leaves_our_mount_unlocked(tmp_path):
    mount = tmp_path / "mount"
    run("hydrate", write_jsonl(tmp_path / "a.jsonl", FACTS[:2]), "--mount", mount)
    with hotmem_server("--mount", mount) as url:
        assert hotmem_pack.hydrate(write_jsonl(tmp_path / "b.jsonl", FACTS), mount).loaded == 1
        hits = post(f"{url}/v1/search", query="north pit clay")["memories"]
        assert hits[0]["content"] == FACTS[2]["fact_text"]


def test_without_a_swap_file_the_message_says_what_releases_the_lock(tmp_path):
    mount = their_mount(tmp_path / "mount", write_jsonl(tmp_path / "a.jsonl", FACTS[:2]))
    more = write_jsonl(tmp_path / "b.jsonl", FACTS[2:])
    with hotmem_server("--mount", mount) as url:
        assert b"/v1/hygiene" in run("hydrate", more, "--mount", mount, expect=2).stderr
        assert run_json("pack", mount, "-o", tmp_path / "live.hmpack")["records"] == 2
        assert run_json("search", "kiln", "--mount", mount)["results"]
        get(f"{url}/v1/hygiene")
        assert run_json("hydrate", more, "--mount", mount)["loaded"] == 1


def test_no_write_that_the_server_acknowledged_is_lost(tmp_path):
    wiki, mount = write_tree(tmp_path / "wiki", numbered_pages(200)), tmp_path / "mount"
    hotmem_pack.hydrate(wiki, mount, audience="team")
    with hotmem_server("--mount", mount) as url, ThreadPoolExecutor(1) as pool:
        adds = [pool.submit(post, f"{url}/v1/add", identifier="a", fact=f"{n}") for n in range(300)]
        for number in range(6):
            write_tree(
                wiki, numbered_pages(50, f"turn {number}") | {f"{99 + number}.md": private("x")}
            )
            hotmem_pack.hydrate(wiki, mount, audience="team")
            hotmem_pack.purge_history(mount)
        acknowledged = {add.result()["memory_id"] for add in adds}
        assert b"hydrate --mirror" in run("clone", wiki, mount, "--force", expect=2).stderr
        acknowledged.add(post(f"{url}/v1/add", identifier="a", fact="last")["memory_id"])
    assert len(acknowledged & rows(mount).keys()) == 301
    assert_sound(mount)


def test_a_purge_clears_the_servers_events(tmp_path):
    wiki, mount = write_tree(tmp_path / "wiki", numbered_pages()), tmp_path / "mount"
    hotmem_pack.hydrate(wiki, mount)
    with hotmem_server("--mount", mount) as url:
        for _ in range(2):  # The second replaces the first, whose event stays.
            post(f"{url}/v1/add", identifier="a", fact="The code is wombat.")
        hotmem_pack.hydrate(wiki, mount, mirror=True)
        post(f"{url}/v1/add", identifier="a", fact="The kiln is hot.")
        assert "wombat" in get(f"{url}/v1/events")
        hotmem_pack.purge_history(mount)
        assert "kiln" in get(f"{url}/v1/events")
        assert not any(b"wombat" in data for data in read_tree(mount).values())
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        sql(mount, "DELETE FROM events")


@pytest.mark.parametrize("has_guards", [True, False])
def test_saving_a_recalled_page_again_neither_replaces_nor_publishes_it(has_guards, tmp_path):
    wiki = write_tree(tmp_path / "wiki", {"pay.md": private("wombat"), "a.md": "Shared\n"})
    hotmem_pack.hydrate(wiki, mount := tmp_path / "mount")
    saved = [("wiki/a.md", "Shared\n"), ("wiki/pay.md", "wombat\n")]
    if has_guards:
        saved += [("wiki/pay.md", "wombat\n"), ("notes", " wombat")]
    else:  # As in a mount of version 1.
        sql(mount, "DROP TRIGGER pack_keep_page")
        sql(mount, "DROP TRIGGER pack_keep_private")
    with hotmem_server("--mount", mount) as url:
        for identifier, text in saved:
            added = post(f"{url}/v1/add", identifier=identifier, fact=text, metadata={"by": "bot"})
            assert "bot" in get(f"{url}/v1/memory/{added['memory_id']}")
        for hydrates in (False, True) if has_guards else (True,):
            assert not hydrates or hotmem_pack.hydrate(wiki, mount).conflicts == 0
            assert texts_of(wiki).items() <= texts_of(mount).items()
            assert b"wombat" not in run("import", mount, "--audience", "team").stdout
            assert "wombat" not in hotmem_pack.context(mount, "wombat").text.partition("\n")[2]
    assert_sound(mount)


def test_a_database_of_an_early_release_is_read_and_hydrated_into(tmp_path):
    old, port = tmp_path / "old", free_port()
    program = python_peer("hotmem-0.1", "hotmem==0.1.4") / "hotmem"
    with serving([program, "serve", "--mount", old, "--host", "127.0.0.1", "--port", port], port):
        for fact in FACTS[:2]:
            post(f"http://127.0.0.1:{port}/v1/add", identifier="pottery", fact=fact["fact_text"])
    columns = [name for (name,) in sql(old, "SELECT name FROM pragma_table_info('memories')")]
    assert len(columns) < 30

    run("clone", old / "hotmem.sqlite", tmp_path / "new")
    query = f"SELECT {', '.join(columns)} FROM memories ORDER BY id"
    assert sql(tmp_path / "new", query) == sql(old, query)

    report = run_json("hydrate", write_jsonl(tmp_path / "b.jsonl", FACTS[2:]), "--mount", old)
    assert report["digest"] == run_json("inspect", old)["digest"]
    assert sorted(their_search(old, "pottery")) == sorted(fact["fact_text"] for fact in FACTS)
    assert_sound(old)


def test_forget_leaves_no_byte_while_it_serves(tmp_path):
    mount = tmp_path / "m"
    with hotmem_server("--mount", mount) as url:
        for text in ("The key is under the zqxjkv stone.",) * 2 + ("zqxjkv", "Gone zqxjkv."):
            post(f"{url}/v1/add", identifier="ottoline", fact=text, metadata={"note": "zqxjkv"})
        post(f"{url}/v1/add", identifier="bram", fact="Bram prunes the pears.")
        post(f"{url}/v1/snapshot")
        post(f"{url}/v1/snapshot", path=str(copy := tmp_path / "snapshot"))
        sql(mount, "DELETE FROM memories WHERE fact_text LIKE 'Gone%'")
        choice = choose_in(mount, Selection(["identifier=ottoline"]))
        assert len(choice.records) == 4
        assert len(erase(mount, choice.forgotten)) == 2
        found = subprocess.run(["grep", "-rlE", "zqxjkv|ottoline", mount], capture_output=True)
        assert (found.returncode, found.stdout) == (1, b"")
        post(f"{url}/v1/add", identifier="bram", fact="Bram picks the pears.")
        assert post(f"{url}/v1/search", query="pears stone")["count"] == 2
    with hotmem_server("--mount", mount):
        assert sql(mount, "SELECT identifier FROM memories") == [("bram",)] * 2
    assert sql(mount, "SELECT count(*) FROM events WHERE memory_id NOT NULL") == [(2,)]
    assert sql(mount, "SELECT 1 FROM sqlite_master WHERE name = 'events_no_delete'")
    assert_sound(mount)
    copy.rename(mount / "snapshot")
    assert sources_holding(mount, choice.forgotten) == [str(mount / "snapshot")]
