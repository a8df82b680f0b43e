"""The API with Python's own data, and as a type checker and a host program see it."""

import copy
import io
import itertools
import json
import subprocess
import sys
from datetime import UTC, datetime

import numpy
import pytest
from hypothesis import given, strategies as st
from sample_sources import SOURCES
from strategies import records
from support import ROOT, SAMPLES, fact, read_tree, write_jsonl, write_tree

import hotmem_pack as hp

FACTS = [fact("a", tags=["x"], metadata={"n": [1, 2]}), fact("b"), {"fact_text": "no id"}]
FORMS = {
    "list": lambda path: FACTS,
    "generator": lambda path: (one for one in FACTS),
    "records": hp.read,
    "bytes": lambda path: io.BytesIO(path.read_bytes()),
    "two sources": lambda path: [FACTS[:1], iter(FACTS[1:])],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_function_takes_records_or_a_binary_file(form, tmp_path):
    path, untouched = write_jsonl(tmp_path / "facts.jsonl", FACTS), copy.deepcopy(FACTS)
    digest = hp.inspect(path).digest

    def source():
        return FORMS[form](path)

    reports = [
        hp.import_jsonl(source(), tmp_path / "a.jsonl"),
        hp.pack(source(), tmp_path / "a.hmpack"),
        hp.pack(path, tmp_path / "delta", since=source()),
        hp.hydrate(source(), tmp_path / "mount"),
        hp.clone(source(), tmp_path / "clone"),
        hp.inspect(source()),
        hp.check(source()),
        hp.list_records(source()),
        hp.write_overview(source(), tmp_path / "page.html"),
    ]
    assert {report.digest for report in reports} == {digest}
    assert not hp.diff(source(), source()).differs
    assert hp.export(source(), "wiki", tmp_path / "wiki").written == 3
    assert list(hp.read(source(), namespace="n")) == list(hp.read(path, namespace="n"))
    assert untouched == FACTS


@pytest.mark.parametrize("name", [name for name, path in SOURCES.items() if path.is_file()])
def test_an_open_file_reads_as_its_path_does(name):
    with SOURCES[name].open("rb") as file:
        assert hp.inspect(file).digest == hp.inspect(SOURCES[name]).digest


def test_an_open_package_is_verified_and_an_open_file_in_a_home_is_private(tmp_path):
    digest = hp.pack(SAMPLES / "okf", tmp_path / "a.hmpack").digest
    assert hp.verify(io.BytesIO((tmp_path / "a.hmpack").read_bytes())).digest == digest
    write_tree(tmp_path, {".codex/a.jsonl": json.dumps(fact("a"))})
    with (tmp_path / ".codex/a.jsonl").open("rb") as file:
        assert list(hp.read(file, audience="team")) == []


def test_records_are_taken_only_as_they_are_needed():
    numbers = itertools.count()
    assert next(hp.read(fact(str(number)) for number in numbers)).id == "0"
    assert next(numbers) < 2000


def test_the_callers_records_are_not_changed(tmp_path):
    record = hp.Record(fact_text="text", metadata={"a": 1})
    hp.hydrate([record], tmp_path / "m", namespace="n")
    assert record == hp.Record(fact_text="text", metadata={"a": 1})


def test_a_failure_of_the_iterable_changes_nothing(tmp_path):
    def failing():
        yield from (fact(str(number)) for number in range(3000))
        raise KeyError("mine")

    digest = hp.hydrate(FACTS, tmp_path / "m").digest
    for mount in ("m", "new"):
        with pytest.raises(KeyError, match="mine"):
            hp.hydrate(failing(), tmp_path / mount)
    assert hp.inspect(tmp_path / "m").digest == digest
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


def test_pythons_values_become_json_and_a_bad_item_costs_only_itself():
    good = fact(
        "a",
        created_at=datetime(2026, 3, 1, tzinfo=UTC),
        importance=numpy.float32(0.25),
        tags=("x",),
        embedding=numpy.arange(64.0),
    )
    report = hp.Report()
    items = [
        good,
        fact("b", metadata={"f": print}),
        7,
        fact("c", "\ud800"),
        fact("d", embedding=[[]]),
    ]
    (record,) = hp.read(items, report=report)
    assert (record.created_at, record.importance, record.tags) == (
        "2026-03-01T00:00:00Z",
        0.25,
        ["x"],
    )
    assert numpy.frombuffer(record.embedding, "<f4").tolist() == list(range(64))
    assert record.has_foreign_vector
    assert [problem.where for problem in report.problems] == [f"records:{n}" for n in (2, 3, 4, 5)]


@pytest.mark.parametrize(
    ("source", "cause"),
    [(io.StringIO("{}"), "rb"), (b"{}", "bytes"), (7, "int"), (iter([]), "one")],
)
def test_what_is_no_source_is_named(source, cause, tmp_path):
    with pytest.raises(hp.UsageError, match=cause):
        hp.pack(source, tmp_path / "p")
    assert read_tree(tmp_path) == {}


@given(st.lists(records, min_size=1, max_size=4, unique_by=lambda one: one["id"]))
def test_to_dict_gives_plain_json_that_reads_back(given_records):
    first = list(hp.read(given_records))
    plain = [record.to_dict() for record in first]
    assert json.loads(json.dumps(plain)) == plain
    assert hp.inspect(plain).digest == hp.inspect(first).digest


def test_every_fault_of_an_invalid_record_is_named_and_no_value_is_quoted():
    report = hp.Report()
    bad = fact("b", importance="hush", ttl_seconds=["hush"], tier=7)
    pack = {"v": 1, "title": 7, "links": [{"weight": "hush"}]}
    list(hp.read([fact("a"), bad, fact("c", metadata={"pack": pack})], report=report))
    first, second = (problem.message for problem in report.problems)
    assert (
        "importance must be number; tier must be string; ttl_seconds must be integer or null"
        in first
    )
    assert "metadata.pack.links[0].weight must be number; metadata.pack.title must" in second
    assert "hush" not in first + second


def test_a_type_checker_knows_the_names(tmp_path):
    script = [
        "import hotmem_pack as hp",
        "report: hp.HydrateReport = hp.hydrate([{'fact_text': 'x'}], 'm', select={'tag': 'x'})",
        "formats: list[hp.Format] = hp.formats()",
        *(f"hp.{name}" for name in hp.__all__),
        "hp.hydrat()",
    ]
    (tmp_path / "script.py").write_text("\n".join(script))
    command = [sys.executable, "-m", "mypy", "--strict", tmp_path / "script.py"]
    lines = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.splitlines()
    (error,) = [line for line in lines if "error:" in line]
    assert 'no attribute "hydrat"' in error
