"""Stores that the real AMH 1.5.1 wrote. AMH itself cannot be installed."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import peers
import pytest
from support import read_tree

import hotmem_pack as hp
from hotmem_pack.lifecycle import is_expired, status_of


@pytest.fixture
def real(tmp_path):
    """A copy that could be written to, and must not be."""
    folder = tmp_path / "real"
    shutil.copytree(peers.SHARED / "real" / "amh", folder, copy_function=shutil.copyfile)
    for path in (folder, folder / "live-wal"):
        path.chmod(0o700)
    before = read_tree(folder)
    yield folder
    assert read_tree(folder) == before


def states(source):
    now, names = datetime.now(UTC), {"active": "live"}
    return {
        record.id: "expired" if is_expired(record, now) else names.get(s := status_of(record), s)
        for record in hp.read(source)
    }


def contents(store, scratch):
    """The rows in order, the columns and the indexes of each table, read from a copy."""
    scratch.mkdir()
    for file in store.parent.glob(f"{store.name}*"):
        shutil.copyfile(file, scratch / file.name)
    with closing(sqlite3.connect(scratch / store.name)) as connection:
        names = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {
            name: (
                connection.execute(f"SELECT * FROM {name} ORDER BY rowid").fetchall(),
                connection.execute(f"PRAGMA table_info({name})").fetchall(),
                sorted(row[1:] for row in connection.execute(f"PRAGMA index_list({name})")),
            )
            for (name,) in names
        }


def through_a_mount(source, folder, name):
    hp.pack(source, folder / "a.hmpack")
    hp.hydrate(folder / "a.hmpack", folder / "mount")
    report = hp.export(folder / "mount", "amh", folder / name)
    assert (report.losses, report.withheld, report.warnings) == ({}, 0, [])
    return folder / name


@pytest.mark.parametrize(("name", "shown"), [("memory.db", "sqlite"), ("memory.json", "json")])
def test_each_record_has_its_listed_state_and_only_live_ones_are_found(real, tmp_path, name, shown):
    pattern = rf"^\w+: ([A-Z]+)\..*\n.*{re.escape(name)} (\S+)"
    listed = re.findall(pattern, (real / "SOURCES.txt").read_text(), re.MULTILINE)
    assert len(listed) == 12
    assert states(real / name) == {memory: state.lower() for state, memory in listed}
    assert hp.inspect(real / name).records == 12
    assert hp.hydrate(real / name, tmp_path / "mount").warnings == []
    found = {
        hit.id
        for record in hp.read(real / name)
        for hit in hp.search(record.fact_text, tmp_path / "mount", limit=20).results
    }
    assert found == {m["memory_id"] for m in json.loads((real / f"read-{shown}.json").read_text())}


@pytest.mark.parametrize("name", ["live-wal", "live-wal/memory.db"])
def test_rows_that_are_only_in_the_log_are_read(real, name):
    assert list(states(real / name).values()) == ["live", "live"]


@pytest.mark.parametrize("name", ["memory.db", "live-wal/memory.db"])
def test_the_sqlite_store_returns_with_equal_tables(real, tmp_path, name):
    back = through_a_mount(real / name, tmp_path, "back.db")
    assert contents(back, tmp_path / "ours") == contents(real / name, tmp_path / "theirs")


def test_the_json_store_returns_equal(real, tmp_path):
    back = through_a_mount(real / "memory.json", tmp_path, "back.json")
    assert json.loads(back.read_text()) == json.loads((real / "memory.json").read_text())


def test_sqlite_rows_become_the_json_that_amh_makes_of_them(real, tmp_path):
    hp.export(real / "memory.db", "amh", tmp_path / "out.json")
    ours = {m["memory_id"]: m for m in json.loads((tmp_path / "out.json").read_text())["records"]}
    for memory in json.loads((real / "read-sqlite.json").read_text()):
        assert ours[memory["memory_id"]] == {k: v for k, v in memory.items() if v is not None}


def test_check_finds_the_one_model_written_successor(real):
    findings = [f for f in hp.check(real / "memory.db").findings if f.code == "anti-ouroboros"]
    assert [finding.message[:8] for finding in findings] == ["9636ad37"]


def test_amhs_own_export_is_read_as_its_dialect_of_ump(real):
    export = real / "export-sqlite.ump.json"
    assert [warning.code for warning in hp.inspect(export).warnings] == ["partial"]
    assert list(states(export).values()) == ["live"] * 7
    shown = json.loads((real / "read-sqlite.json").read_text())
    assert sorted((r.namespace, r.fact_text) for r in hp.read(export)) == sorted(
        (memory["namespace"], memory["content"]["value"]) for memory in shown
    )
