"""Stores that the real LangGraph wrote, and what it and LangMem make of ours."""

import json
import os
import struct
import subprocess
from datetime import UTC, datetime

import peers
import psycopg
import pytest
from servers import postgres_server
from support import COMMAND, SAMPLES, codes, fact, read_tree

import hotmem_pack as hp
from hotmem_pack.commands.export import restore_store
from hotmem_pack.lifecycle import is_live

PACKAGES = (
    "langgraph-checkpoint-sqlite==3.2.0",
    "langgraph-checkpoint-postgres==3.3.1",
    "langmem==0.0.30",
    "orjson",  # LangMem imports it without asking for it.
    "psycopg[binary]",
)
OPENING = """
import json, sys
from langgraph.store.postgres import PostgresStore
from langgraph.store.sqlite import SqliteStore

place, is_indexed = sys.argv[1], sys.argv[2] == "True"
index = {"dims": 2, "embed": lambda texts: [[1.0 * t.count("fig"), 0.25] for t in texts]}
kind = PostgresStore if "://" in place else SqliteStore
def listed(*prefix, **options):
    found = store.search(prefix, limit=1000, **options)
    return sorted([item.dict() | {"score": None} for item in found], key=lambda item: item["key"])
def say(value):
    print(json.dumps(value))
with kind.from_conn_string(place, index=index if is_indexed else None) as store:
    store.setup()
    exec(sys.stdin.read())
"""
FILL = """
rosa = ("memories", "rosa")
store.put(rosa, "a", {"content": "Rosa likes plums."})
store.put(rosa, "a", {"content": "Rosa likes figs.", "topic": "food"})
store.put(rosa, "B", {"kind": "Memory", "content": {"content": "Zoë keeps bees."}}, ttl=600)
store.put(rosa, "c", {"content": "The gate code is 4417."})
store.delete(rosa, "c")
store.put(rosa, "d", {"content": "The track is closed."}, ttl=1e-5)
store.put(("memories-old",), "é", {"name": "Sam", "age": 41})
store.put(("memories-old",), "é", {"name": "Sam", "age": 42}, index=False)
"""
LIVE = ["Rosa likes figs.", "Zoë keeps bees.", "age: 42\nname: Sam"]


@pytest.fixture(scope="module")
def langgraph(tmp_path_factory):
    """Runs a script with `store` open. Not every Python's SQLite loads the index's extension."""
    python = peers.conda_peer("langgraph", "python=3.12", "pip", pip=PACKAGES) / "python"
    environment = peers.QUIET | {"HOME": str(tmp_path_factory.mktemp("home"))}

    def call(place, script, indexed=False):
        command = [python, "-c", OPENING, str(place), str(indexed)]
        done = subprocess.run(command, input=script.encode(), capture_output=True, env=environment)
        assert done.returncode == 0, done.stderr.decode()
        return [json.loads(line) for line in done.stdout.splitlines()]

    return call


@pytest.fixture
def url(monkeypatch):
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)
    with postgres_server("admin", "secret", pgvector=True) as port:
        yield f"postgresql://admin:secret@127.0.0.1:{port}/postgres"


def live(source):
    return sorted(r.fact_text for r in hp.read(source) if is_live(r, datetime.now(UTC)))


def check_filled(source):
    report = hp.Report()
    records = {record.fact_text: record for record in hp.read(source, report=report)}
    assert (live(source), sorted(records)) == (LIVE, sorted([*LIVE, "The track is closed."]))
    assert struct.unpack("<2f", records[LIVE[0]].embedding) == (1, 0.25)
    return records, report


def test_its_sqlite_store_is_read_unchanged_and_returns_with_the_same_items(langgraph, tmp_path):
    (store := tmp_path / "in/store.db").parent.mkdir()
    [items] = langgraph(store, f"{FILL}say(listed())", indexed=True)
    before = read_tree(store.parent)
    check_filled(store)
    hp.clone(store, tmp_path / "mount")
    assert read_tree(store.parent) == before

    report = hp.export(tmp_path / "mount", "langgraph", tmp_path / "new.db", audience="private")
    again, food = langgraph(
        tmp_path / "new.db", "say(listed()); say(listed(filter={'topic': 'food'}))"
    )
    assert (again, report.withheld_for) == ([i for i in items if i["key"] != "d"], {"expired": 1})
    assert [item["key"] for item in food] == ["a"]


def test_its_postgres_store_is_read_unchanged_and_moves_to_sqlite(langgraph, url, tmp_path):
    [items] = langgraph(url, f"{FILL}say(listed(refresh_ttl=False))", indexed=True)
    with psycopg.connect(url, autocommit=True) as connection:
        dump = "SELECT xmin::text, s::text FROM store s ORDER BY 2"
        before = connection.execute(dump).fetchall()
        records, report = check_filled(url)
        assert (records[LIVE[2]].embedding, codes(report.warnings)) == (None, ["vectors"])
        assert connection.execute(dump).fetchall() == before

        hp.export(url, "langgraph", tmp_path / "new.db", audience="private")
        [again] = langgraph(tmp_path / "new.db", "say(listed())")
        for item in items:  # LangGraph gives SQLite's times no zone.
            item |= {key: item[key].removesuffix("+00:00") for key in ("created_at", "updated_at")}
        assert again == [item for item in items if item["key"] != "d"]

        assert live(f"{url}#langgraph") == LIVE
        hp.hydrate(url, tmp_path / "mount")
        langgraph(url, "store.delete(('memories', 'rosa'), 'a')")
        assert hp.hydrate(url, tmp_path / "mount").removed == 1
        too_deep = "[" * 3000 + "]" * 3000
        connection.execute("UPDATE store SET value = %s::jsonb WHERE key = 'd'", [too_deep])
        report = hp.hydrate(url, tmp_path / "mount")
        assert (report.invalid, report.removed) == (1, 0)


def test_it_filters_indexes_and_searches_what_we_write(langgraph, tmp_path):
    soon = {"pack": {"v": 1, "expires_at": "2999-01-01T00:00:00Z"}}
    records = [
        fact("a", "A fig tree", namespace="a.b", metadata={"season": "late"}),
        fact("b", "A pear tree", namespace="a.b", metadata=soon),
    ]
    hp.export([records, SAMPLES / "wiki"], "langgraph", store := tmp_path / "s.db", audience="team")
    digest = hp.inspect(store).digest
    page = (peers.ROOT / "docs/formats/langgraph.md").read_text()
    put_again = page.split("```python\n")[1].partition("```")[0]
    script = f"""
say(store.list_namespaces())
say([item["value"]["content"] for item in listed("memories", filter={{"season": "late"}})])
say([store.sweep_ttl(), len(store.search(("memories",), query="fig"))])
{put_again}
say([item.value["content"] for item in store.search(("memories", "a%2Eb"), query="fig")])
"""
    namespaces, late, counts, found = langgraph(store, script, indexed=True)
    assert namespaces == [["memories", "a%2Eb"], ["memories", "wiki"]]
    assert (late, counts) == ([{"content": "A fig tree"}], [0, 0])
    assert found == [{"content": "A fig tree"}, {"content": "A pear tree"}]
    assert hp.inspect(store).digest == digest


def test_langmems_tools_show_update_and_delete_what_we_write(langgraph, tmp_path):
    hp.export([fact(name) for name in "abc"], "langgraph", store := tmp_path / "s.db")
    script = """
import langmem
from langchain_core.language_models import FakeListChatModel
where = {"namespace": ("memories", "default"), "store": store}
manager = langmem.create_memory_store_manager(FakeListChatModel(responses=[]), **where)
found = manager.search(query="about", config={"configurable": {}})
say(sorted(item.value.content for item in found))
shown = json.loads(langmem.create_search_memory_tool(**where).invoke({"query": "about"}))
keys = {item["value"]["content"]["content"]: item["key"] for item in shown}
manage = langmem.create_manage_memory_tool(**where).invoke
manage({"action": "update", "id": keys["about a"], "content": "edited"})
manage({"action": "delete", "id": keys["about b"]})
"""
    assert langgraph(store, script) == [["about a", "about b", "about c"]]
    assert live(store) == ["about c", "edited"]
    assert sorted(record.id for record in hp.read(store)) == ["a", "b", "c"]


def test_a_database_in_use_keeps_its_checkpoints_and_items(langgraph, tmp_path):
    store = tmp_path / "app.db"
    arguments = ["export", str(SAMPLES / "okf"), "--to", "langgraph", "-o", str(store)]
    script = f"""{FILL}
import subprocess
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.sqlite import SqliteSaver
with SqliteSaver.from_conn_string(place) as saver:
    thread = {{"configurable": {{"thread_id": "t", "checkpoint_ns": ""}}}}
    saver.put(thread, empty_checkpoint(), {{}}, {{}})
    before = saver.get(thread), listed()
    subprocess.run({[*COMMAND, *arguments, "--audience", "team"]}, check=True, stdout=sys.stderr)
    own = [item for item in listed() if item["namespace"] != ["memories", "okf"]]
    say([before[0] is not None, (saver.get(thread), own) == before, len(listed()) - len(own)])
"""
    [[has_checkpoint, is_same, gained]] = langgraph(store, script, indexed=True)
    written = hp.export(SAMPLES / "okf", "langgraph", tmp_path / "new.db", audience="team").written
    assert (has_checkpoint, is_same, gained) == (True, True, written)
    assert written > 0


def test_restore_undoes_what_langgraph_did(langgraph, tmp_path):
    store, before = tmp_path / "store.db", tmp_path / "before.hmpack"
    langgraph(store, FILL, indexed=True)
    hp.export([fact("x"), fact("y")], "langgraph", store, settings={"prefix": "docs"})
    hp.pack(store, before)
    damage = """
for item in store.search(("docs",))[:1]: store.delete(item.namespace, item.key)
store.put(("memories", "rosa"), "a", {"content": "Bad."})
store.delete(("memories", "rosa"), "B")
store.put(("memories", "rosa"), "e", {"content": "Poison."})
"""
    langgraph(store, damage, indexed=True)
    assert restore_store(before, "langgraph", store).changes == {
        "added": 2,
        "updated": 1,
        "removed": 1,
    }
    assert hp.inspect(store).digest == hp.inspect(before).digest
    asked = 'say(store.get(("memories", "rosa"), "a").value)'
    assert langgraph(store, asked) == [{"content": "Rosa likes figs.", "topic": "food"}]
