"""Making another program's store equal to a copy of it."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from support import SAMPLES, codes, fact, page, read_tree, sql, write_jsonl, write_tree

import hotmem_pack as hp
from hotmem_pack.commands.export import restore_store

STORES = {
    "amh/memory.json": "amh",
    "amh.db": "amh",
    "mcp-memory/memory.jsonl": "mcp-memory",
    "ump/memory.ump.json": "ump",
    "csv/allotment.csv": "csv",
    "json/choir.json": "json",
    "parquet/harbour.parquet": "parquet",
    "hotmem-package": "hotmem-package",
    "hotmem-snapshot": "hotmem-snapshot",
    "langgraph/store.db": "langgraph",
    "pmem": "pmem",
}


def digest(source):
    return hp.inspect(source).digest


def copy_of(name, folder):
    sample, store = SAMPLES / name, folder / name.rpartition("/")[2]
    if name == "amh.db":
        hp.export(SAMPLES / "amh/memory.json", "amh", store, audience="private")
    else:
        (shutil.copytree if sample.is_dir() else shutil.copy)(sample, store)
    hp.pack(store, folder / "before.hmpack")
    return store, folder / "before.hmpack"


def damage(store, to):
    """Delete a record, change one, and add one."""
    if to == "langgraph":
        with closing(sqlite3.connect(store)) as connection:
            connection.executescript(
                "DELETE FROM store WHERE rowid = (SELECT min(rowid) FROM store);"
                """UPDATE store SET value = '{"text": "Bad."}' """
                "WHERE rowid = (SELECT min(rowid) FROM store);"
                """INSERT INTO store (prefix, key, value) VALUES ('a', 'b', '{"text": "New."}')"""
            )
    elif to == "pmem":
        first, second, *_ = sorted((store / "kb/short").iterdir())
        first.rename(first.with_name("intruder.LESSON.1779999999.md"))
        second.write_text(second.read_text() + "Bad.\n")
    else:
        _, second, *rest = (record.to_dict() for record in hp.read(store))
        changed = [second | {"fact_text": "Bad."}, *rest, fact("new")]
        source = write_jsonl(store.parent / "damaged.jsonl", changed)
        hp.export(source, to, store, force=True, rewind=True, audience="private")


@pytest.mark.parametrize(("name", "to"), STORES.items())
def test_a_store_comes_back_and_that_can_be_undone(name, to, tmp_path):
    store, before = copy_of(name, tmp_path)
    damage(store, to)
    hp.pack(store, damaged := tmp_path / "damaged.hmpack")
    assert restore_store(before, to, store, dry_run=True).changes
    assert digest(store) == digest(damaged) != digest(before)
    for wanted in (before, damaged, before):
        report = restore_store(wanted, to, store)
        assert digest(store) == digest(wanted)
        assert report.changes and not report.problems
        assert "not-restored" not in codes(report.warnings)


@pytest.mark.parametrize("name", ["langgraph/store.db", "pmem"])
def test_only_selected_records_are_touched(name, tmp_path):
    (store, before), to = copy_of(name, tmp_path), STORES[name]
    damage(store, to)
    damaged = {record.id: record.fact_text for record in hp.read(store)}
    lost = next(record for record in hp.read(before) if record.id not in damaged)
    assert restore_store(before, to, store, select=f"id={lost.id}").changes == {"added": 1}
    assert {r.id: r.fact_text for r in hp.read(store)} == damaged | {lost.id: lost.fact_text}


@pytest.mark.parametrize("name", ["csv/allotment.csv", "amh.db", "hotmem-package"])
def test_a_store_that_is_replaced_whole_refuses_a_selection(name, tmp_path):
    store, before = copy_of(name, tmp_path)
    damage(store, STORES[name])
    files = read_tree(tmp_path)
    with pytest.raises(hp.UsageError, match=r"replaced whole|must leave"):
        restore_store(before, STORES[name], store, select=f"id={next(hp.read(before)).id}")
    assert read_tree(tmp_path) == files


def test_a_table_keeps_its_columns(tmp_path):
    store, before = copy_of("csv/allotment.csv", tmp_path)
    header = store.read_text("utf-8-sig").splitlines()[0]
    store.write_text(header)
    restore_store(before, "csv", store)
    assert store.read_text("utf-8-sig").splitlines()[0] == header


def test_a_file_that_cannot_be_read_is_restored_only_whole(tmp_path):
    store, before = copy_of("json/choir.json", tmp_path)
    store.write_text("[{")
    with pytest.raises(hp.UsageError, match="replaced whole"):
        restore_store(before, "json", store, select=f"id={next(hp.read(before)).id}")
    restore_store(before, "json", store)
    assert digest(store) == digest(before)


def test_what_is_no_copy_of_a_store_is_refused(tmp_path):
    with pytest.raises(hp.UsageError, match="only Mem0's history"):
        restore_store(SAMPLES / "mem0/history.db", "mem0", tmp_path / "store")
    with pytest.raises(hp.UsageError, match="filled by requests"):
        restore_store(SAMPLES / "pmp", "pmp", tmp_path / "out.jsonl")


def test_a_database_that_is_open_is_not_replaced(tmp_path):
    store, before = copy_of("amh.db", tmp_path)
    with closing(sqlite3.connect(store)) as connection:
        connection.executescript("PRAGMA journal_mode=WAL; DELETE FROM memories")
        with pytest.raises(hp.UsageError, match="has that store open"):
            restore_store(before, "amh", store)


def test_what_does_not_come_back_is_counted(tmp_path):
    source = write_jsonl(tmp_path / "s.jsonl", [fact("a"), fact("b", promotion_state="ARCHIVED")])
    report = restore_store(source, "langgraph", tmp_path / "store.db")
    assert report.losses == {"records.missing": 1} and "not-restored" in codes(report.warnings)


@pytest.mark.parametrize("text", ["Plain.\n", page("Plain.", title="A")])
def test_an_edit_that_was_written_back_is_no_conflict(tmp_path, text):
    wiki, mount = write_tree(tmp_path / "wiki", {"a.md": text}), tmp_path / "m"
    hp.hydrate(wiki, mount)
    sql(mount, "UPDATE memories SET fact_text = 'Edited.' || char(10)")
    hp.export(mount, next(hp.read(wiki)).pack["format"], wiki, force=True)
    assert hp.hydrate(wiki, mount).conflicts == 0
    sql(mount, "UPDATE memories SET fact_text = 'Again.' || char(10), importance = 0.9")
    assert hp.hydrate(write_tree(wiki, {"a.md": text.replace("Plain", "Again")}), mount).conflicts
