"""HotMem's packages, snapshots, deltas and handoffs."""

import gzip
import json
import shutil
import tempfile
from hashlib import sha256
from pathlib import Path

import pytest
from hotmem_pack.importers.hotmem.rows import hotmem_fingerprint, without_duplicate_marker
from hypothesis import given, strategies as st
from support import SAMPLES, read_tree, run, run_json, sql, write_jsonl, write_tree

import hotmem_pack
from hotmem_pack import PackError, RefusedError, Report, UsageError

PACKAGE, SNAPSHOT, DELTA, HANDOFF = ARTIFACTS = [
    SAMPLES / f"hotmem-{name}" for name in ("package", "snapshot", "delta", "handoff")
]
WRITERS = [
    ("hotmem-package", {}),
    ("hotmem-package", {"compress": "gzip"}),
    ("hotmem-snapshot", {}),
]
texts = st.text(max_size=8)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
records = st.fixed_dictionaries(
    {"identifier": texts, "fact_text": st.text(min_size=1, max_size=20)},
    optional={
        "created_at": st.just("2026-01-01T00:00:00Z"),
        "importance": st.floats(0, 1),
        "memory_type": st.sampled_from(["fact", "episode"]),
        "metadata": st.dictionaries(texts, json_values, max_size=2),
        "namespace": texts,
        "promotion_state": st.sampled_from(["HOT", "READY", "ARCHIVED"]),
        "provenance": st.dictionaries(texts, json_values, max_size=2),
        "schema_version": st.integers(0, 3),
        "source": texts,
        "tags": st.lists(texts, max_size=2),
        "ttl_seconds": st.integers(0, 10**10),
    },
)
states = st.dictionaries(st.sampled_from("abcd"), records, min_size=1).map(
    lambda by_id: [record | {"id": name} for name, record in by_id.items()]
)


def fact(name, text=None, **fields):
    return {"id": name, "identifier": "quay", "fact_text": text or f"Fact {name}", **fields}


def labelled(name, text=None, **labels):
    return fact(name, text, metadata={"pack": {"v": 1, **labels}})


def copy(sample, folder):
    return Path(shutil.copytree(sample, Path(folder) / "copy"))


def edit_manifest(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def rewrite(folder, name, data):
    """Change a file, and keep the manifest true."""
    write_tree(folder, {name: data})
    entry = {"size": len(data), "sha256": sha256(data).hexdigest()}
    edit_manifest(folder, lambda m: (m["files"].update({name: entry}), m.pop("overall_sha256", 0)))


def refusal(source):
    with pytest.raises(RefusedError) as caught:
        hotmem_pack.verify(source)
    return " ".join(
        [str(caught.value), *(f"{p.where}: {p.message}" for p in caught.value.problems)]
    )


def delta_between(folder, old, new, **options):
    old, new = write_jsonl(folder / "old.jsonl", old), write_jsonl(folder / "new.jsonl", new)
    return hotmem_pack.export(new, "hotmem-delta", folder / "delta", since=old, **options)


def operations(folder):
    return [json.loads(line) for line in (folder / "delta/operations.jsonl").open("rb")]


@pytest.mark.parametrize("sample", ARTIFACTS, ids=lambda path: path.name)
def test_each_sample_is_detected_and_verifies(sample, tmp_path):
    archive = shutil.make_archive(tmp_path / "sent", "zip", sample)
    inspected = hotmem_pack.inspect(archive)
    assert inspected.format == sample.name and inspected.records
    assert run_json("verify", sample)["digest"] == inspected.digest


def test_the_fingerprint_is_hotmems():
    record = hotmem_pack.Record(
        identifier="a",
        fact_text="Hello",
        created_at="2026-01-01T00:00:00Z",
        source="swap",
        content_hash=sha256(b"a:Hello").hexdigest(),
    )
    assert hotmem_fingerprint(record).hex() == (
        "a526b130e253c2a639f7e2d1ec3505b79aa56c75efc20c6d3edcbeaa88e0f6a8"
    )


@given(states, st.sampled_from(WRITERS))
def test_records_return_with_their_digest(state, writer):
    to, settings = writer
    with tempfile.TemporaryDirectory() as scratch:
        source, out = write_jsonl(Path(scratch) / "in.jsonl", state), Path(scratch) / "out"
        report = hotmem_pack.export(source, to, out, settings=settings)
        assert (report.written, report.losses) == (len(state), {})
        assert hotmem_pack.verify(out).digest == hotmem_pack.inspect(source).digest


@pytest.mark.parametrize("to, settings", WRITERS)
def test_attachments_vectors_and_rare_fields_return_and_the_bytes_repeat(
    to, settings, tmp_path, monkeypatch
):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1790000000")
    vector = {"embedding": "AACAPwAAAAA=", "embedding_dim": 2, "embedding_model": "tiny"}
    rare = fact("a", updated_at="2026", parent_memory="b", related_memories=["b"], **vector)
    sources = [write_jsonl(tmp_path / "in.jsonl", [rare]), SAMPLES / "hotmem-bundle"]
    for name in ("first", "second"):
        hotmem_pack.export(sources, to, tmp_path / name, settings=settings)
    assert read_tree(tmp_path / "first") == read_tree(tmp_path / "second")
    assert list(hotmem_pack.read(tmp_path / "first")) == list(hotmem_pack.read(sources))
    hotmem_pack.clone(tmp_path / "first", tmp_path / "mount")
    fares = (SAMPLES / "hotmem-bundle/attachments/fares.csv").read_bytes()
    assert list(read_tree(tmp_path / "mount/attachments").values()) == [fares]


def test_a_deletion_travels_in_our_package(tmp_path):
    bundle = copy(SAMPLES / "hotmem-bundle", tmp_path)
    hotmem_pack.hydrate(bundle, tmp_path / "mount")
    (bundle / "attachments/fares.csv").unlink()
    hotmem_pack.export(bundle, "hotmem-package", tmp_path / "out")
    assert hotmem_pack.hydrate(tmp_path / "out", tmp_path / "mount").removed == 1


@pytest.mark.parametrize("to", ["hotmem-package", "hotmem-snapshot"])
def test_private_records_need_an_audience(to, tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", [fact("a"), labelled("b", audience="private")])
    with pytest.raises(UsageError, match="--audience"):
        hotmem_pack.export(source, to, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    hotmem_pack.export(source, to, tmp_path / "out", audience="team")
    assert [record.id for record in hotmem_pack.read(tmp_path / "out")] == ["a"]


def test_what_is_dead_is_written_as_hotmem_hides_it(tmp_path):
    dead = [labelled("a", status="revoked"), labelled("b", expires_at="2001-01-01")]
    source = write_jsonl(tmp_path / "in.jsonl", dead)
    report = hotmem_pack.export(source, "hotmem-package", tmp_path / "out")
    assert report.losses == {"promotion_state": 1, "ttl_seconds": 1}
    revoked, expired = hotmem_pack.read(tmp_path / "out")
    assert (revoked.promotion_state, expired.ttl_seconds) == ("ARCHIVED", 0)


def test_records_that_hotmem_would_merge_get_hashes_of_their_own(tmp_path):
    duplicates = [fact(name, "Likes tea", namespace=name) for name in "ab"]
    source, out = write_jsonl(tmp_path / "in.jsonl", duplicates), tmp_path / "out"
    assert hotmem_pack.export(source, "hotmem-package", out).losses == {}
    assert len({record.content_hash for record in hotmem_pack.read(out / "memories.jsonl")}) == 2
    assert list(hotmem_pack.read(out)) == list(hotmem_pack.read(source))


def test_a_snapshot_restores_its_copies_and_opens_no_target(tmp_path):
    hotmem_pack.clone(SNAPSHOT, tmp_path / "mount")
    assert read_tree(tmp_path / "mount/attachments") == read_tree(SNAPSHOT / "attachments")
    target = write_tree(tmp_path, {"secret.txt": "secret"}) / "secret.txt"
    checksum = sha256(b"secret").hexdigest()
    reference = {"identifier": "f", "memory_type": "file", "source_uri": str(target)}
    reference |= {"byte_length": 6, "source_checksum": checksum}
    source = write_jsonl(tmp_path / "in.jsonl", [reference])
    hotmem_pack.export(source, "hotmem-snapshot", tmp_path / "out")
    assert hotmem_pack.inspect(tmp_path / "out").attachments == 0
    assert [record.source_uri for record in hotmem_pack.read(tmp_path / "out")] == [str(target)]


def test_a_handoff_gives_its_memories_and_brief():
    report = Report()
    *memories, brief = hotmem_pack.read(HANDOFF, report=report)
    assert [record.fact_text for record in memories] == ["The winter timetable starts in November."]
    assert brief.identifier == "handoff/winter-timetable/resume-brief"
    assert [warning.where for warning in report.warnings] == ["session.jsonl"]


@pytest.mark.parametrize("sample", ARTIFACTS, ids=lambda path: path.name)
def test_every_damaged_file_is_listed_and_nothing_changes(sample, tmp_path):
    hotmem_pack.hydrate(PACKAGE, tmp_path / "mount")
    before = hotmem_pack.inspect(tmp_path / "mount").digest
    folder = copy(sample, tmp_path)
    listed = json.loads((folder / "manifest.json").read_text())["files"]
    for name in listed:
        (folder / name).write_bytes(b"?" + (folder / name).read_bytes()[1:])
    assert all(f"{name}: it does not match" in refusal(folder) for name in listed)
    run("hydrate", folder, "--mount", tmp_path / "mount", expect=3)
    assert hotmem_pack.inspect(tmp_path / "mount").digest == before


@pytest.mark.parametrize(
    "sample, keys, cause",
    [
        (PACKAGE, {"format": "hotmem-interchange-v2"}, "hotmem-interchange-v2"),
        (PACKAGE, {"format": None}, "names no format"),
        (SNAPSHOT, {"format": None}, "names no format"),
        (PACKAGE, {"schema_version": 2}, "upgrade"),
        (PACKAGE, {"record_count": 99}, "the manifest says 99"),
        (PACKAGE, {"files": {}}, "does not list memories.jsonl"),
        (PACKAGE, {"files": []}, "files"),
        (PACKAGE, {"files": {"gone.txt": {"size": 1, "sha256": "0"}}}, "missing"),
        (PACKAGE, {"files": {"../x": {"size": 1, "sha256": "0"}}}, "outside"),
        (SNAPSHOT, {"overall_sha256": "0"}, "overall_sha256"),
        (DELTA, {"fingerprint_version": 2}, "fingerprint_version"),
        (DELTA, {"counts": {"total_ops": 9}}, "the manifest says 9"),
        (DELTA, {"format": "hotmem-delta-v2"}, "hotmem-delta-v2"),
    ],
)
def test_a_wrong_manifest_is_refused_with_its_cause(sample, keys, cause, tmp_path):
    folder = copy(sample, tmp_path)
    edit_manifest(folder, lambda manifest: manifest.update(keys))
    assert cause in refusal(folder)


def test_a_cut_or_missing_manifest_and_a_link_out_are_refused(tmp_path):
    folder = copy(PACKAGE, tmp_path)
    (folder / "memories.jsonl").rename(tmp_path / "elsewhere")
    (folder / "memories.jsonl").symlink_to(tmp_path / "elsewhere")
    assert "outside" in refusal(folder)
    (folder / "manifest.json").write_text('{"format": "hotmem-')
    assert "manifest.json cannot be read" in refusal(folder)
    (folder / "manifest.json").unlink()
    assert "no manifest.json" in refusal(folder)


def test_gzip_is_checked_by_its_contents_too(tmp_path):
    out = tmp_path / "out"
    hotmem_pack.export(PACKAGE, "hotmem-package", out, settings={"compress": "gzip"})
    data = gzip.compress(gzip.decompress((out / "memories.jsonl.gz").read_bytes()).upper())
    (out / "memories.jsonl.gz").write_bytes(data)
    entry = {"size": len(data), "sha256": sha256(data).hexdigest()}
    edit_manifest(out, lambda manifest: manifest["files"]["memories.jsonl.gz"].update(entry))
    assert "its contents do not match" in refusal(out)


def test_an_invalid_line_costs_only_itself(tmp_path):
    folder = copy(PACKAGE, tmp_path)
    first, *rest = (folder / "memories.jsonl").read_bytes().splitlines(keepends=True)
    rewrite(folder, "memories.jsonl", b"".join([first[:40] + b"\n", *rest]))
    report = hotmem_pack.hydrate(folder, tmp_path / "mount")
    assert (report.loaded, report.problems[0].where) == (len(rest), "memories.jsonl:1")


def damage(value, data):
    """The JSON value with one of its parts, at any depth, replaced by anything."""
    if not (isinstance(value, dict | list) and value and data.draw(st.integers(0, 4))):
        return data.draw(json_values)
    key = data.draw(st.sampled_from(list(value if isinstance(value, dict) else range(len(value)))))
    value[key] = damage(value[key], data)
    return value


@pytest.mark.parametrize("sample", [*ARTIFACTS, SAMPLES / "hotmem-bundle"], ids=lambda p: p.name)
@given(data=st.data())
def test_damage_never_gives_a_traceback(sample, data):
    with tempfile.TemporaryDirectory() as scratch:
        folder = copy(sample, scratch)
        path = data.draw(st.sampled_from(sorted(folder.glob("*.json*"))))
        parts = path.read_bytes().splitlines() if path.suffix == ".jsonl" else [path.read_bytes()]
        parts[0] = json.dumps(damage(json.loads(parts[0]), data)).encode()
        path.write_bytes(b"\n".join(parts))
        if sample in ARTIFACTS and path.name not in ("manifest.json", "metadata.json"):
            rewrite(folder, path.name, path.read_bytes())
        try:
            report = hotmem_pack.inspect(folder)
        except PackError as error:
            assert str(error)
        else:
            assert report.records


def test_the_sample_delta_applies_once(tmp_path):
    hotmem_pack.hydrate(PACKAGE, tmp_path / "mount")
    first, second = (hotmem_pack.hydrate(DELTA, tmp_path / "mount") for _ in range(2))
    assert (first.loaded, first.updated, second.loaded, second.digest) == (2, 1, 0, first.digest)


def test_a_delta_is_refused_whole_if_a_record_has_changed_in_the_mount(tmp_path):
    mount = tmp_path / "mount"
    hotmem_pack.hydrate(PACKAGE, mount)
    sql(mount, "UPDATE memories SET importance = 0.1")
    before = hotmem_pack.inspect(mount).digest
    assert b"--force" in run("hydrate", DELTA, "--mount", mount, expect=3).stderr
    assert hotmem_pack.inspect(mount).digest == before
    assert hotmem_pack.hydrate(DELTA, mount, force=True).loaded == 2


def test_an_unknown_operation_refuses_the_delta(tmp_path):
    folder = copy(DELTA, tmp_path)
    data = (folder / "operations.jsonl").read_bytes().replace(b'"upsert"', b'"delete"', 1)
    rewrite(folder, "operations.jsonl", data)
    assert "operations.jsonl:1" in refusal(folder)


def test_removals_that_a_delta_only_counts_are_pointed_out(tmp_path):
    folder = copy(DELTA, tmp_path)
    edit_manifest(folder, lambda manifest: manifest["counts"].update(removed_since_base=2))
    assert [warning.code for warning in hotmem_pack.verify(folder).warnings] == [
        "removals-not-named"
    ]


@given(states, states)
def test_a_delta_leads_to_the_new_state_with_removals_archived(old, new):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        delta_between(folder, old, new)
        hotmem_pack.clone(folder / "old.jsonl", folder / "mount")
        hotmem_pack.hydrate(folder / "delta", folder / "mount")
        stored = {record.id: record for record in hotmem_pack.read(folder / "mount")}
        for record in hotmem_pack.read(folder / "new.jsonl"):
            row = without_duplicate_marker(stored.pop(record.id))
            assert hotmem_fingerprint(row) == hotmem_fingerprint(record)
        assert stored.keys() == {r["id"] for r in old} - {r["id"] for r in new}
        assert all(record.promotion_state == "ARCHIVED" for record in stored.values())


def test_a_delta_needs_since(tmp_path):
    assert (
        b"--since"
        in run("export", PACKAGE, "--to", "hotmem-delta", "-o", tmp_path / "delta", expect=2).stderr
    )


def test_a_delta_counts_changes_that_hotmem_would_skip(tmp_path):
    report = delta_between(tmp_path, [fact("a")], [fact("a", parent_memory="b")])
    assert (report.written, report.losses, operations(tmp_path)) == (0, {"parent_memory": 1}, [])


@pytest.mark.parametrize("is_removed", [False, True])
def test_a_delta_with_private_text_needs_an_audience(is_removed, tmp_path):
    states = [[fact("a")], [fact("a"), labelled("b", audience="private")]]
    old, new = states[::-1] if is_removed else states
    with pytest.raises(UsageError, match="--audience"):
        delta_between(tmp_path, old, new)
    assert delta_between(tmp_path, old, new, audience="private").written == 1
    assert not (tmp_path / "delta").stat().st_mode & 0o077


def test_a_record_that_turns_private_is_archived_without_its_text(tmp_path):
    new = [fact("a"), labelled("b", "A secret", audience="private")]
    delta_between(tmp_path, [fact("a"), fact("b")], new, audience="team")
    ((text, state),) = [
        (op["record"]["fact_text"], op["record"]["promotion_state"]) for op in operations(tmp_path)
    ]
    assert (text, state) == ("(withdrawn)", "ARCHIVED")


def test_an_invalid_line_is_not_taken_for_a_removal(tmp_path):
    with pytest.raises(UsageError, match="invalid records") as refusal:
        delta_between(tmp_path, [fact("a"), fact("b")], [fact("a"), ["not a record"]])
    assert refusal.value.problems[0].where.endswith("new.jsonl:2")


@pytest.mark.parametrize("form", ["hotmem-package", "hotmem-snapshot"])
def test_a_delta_is_not_for_more_eyes_than_its_base_by_oversight(form, tmp_path):
    source = write_jsonl(tmp_path / "all.jsonl", [labelled("a", audience="public"), fact("b")])
    base, delta = tmp_path / "base", tmp_path / "delta"
    hotmem_pack.export(source, form, base, audience="public")
    with pytest.raises(UsageError, match="--audience public"):
        hotmem_pack.export(source, "hotmem-delta", delta, since=base)
    assert not delta.exists()


def test_a_package_that_dropped_an_invalid_line_removes_nothing_from_a_mirror(tmp_path):
    source = write_jsonl(tmp_path / "all.jsonl", [fact("a"), fact("b")])
    hotmem_pack.hydrate(source, tmp_path / "mount")
    source.write_bytes(source.read_bytes()[:-9])
    assert hotmem_pack.export(source, "hotmem-package", tmp_path / "package").invalid == 1
    assert hotmem_pack.hydrate(tmp_path / "package", tmp_path / "mount", mirror=True).removed == 0
