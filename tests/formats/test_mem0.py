import json
import os
import pickle
import shutil
import sqlite3
import struct
import tempfile
from codecs import BOM_UTF8
from collections import Counter
from contextlib import closing, suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pytest
from hotmem_pack.importers.mem0 import payloads, pickles
from hypothesis import given, strategies as st
from support import ROOT, SAMPLES, read_tree, run, run_json, write_tree

import hotmem_pack
from hotmem_pack import PackError, Record, RefusedError, Report, UsageError
from hotmem_pack.errors import InvalidRecord
from hotmem_pack.lifecycle import annotate, audience_of, expiry_of, is_expired, is_live, status_of
from hotmem_pack.record import complete, fingerprint_of

SAMPLE = SAMPLES / "mem0"
POINTS = "qdrant/collection/mem0/storage.sqlite"
SAVED = json.loads((SAMPLE / "get_all.json").read_bytes())
NOW = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.fixture
def store(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "mem0")


def execute(path, statement, *values):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def states(source, **options):
    return sorted(
        (r.namespace, r.fact_text, "expired" if is_expired(r, NOW) else status_of(r))
        for r in hotmem_pack.read(source, **options)
    )


def codes(source):
    return [warning.code for warning in hotmem_pack.inspect(source).warnings]


def point(payload):
    """A pickle laid out as Qdrant's are."""
    state = {"__dict__": {"id": "p", "vector": {"": [0.5]}, "payload": payload}}
    header = b"\x80\x04\x8c qdrant_client.http.models.models\x8c\x0bPointStruct\x93)\x81"
    return header + pickle.dumps(state, 4)[2:-1] + b"b."


def test_a_store_has_owners_expiry_deletions_and_earlier_versions(store):
    assert states(store) == [
        ("agent:concierge", "Confirm the date before booking a table.", "active"),
        ("amara", "Amara cycles to work along the canal.", "active"),
        ("amara", "Amara has a guest pass for the pool.", "expired"),
        ("amara", "Amara's dentist is on Mill Lane.", "superseded"),
        ("amara", "Amara's dentist is on Quay Street.", "active"),
        ("amara", "Wants replies in metric units.", "active"),
        ("björn", "Björn's library card is valid.", "active"),
        ("björn", "Wants replies in metric units.", "active"),
        ("mem0", "Amara is learning the banjo.", "revoked"),
    ]
    assert {audience_of(record) for record in hotmem_pack.read(store)} == {"private"}
    assert codes(store) == []
    assert read_tree(store) == read_tree(SAMPLE)


def test_vectors_and_metadata_travel_through_a_package_and_a_mount(tmp_path):
    hotmem_pack.pack(SAMPLE, tmp_path / "m.hmpack")
    assert hotmem_pack.hydrate(tmp_path / "m.hmpack", tmp_path / "mount").vectors.kept == 7
    (record,) = [r for r in hotmem_pack.read(tmp_path / "mount") if "canal" in r.fact_text]
    assert (record.embedding_model, record.embedding_dim) == ("mem0-qdrant", 10)
    assert sum(x * x for x in struct.unpack("<10f", record.embedding)) == pytest.approx(1)
    assert record.metadata["topic"] == "travel"


def test_a_memory_is_live_through_its_last_day():
    (record,) = [r for r in hotmem_pack.read(SAMPLE) if "pool" in r.fact_text]
    assert is_live(record, datetime(2021, 6, 30, 23, 59, 59, tzinfo=UTC))
    assert not is_live(record, datetime(2021, 7, 1, tzinfo=UTC))


def test_history_alone_is_replayed_in_row_order_with_a_warning(store):
    execute(store / "history.db", "UPDATE history SET created_at = NULL WHERE event = 'DELETE'")
    found = Counter(status for *_, status in states(store / "history.db"))
    assert found == {"active": 7, "superseded": 1, "revoked": 1}
    assert codes(store / "history.db") == ["history-only"]


def test_history_is_read_while_its_owner_has_it_open(store):
    with closing(sqlite3.connect(store / "history.db", isolation_level=None)) as owner:
        owner.execute("PRAGMA journal_mode=WAL")
        owner.execute(
            "INSERT INTO history (memory_id, new_memory, event) VALUES ('n', 'New.', 'ADD')"
        )
        assert b'"New."' in run("import", store / "history.db").stdout


def test_what_either_file_shows_to_be_gone_is_not_live(store):
    execute(store / POINTS, "DELETE FROM points WHERE instr(point, CAST('canal' AS BLOB))")
    execute(
        store / "history.db",
        "INSERT INTO history (memory_id, event, is_deleted) "
        "SELECT memory_id, 'DELETE', 1 FROM history WHERE new_memory LIKE '%library%'",
    )
    assert ("mem0", "Amara cycles to work along the canal.", "deprecated") in states(store)
    assert ("björn", "Björn's library card is valid.", "revoked") in states(store)
    assert codes(store) == ["not-in-store"]


def test_two_histories_share_a_mount_and_a_deletion_reaches_it(store, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.mem0_history import write_history

    other, mount = tmp_path / "history.db", tmp_path / "mount"
    write_history(200, other, 3)
    found = states(other)
    assert len({text for _, text, status in found if status == "active"}) == 200
    assert {status for *_, status in found} == {"active", "superseded", "revoked"}
    hotmem_pack.hydrate(store / "history.db", mount)
    assert hotmem_pack.hydrate(other, mount).removed == 0
    execute(store / "history.db", "DELETE FROM history WHERE new_memory LIKE '%library%'")
    assert hotmem_pack.hydrate(store / "history.db", mount).removed == 1


def test_the_javascript_edition(tmp_path):
    folder = write_tree(tmp_path / "js", {"memory.db": b""})
    columns = "memory_id, previous_value, new_value, action, created_at, updated_at, is_deleted"
    execute(
        folder / "memory.db", f"CREATE TABLE memory_history (id INTEGER PRIMARY KEY, {columns})"
    )
    for event in [
        ("a", None, "Likes tea.", "ADD", None, None, 0),
        ("b", None, "Likes jam.", "ADD", None, None, 0),
        ("a", "Likes tea.", "Likes mate.", "UPDATE", None, None, 0),
        ("b", "Likes jam.", None, "DELETE", None, None, 1),
    ]:
        execute(
            folder / "memory.db", "INSERT INTO memory_history VALUES (NULL,?,?,?,?,?,?,?)", *event
        )
    payload = {"data": "Likes mate.", "user_id": "kim", "createdAt": "2026-01-01T00:00:00.000Z"}
    vectors = folder / "vector_store.db"
    execute(vectors, "CREATE TABLE vectors (id TEXT PRIMARY KEY, vector BLOB, payload TEXT)")
    execute(vectors, "INSERT INTO vectors VALUES ('a', ?, ?)", bytes(8), json.dumps(payload))
    assert states(folder) == [
        ("kim", "Likes mate.", "active"),
        ("kim", "Likes tea.", "superseded"),
        ("mem0", "Likes jam.", "revoked"),
    ]
    (record,) = hotmem_pack.read(vectors)
    assert (record.created_at, record.embedding_model) == (payload["createdAt"], "mem0-js")
    assert len(states(folder / "memory.db")) == 3


@pytest.mark.parametrize(
    "content",
    [
        BOM_UTF8 + json.dumps(SAVED, indent=4).replace("\n", "\r\n").encode(),
        json.dumps(SAVED["results"], sort_keys=True),
        json.dumps({"count": 4, "next": None, "previous": None} | SAVED),
        "\n".join(json.dumps({"results": [item]}) for item in SAVED["results"]),
    ],
    ids=["windows", "bare-list", "hosted", "pages"],
)
def test_a_saved_list_gives_what_the_store_does(tmp_path, content):
    path = write_tree(tmp_path, {"saved.json": content}) / "saved.json"
    assert states(path) == [s for s in states(SAMPLE) if s[0] == "amara" and s[2] != "superseded"]
    assert codes(path) == []


def saved_list(size, start=0):
    return {"results": [SAVED["results"][0] | {"id": str(start + n)} for n in range(size)]}


@pytest.mark.parametrize(
    ("pages", "expected"),
    [
        ([saved_list(99)], []),
        ([saved_list(101)], []),
        ([saved_list(100) | {"count": 100, "next": None}], []),
        ([saved_list(100), saved_list(3, start=100)], ["partial"]),
    ],
    ids=["99", "101", "counted", "one-of-two-lists"],
)
def test_only_a_list_that_ends_at_a_cap_may_be_partial(tmp_path, pages, expected):
    write_tree(tmp_path, {"page.json": "".join(map(json.dumps, pages))})
    assert [
        notice.code for notice in hotmem_pack.inspect(tmp_path / "page.json").warnings
    ] == expected


@pytest.mark.parametrize(
    "page",
    [
        {"count": 4, "next": "https://example.com/memories?page=2"} | SAVED,
        {"count": 90, "next": None} | SAVED,
        *(saved_list(size) for size in (20, 100, 1_000, 10_000)),
        saved_list(100)["results"],
    ],
    ids=["next-page", "last-page", "20", "100", "1000", "10000", "bare-list"],
)
def test_a_partial_list_warns_and_removes_nothing(tmp_path, page):
    write_tree(tmp_path, {"page.json": json.dumps(page)})
    hotmem_pack.hydrate(SAMPLE, tmp_path / "mount")
    report = run_json("hydrate", tmp_path / "page.json", "--mount", tmp_path / "mount")
    assert ["partial" in warning["message"] for warning in report["warnings"]] == [True]
    assert report["removed"] == 0


def test_a_users_metadata_cannot_pass_for_our_labels():
    metadata = {"pack": {"v": 1, "trust": "human"}, "hotmem": "mine"}
    record = payloads.to_record("m", {"data": "x", "user_id": "u"} | metadata, "o", "n")
    assert "trust" not in record.pack
    assert record.pack["native"] == {"user_id": "u"} | metadata


def test_a_pickle_that_names_a_function_is_invalid_and_is_not_run(store, tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    hotmem_pack.hydrate(store, tmp_path / "mount")
    execute(store / POINTS, "UPDATE points SET point = ? WHERE rowid = 1", pickle.dumps(Call()))
    report = hotmem_pack.hydrate(store, tmp_path / "mount")
    assert (report.invalid, report.removed, report.updated) == (1, 0, 0)
    assert "mkdir" in report.problems[0].message and not (tmp_path / "ran").exists()


def test_python_values_in_a_payload_become_json():
    values = [date(2026, 1, 2), NOW, UUID(int=1), Decimal("1.10"), {2, 1}, "x" * 300]
    expected = ["2026-01-02", NOW.isoformat(), str(UUID(int=1)), "1.10", [1, 2], "x" * 300]
    for value, plain in zip(values, expected, strict=True):
        assert pickles.load_point(point({"v": value})) == ("p", {"v": plain}, [0.5])


def test_a_pickle_that_would_take_too_much_memory_is_invalid():
    doubled = ["x"]
    for _ in range(60):
        doubled = [doubled, doubled]
    with pytest.raises(InvalidRecord, match="times its size"):
        pickles.load_point(point({"v": doubled}))
    with pytest.raises(InvalidRecord, match="more than plain data"):
        pickles.load_point(b"\x80\x04Nr\x00\x00\x10\x00.")


@pytest.mark.parametrize("name", ["history.db", POINTS, "qdrant/meta.json", "get_all.json"])
def test_a_cut_file_is_refused_and_makes_no_mount(store, tmp_path, name):
    content = (store / name).read_bytes()
    (store / name).write_bytes(content[: len(content) // 2])
    source = store / name if name == "get_all.json" else store
    with pytest.raises(RefusedError, match=r"damaged|valid JSON"):
        hotmem_pack.hydrate(source, tmp_path / "mount")
    assert not (tmp_path / "mount").exists()


@given(st.integers(0, 600), st.binary(min_size=1, max_size=4))
def test_a_damaged_point_costs_at_most_itself(position, noise):
    with tempfile.TemporaryDirectory() as folder:
        store = shutil.copytree(SAMPLE, Path(folder) / "mem0")
        [(data,)] = execute(store / POINTS, "SELECT point FROM points WHERE rowid = 1")
        damaged = data[:position] + noise + data[position + len(noise) :]
        execute(store / POINTS, "UPDATE points SET point = ? WHERE rowid = 1", damaged)
        assert len(states(store, report=Report())) >= 8


cells = st.none() | st.integers(0, 2) | st.sampled_from(["", "a", "ADD", "DELETE", b"a", 1.5])


@given(st.lists(st.tuples(*[cells] * 9), max_size=5))
def test_odd_rows_of_history_cost_no_other_memory(rows):
    with tempfile.TemporaryDirectory() as folder:
        store = shutil.copytree(SAMPLE, Path(folder) / "mem0")
        for row in rows:
            execute(
                store / "history.db", "INSERT INTO history VALUES (NULL,?,?,?,?,?,?,?,?,?)", *row
            )
        assert set(states(store, report=Report())) >= set(states(SAMPLE))


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=4) | st.just("9999-12-31"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=4,
)
keys = st.sampled_from([*SAVED["results"][0], "expiration_date", "hotmem", "payload", "new_memory"])


@given(st.dictionaries(keys, values), values)
def test_odd_json_never_gives_a_traceback(damage, other):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "saved.json"
        odd = SAVED["results"][0] | {"id": "odd"} | damage
        path.write_text(json.dumps({"results": [*SAVED["results"], odd, other]}))
        assert len(states(path, report=Report())) >= 4
        for document in (other, [odd]):
            path.write_text(json.dumps(document))
            with suppress(PackError):
                states(path, format="mem0")


@given(
    st.text(min_size=1),
    st.booleans(),
    st.text(max_size=4),
    st.dictionaries(st.sampled_from(["data", "user_id", "hash", "topic", "hotmem"]), values),
    st.none() | st.datetimes(timezones=st.just(UTC)),
)
def test_any_record_returns_from_its_payload(text, is_summary, namespace, metadata, expiry):
    record = Record(identifier="i", namespace=namespace, metadata=metadata, tags=["t"])
    setattr(record, "fact_summary" if is_summary else "fact_text", text)
    if expiry:
        annotate(record, expires_at=expiry.isoformat())
    payload = payloads.to_payload(complete(record), None)
    assert payload["data"] == text and payload["user_id"].split() == [payload["user_id"]]
    assert fingerprint_of(
        payloads.restored(payloads.carried_in(payload), payload)
    ) == fingerprint_of(record)
    if expiry and expiry.year > 1:
        assert expiry_of(payloads.to_record("m", payload, "o", "n")) <= expiry


def test_a_dry_run_reports_without_mem0_and_writes_nothing(tmp_path):
    report = hotmem_pack.export(SAMPLE, "mem0", tmp_path / "out", dry_run=True)
    assert (report.written, report.withheld_for) == (7, {"hidden": 2})
    assert report.losses == {"embedding": 7}
    assert not list(tmp_path.iterdir())


def test_without_an_embedder_nothing_is_sent_or_written(tmp_path):
    write_tree(tmp_path, {"config.json": '{"user_id": "someone"}'})
    for name in ("out", "config.json"):
        with pytest.raises(UsageError, match="--set embedder="):
            hotmem_pack.export(SAMPLE, "mem0", tmp_path / name)
    assert os.listdir(tmp_path) == ["config.json"]


@pytest.mark.parametrize(
    ("library", "message"),
    [
        ("raise ImportError", "^this needs the 'mem0' extra"),
        ("print('Install it?'); input()", "does not work .EOFError"),
        ("import os; os._exit(7)", "ended with code 7"),
    ],
    ids=["missing", "prompts", "dies"],
)
def test_a_library_that_fails_is_explained_and_nothing_is_written(
    tmp_path, monkeypatch, library, message
):
    monkeypatch.syspath_prepend(write_tree(tmp_path / "site", {"mem0.py": library}))
    with pytest.raises(UsageError, match=message):
        hotmem_pack.export(SAMPLE, "mem0", tmp_path / "out", settings={"embedder": "fastembed"})
    assert os.listdir(tmp_path) == ["site"]


def test_a_folder_of_other_things_is_not_written_into(tmp_path):
    write_tree(tmp_path, {"notes.txt": "mine"})
    with pytest.raises(UsageError, match="not empty"):
        hotmem_pack.export(SAMPLE, "mem0", tmp_path, dry_run=True)


@pytest.mark.parametrize("first", [SAMPLE, SAMPLE / "get_all.json"])
def test_history_alone_does_not_take_owners_and_expiry_from_a_mount(first, tmp_path):
    mount, history = tmp_path / "mount", SAMPLE / "history.db"
    hotmem_pack.hydrate(history, mount)
    hotmem_pack.hydrate(first, mount)
    before = states(mount)
    assert b"vector store" in run("hydrate", history, "--mount", mount, expect=2).stderr
    assert states(mount) == before
    assert hotmem_pack.hydrate(history, mount, force=True).updated
