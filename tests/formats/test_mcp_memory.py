import json
import tempfile
from codecs import BOM_UTF8
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, strategies as st
from support import SAMPLES, run, run_json, sql, write_jsonl, write_tree

import hotmem_pack
from hotmem_pack import PackError, RefusedError, Report, UsageError
from hotmem_pack.lifecycle import audience_of

SAMPLE = SAMPLES / "mcp-memory" / "memory.jsonl"
LINES = [json.loads(line) for line in SAMPLE.read_bytes().split(b"\n")]


def entity(name, *observations, kind="thing", **extra):
    line = {"type": "entity", "name": name, "entityType": kind, "observations": [*observations]}
    return line | extra


def relation(start, kind, end):
    return {"type": "relation", "from": start, "to": end, "relationType": kind}


def exported(source, folder, **options):
    out = Path(folder) / "out.jsonl"
    report = hotmem_pack.export(source, "mcp-memory", out, **options)
    return [json.loads(line) for line in out.read_bytes().split(b"\n")], report


def fact(name, text, **pack):
    return {
        "id": name,
        "identifier": name,
        "fact_text": text,
        "metadata": {"pack": {"v": 1} | pack},
    }


def test_entities_observations_and_relations_become_records_and_links():
    records = {record.fact_text: record for record in hotmem_pack.read(SAMPLE)}
    assert len(records) == 4 + 5 + 3
    nadia = records["Nadia (person)"]
    assert (nadia.pack["title"], nadia.pack["kind"]) == ("Nadia", "person")
    assert records["Is allergic to walnuts"].parent_memory == nadia.id
    assert records["Nadia owns Harbour Bakery"].pack["links"] == [
        {"target": "Nadia", "id": nadia.id, "rel": "subject"},
        {"target": "Harbour Bakery", "id": records["Harbour Bakery (shop)"].id, "rel": "owns"},
    ]
    assert records["Harbour Bakery buys_from Old Mill"].pack["links"][1]["id"] is None


def test_a_graph_returns_byte_for_byte_through_a_package_and_a_mount(tmp_path):
    hotmem_pack.pack(SAMPLE, tmp_path / "graph.hmpack")
    hotmem_pack.clone(tmp_path / "graph.hmpack", tmp_path / "mount")
    _, report = exported(tmp_path / "mount", tmp_path)
    assert (tmp_path / "out.jsonl").read_bytes() == SAMPLE.read_bytes()
    assert report.losses == {}


names = st.sampled_from(["a", "A", "", "a/b", "a (2)", "猫", "a\0b"])
texts = st.sampled_from(["", "x", " "]) | st.text(max_size=8)


@given(
    st.lists(st.tuples(names, texts, st.lists(texts, max_size=3)), min_size=1, max_size=5),
    st.lists(st.tuples(names, texts, names), max_size=4),
)
def test_any_graph_returns_as_it_was_with_its_duplicates_and_extra_keys(entities, relations):
    lines = [entity(name, *said, kind=kind, version=[1]) for name, kind, said in entities]
    lines += [relation(*parts) for parts in relations]
    with tempfile.TemporaryDirectory() as folder:
        written, report = exported(write_jsonl(Path(folder) / "memory.jsonl", lines), folder)
    assert (written, report.losses, report.invalid) == (lines, {}, 0)


def as_read_graph():
    def of(kind):
        chosen = (line for line in LINES if line["type"] == kind)
        return [{key: line[key] for key in line if key != "type"} for line in chosen]

    return {"entities": of("entity"), "relations": of("relation")}


@pytest.mark.parametrize(
    "content",
    [
        BOM_UTF8 + SAMPLE.read_bytes().replace(b"\n", b"\r\n\r\n") + b"\r\n",
        "\n".join(json.dumps(line, indent=2) for line in LINES),
        "\n".join(json.dumps(line, sort_keys=True) for line in reversed(LINES)),
        json.dumps(LINES),
        json.dumps(as_read_graph()),
        BOM_UTF8 + json.dumps(as_read_graph(), indent=2).replace("\n", "\r\n").encode(),
    ],
    ids=["windows", "indented", "reordered", "array", "read_graph", "read_graph-indented"],
)
def test_however_it_was_saved_it_is_the_same_graph(tmp_path, content):
    write_tree(tmp_path, {"memory.json": content})
    found = hotmem_pack.inspect(tmp_path / "memory.json")
    assert (found.format, found.digest) == ("mcp-memory", hotmem_pack.inspect(SAMPLE).digest)


def test_deletions_reach_a_mount_but_a_cut_line_deletes_nothing(tmp_path):
    path, mount = tmp_path / "memory.jsonl", tmp_path / "mount"
    hotmem_pack.hydrate(SAMPLE, mount)
    path.write_bytes(SAMPLE.read_bytes()[:-9])
    report = run_json("hydrate", path, "--mount", mount, expect=1)
    assert (report["invalid"], report["removed"]) == (1, 0)
    assert report["problems"][0]["where"].endswith("memory.jsonl:7")
    report = hotmem_pack.hydrate(write_jsonl(path, LINES[:-1]), mount)
    assert (report.removed, report.loaded) == (1, 0)


def test_another_graph_of_the_same_name_does_not_erase_the_first(tmp_path):
    other = write_jsonl(tmp_path / "memory.jsonl", [entity("Nadia", "Flies kites")])
    hotmem_pack.hydrate(SAMPLE, tmp_path / "mount")
    with pytest.raises(RefusedError, match="--namespace"):
        hotmem_pack.hydrate(other, tmp_path / "mount")
    report = hotmem_pack.hydrate(other, tmp_path / "mount", namespace="kites")
    assert (report.loaded, report.removed) == (2, 0)
    lines, _ = exported(tmp_path / "mount", tmp_path)
    assert entity("kites/Nadia", "Flies kites") in lines and LINES[0] in lines


def test_changes_made_in_a_mount_are_exported(tmp_path):
    mount = tmp_path / "mount"
    hotmem_pack.hydrate(SAMPLE, mount)
    edit = "UPDATE memories SET fact_text = ? WHERE fact_text = ?"
    sql(mount, edit, "Is allergic to pecans", "Is allergic to walnuts")
    sql(mount, edit, "Nadia sold the bakery", "Nadia owns Harbour Bakery")
    sql(mount, "UPDATE memories SET promotion_state = 'ARCHIVED' WHERE fact_text LIKE 'Bakes%'")
    lines, report = exported(mount, tmp_path)
    assert lines[0]["observations"] == ["Is allergic to pecans", "Nadia sold the bakery"]
    assert LINES[4] not in lines
    assert report.withheld_for == {"hidden": 1}


def test_other_records_become_entities_and_what_has_no_place_is_counted(tmp_path):
    links = [{"target": name, "id": name, "rel": "near"} for name in ("elm", "elm", "ash")]
    records = [
        fact("oak", "Oaks are slow.", title="Tree", kind="note", links=links) | {"tags": ["x"]},
        fact("elm", "Elms are tall.", title="Tree"),
        fact("ash", "Withdrawn.", status="revoked"),
        fact("fir", "Ran out.", expires_at="2001-01-01T00:00:00Z"),
        {"id": "more", "identifier": "oak", "fact_text": "Oaks have acorns."},
    ]
    lines, report = exported(write_jsonl(tmp_path / "in.jsonl", records), tmp_path)
    assert lines == [
        entity("Tree", "Oaks are slow.", "Oaks have acorns.", kind="note"),
        entity("elm", "Elms are tall.", kind="memory"),
        relation("Tree", "near", "elm"),
    ]
    assert report.withheld_for == {"hidden": 1, "expired": 1}
    assert report.losses == {"id": 3, "identifier": 2, "tags": 1, "pack.title": 1, "pack.links": 1}


def test_private_records_need_consent_and_come_back_private(tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", [fact("pin", "It is 1234.", audience="private")])
    with pytest.raises(UsageError, match="--audience"):
        exported(source, tmp_path)
    exported(source, tmp_path, audience="private")
    assert {audience_of(record) for record in hotmem_pack.read(tmp_path / "out.jsonl")} == {
        "private"
    }


def test_a_line_of_another_type_is_left_out_with_a_warning(tmp_path):
    found = hotmem_pack.inspect(write_jsonl(tmp_path / "m.jsonl", [{"type": "marker"}, *LINES]))
    assert (found.records, found.left_out, found.warnings[0].code) == (12, 1, "unknown-type")


def test_a_cut_document_is_refused_and_makes_no_mount(tmp_path):
    write_tree(tmp_path, {"graph.json": json.dumps(as_read_graph(), indent=2)[:-20]})
    result = run("hydrate", tmp_path / "graph.json", "--mount", tmp_path / "mount", expect=3)
    assert b"not valid JSON" in result.stderr and not (tmp_path / "mount").exists()


def test_a_folder_is_the_graph_only_if_it_has_no_pages(tmp_path):
    assert hotmem_pack.inspect(SAMPLE.parent).format == "mcp-memory"
    write_tree(tmp_path, {"memory.jsonl": SAMPLE.read_bytes(), "notes/oak.md": "# Oak\n"})
    assert hotmem_pack.inspect(tmp_path).format != "mcp-memory"


values = st.recursive(
    st.none() | st.integers() | st.sampled_from(["entity", "relation", ""]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("type"), inner),
    max_leaves=4,
)
keys = st.sampled_from([*LINES[0], *LINES[-1], "entities"])


@given(st.sampled_from([{}, *LINES]), st.dictionaries(keys, values), st.binary(max_size=6))
def test_damaged_lines_never_give_a_traceback_or_cost_a_good_one(line, damage, noise):
    content = b"\n".join([SAMPLE.read_bytes(), json.dumps(line | damage).encode(), noise])
    with tempfile.TemporaryDirectory() as folder:
        path = write_tree(folder, {"memory.jsonl": content}) / "memory.jsonl"
        assert len(list(hotmem_pack.read(path, report=Report()))) >= 12
        path.write_bytes(noise + content)
        with suppress(PackError):
            list(hotmem_pack.read(path, format="mcp-memory"))


def test_a_relation_finds_an_entity_that_comes_after_it(tmp_path):
    lines = [relation("Nadia", "knows", "Nobody"), "not a line of a graph", entity("Nadia")]
    report = Report()
    knows, nadia = hotmem_pack.read(
        write_jsonl(tmp_path / "g.jsonl", lines), format="mcp-memory", report=report
    )
    assert [link["id"] for link in knows.pack["links"]] == [nadia.id, None]
    assert report.invalid == 1
