import json
import shutil
import sqlite3
import struct
from contextlib import closing
from datetime import UTC, datetime
from uuid import UUID

import pytest
from hypothesis import given, strategies as st
from support import SAMPLES, codes, fact, numbered_pages, private, run, write_tree

import hotmem_pack as hp
from hotmem_pack.lifecycle import audience_of, is_live, trust_of

SAMPLE = SAMPLES / "langgraph/store.db"
ITEMS = "SELECT prefix, key, CAST(value AS TEXT), created_at, updated_at FROM store ORDER BY 1, 2"


def sql(path, statement, *values):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def items(path):
    return [(prefix, key, json.loads(value), *at) for prefix, key, value, *at in sql(path, ITEMS)]


def texts(path):
    return sorted(value["content"]["content"].strip() for _, _, value, *_ in items(path))


def live(source):
    return sorted(r.fact_text.strip() for r in hp.read(source) if is_live(r, datetime.now(UTC)))


def export(source, path, **options):
    return hp.export(source, "langgraph", path, **{"audience": "private"} | options)


def edit(path, old, value):
    sql(path, "UPDATE store SET value = ? WHERE instr(value, ?)", json.dumps(value), old)


@pytest.fixture
def store(tmp_path):
    return shutil.copyfile(SAMPLE, tmp_path / "store.db")


@pytest.fixture
def wiki(tmp_path):
    return write_tree(tmp_path / "wiki", numbered_pages(4))


def test_items_become_private_records_and_an_expired_one_is_not_live():
    assert live(SAMPLE) == [
        "Rosa is allergic to walnuts.",
        "Rosa runs the orchard.",
        'likes: ["quince","cider"]\nname: Sam',
    ]
    records = {record.identifier: record for record in hp.read(SAMPLE)}
    diet = records["memories.rosa/diet"]
    assert (diet.namespace, diet.metadata["topic"]) == ("memories.rosa", "health")
    assert (diet.created_at, struct.unpack("<2f", diet.embedding)[1]) == ("2026-03-01T09:30:00Z", 1)
    assert records["memories.rosa/track"].pack["expires_at"] == "2026-03-01T10:30:00.250000Z"
    assert (len(records), set(map(audience_of, records.values()))) == (4, {"private"})


def test_a_vector_that_is_not_read_is_counted(store):
    sql(store, "UPDATE store SET updated_at = '2026-04-01 00:00:00' WHERE key = 'diet'")
    sql(
        store, "INSERT INTO store_vectors VALUES ('memories.rosa', 'track', 'z', x'00000000', 0, 0)"
    )
    report = hp.Report()
    assert sum(bool(record.embedding) for record in hp.read(store, report=report)) == 2
    assert [notice.message[:9] for notice in report.warnings] == ["2 vectors"]


def test_a_deletion_reaches_a_mount_and_a_renamed_file_keeps_its_ids(store, tmp_path):
    hp.hydrate(store, tmp_path / "mount")
    sql(store, "DELETE FROM store WHERE key = 'diet'")
    assert hp.hydrate(store, tmp_path / "mount").removed == 1
    copy = shutil.copy(store, tmp_path / "store (1).db")
    assert [record.id for record in hp.read(copy)] == [record.id for record in hp.read(store)]


@pytest.mark.parametrize("damage", ["value = '{cut'", "value = '[]'", "expires_at = 'soon'"])
def test_a_bad_item_costs_only_itself_and_is_not_taken_for_deleted(store, tmp_path, damage):
    hp.hydrate(store, tmp_path / "mount")
    sql(store, f"UPDATE store SET {damage} WHERE key = 'diet'")
    report = hp.hydrate(store, tmp_path / "mount")
    assert (report.invalid, report.removed, report.skipped) == (1, 0, 3)
    assert "memories.rosa/diet" in report.problems[0].message


def test_a_store_from_before_expiry_is_read_but_not_written(store, wiki):
    sql(store, "DROP INDEX idx_store_expires_at")
    for column in ("expires_at", "ttl_minutes"):
        sql(store, f"ALTER TABLE store DROP COLUMN {column}")
    assert len(live(store)) == 4
    with pytest.raises(hp.UsageError, match="setup"):
        export(wiki, store)


def test_checkpoints_alone_are_named_and_survive_an_export(tmp_path, wiki):
    sql(
        path := tmp_path / "app.db",
        "CREATE TABLE checkpoints AS SELECT 'a' thread_id, '' checkpoint_ns",
    )
    assert b"checkpoints are not read" in run("import", path, expect=2).stderr
    export(wiki, path)
    assert (sql(path, "SELECT * FROM checkpoints"), len(texts(path))) == ([("a", "")], 4)


KEYS = st.sampled_from(["content", "text", "kind", "pack", "v", "audience", "", "content.content"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.floats(-9, 9) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


@given(values=st.lists(st.dictionaries(KEYS, VALUES, max_size=3), min_size=1, max_size=4))
def test_any_items_return_as_they_were(tmp_path_factory, values):
    folder = tmp_path_factory.mktemp("items")
    sql(store := shutil.copyfile(SAMPLE, folder / "a.db"), "DELETE FROM store")
    for key, value in enumerate(values):
        sql(
            store,
            "INSERT INTO store (prefix, key, value) VALUES ('a.b', ?, ?)",
            key,
            json.dumps(value),
        )
    assert set(map(audience_of, hp.read(store))) == {"private"}
    digest = hp.pack(store, folder / "a.hmpack").digest
    export(folder / "a.hmpack", folder / "b.db")
    assert (items(folder / "b.db"), hp.inspect(folder / "b.db").digest) == (items(store), digest)


def test_other_records_get_a_namespace_a_uuid_and_langmems_shape(tmp_path):
    record = fact("a", "Likes figs", namespace="rosa@example.com", tags=["food"], metadata={"n": 1})
    report = export([record, fact("b")], tmp_path / "new/store.db")
    (default, *_), (prefix, key, value, *_) = items(tmp_path / "new/store.db")
    assert (default, prefix, str(UUID(key))) == (
        "memories.default",
        "memories.rosa@example%2Ecom",
        key,
    )
    assert value == {
        "kind": "Memory",
        "content": {"content": "Likes figs"},
        "tags": ["food"],
        "n": 1,
    }
    assert (codes(report.warnings), report.losses) == (["not-indexed"], {})


def test_exports_to_two_prefixes_are_independent(wiki, tmp_path):
    for prefix in ("memories.rosa", "memories.sam.{namespace}"):
        export(wiki, tmp_path / "s.db", settings={"prefix": prefix})
    counts = sql(tmp_path / "s.db", "SELECT prefix, count() FROM store GROUP BY 1")
    assert counts == [("memories.rosa", 4), ("memories.sam.wiki", 4)]
    assert hp.inspect(tmp_path / "s.db").records == 8


@pytest.mark.parametrize("prefix", ["", "a..b", "a.", "langgraph", "langgraph.a"])
def test_a_prefix_that_langgraph_refuses_is_refused(wiki, tmp_path, prefix):
    with pytest.raises(hp.UsageError, match="prefix"):
        export(wiki, tmp_path / "s.db", settings={"prefix": prefix})


def test_a_file_of_another_kind_is_never_replaced(wiki, tmp_path):
    (path := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(hp.UsageError, match="no SQLite file"):
        export(wiki, path, force=True)
    assert path.read_text() == "mine"


def test_a_store_gains_the_records_once_and_keeps_its_own(store, wiki):
    before, content = items(store), store.read_bytes()
    assert export(wiki, store, dry_run=True).changes == {"added": 4}
    assert store.read_bytes() == content
    assert (export(wiki, store).changes, export(wiki, store).changes) == ({"added": 4}, {})
    assert [item for item in items(store) if item[0] != "memories.wiki"] == before
    assert export(SAMPLE, store).changes == {}


def test_a_failure_while_writing_changes_nothing(store, wiki):
    sql(
        store,
        "CREATE TRIGGER full AFTER INSERT ON store WHEN new.value LIKE '%page 2%' "
        "BEGIN SELECT RAISE(FAIL, 'no room'); END",
    )
    content = store.read_bytes()
    with pytest.raises(hp.UsageError, match="no room"):
        export(wiki, store)
    assert store.read_bytes() == content


def test_the_applications_own_item_is_replaced_only_by_force(store):
    edit(store, "walnuts", {"content": "Rosa is allergic to pecans."})
    report = export(SAMPLE, store)
    assert (codes(report.problems), report.withheld_for["conflict"]) == (["conflict"], 1)
    assert "Rosa is allergic to pecans." in live(store)
    assert export(SAMPLE, store, force=True).changes == {"updated": 1}
    assert sql(store, "SELECT * FROM store_vectors WHERE key = 'diet'") == []
    assert live(store) == live(SAMPLE)


@pytest.mark.parametrize("page", [None, private("x"), "---\nstatus: deprecated\n---\nx"])
def test_what_leaves_the_source_leaves_the_store_and_its_mount(wiki, tmp_path, page):
    export(wiki, path := tmp_path / "s.db", audience="team")
    hp.hydrate(path, tmp_path / "mount")
    write_tree(wiki, {"0.md": page}) if page else (wiki / "0.md").unlink()
    write_tree(wiki, {"1.md": "new 1"})
    assert export(wiki, path, audience="team").changes == {"updated": 1, "removed": 1}
    hp.hydrate(path, tmp_path / "mount")
    assert texts(path) == live(tmp_path / "mount") == ["new 1", "page 2", "page 3"]
    assert b"page 0" not in path.read_bytes()


def test_an_older_copy_a_selection_or_a_namesake_removes_nothing(wiki, tmp_path):
    hp.pack(wiki, tmp_path / "old.hmpack")
    export(write_tree(wiki, {"0.md": "new 0"}), path := tmp_path / "s.db")
    with pytest.raises(hp.RefusedError, match="--rewind"):
        export(tmp_path / "old.hmpack", path)
    with pytest.raises(hp.RefusedError, match="--namespace"):
        export(write_tree(tmp_path / "other/wiki", {"z.md": "z"}), path)
    export(wiki, path, select="path=1.md")
    assert texts(path) == ["new 0", "page 1", "page 2", "page 3"]
    assert export(tmp_path / "old.hmpack", path, rewind=True).changes == {"updated": 1}


def test_edits_and_deletions_made_in_langgraph_stay(tmp_path):
    pack = {"pack": {"v": 1, "trust": "human"}}
    records = [fact(name, metadata=pack, tags=["t"]) for name in "abc"]
    export(records, path := tmp_path / "s.db")
    hp.hydrate(path, tmp_path / "mount")
    edit(path, "about a", {"content": "edited", "mood": "glad"})
    sql(path, "DELETE FROM store WHERE value LIKE '%about b%'")
    assert export(records, path).withheld_for == {"deleted": 1}
    assert codes(export([fact("a", "newer")], path).problems) == ["conflict"]
    hp.hydrate(path, tmp_path / "mount")
    assert live(tmp_path / "mount") == ["about c", "edited"]
    [edited] = hp.read(path, select="id=a")
    assert (trust_of(edited), audience_of(edited)) == ("unverified", "private")
    assert (edited.tags, edited.metadata["mood"]) == (["t"], "glad")


def test_private_records_need_consent_and_close_the_file(store, tmp_path):
    with pytest.raises(hp.UsageError, match="--audience"):
        hp.export(SAMPLE, "langgraph", tmp_path / "new.db")
    for path in (tmp_path / "new.db", store):
        export(SAMPLE, path)
        assert path.stat().st_mode & 0o077 == 0


@pytest.fixture
def other(tmp_path):
    edit(path := shutil.copyfile(SAMPLE, tmp_path / "other.db"), "walnuts", {"content": "pecans"})
    return path


def test_two_stores_with_the_same_keys_share_a_mount(store, other, tmp_path):
    for path in (store, other):
        hp.hydrate(path, tmp_path / "mount")
    assert live(tmp_path / "mount") == sorted(live(store) + live(other))


def test_another_stores_item_is_not_overwritten(store, other, tmp_path):
    export(store, path := tmp_path / "all.db")
    assert codes(export(other, path).problems) == ["conflict"]
    assert live(path) == live(store)
    assert set(codes(export([store, other], tmp_path / "both.db").problems)) == {"conflict"}
    assert export(other, path, settings={"prefix": "b.{namespace}"}).changes == {"added": 3}
    assert live(path) == sorted(live(store) + live(other))
    assert ("b.memories.rosa", "diet") in [item[:2] for item in items(path)]
