"""Packages, snapshots, deltas, handoffs and bundles, to and from the real HotMem."""

import json
import shutil
from hashlib import sha256

import pytest
from interop.test_hotmem_mount import LONG_AGO, post, rows, their_mount, their_search
from peers import hotmem, hotmem_server
from support import SAMPLES, read_tree, run, run_json, sql, write_jsonl, write_tree

import hotmem_pack

RICH = {
    "id": "rich",
    "identifier": "ops/Ünïcode",
    "fact_text": 'Tide\ttables\u2028 say "high" \x7f 𝄞',
    "fact_summary": "Every field is set",
    "source": "notes",
    "importance": 1e-7,
    "metadata": {"floats": [1e-5, 1e16, 2.0], "big": 2**70, "é": {"𝄞": 1, "\uffff": None}},
    "provenance": {"by": "import"},
    "ttl_seconds": 10**10,
    "created_at": LONG_AGO,
    "namespace": "ops",
    "tier": "cold",
    "promotion_state": "READY",
    "promotion_candidate": 1,
    "tags": ["a", 1],
}
RECORDS = [
    RICH,
    {"id": "undated", "identifier": "pier", "fact_text": "The pier closes at dusk."},
    {"id": "gone", "identifier": "pier", "fact_text": "The old crane is blue."},
    {"id": "moved", "identifier": "pier", "fact_text": "Nets dry on the north wall."},
    {"id": "summary", "identifier": "pier", "fact_summary": "Only a summary"},
    {"id": "lapsed", "identifier": "pier", "fact_text": "Fog until noon.", "ttl_seconds": 600},
    {
        "id": "revoked",
        "identifier": "pier",
        "fact_text": "Swimming is allowed.",
        "metadata": {"pack": {"v": 1, "status": "revoked"}},
    },
]
LATER = [
    RICH | {"importance": 1},
    RECORDS[1] | {"fact_text": "The pier stays open all night."},
    RECORDS[3] | {"id": "a-new-id"},
    *RECORDS[4:],
    {"id": "added", "identifier": "pier", "fact_text": "A second ferry starts in May."},
]
WRITERS = [["hotmem-package"], ["hotmem-package", "--set", "compress=gzip"], ["hotmem-snapshot"]]


def database(mount):
    return mount / "hotmem.sqlite"


def export(source, output, *to):
    return run_json("export", source, "-o", output, "--to", *to)


def digest(source):
    return hotmem_pack.inspect(source).digest


def dump(mount, folder, *flags):
    hotmem("snapshot", "--db", database(mount), "--file", folder, *flags)
    return folder


def produce(mount, base, folder, *flags):
    hotmem("delta", "produce", "--db", database(mount), "--base", base, "--out", folder, *flags)
    return folder


def apply(delta, mount, check=True):
    return hotmem("delta", "apply", "--delta", delta, "--db", database(mount), check=check)


def manifest(folder):
    return json.loads((folder / "manifest.json").read_text())


def as_given_to_hotmem(ours):
    return {name: row | {"created_at": row["created_at"] or ""} for name, row in ours.items()}


@pytest.fixture
def given(tmp_path):
    return write_jsonl(tmp_path / "given.jsonl", RECORDS)


@pytest.mark.parametrize("to", WRITERS, ids=" ".join)
def test_hotmem_verifies_and_hydrates_what_we_write(to, given, tmp_path):
    export(given, tmp_path / "out", *to)
    assert "valid=True" in hotmem("verify", tmp_path / "out").stdout
    theirs = their_mount(tmp_path / "theirs", tmp_path / "out")
    hotmem_pack.hydrate(tmp_path / "out", tmp_path / "ours")
    assert rows(theirs) == as_given_to_hotmem(rows(tmp_path / "ours"))
    found = their_search(theirs, "pier")
    assert len(found) == 5 and not {"Fog until noon.", "Swimming is allowed."} & set(found)
    again = dump(theirs, tmp_path / "again", "--package")
    assert digest(again) == digest(tmp_path / "out")
    ours = manifest(tmp_path / "out")
    assert manifest(again)["logical_id"] == ours.get("logical_id", ours.get("snapshot_id"))


@pytest.mark.parametrize("to", WRITERS, ids=" ".join)
def test_hotmem_stores_a_bundle_with_attachments_as_our_mount_does(to, tmp_path):
    export(SAMPLES / "okf", tmp_path / "out", *to, "--audience", "private")
    assert "valid=True" in hotmem("verify", tmp_path / "out").stdout
    theirs = their_mount(tmp_path / "theirs", tmp_path / "out")
    hotmem_pack.hydrate(SAMPLES / "okf", tmp_path / "ours")
    assert rows(theirs) == as_given_to_hotmem(rows(tmp_path / "ours"))


@pytest.mark.parametrize(
    "name, flags",
    [
        ("package", ["--package"]),
        ("gzip", ["--package", "--gz"]),
        ("snapshot", []),
        ("swap.jsonl", []),
        ("swap.jsonl.gz", []),
    ],
)
def test_we_load_what_hotmem_writes_as_it_does(name, flags, given, tmp_path):
    artifact = dump(their_mount(tmp_path / "first", given), tmp_path / name, *flags)
    report = run_json("hydrate", artifact, "--mount", tmp_path / "ours")
    assert (report["loaded"], report["invalid"]) == (len(RECORDS), 0)
    assert rows(tmp_path / "ours") == rows(their_mount(tmp_path / "theirs", artifact))
    if artifact.is_dir():
        assert run_json("verify", artifact)["digest"] == report["digest"]


def test_the_attachments_of_a_snapshot_are_restored(tmp_path):
    theirs = write_tree(tmp_path / "theirs", {"a.txt": "first second", "big.bin": b"x" * 9000})
    ranges = [
        {"file_uri": "a.txt", "byte_offset": 0, "byte_length": 5},
        {"file_uri": "a.txt", "byte_offset": 6, "byte_length": 6},
        {"file_uri": "big.bin", "byte_offset": 0, "byte_length": 9000},
    ]
    ranges[1]["source_checksum"] = sha256(b"second").hexdigest()
    with hotmem_server("--mount", theirs) as url:
        for span in ranges:
            post(f"{url}/v1/add", identifier="files", **span)
    snapshot = dump(theirs, tmp_path / "snapshot", "--attach")
    assert run_json("clone", snapshot, tmp_path / "ours")["loaded"] == 3
    restored = read_tree(tmp_path / "ours/attachments")
    assert restored == {sha256(data).hexdigest(): data for data in (b"first", b"second")}

    export(tmp_path / "ours", tmp_path / "back", "hotmem-snapshot")
    assert "valid=True" in hotmem("verify", tmp_path / "back").stdout
    assert read_tree(tmp_path / "back/attachments") == restored
    assert manifest(tmp_path / "back")["attachments"] == manifest(snapshot)["attachments"]


@pytest.mark.parametrize("flags", [[], ["--gz"]], ids=["plain", "gzip"])
def test_we_apply_hotmems_delta_to_a_mount_made_from_its_base(flags, given, tmp_path):
    upstream = their_mount(tmp_path / "upstream", given)
    base = dump(upstream, tmp_path / "base", "--package")
    ours, theirs = tmp_path / "ours", their_mount(tmp_path / "theirs", base)
    run("hydrate", base, "--mount", ours)
    with hotmem_server("--mount", upstream) as url:
        post(f"{url}/v1/add", identifier="pier", fact="A second ferry starts in May.")
        post(f"{url}/v1/add", identifier="pier", fact="Nets dry on the north wall.")  # A new id.
        post(f"{url}/v1/memory/rich/promote", to_state="PROMOTED")
        post(f"{url}/v1/memory/undated/candidate", candidate=True)
    delta = produce(upstream, base, tmp_path / "delta", *flags)

    assert run_json("verify", delta)["records"] == 4
    report = run_json("hydrate", delta, "--mount", ours)
    assert (report["loaded"], report["updated"], report["conflicts"]) == (4, 2, 0)
    apply(delta, theirs)
    assert rows(ours) == rows(theirs)
    assert run_json("hydrate", delta, "--mount", ours)["loaded"] == 0


@pytest.mark.parametrize("route", ["our package", "our mount"])
def test_hotmems_delta_changes_a_record_that_has_no_date(route, given, tmp_path):
    ours, upstream, base = tmp_path / "ours", tmp_path / "upstream", tmp_path / "base"
    run("hydrate", given, "--mount", ours)
    if route == "our package":
        export(given, base, "hotmem-package")
        their_mount(upstream, base)
    else:
        dump(shutil.copytree(ours, upstream), base, "--package")
    hotmem("promote", "--db", database(upstream), "--memory-id", "undated", "--to", "READY")
    delta = produce(upstream, base, tmp_path / "delta")
    report = run_json("hydrate", delta, "--mount", ours)
    assert (report["loaded"], report["conflicts"]) == (1, 0)
    assert rows(ours)["undated"]["promotion_state"] == "READY"


@pytest.mark.parametrize("compress", ["none", "gzip"])
@pytest.mark.parametrize("base_by", ["us", "hotmem"])
def test_hotmem_applies_our_delta(base_by, compress, given, tmp_path):
    base, delta = tmp_path / "base", tmp_path / "delta"
    export(given, base, "hotmem-package")
    if base_by == "hotmem":
        base = dump(their_mount(tmp_path / "first", base), tmp_path / "their-base", "--package")
    theirs = their_mount(tmp_path / "theirs", base)
    later = write_jsonl(tmp_path / "later.jsonl", LATER)
    export(later, delta, "hotmem-delta", "--since", base, "--set", f"compress={compress}")

    assert "applied=6" in apply(delta, theirs).stdout
    assert "skipped=6" in apply(delta, theirs).stdout
    assert set(their_search(theirs, "pier")) == {
        RICH["fact_text"],
        "The pier stays open all night.",
        "Nets dry on the north wall.",
        "Only a summary",
        "A second ferry starts in May.",
    }
    archived = sql(theirs, "SELECT id FROM memories WHERE promotion_state = 'ARCHIVED' ORDER BY 1")
    assert archived == [("gone",), ("moved",), ("revoked",)]

    # HotMem's own delta between the same two states names the same operations and result.
    its_own = produce(theirs, base, tmp_path / "its-own")
    for key in ("base", "counts", "resulting_state_fingerprint"):
        assert manifest(delta)[key] == manifest(its_own)[key]
    run("hydrate", base, "--mount", tmp_path / "ours")
    run("hydrate", delta, "--mount", tmp_path / "ours")
    assert as_given_to_hotmem(rows(tmp_path / "ours")) == rows(theirs)


def test_hotmem_follows_a_chain_of_edits_to_pages(tmp_path):
    page = "---\ntype: note\n---\n{}\n".format
    wiki = write_tree(tmp_path / "wiki", {"a.md": page("First a."), "b.md": page("First b.")})
    export(wiki, tmp_path / "state-0", "hotmem-package", "--from", "okf")
    theirs = their_mount(tmp_path / "theirs", tmp_path / "state-0")
    (wiki / "b.md").rename(wiki / "c.md")
    for step in (1, 2):
        write_tree(wiki, {"a.md": page(f"Draft {step}.")})
        since = ["--since", tmp_path / f"state-{step - 1}", "--from", "okf"]
        export(wiki, tmp_path / f"delta-{step}", "hotmem-delta", *since)
        export(wiki, tmp_path / f"state-{step}", "hotmem-package", "--from", "okf")
    assert apply(tmp_path / "delta-2", theirs, check=False).returncode == 1
    for step in (1, 2):
        apply(tmp_path / f"delta-{step}", theirs)
    assert sorted(map(str.strip, their_search(theirs, "draft"))) == ["Draft 2.", "First b."]


@pytest.mark.parametrize("mode", ["resume", "archive"])
def test_we_load_a_handoff_as_hotmem_does(mode, tmp_path):
    session = {"id": "s1", "label": "pier", "started_at": LONG_AGO, "ended_at": LONG_AGO}
    entries = [
        {"type": "turn", "role": "user", "text": "When does the pier close?"},
        {"type": "decision", "text": "Close the pier at dusk."},
        {"type": "memory_item", "identifier": "pier", "fact": "It closes at dusk.", "tags": ["é"]},
    ]
    envelope = {"format": "codex-export-v1", "session": session}
    source = write_tree(tmp_path / "session", {"export.json": json.dumps(envelope)})
    write_jsonl(
        source / "session.jsonl",
        [entry | {"id": f"e{n}", "seq": n} for n, entry in enumerate(entries, 1)],
    )
    package, theirs = tmp_path / "handoff", tmp_path / "theirs"
    options = ["--source", source, "--out", package, "--mode", mode, "--consent", "a test"]
    hotmem("handoff", "prepare", *options)
    theirs.mkdir()
    hotmem("handoff", "hydrate", package, "--db", database(theirs))

    assert run_json("hydrate", package, "--mount", tmp_path / "ours")["loaded"] == 2
    undated = {name: row | {"created_at": None} for name, row in rows(theirs).items()}
    assert rows(tmp_path / "ours") == undated


def test_we_load_a_memory_bundle_as_hotmem_does(tmp_path):
    bundle = SAMPLES / "hotmem-bundle"
    run("hydrate", bundle, "--mount", tmp_path / "ours")
    theirs = their_mount(tmp_path / "theirs", bundle)
    query = (
        "SELECT identifier, fact_text, fact_summary, source, importance, tier, memory_type, "
        "byte_length, json(tags) FROM memories ORDER BY 1, 2"
    )
    assert len(sql(theirs, query)) == 6
    assert sql(tmp_path / "ours", query) == sql(theirs, query)


def test_hotmem_keeps_the_equal_memories_of_several_users(tmp_path):
    chain = [
        {"ann": "tea", "bo": "tea"},
        {"al": "tea", "ann": "tea", "bo": "tea"},
        {"ann": "tea", "bo": "tea", "cy": "coffee"},
        {"ann": "coffee", "bo": "tea", "cy": "coffee"},
        {"bo": "tea", "cy": "coffee"},
    ]
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    query = "SELECT namespace, fact_text FROM memories WHERE promotion_state != 'ARCHIVED'"
    for step, drinks in enumerate(chain):
        records = [
            {"id": name, "namespace": name, "identifier": "drink", "fact_text": text}
            for name, text in drinks.items()
        ]
        state, out = write_jsonl(tmp_path / f"{step}.jsonl", records), tmp_path / f"out-{step}"
        if step:
            hotmem_pack.export(state, "hotmem-delta", out, since=tmp_path / f"{step - 1}.jsonl")
            apply(out, theirs)
        else:
            hotmem_pack.export(state, "hotmem-package", out)
            their_mount(theirs, out)
        hotmem_pack.hydrate(out, ours)
        assert dict(sql(theirs, query)) == dict(sql(ours, query)) == drinks
