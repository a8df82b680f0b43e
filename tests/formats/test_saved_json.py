"""Every JSON format's files, as people join, damage and save them."""

import gzip
import json
import zipfile
from codecs import BOM_UTF8

import pytest
from hypothesis import given, strategies as st
from support import SAMPLES, fact, write_tree

import hotmem_pack as hp

GRAPH = (SAMPLES / "mcp-memory/memory.jsonl").read_bytes()
LINES = {
    "jsonl": [json.dumps(fact(name)).encode() for name in "abc"],
    "mcp-memory": GRAPH.split(b"\n"),
    "ump": [
        json.dumps(one).encode()
        for one in json.loads((SAMPLES / "ump/memory.ump.json").read_bytes())
    ],
    "pmp": next((SAMPLES / "pmp").rglob("events.ndjson")).read_bytes().splitlines(),
}


def inspected(folder, content, **options):
    return hp.inspect(write_tree(folder, {"memory.jsonl": content}) / "memory.jsonl", **options)


@pytest.mark.parametrize("seam", [b"", b" ", b"\r", BOM_UTF8])
@pytest.mark.parametrize("name", LINES)
def test_objects_that_share_a_line_all_load(tmp_path, name, seam):
    clean = inspected(tmp_path, b"\n".join(LINES[name]))
    first, second, *rest = LINES[name]
    for content in b"\n".join([first + seam + second, *rest]), seam.join(LINES[name]):
        found = inspected(tmp_path, content)
        assert (found.format, found.digest, found.invalid) == (name, clean.digest, 0)


@pytest.mark.parametrize("damage", [b"[", b"[cut", b"{", b'{"type":"ent', b"\xff\0", b"<<<<<<< a"])
@pytest.mark.parametrize("name", ["jsonl", "mcp-memory", "ump"])
def test_a_damaged_first_line_costs_only_itself(tmp_path, name, damage):
    clean = inspected(tmp_path, b"\n".join(LINES[name]))
    options = {"format": name} if name == "jsonl" else {}
    found = inspected(tmp_path, b"\n".join([damage + b"?", *LINES[name]]), **options)
    assert (found.format, found.digest, found.invalid) == (name, clean.digest, 1)


def test_a_bad_object_does_not_cost_its_neighbour_on_the_line(tmp_path):
    found = inspected(tmp_path, b'{"fact_text": oops}' + LINES["jsonl"][0])
    assert (found.records, found.invalid) == (1, 1)


def test_a_part_of_a_damaged_record_is_no_record(tmp_path):
    damaged = b'{"private": true, "old": [{"a": 1}{"fact_text": "my pay"}{"b": 2}]}'
    found = inspected(tmp_path, LINES["jsonl"][0] + b"\n" + damaged)
    assert (found.records, found.invalid) == (1, 1)


@given(texts=st.lists(st.text('}{" a\\:', min_size=1), min_size=1, max_size=3))
def test_text_that_looks_like_a_seam_stays_text(tmp_path_factory, texts):
    records = [fact(str(n), text, tags=[text, "a"]) for n, text in enumerate(texts)]
    content = "".join(json.dumps(record, separators=",:") for record in records)
    path = write_tree(tmp_path_factory.mktemp("seam"), {"a.jsonl": content}) / "a.jsonl"
    assert [record.fact_text for record in hp.read(path)] == texts


@pytest.mark.parametrize("bad", [b"null", b"7", b'"cut \\ud83d"', b'"caf\xe9"'])
@pytest.mark.parametrize("form", [b"%b", b"[\n%b\n]"])
def test_a_bad_observation_costs_only_itself(tmp_path, bad, form):
    line = b'{"type":"entity","name":"A","entityType":"t","observations":["one",%b,"two"]}' % bad
    path = write_tree(tmp_path, {"memory.jsonl": form % line}) / "memory.jsonl"
    report = hp.Report()
    assert [r.fact_text for r in hp.read(path, report=report)] == ["A (t)", "one", "two"]
    assert [problem.message for problem in report.problems] == ["observation 2 is not valid text"]


def saved_as_utf16(folder, name, encoding):
    path = folder / ("memory.json" if name in ("amh", "mem0", "ump") else "memory.jsonl")
    originals = {
        "amh": SAMPLES / "amh/memory.json",
        "mem0": SAMPLES / "mem0/get_all.json",
        "ump": SAMPLES / "ump/memory.ump.json",
    }
    content = originals[name].read_bytes() if name in originals else b"\n".join(LINES[name])
    path.write_bytes(f"\ufeff{content.decode()}".encode(encoding))
    return path


every_json_format = pytest.mark.parametrize("name", [*LINES, "amh", "mem0"])
either_order = pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])


@either_order
@every_json_format
def test_utf16_is_named_as_the_cause(tmp_path, name, encoding):
    with pytest.raises(hp.UsageError, match="is UTF-16; save it as UTF-8"):
        hp.inspect(saved_as_utf16(tmp_path, name, encoding), format=name)


@either_order
@every_json_format
def test_utf16_is_named_when_the_format_is_not(tmp_path, name, encoding):
    for source in saved_as_utf16(tmp_path, name, encoding), tmp_path:
        with pytest.raises(hp.UsageError, match=r"memory\.jsonl? is UTF-16; save it as UTF-8"):
            hp.inspect(source)


def test_a_table_that_is_alone_in_a_zip_reads_as_it_does_unpacked(tmp_path):
    (table := tmp_path / "notes.csv").write_text("id,text\n1,Fire slowly\n")
    with zipfile.ZipFile(tmp_path / "download.zip", "w") as archive:
        archive.write(table, table.name)
    assert list(hp.read(tmp_path / "download.zip")) == list(hp.read(table))


MEM0_ROWS = [{"id": name, "memory": name, "hash": "h", "user_id": "rosa"} for name in "ab"]
CLAUDE_MEMORY = {"account_uuid": "u", "memory_files": [{"path": "/a.md", "content": "asthma"}]}


@pytest.mark.parametrize("content", [{"results": MEM0_ROWS}, MEM0_ROWS[0], CLAUDE_MEMORY])
def test_a_compressed_private_source_is_no_table(tmp_path, content):
    write_tree(tmp_path, {"a.json.gz": gzip.compress(json.dumps(content).encode())})
    with pytest.raises(hp.UsageError, match="unpack it"):
        hp.inspect(tmp_path / "a.json.gz")


def test_mem0s_rows_on_lines_are_mem0s(tmp_path):
    found = inspected(tmp_path, "\n".join(map(json.dumps, MEM0_ROWS)))
    assert (found.format, found.digest) == (
        "mem0",
        inspected(tmp_path, json.dumps(MEM0_ROWS)).digest,
    )
    assert inspected(tmp_path, json.dumps(fact("a", metadata=MEM0_ROWS[0]))).format == "jsonl"
