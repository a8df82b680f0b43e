import gzip
import json
import subprocess
from base64 import b64encode
from hashlib import sha256

import pytest
import zstandard
from blake3 import blake3
from hypothesis import given
from strategies import record_sets
from support import COMMAND, fact, run, run_json, write_jsonl

import hotmem_pack as hp
from hotmem_pack.system.sets import Fingerprints, Ids, LogicalId

HELLO = {"id": "1", "identifier": "a", "fact_text": "Hello", "created_at": "2026-01-01T00:00:00Z"}
HELLO_HASH = "f865b25d7dce2205cb84eab79b5e3bc430bb9c7a823860c2152457e065479c0f"


def imported(data):
    return [json.loads(line) for line in run("import", "-", stdin=data).stdout.splitlines()]


def test_a_line_is_canonical_and_the_digest_is_as_specified(tmp_path):
    spelt_out = HELLO | {"tier": "hot", "importance": 0.5, "tags": [], "provenance": {}}
    other = fact("é", importance=1, metadata={"z": 1e16, "a": [1e-7, 0.00001, "\u2028\x1f"]})
    source = write_jsonl(tmp_path / "in.jsonl", [spelt_out, other])
    first, second = run("import", source).stdout.split(b"\n")[:2]
    expected = HELLO | {"content_hash": HELLO_HASH}
    assert first.decode() == json.dumps(expected, sort_keys=True, separators=(",", ":"))
    tail = '"importance":1.0,"metadata":{"a":[1e-7,0.00001,"\u2028\\u001f"],"z":1e16}}'
    assert second.decode().endswith(tail)
    marks = sorted(blake3(line).digest() for line in (first, second))
    assert hp.inspect(source).digest == blake3(b"".join(marks)).hexdigest()


def test_every_dialect_gives_the_same_record():
    hash_vector = b64encode(bytes(256)).decode()
    package = HELLO | {"metadata": {"k": 1}, "tags": ["t"], "provenance": {"by": "x"}}
    swap = HELLO | {
        "metadata_json": '{"k": 1}',
        "tags": '["t"]',
        "provenance_json": '{"by": "x"}',
        "related_memories": "[]",
        "ttl_seconds": None,
        "source_checksum": None,
        "embedding_b64": hash_vector,
        "embedding_model": "hotmem-hash-v1",
    }
    expected = [package | {"content_hash": HELLO_HASH}]
    for dialect in (package, package | {"embedding": hash_vector}, swap):
        assert imported(json.dumps(dialect).encode()) == expected


def test_nothing_in_a_line_is_dropped():
    line = HELLO | {"colour": "red", "metadata_json": "{not json", "provenance": [1]}
    (record,) = imported(json.dumps(line).encode())
    assert record["metadata"] == {"value": "{not json", "_interchange_unknown": {"colour": "red"}}
    assert record["provenance"] == {"value": [1]}


def test_a_missing_id_comes_from_the_content_and_no_time_is_made_up():
    data = b'{"identifier":"a","fact_text":"x"}\n{"identifier":"a","fact_text":"y"}'
    first, second = imported(data)
    assert [first, second] == imported(data)
    assert first["id"] != second["id"]
    assert "created_at" not in first


@pytest.mark.parametrize(
    "save",
    [
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: b"\n  " + data.replace(b"\n", b"\n\n").rstrip(),
        lambda data: data.replace(b"\n{", b"\n\xef\xbb\xbf{"),
        gzip.compress,
        lambda data: zstandard.compress(data[:9]) + zstandard.compress(data[9:]),
    ],
)
def test_a_file_as_people_save_it_reads_the_same(save, tmp_path):
    clean = write_jsonl(tmp_path / "a.jsonl", [fact("a", "one\u2028two\x85"), fact("b")])
    assert imported(save(clean.read_bytes())) == imported(clean.read_bytes())


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress])
def test_a_cut_compressed_file_is_refused(compress, tmp_path):
    data = write_jsonl(tmp_path / "a.jsonl", [fact(str(n)) for n in range(500)]).read_bytes()
    run("hydrate", "-", "-m", tmp_path / "mount", stdin=compress(data)[:-9], expect=3)
    assert not (tmp_path / "mount").exists()


def test_utf16_is_named_as_the_cause(tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps(HELLO), encoding="utf-16")
    assert b"UTF-16" in run("import", tmp_path / "a.jsonl", expect=2).stderr


def test_a_cut_line_is_one_invalid_record(tmp_path):
    lines = [json.dumps(fact(str(n))) for n in range(3000)]
    lines[1500] = lines[1500][:20]
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    report = run_json("hydrate", tmp_path / "a.jsonl", "-m", tmp_path / "mount", expect=1)
    assert (report["loaded"], report["invalid"]) == (2999, 1)
    assert report["problems"][0]["where"].endswith("a.jsonl:1501")


@pytest.mark.parametrize(
    "line",
    [
        "[1]",
        "{}",
        '{"id":"x","identifier":"a"}',
        '{"fact_text":["a"]}',
        '{"fact_text":"a","importance":NaN}',
        '{"fact_text":"a","importance":"nan"}',
        '{"fact_text":"a","importance":"high"}',
        '{"fact_text":"\\ud800"}',
        '{"fact_text":"a","ttl_seconds":99999999999999999999}',
        '{"fact_text":"a","tags":"a, b"}',
        '{"fact_text":"a","embedding":"AAA=","embedding_model":"m"}',
        '{"memory_type":"file","identifier":"a"}',
        '{"fact_text":"a","metadata":{"pack":{"v":2}}}',
        '{"fact_text":"a","metadata":{"pack":{"v":1,"links":"x"}}}',
        '{"fact_text":"a","metadata":{"k":' + "[" * 100 + "]" * 100 + "}}",
        '{"id":"1","fact_text":"the id of the first line"}',
    ],
)
def test_a_bad_record_is_invalid_and_the_rest_is_read(line, tmp_path):
    (tmp_path / "a.jsonl").write_text(f"{json.dumps(HELLO)}\n{line}\n")
    report = hp.Report()
    assert [record.id for record in hp.read(tmp_path / "a.jsonl", report=report)] == ["1"]
    assert [problem.where[-9:] for problem in report.problems] == ["a.jsonl:2"]
    with pytest.raises(hp.UsageError, match="1 invalid"):
        list(hp.read(tmp_path / "a.jsonl"))


@pytest.mark.parametrize("name", ["out.jsonl", "out.jsonl.gz", "out.jsonl.zst"])
@given(records=record_sets)
def test_import_is_a_fixed_point_whatever_the_order(name, records, tmp_path_factory):
    folder = tmp_path_factory.mktemp("jsonl")
    first = hp.import_jsonl(write_jsonl(folder / "in.jsonl", records), folder / name)
    hp.import_jsonl(folder / name, folder / f"again-{name}")
    assert (folder / name).read_bytes() == (folder / f"again-{name}").read_bytes()
    assert first.records == len(records)
    assert hp.inspect(write_jsonl(folder / "in.jsonl", records[::-1])).digest == first.digest


def test_a_closed_pipe_ends_quietly(tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", [fact(str(n)) for n in range(20_000)])
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "import", source], **pipes) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


def test_ids_stay_exact_past_the_plain_set():
    ids = Ids()
    assert all(ids.add(str(number)) for number in range(200_000))
    assert not any(ids.add(str(number)) for number in range(0, 200_000, 7))
    assert "199999" in ids
    assert "200000" not in ids


@pytest.mark.parametrize("count", [3, 240_000])
def test_few_or_many_fingerprints(count):
    values = [sha256(b"%d" % number).digest() for number in range(count)]
    marks = Fingerprints(values[:-1])
    assert values[0] in marks
    assert values[-1] not in marks
    marks.update(values[-1:])
    assert values[-1] in marks
    assert (len(marks), marks.digest()) == (count, blake3(b"".join(sorted(values))).hexdigest())


@pytest.mark.parametrize("count", [0, 240_000])
def test_logical_id_sorts_hashes_of_any_shape(count):
    hashes = [sha256(b"%d" % number).hexdigest() for number in range(count)]
    hashes += [HELLO_HASH, "zz", "0" * 64, "A" * 64, "f", HELLO_HASH, "f8"]
    logical_id = LogicalId()
    for start in range(0, len(hashes), 999):
        logical_id.update(hashes[start : start + 999])
    assert logical_id.hexdigest() == sha256("".join(sorted(hashes)).encode()).hexdigest()
