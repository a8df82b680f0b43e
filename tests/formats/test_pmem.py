import hashlib
import json
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, strategies as st
from support import SAMPLES, read_tree, run, run_json, sql, write_jsonl, write_tree

import hotmem_pack as api
from hotmem_pack.lifecycle import audience_of, status_of

SAMPLE = SAMPLES / "pmem"
OLD, NEW = "agent.LESSON.100", "agent.LESSON.200"
KEYS = "id scope key epoch host_pid hash cid aicp sources edges metrics thresholds tags sig".split()  # noqa: SIM905


def sha(text):
    return hashlib.sha256(text.encode()).hexdigest()


def page(name, body="Some text.", **more):
    header = {"id": name, "hash": sha(body), "aicp": {"prov": {"issuer": "me"}}, **more}
    return {f"kb/short/{name}.md": f"```json\n{json.dumps(header, indent=2)}\n```\n\n{body}\n"}


def read(source, **options):
    report = api.Report()
    records = api.read(source, report=report, **options)
    return {Path(r.source_uri).stem or r.id: r for r in records}, report


def live_texts(source):
    return sorted(r.fact_text for r in api.read(source) if status_of(r) == "active")


def parts(data):
    header, _, body = data.decode().removeprefix("```json\n").partition("\n```\n\n")
    return json.loads(header), body.strip()


def fact(text, **more):
    return {"id": "a", "identifier": "notes", "fact_text": text, **more}


def test_the_sample_reads_with_its_fields():
    records, report = read(SAMPLE)
    action = records["baker.ACTION.1772521200"]
    assert (action.pack["kind"], action.pack["title"]) == ("ACTION", "Warmer water")
    assert (action.created_at, action.source) == ("2026-03-03T07:00:00Z", "baker")
    assert action.tags == ["rye"]
    hidden = [name for name, record in records.items() if status_of(record) != "active"]
    assert hidden == ["baker.LESSON.1772607600"]
    assert len(records) == 5 and not report.warnings


@pytest.mark.parametrize(
    ("place", "count"),
    [("", 5), ("kb", 5), ("kb/short", 4), ("kb/long/crew.SYNTHESIS.1773298800.md", 1)],
)
def test_a_project_a_tree_a_folder_and_a_file_are_detected(place, count):
    report = api.inspect(SAMPLE / place)
    assert (report.format, report.records) == ("pmem", count)


def test_only_records_are_read_from_a_project_with_several_trees(tmp_path):
    files = {"README.md": "# Project", "one/kb/short/.agent.IDEA.1.md.a1b2c3": ""}
    for tree in ("one", "two"):
        pages = page(OLD, f"old {tree}") | page(NEW, sources=[OLD])
        files |= {f"{tree}/{path}": text for path, text in pages.items()}
    source = write_tree(tmp_path / "project", files)
    records = {record.source_uri: record for record in api.read(source)}
    assert len(records) == 4
    link = records[f"two/kb/short/{NEW}.md"].pack["links"][0]
    assert link["id"] == records[f"two/kb/short/{OLD}.md"].id
    api.export(source, "pmem", tmp_path / "out")
    assert read_tree(tmp_path / "out").keys() == records.keys()


@pytest.mark.parametrize(
    "edge",
    [
        {"from": OLD, "to": NEW, "weight": 0.25, "type": "informs"},
        {"from": OLD, "to": NEW, "weight": 0.25, "relation": "informs"},
        {"source": OLD, "weight": 0.25, "relation": "informs"},
        {"source_id": "0123abcd", "target_id": NEW, "weight": 0.25, "edge_type": "informs"},
    ],
)
def test_every_shape_of_edge_is_a_typed_weighted_link(tmp_path, edge):
    records, _ = read(write_tree(tmp_path, page(OLD, id="0123abcd") | page(NEW, edges=[edge])))
    [link] = records[NEW].pack["links"]
    assert (link["id"], link["rel"], link["weight"]) == (records[OLD].id, "informs", 0.25)


@pytest.mark.parametrize(
    ("in_old", "in_new"),
    [
        ({}, {"edges": [{"from": NEW, "to": OLD, "type": "supersedes"}]}),
        ({}, {"edges": [{"from": OLD, "to": NEW, "type": "supersedes"}]}),
        ({}, {"edges": [{"source": OLD, "relation": "pmem:supersedes"}]}),
        ({}, {"edges": [{"target": OLD, "type": "supersedes"}]}),
        ({"edges": [{"from": NEW, "to": OLD, "type": "supersedes"}]}, {}),
        ({"edges": [{"from": OLD, "to": NEW, "type": "supersededBy"}]}, {}),
        ({"stage": "SUPERSEDED"}, {}),
    ],
)
def test_supersession_hides_the_old_record_whichever_way_it_is_drawn(tmp_path, in_old, in_new):
    source = write_tree(tmp_path / "s", page(OLD, "old", **in_old) | page(NEW, "new", **in_new))
    assert live_texts(source) == ["new"]
    api.export(source, "pmem", tmp_path / "out")
    assert read_tree(tmp_path / "out") == read_tree(source)


def test_a_superseded_record_is_withheld_when_its_correction_is(tmp_path):
    edges = [{"from": NEW, "to": OLD, "type": "supersedes"}]
    secret = page(NEW, "new", edges=edges, aicp={"ucon": {"sharing": "only me"}})
    source = write_tree(tmp_path / "s", page(OLD, "old") | secret | page("a.IDEA.3", "other"))
    report = api.export(source, "pmem", tmp_path / "out", audience="team")
    assert report.withheld_for == {"hidden": 1, "audience": 1}
    assert live_texts(tmp_path / "out") == ["other"]


def test_faults_of_real_stores_are_warnings_and_the_files_return_unchanged(tmp_path):
    files = page(OLD, hash="stub_hash") | page(NEW, "x" * 70_000)
    files |= page(
        "a.IDEA.1", "fine\n\n```json\n{}\n```", hash="sha256:" + sha("fine\n\n```json\n{}\n```")
    )
    files |= {
        "kb/short/a.IDEA.2.md": "```json\n{cut\n```\n\nStill here.",
        "kb/long/a.META.3.md": "",
    }
    source = write_tree(tmp_path / "s", files)
    records, report = read(source)
    codes = ["bad-header", "bad-header", "hash-mismatch", "over-limit"]
    assert sorted(warning.code for warning in report.warnings) == codes
    assert records["a.IDEA.2"].fact_text == "Still here."
    assert audience_of(records["a.IDEA.2"]) == "private"
    api.export(source, "pmem", tmp_path / "out", audience="private")
    assert read_tree(tmp_path / "out") == read_tree(source)


@pytest.mark.parametrize("windows", [False, True])
def test_a_store_returns_byte_for_byte_through_a_package_and_a_mount(tmp_path, windows):
    files = read_tree(SAMPLE)
    if windows:
        files = {name: b"\xef\xbb\xbf" + d.replace(b"\n", b"\r\n") for name, d in files.items()}
    source = write_tree(tmp_path / "pmem", files)
    assert [r.content_hash for r in api.read(source)] == [r.content_hash for r in api.read(SAMPLE)]
    api.pack(source, tmp_path / "p.hmpack")
    api.clone(tmp_path / "p.hmpack", tmp_path / "mount")
    report = api.export(tmp_path / "mount", "pmem", tmp_path / "out")
    assert read_tree(tmp_path / "out") == files
    assert (report.written, report.losses) == (5, {})


def test_search_shows_the_correction_and_not_what_it_corrected(tmp_path):
    run("hydrate", SAMPLE, "--mount", tmp_path)
    titles = [hit["title"] for hit in run_json("search", "proof rye", "-m", tmp_path)["results"]]
    assert "Proof rye until it cracks" in titles
    assert "Proof rye for ninety minutes" not in titles


def test_written_files_have_the_fourteen_keys_and_the_reference_digests(tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", [fact(" Größe\n", created_at="2026-01-01T00:00Z")])
    api.export(source, "pmem", tmp_path / "out")
    [(path, data)] = read_tree(tmp_path / "out").items()
    header, body = parts(data)
    assert path == "kb/short/hotmem.IDEA.1767225600.md"
    assert list(header) == [*KEYS, "hotmem"]
    assert header["hash"] == sha("Größe")
    assert header["cid"] == "cid:" + sha(json.dumps({"body": body, "epoch": 1767225600}))[:16]
    signed = {**{key: header[key] for key in KEYS}, "sig": ""}
    assert header["sig"] == sha(json.dumps(signed, sort_keys=True))


def test_sizes_choose_the_folder_and_what_fits_neither_is_withheld(tmp_path):
    facts = [fact("x" * size, id=str(size)) for size in (10, 66_000, 530_000)]
    report = api.export(write_jsonl(tmp_path / "in.jsonl", facts), "pmem", tmp_path / "out")
    assert [path.split("/")[1] for path in read_tree(tmp_path / "out")] == ["long", "short"]
    assert (report.written, report.withheld) == (2, 1)


def test_appending_changes_no_file_reuses_no_epoch_and_adds_nothing_twice(tmp_path):
    store = Path(shutil.copytree(SAMPLE, tmp_path / "store"))
    facts = [fact(name, id=name, created_at="2026-03-02T07:00:00Z") for name in "abc"]
    source = write_jsonl(tmp_path / "in.jsonl", facts)
    assert api.export(source, "pmem", store, dry_run=True).changes == {"added": 3}
    assert read_tree(store) == read_tree(SAMPLE)
    api.export(source, "pmem", store)
    after = read_tree(store)
    assert read_tree(SAMPLE).items() <= after.items()
    assert len({parts(data)[0]["epoch"] for data in after.values()}) == 8
    for again, place in ((source, store), (source, store / "kb"), (SAMPLE, store)):
        assert api.export(again, "pmem", place).changes == {"added": 0}
        assert read_tree(store) == after


def test_a_change_and_a_revocation_are_appended_as_corrections(tmp_path):
    store, other = tmp_path / "store", fact("other", id="b")
    for record, live, files in (
        (fact("one"), ["one", "other"], 2),
        (fact("two"), ["other", "two"], 3),
        (fact("two", promotion_state="ARCHIVED"), ["other"], 4),
        (fact("two", promotion_state="ARCHIVED"), ["other"], 4),
    ):
        api.export(write_jsonl(tmp_path / "in.jsonl", [record, other]), "pmem", store)
        assert (live_texts(store), len(read_tree(store))) == (live, files)


def test_a_taken_name_moves_and_its_edges_follow(tmp_path):
    store = write_tree(tmp_path / "store", page(OLD, "theirs"))
    edges = [{"from": NEW, "to": OLD, "type": "supersedes"}]
    source = write_tree(tmp_path / "s", page(OLD, "old") | page(NEW, "new", edges=edges))
    for _ in range(2):
        api.export(source, "pmem", store)
        assert live_texts(store) == ["new", "theirs"]
        assert len(read_tree(store)) == 3


def test_an_edit_in_a_mount_reaches_a_new_store_and_the_old_one(tmp_path):
    store = Path(shutil.copytree(SAMPLE, tmp_path / "pmem"))
    api.hydrate(store, tmp_path / "mount")
    sql(tmp_path / "mount", "UPDATE memories SET fact_text = 'Edited.' WHERE fact_text LIKE '# W%'")
    for place in (tmp_path / "new", store, store):
        api.export(tmp_path / "mount", "pmem", place)
        assert live_texts(place) == live_texts(tmp_path / "mount")
    assert len(read_tree(store)) == 6


def test_private_records_need_an_audience_and_stay_private(tmp_path):
    private = fact("secret", metadata={"pack": {"v": 1, "audience": "private"}})
    source = write_jsonl(tmp_path / "in.jsonl", [private])
    run("export", source, "--to", "pmem", "-o", tmp_path / "out", expect=2)
    assert not (tmp_path / "out").exists()
    api.export(source, "pmem", tmp_path / "out", audience="private")
    assert [audience_of(record) for record in api.read(tmp_path / "out")] == ["private"]
    assert not (tmp_path / "out").stat().st_mode & 0o077


def test_nothing_is_written_outside_the_store_or_into_another_folder(tmp_path):
    pack = {"v": 1, "format": "pmem", "native": {"head": "", "tail": ""}}
    record = fact("x", source_uri="../../short/a.IDEA.1.md", metadata={"pack": pack})
    source = write_jsonl(tmp_path / "in.jsonl", [record])
    api.export(source, "pmem", tmp_path / "a" / "out")
    assert list(read_tree(tmp_path)) == ["a/out/kb/short/hotmem.IDEA.1.md", "in.jsonl"]
    with pytest.raises(api.UsageError, match="not empty"):
        api.export(source, "pmem", write_tree(tmp_path / "docs", {"a.txt": "mine"}))


def test_a_file_that_cannot_be_read_is_invalid_and_stays_in_the_mount(tmp_path):
    source = write_tree(tmp_path / "s", page(OLD) | page(NEW) | page("a.IDEA.3") | page("a.IDEA.4"))
    api.hydrate(source, tmp_path / "mount")
    (source / f"kb/short/{OLD}.md").write_bytes(b"\xff\xfe")
    (source / f"kb/short/{NEW}.md").unlink()
    report = api.hydrate(source, tmp_path / "mount")
    assert (report.invalid, report.removed) == (1, 1)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 2**70) | st.sampled_from([OLD, "supersedes", ""]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from("from to type weight prov ucon sharing record id margins".split()),  # noqa: SIM905
            inner,
            max_size=4,
        )
    ),
)


@given(st.dictionaries(st.sampled_from([*KEYS, "stage", "hotmem"]), VALUES), st.integers(0, 600))
def test_no_header_gives_a_traceback(header, cut):
    with tempfile.TemporaryDirectory() as folder:
        files = page(NEW, **header)
        files["kb/long/cut.md"] = files[f"kb/short/{NEW}.md"][:cut]
        source = write_tree(Path(folder, "s"), page(OLD) | files)
        report = api.export(source, "pmem", Path(folder, "out"), audience="private")
        assert report.written + report.withheld + report.invalid == 3


@given(
    st.lists(
        st.text(min_size=1) | st.sampled_from(["\n", "a\r\nb", "```\n"]), min_size=1, max_size=4
    ),
    VALUES,
)
def test_foreign_records_return_with_the_same_digest(texts, value):
    facts = [fact(t, id=str(n), tags=[t, 1], metadata={"x": value}) for n, t in enumerate(texts)]
    with tempfile.TemporaryDirectory() as folder:
        source = write_jsonl(Path(folder, "in.jsonl"), [*facts, fact("", fact_summary="only")])
        assert api.export(source, "pmem", Path(folder, "out")).losses == {}
        assert api.inspect(Path(folder, "out")).digest == api.inspect(source).digest
