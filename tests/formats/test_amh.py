import json
import shutil
import sqlite3
from codecs import BOM_UTF8
from contextlib import closing, suppress
from datetime import UTC, datetime
from hashlib import sha256

import pytest
from blake3 import blake3
from hypothesis import given, strategies as st
from support import SAMPLES, read_tree, run, run_json, sql, write_jsonl, write_tree

import hotmem_pack as hp
from hotmem_pack.lifecycle import annotate, audience_of, is_live, status_of, trust_of
from hotmem_pack.record import canonical, content_hash

SAMPLE = SAMPLES / "amh" / "memory.json"
LIVE = {"oven", "rye-2", "sesame", "stall"}
LIBRARY_TABLES = """
INSERT INTO principals VALUES ('human:owner', 'human', NULL, 'active', '2026-04-01');
INSERT INTO principals VALUES ('agent:baker', 'agent', 'Baker', 'suspended', '2026-03-01');
INSERT INTO grants VALUES ('g1', 'human:owner', 'agent:baker', 'x', '[]', 't', NULL, 'active');
INSERT INTO audit_log VALUES ('late', 'oven', 'read', 'baker', '2020-01-01', NULL);
INSERT INTO audit_log VALUES ('orphan', 'gone', 'write', 'baker', '2020-01-01', 'of no memory');
CREATE TABLE decisions (id INTEGER PRIMARY KEY AUTOINCREMENT, memory_id TEXT UNIQUE, seal BLOB,
    weight REAL CHECK (weight > 0));
INSERT INTO decisions VALUES (1, 'stall', x'00ff', 9e999), (2, NULL, NULL, 1), (7, 'oven', 'a', .5);
CREATE TABLE "odd ""roles"" table" ("a b" TEXT PRIMARY KEY, c) WITHOUT ROWID;
INSERT INTO "odd ""roles"" table" VALUES ('z', 1), ('a', NULL);
CREATE TABLE obligations (id TEXT NOT NULL DEFAULT 'none');
ALTER TABLE memories ADD COLUMN note;
UPDATE memories SET note = 'mine' WHERE memory_id = 'stall';
CREATE INDEX by_note ON memories (note);
"""
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-9, 9) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


def change(store, script):
    with closing(sqlite3.connect(store)) as connection:
        connection.executescript(script)


def tables(store):
    with closing(sqlite3.connect(store)) as connection:
        names = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        quoted = {name: name.replace('"', '""') for (name,) in names}
        return {
            name: connection.execute(f'SELECT * FROM "{quoted[name]}" NOT INDEXED').fetchall()
            for name in quoted
        }


def memories(store):
    with closing(sqlite3.connect(store)) as connection:
        connection.row_factory = sqlite3.Row
        return {row[0]: dict(row) for row in connection.execute("SELECT * FROM memories")}


def by_id(source, **options):
    return {record.id: record for record in hp.read(source, **options)}


def live(source):
    return {record.id for record in hp.read(source) if is_live(record, datetime.now(UTC))}


def note(name, text, **pack):
    metadata = {"pack": {"v": 1, **pack}} if pack else {}
    return {"id": name, "identifier": name, "fact_text": text, "metadata": metadata}


def edited(source, path, edit):
    records = by_id(source)
    edit(records)
    path.write_bytes(b"".join(canonical(record) + b"\n" for record in records.values()))
    return path


@pytest.fixture
def store(tmp_path):
    hp.export(SAMPLE, "amh", tmp_path / "home" / "memory.db")
    change(tmp_path / "home" / "memory.db", LIBRARY_TABLES)
    return tmp_path / "home" / "memory.db"


def test_states_tiers_and_links():
    records = by_id(SAMPLE)
    assert live(SAMPLE) == LIVE
    assert [status_of(records[name]) for name in ("rye-1", "margarine")] == [
        "superseded",
        "revoked",
    ]
    trust = [trust_of(records[name]) for name in ("oven", "rye-2", "sesame")]
    assert trust == ["unverified", "machine", "human"]
    assert records["rye-2"].pack["links"] == [
        {"target": "rye-1", "id": "rye-1", "rel": "supersedes"}
    ]


def test_only_memories_are_counted_and_only_live_ones_found(store, tmp_path):
    assert run_json("inspect", store)["counts"]["role"] == {"memory": 7}
    hp.hydrate(store, tmp_path / "mount")
    for record in hp.read(store):
        found = {hit.id for hit in hp.search(record.fact_text, tmp_path / "mount").results}
        assert found <= LIVE and (record.id in found) == (record.id in LIVE)


def test_every_table_returns_through_a_package_and_a_mount(store, tmp_path):
    before = read_tree(store.parent)
    hp.pack(store, tmp_path / "a.hmpack")
    hp.hydrate(tmp_path / "a.hmpack", tmp_path / "mount")
    report = hp.export(tmp_path / "mount", "amh", tmp_path / "back.db")
    assert (report.written, report.losses, report.warnings) == (7, {}, [])
    assert tables(tmp_path / "back.db") == tables(store)
    assert hp.inspect(tmp_path / "back.db").digest == hp.inspect(store).digest
    assert read_tree(store.parent) == before
    with pytest.raises(sqlite3.IntegrityError):
        change(tmp_path / "back.db", "INSERT INTO decisions (weight) VALUES (-1)")


def test_a_json_store_returns_with_its_order_and_unknown_keys(tmp_path):
    data = json.loads(SAMPLE.read_text())
    data["records"].reverse()
    data["records"][0] |= {"trust_proof": None, "mine": {"a": [1]}}
    data["records"][1]["content"]["language"] = "en"
    del data["records"][2]["version"], data["records"][2]["content_hash"]
    data["audit"][3]["correlation_id"] = "c1"
    write_tree(tmp_path, {"memory.json": json.dumps(data | {"owner": "me"})})
    hp.hydrate(tmp_path / "memory.json", tmp_path / "mount")
    assert hp.export(tmp_path / "mount", "amh", tmp_path / "back.json").losses == {}
    assert json.loads((tmp_path / "back.json").read_text()) == data | {"owner": "me"}
    assert hp.export(tmp_path / "mount", "amh", tmp_path / "back.db").losses == {"amh.owner": 1}
    assert live(tmp_path / "back.db") == LIVE


def test_tables_that_json_has_no_place_for_are_counted(store, tmp_path):
    losses = hp.export(store, "amh", tmp_path / "out.JSON").losses
    assert (losses["amh.principals"], losses["amh.grants"], losses["amh.decisions"]) == (2, 1, 3)
    assert len(json.loads((tmp_path / "out.JSON").read_text())["records"]) == 7


def test_a_store_is_read_while_it_is_open_and_not_replaced_then(store, tmp_path):
    with closing(sqlite3.connect(store, isolation_level=None)) as owner:
        owner.execute("PRAGMA journal_mode=WAL")
        owner.execute("UPDATE memories SET status = 'revoked' WHERE memory_id = 'oven'")
        assert live(store) == LIVE - {"oven"}
        refusal = run("export", SAMPLE, "--to", "amh", "-o", store, "--force", expect=2)
        assert b"stop the program" in refusal.stderr


def test_a_home_folder_is_read_without_its_config(store):
    write_tree(store.parent, {"config.json": '{"memhall_token": "hush"}'})
    output = run("import", store.parent).stdout
    assert output == run("import", store).stdout and b"hush" not in output
    shutil.copy(SAMPLE, store.parent)
    assert b"name the store's file" in run("import", store.parent, expect=2).stderr


def test_deletions_reach_a_mount_and_spare_another_store(store, tmp_path):
    other = tmp_path / "other" / "memory.db"
    hp.export(SAMPLE, "amh", other)
    change(other, "UPDATE memories SET memory_id = 'b' || memory_id; DELETE FROM audit_log")
    hp.hydrate(store, tmp_path / "mount")
    assert hp.hydrate(other, tmp_path / "mount").removed == 0
    change(store, "DELETE FROM memories WHERE memory_id = 'oven'")
    change(store, "UPDATE memories SET content_value = x'00' WHERE memory_id = 'stall'")
    report = hp.hydrate(store, tmp_path / "mount")
    assert (report.removed, report.invalid) == (1, 1)
    assert len(by_id(tmp_path / "mount")) == 13


def test_a_change_since_import_wins_over_the_kept_columns(store, tmp_path):
    def edit(records):
        records["sesame"].fact_text = "Sesame is fine."
        records["sesame"].content_hash = content_hash(records["sesame"])
        annotate(records["stall"], expires_at="2030-01-01T01:00:00+01:00")
        del records["oven"]

    hp.hydrate(edited(store, tmp_path / "in.jsonl", edit), tmp_path / "mount")
    sql(tmp_path / "mount", "UPDATE memories SET promotion_state = 'ARCHIVED' WHERE id = 'rye-2'")
    report = hp.export(tmp_path / "mount", "amh", tmp_path / "out.db")
    rows = memories(tmp_path / "out.db")
    assert rows["sesame"]["content_hash"] == blake3(b"text/plain:Sesame is fine.").hexdigest()
    assert (rows["sesame"]["trust_proof"], report.losses) == (None, {"amh.trust_proof": 1})
    assert rows["stall"]["valid_until"] == "2030-01-01T00:00:00.000Z"
    assert rows["rye-2"]["status"] == "superseded"
    assert [warning.code for warning in report.warnings] == ["tables-missing"]


@pytest.mark.parametrize(
    ("assignment", "codes"),
    [
        ("content_hash = 'bad'", ["hash-mismatch"]),
        (f"content_value = 'a', content_hash = '{sha256(b'a').hexdigest()}'", []),
        ("content_value = '', content_hash = NULL, namespace = '', created_at = ''", []),
        ("memory_type = 'decision', source_tier = 'gospel', content_hash = NULL", []),
        ("valid_until = 'next week'", ["bad-time"]),
        ("valid_until = '2099-01-01', version = 'one'", []),
        ("status = 'quarantined'", ["unknown-status"]),
    ],
)
def test_odd_rows_return_as_they_were(store, tmp_path, assignment, codes):
    change(store, f"UPDATE memories SET {assignment} WHERE memory_id = 'sesame'")
    report = hp.export(store, "amh", tmp_path / "out.db")
    assert [warning.code for warning in report.warnings] == codes
    assert tables(tmp_path / "out.db") == tables(store)
    assert ("sesame" in live(store)) == ("status" not in assignment)


def test_check_reports_a_model_that_replaced_a_memory():
    findings = [f for f in hp.check(SAMPLE).findings if f.code == "anti-ouroboros"]
    assert len(findings) == 1 and "rye-2" in findings[0].message


def test_no_tier_rises_and_nothing_dead_is_written_live(tmp_path):
    notes = [
        note("plain", "one"),
        note("odd", "two", trust="gospel", status="deprecated"),
        note("old", "three", trust="machine", role="revision"),
        note("ttl", "four") | {"ttl_seconds": 5, "created_at": "2020-01-01 00:00:00"},
    ]
    hp.export(write_jsonl(tmp_path / "in.jsonl", notes), "amh", tmp_path / "out.db")
    rows = memories(tmp_path / "out.db").values()
    assert {row["memory_id"]: (row["source_tier"], row["status"]) for row in rows} == {
        "plain": ("raw_source", "active"),
        "odd": ("raw_source", "superseded"),
        "old": ("llm_derived", "superseded"),
        "ttl": ("raw_source", "active"),
    }
    assert memories(tmp_path / "out.db")["ttl"]["valid_until"] == "2020-01-01T00:00:05.000Z"


def test_of_active_duplicates_the_lasting_one_is_written(tmp_path):
    notes = [
        note("a", "same", expires_at="2020-01-01"),
        note("b", "same"),
        note("c", "same", status="revoked"),
        note("d", "same") | {"namespace": "other"},
    ]
    report = hp.export(write_jsonl(tmp_path / "in.jsonl", notes), "amh", tmp_path / "out.db")
    assert (report.written, report.withheld_for) == (3, {"duplicate": 1})
    assert by_id(tmp_path / "out.db").keys() == {"b", "c", "d"}


def test_private_records_need_an_audience_and_stay_private(store, tmp_path):
    notes = [note("secret", "hush", audience="private"), note("open", "hi", audience="public")]
    sources, out = [write_jsonl(tmp_path / "in.jsonl", notes), store], tmp_path / "out.db"
    with pytest.raises(hp.UsageError, match="--audience"):
        hp.export(sources, "amh", out)
    hp.export(sources, "amh", out, audience="private")
    assert out.stat().st_mode & 0o077 == 0
    change(
        out,
        "INSERT INTO audit_log VALUES ('s', 'secret', 'read', 'x', '2030', 'hush-event'),"
        "('o', 'open', 'read', 'x', '2031', 'team-event');"
        "UPDATE memories SET supersedes = 'secret' WHERE memory_id = 'stall'",
    )
    assert audience_of(by_id(out)["stall"]) == "private"
    team = run("import", out, "--audience", "team").stdout
    assert b"hush" not in team and b"team-event" in team and b"agent:baker" in team
    public = run("import", out, "--audience", "public").stdout
    assert json.loads(public)["metadata"] == notes[1]["metadata"]


def test_what_amh_does_to_a_carried_record_holds(tmp_path):
    notes = [note("a", "one", trust="human") | {"tags": ["x"]}, note("b", "two")]
    hp.export(write_jsonl(tmp_path / "in.jsonl", notes), "amh", tmp_path / "out.db")
    change(
        tmp_path / "out.db",
        "UPDATE memories SET status = 'revoked', source_tier = 'raw_source' WHERE memory_id = 'a';"
        "UPDATE memories SET valid_until = '2020-01-01', created_by = 'x' WHERE memory_id = 'b'",
    )
    record = by_id(tmp_path / "out.db")["a"]
    assert (trust_of(record), record.tags, live(tmp_path / "out.db")) == (
        "unverified",
        ["x"],
        set(),
    )
    hp.export(tmp_path / "out.db", "amh", tmp_path / "again.db")
    assert memories(tmp_path / "again.db") == memories(tmp_path / "out.db")


def test_a_carried_schema_can_only_declare_tables(store, tmp_path):
    def edit(records):
        records["oven"].pack["native"]["amh"]["store"]["schema"] = [
            f"ATTACH '{tmp_path / 'stray.db'}' AS stray",
            "DROP TABLE grants",
            "CREATE TABLE copy AS SELECT * FROM memories",
            "CREATE TRIGGER t AFTER INSERT ON memories BEGIN DELETE FROM memories; END",
        ]

    report = hp.export(edited(store, tmp_path / "in.jsonl", edit), "amh", tmp_path / "out.db")
    assert report.losses == {"amh.schema": 4}
    assert len(memories(tmp_path / "out.db")) == 7 and not (tmp_path / "stray.db").exists()


@given(
    notes=st.lists(
        st.builds(
            note,
            st.uuids().map(str),
            st.text(min_size=1),
            status=st.sampled_from(["active", "draft", "deprecated", "revoked", "expired"]),
            expires_at=st.sampled_from(["", "2020-01-01", "2099-01-01T00:00:00.123456+02:00"]),
            native=st.dictionaries(st.just("other"), JSON_VALUES),
        ),
        min_size=1,
        max_size=4,
        unique_by=(lambda n: n["id"], lambda n: n["fact_text"]),
    ),
    name=st.sampled_from(["out.db", "out.json"]),
)
def test_records_from_elsewhere_return_with_their_digest(tmp_path_factory, notes, name):
    folder = tmp_path_factory.mktemp("amh")
    summary = {"id": "s", "identifier": "s", "fact_summary": "only a summary"}
    sources = [write_jsonl(folder / "in.jsonl", [*notes, summary]), SAMPLE]
    assert hp.export(sources, "amh", folder / name).losses == {}
    assert hp.inspect(folder / name).digest == hp.pack(sources, folder / "in.hmpack").digest


def test_a_file_as_windows_saves_it_is_the_same(tmp_path):
    write_tree(tmp_path, {"a.json": BOM_UTF8 + SAMPLE.read_bytes().replace(b"\n", b"\r\n")})
    assert hp.inspect(tmp_path / "a.json").digest == hp.inspect(SAMPLE).digest


def test_a_cut_store_is_refused_and_changes_nothing(store, tmp_path):
    write_tree(tmp_path, {"a.json": SAMPLE.read_bytes()[:-200], "a.db": store.read_bytes()[:9000]})
    for name in ("a.json", "a.db"):
        result = run("hydrate", tmp_path / name, "--mount", tmp_path / "mount", expect=3)
        assert b"restore a copy" in result.stderr
    assert not (tmp_path / "mount").exists()


@given(data=st.data())
def test_damaged_input_never_gives_a_traceback(tmp_path_factory, data):
    folder, document = tmp_path_factory.mktemp("amh"), json.loads(SAMPLE.read_text())
    for _ in range(3):
        target = data.draw(st.sampled_from([*document["records"], *document["audit"]]))
        target[data.draw(st.sampled_from([*target, "", "content_value"]))] = data.draw(JSON_VALUES)
    document["hotmem_pack"] = [{"memory_id": "oven", "entry": data.draw(JSON_VALUES)}]
    write_tree(folder, {"in.json": json.dumps(document)})
    for name in ("out.db", "out.json"):
        with suppress(hp.PackError):
            report = hp.export(folder / "in.json", "amh", folder / name, format="amh")
            assert report.written + report.invalid + report.withheld == 7
