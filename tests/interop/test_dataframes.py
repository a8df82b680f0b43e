"""pandas and DuckDB read our tables, and we read theirs."""

import json
import subprocess
from datetime import UTC, datetime

import peers
import pytest
from support import SAMPLES

import hotmem_pack as hp
from hotmem_pack.lifecycle import audience_of, is_live

START = """
import duckdb, json, numpy, pandas
offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
db = duckdb.connect(config=offline)
"""
PANDAS = {
    "csv": ("pandas.read_csv('{}')", "to_csv('{}', index=False)"),
    "json": ("pandas.read_json('{}')", "to_json('{}', orient='records', date_format='iso')"),
    "parquet": ("pandas.read_parquet('{}')", "to_parquet('{}')"),
}
SOURCES = [SAMPLES / "okf", SAMPLES / "jsonl/memories.jsonl", SAMPLES / "csv/allotment.csv"]
every_format = pytest.mark.parametrize("kind", PANDAS)


def python(script, folder):
    peer = peers.python_peer("dataframes", "duckdb==2.0.1", "pandas==3.1.2", "pyarrow==27.0.0")
    command = [peer / "python", "-c", START + script]
    return subprocess.check_output(command, cwd=folder, env={"HOME": str(folder), **peers.QUIET})


@every_format
def test_they_read_our_columns(kind, tmp_path):
    hp.export(SOURCES[1], kind, tmp_path / f"a.{kind}")
    script = f"""
frame = {PANDAS[kind][0].format(f"a.{kind}")}
query = "SELECT text FROM 'a.{kind}' WHERE year(created_at) = 2026 AND importance > 0.5"
print(json.dumps([list(frame.text.fillna("")), [text for text, in db.sql(query).fetchall()]]))
"""
    every, important = json.loads(python(script, tmp_path))
    records = list(hp.read(SOURCES[1]))
    assert every == [record.fact_text for record in records]
    assert important == [r.fact_text for r in records if r.created_at and r.importance > 0.5] != []


@every_format
@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.name)
def test_a_table_that_they_save_again_has_the_same_digest(kind, source, tmp_path):
    hp.export(source, kind, tmp_path / f"a.{kind}")
    read, write = PANDAS[kind]
    script = f"{read.format(f'a.{kind}')}.{write.format(f'pandas.{kind}')}\n"
    script += "".join(f"db.sql(\"COPY (FROM 'a.{kind}') TO 'duck.{to}'\")\n" for to in PANDAS)
    python(script, tmp_path)
    for name in (f"pandas.{kind}", f"duck.{kind}"):
        assert hp.diff(source, tmp_path / name).changed == [], name
        assert hp.inspect(tmp_path / name).digest == hp.inspect(source).digest


@every_format
def test_we_read_their_tables(kind, tmp_path):
    script = f"""
frame = pandas.DataFrame({{
    "id": [1, None, 3],
    "text": ["Tea, not coffee.", 'Zoë said "no".\\nTwice.', "Old."],
    "tags": [["a", "b c"], [], ["d"]],
    "created_at": pandas.to_datetime(["2026-01-02T03:04:05Z", None, "2026-02-03T00:00:00Z"]),
    "expires_at": pandas.to_datetime([None, None, "2020-01-01"]),
    "private": [False, True, False],
    "embedding": [numpy.array([0.5, 1.0])] * 3,
}})
frame.{PANDAS[kind][1].format(f"pandas.{kind}").replace(", index=False", "")}
db.sql("COPY frame TO 'duck.{kind}'")
"""
    python(script, tmp_path)
    for name in (f"pandas.{kind}", f"duck.{kind}"):
        report = hp.Report()
        first, second, third = records = list(hp.read(tmp_path / name, report=report))
        assert report == hp.Report()
        assert (first.id, first.tags, first.embedding_dim) == (f"{name}:1", ["a", "b c"], 2)
        assert datetime.fromisoformat(first.created_at) == datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
        assert (second.fact_text, second.tags) == ('Zoë said "no".\nTwice.', [])
        assert list(map(audience_of, records)) == ["team", "private", "team"]
        assert is_live(first, now := datetime.now(UTC)) and not is_live(third, now)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_our_jsonl_that_duckdb_made_a_table_keeps_its_labels(kind, tmp_path):
    hp.import_jsonl(SAMPLES / "csv/allotment.csv", tmp_path / "a.jsonl")
    python(f"db.sql(\"COPY (FROM 'a.jsonl') TO 'b.{kind}'\")", tmp_path)
    now = datetime.now(UTC)
    for ours, theirs in zip(
        hp.read(tmp_path / "a.jsonl"), hp.read(tmp_path / f"b.{kind}"), strict=True
    ):
        assert (theirs.id, theirs.fact_text, theirs.tags) == (ours.id, ours.fact_text, ours.tags)
        assert is_live(theirs, now) == is_live(ours, now)
        # In a CSV, DuckDB writes the metadata in a syntax of its own, which may hide a label.
        assert audience_of(theirs) == ("private" if kind == "csv" else audience_of(ours))
