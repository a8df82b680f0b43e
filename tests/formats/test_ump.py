import json
import re
from codecs import BOM_UTF8
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given, strategies as st
from support import SAMPLES, run, sql, write_jsonl, write_tree

import hotmem_pack as hp
from hotmem_pack.lifecycle import audience_of, expiry_of, is_live, status_of, trust_of

HOME = SAMPLES / "ump"
SAMPLE = HOME / "memory.ump.json"
SIGNER = "did:key:z6MkehRgf7yJbgaGfYsdoAsKdBPE3dj2CYhowQdcjqSJgvVd"
# Hashed and signed by a separate implementation, from the key seed 0x00 to 0x1f.
SIGNED = {
    "ump": "1.0",
    "id": "urn:ump:pearsexample",
    "kind": "semantic",
    "body": {"text": "The orchard has 40 pear trees."},
    "scope": {"owner": SIGNER, "visibility": "private"},
    "time": {"created": "2026-05-01T08:00:00Z", "valid_to": None},
    "lifecycle": {"status": "active", "confidence": 1.0},
    "integrity": {
        "content_hash": "blake3:bjgpkzbywk2lwyiykkbuegxiucwrc5ktzks2xudgktplejlwhzba",
        "signature": "ed25519:KSLz+KPJ8GAuuRKdU1kQhXx9FkDeQLXtz2jEu+McFGo4xeCcvE2IQbOWx1cpHOkn"
        "ifTL9y0C3YRaWNKzm9uCBQ==",
        "signer": SIGNER,
    },
}
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-9, 9) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


def document(name="a", text="text", **fields):
    return {
        "ump": "1.0",
        "id": f"urn:ump:{name}",
        "kind": "semantic",
        "body": {"text": text},
        "scope": {"owner": "me", "visibility": "shared"},
        "time": {"created": "2026-01-01T00:00:00Z"},
        **fields,
    }


def saved(folder, *documents, name="memory.ump.json"):
    return write_tree(folder, {name: json.dumps(documents)}) / name


def exported(source, folder, **options):
    report = hp.export(source, "ump", folder / "out.ump.json", force=True, **options)
    return report, json.loads((folder / "out.ump.json").read_text())


def by_name(source):
    return {record.id.removeprefix("urn:ump:"): record for record in hp.read(source)}


def live(source):
    return {name for name, record in by_name(source).items() if is_live(record, datetime.now(UTC))}


def is_recalled(written):
    """By the specification's rule, which ignores `superseded_by`."""
    end = written["time"].get("valid_to")
    is_over = end and datetime.fromisoformat(end) < datetime.now(UTC)
    return written["lifecycle"]["status"] != "tombstoned" and not is_over


def codes(notices):
    return [notice.code for notice in notices]


def test_states_audiences_and_links(tmp_path):
    records = by_name(HOME)
    assert live(HOME) == {"capacity", "timetablenew", "seasick", "mooring"}
    statuses = [status_of(records[name]) for name in ("timetableold", "ramp", "mooring")]
    assert statuses == ["superseded", "revoked", "draft"]
    audiences = [audience_of(records[name]) for name in ("capacity", "ramp", "seasick")]
    assert audiences == ["public", "team", "private"]
    assert expiry_of(records["fog"]) == datetime(2026, 4, 5, 9, tzinfo=UTC)
    assert {trust_of(record) for record in records.values()} == {"unverified"}
    assert records["mooring"].fact_text == "Make the bow line fast first.\n\nThen lower the ramp."
    hp.hydrate(HOME, tmp_path / "mount")
    found = hp.search("first crossing leaves fog", tmp_path / "mount").results
    assert {hit.id for hit in found} <= {"urn:ump:timetablenew", "urn:ump:mooring"}
    assert found[0].id == "urn:ump:timetablenew"


def test_a_file_returns_through_a_package_and_a_mount(tmp_path):
    hp.pack(SAMPLE, tmp_path / "a.hmpack")
    hp.hydrate(tmp_path / "a.hmpack", tmp_path / "mount")
    report, written = exported(tmp_path / "mount", tmp_path)
    assert report.losses == {}
    assert {d["id"]: d for d in written} == {d["id"]: d for d in json.loads(SAMPLE.read_text())}
    assert hp.inspect(tmp_path / "out.ump.json").digest == hp.inspect(SAMPLE).digest


def test_every_form_of_a_record_is_the_same_record(tmp_path):
    one = document(text="Two\n\n  lines")
    front = {key: value for key, value in one.items() if key != "body"}
    yaml = (
        'ump: 1.0\nid: urn:ump:a\nkind: semantic\nscope:\n  owner: me\n  visibility: "shared"\n'
        "time:\n  created: 2026-01-01T00:00:00Z"
    )
    forms = [
        json.dumps([one], indent=2),
        json.dumps(one),
        json.dumps(one, indent=2, sort_keys=True),
        f"\n{json.dumps(one)}\n\n",
        f"---\n{json.dumps(front, indent=2)}\n---\n\nTwo\n\n  lines\n",
        f"---\n{yaml}\n---\n\nTwo\n\n  lines",
    ]
    for text in forms:
        for data in (text.encode(), BOM_UTF8 + text.replace("\n", "\r\n").encode()):
            write_tree(tmp_path, {"unnamed": data})
            assert (
                hp.inspect(tmp_path / "unnamed").digest == hp.inspect(saved(tmp_path, one)).digest
            )


def test_an_array_larger_than_a_chunk_is_cut_only_between_records(tmp_path):
    decoys = {"text": ', {"ump": ' * 500, "structured": {"a": [{"ump": 1}, {"ump": 2}]}}
    names = ["".join(chr(97 + int(digit)) for digit in str(number)) for number in range(600)]
    path = saved(tmp_path, *(document(name, body=decoys) for name in names))
    assert path.stat().st_size > 3 << 20 and list(by_name(path)) == names


def test_the_servers_key_is_never_read(tmp_path):
    saved(tmp_path, document())
    write_tree(tmp_path, {"key.json": '{"seed": "hush"}', "audit.log.jsonl": "hush"})
    output = run("import", tmp_path).stdout
    assert len(output.splitlines()) == 1 and b"hush" not in output


def test_a_sound_signature_passes_and_returns(tmp_path):
    report, written = exported(saved(tmp_path, SIGNED), tmp_path)
    assert (report.invalid, report.warnings, written) == (0, [], [SIGNED])


@pytest.mark.parametrize(
    ("changes", "problems", "warnings"),
    [
        ({"body": {"text": "The orchard has 41 pear trees."}}, 1, []),
        ({"integrity": SIGNED["integrity"] | {"signature": "ed25519:" + "A" * 86 + "=="}}, 1, []),
        ({"integrity": SIGNED["integrity"] | {"signer": SIGNER[:-1] + "e"}}, 1, []),
        ({"integrity": SIGNED["integrity"] | {"signer": "did:web:example"}}, 0, ["unchecked"]),
        ({"lifecycle": {"status": "tombstoned"}}, 0, ["integrity"]),
    ],
)
def test_a_failed_check(tmp_path, changes, problems, warnings):
    report = hp.inspect(saved(tmp_path, SIGNED | changes, document()))
    assert (report.invalid, codes(report.warnings)) == (problems, warnings)


def test_a_change_in_the_mount_is_written_without_the_old_signature(tmp_path):
    mount = tmp_path / "mount"
    hp.hydrate(saved(tmp_path, SIGNED, document()), mount)
    sql(mount, "UPDATE memories SET importance = 0.75")
    report, written = exported(mount, tmp_path)
    assert SIGNED in written and report.losses == {"importance": 1}
    assert by_name(tmp_path / "out.ump.json")["a"].importance == 0.75
    sql(mount, "UPDATE memories SET fact_text = 'Gone.', promotion_state = 'ARCHIVED'")
    report, written = exported(mount, tmp_path)
    assert report.losses == {"ump.integrity": 1}
    for one in written:
        assert one["body"]["text"] == "Gone." and "integrity" not in one and not is_recalled(one)


def test_consent_holds_in_every_output(tmp_path):
    body = {"text": "kept", "structured": {"pin": "hush", "people": [{"mail": "hush", "n": 1}]}}
    paths = ["body.structured.pin", "body.structured.people.mail", "no.such.path"]
    source = saved(
        tmp_path,
        document("a", "hush", consent={"exportable": False}),
        document("b", body=body, consent={"redact": paths}),
        document("c", "hush", consent={"redact": ["body.text"]}),
        document("d", lifecycle={"status": "tombstoned"}, consent={"redact": ["lifecycle"]}),
    )
    assert b"hush" not in run("import", source).stdout
    report, written = exported(source, tmp_path)
    assert (report.written, report.withheld) == (3, 1)
    assert codes(report.warnings) == ["not-exportable", "redacted", "redacted", "redacted"]
    assert written[0]["body"]["structured"]["people"] == [{"n": 1}]
    assert live(tmp_path / "out.ump.json") == {"b", "c"}


def test_unclear_labels_are_the_safe_ones(tmp_path):
    odd = document(scope={"owner": "me", "visibility": "friends"}, lifecycle={"status": "zombie"})
    record = by_name(saved(tmp_path, odd))["a"]
    assert (audience_of(record), status_of(record)) == ("private", "deprecated")


def test_versions(tmp_path):
    assert exported(saved(tmp_path, document(ump="0.1")), tmp_path)[1] == [document()]
    assert b"version '2.0'" in run("import", saved(tmp_path, document(ump="2.0")), expect=3).stderr


def test_amhs_dialect_becomes_the_specification(tmp_path):
    old = {
        "id": "urn:ump:m-1",
        "kind": "episodic",
        "body": "Old.",
        "scope": {"owner": "baker", "namespace": "project:bakery", "visibility": "private"},
        "provenance": {"actor": "baker", "actor_kind": "human", "source": "note:1"},
        "created": "2026-05-01T08:00:00.000Z",
        "status": "tombstoned",
    }
    new = old | {"id": "urn:ump:m-2", "status": "active", "supersedes": "urn:ump:m-1"}
    report, (first, second) = exported(saved(tmp_path, old, new, name="export.json"), tmp_path)
    assert codes(report.warnings) == ["partial"]
    assert second["supersedes"] == [first["id"]] and second["scope"]["project"] == "project:bakery"
    assert (is_recalled(first), is_recalled(second)) == (False, True)
    assert (first["provenance"]["actor_kind"], first["provenance"]["source"]) == (
        "user",
        {"ref": "note:1"},
    )


def test_deletions_reach_a_mount_and_spare_another_store(tmp_path):
    mine, mount = [document(name) for name in "abc"], tmp_path / "mount"
    hp.hydrate(saved(tmp_path / "one", *mine), mount)
    theirs = document("x", scope={"owner": "you"})
    assert hp.hydrate(saved(tmp_path / "two", theirs), mount).removed == 0
    with pytest.raises(hp.RefusedError, match="--namespace"):
        hp.hydrate(saved(tmp_path / "three", document("y")), mount)
    write_tree(tmp_path, {"a.ump.json": json.dumps(mine[0])})
    assert hp.hydrate(tmp_path / "a.ump.json", mount).removed == 0
    without_oldest = hp.hydrate(saved(tmp_path / "one", *mine[1:]), mount)
    assert (without_oldest.removed, without_oldest.updated) == (1, 0)
    assert by_name(mount).keys() == {"b", "c", "x"}


def test_a_replaced_record_names_its_successor_and_is_not_recalled(tmp_path):
    written = exported(SAMPLES / "amh", tmp_path, settings={"owner": SIGNER})[1]
    old, new = (next(d for d in written if f"{n} hours" in d["body"]["text"]) for n in (12, 24))
    assert (old["superseded_by"], new["supersedes"]) == ([new["id"]], [old["id"]])
    assert sum(map(is_recalled, written)) == 4 and not is_recalled(old)
    assert {one["scope"]["owner"] for one in written} == {SIGNER}


def test_what_ump_does_to_a_carried_record_holds(tmp_path):
    note = {"id": "n1", "identifier": "n", "fact_text": "one", "tags": ["x"]}
    (written,) = exported(write_jsonl(tmp_path / "in.jsonl", [note]), tmp_path)[1]
    written["scope"]["visibility"], written["lifecycle"]["status"] = "private", "tombstoned"
    written["body"]["text"], written["consent"] = "two", {"retention": "P1D"}
    record = by_name(saved(tmp_path, written))["n1"]
    assert (record.fact_text, record.tags) == ("two", ["x"])
    assert (audience_of(record), status_of(record)) == ("private", "revoked")
    assert exported(tmp_path / "memory.ump.json", tmp_path)[1][0]["consent"] == {"retention": "P1D"}


@given(
    note=st.fixed_dictionaries(
        {"id": st.text(min_size=1), "identifier": st.just("n"), "fact_summary": st.just("s")},
        optional={
            "fact_text": st.text(),
            "created_at": st.sampled_from(["2026-01-01 10:00:00.123456", "yesterday"]),
            "ttl_seconds": st.sampled_from([-5, 5, 10**10]),
            "provenance": st.dictionaries(st.text(), JSON_VALUES, max_size=2),
        },
    ),
    status=st.sampled_from(["active", "draft", "deprecated", "superseded", "revoked", "expired"]),
    audience=st.sampled_from(["private", "team", "public", "unclear"]),
)
def test_a_record_from_elsewhere_is_valid_and_returns(tmp_path_factory, note, status, audience):
    folder = tmp_path_factory.mktemp("ump")
    note["metadata"] = {"pack": {"v": 1, "status": status, "audience": audience}}
    source = write_jsonl(folder / "in.jsonl", [note])
    report, (written,) = exported(source, folder)
    assert report.losses == {}
    assert hp.inspect(folder / "out.ump.json").digest == hp.inspect(source).digest
    assert re.fullmatch("urn:ump:[a-z2-7]+", written["id"]) and written["body"]["text"]
    time = written["time"]
    assert all(re.fullmatch(r"[\d-]{10}T[\d:]{8}\.\d{3}Z", value) for value in time.values())
    assert time.get("valid_from", time["created"]) <= time.get("valid_to", "9")
    assert is_recalled(written) == bool(live(source))
    visibility = {"team": "shared", "public": "public"}.get(audience, "private")
    assert written["scope"]["visibility"] == visibility


def test_a_cut_array_is_refused_and_a_cut_line_is_one_invalid_record(tmp_path):
    lines = [json.dumps(document(name)) for name in "abc"]
    cut = {"a.ump.json": SAMPLE.read_bytes()[:-50], "b.ump.json": "\n".join(lines)[:-9]}
    write_tree(tmp_path, cut)
    result = run("hydrate", tmp_path / "a.ump.json", "--mount", tmp_path / "mount", expect=3)
    assert b"cut short" in result.stderr and not (tmp_path / "mount").exists()
    hp.hydrate(saved(tmp_path, *map(json.loads, lines)), tmp_path / "mount")
    report = hp.hydrate(tmp_path / "b.ump.json", tmp_path / "mount")
    assert (report.skipped, report.invalid, report.removed) == (2, 1, 0)
    assert report.problems[0].where.endswith("b.ump.json:3")


@given(data=st.data())
def test_damaged_input_never_gives_a_traceback(tmp_path_factory, data):
    folder, documents = tmp_path_factory.mktemp("ump"), json.loads(SAMPLE.read_text())
    paths = st.sampled_from(["body", "body.text", "id", "ump", "time", "scope", "relations.0"])
    for one in documents:
        one["consent"] = {"redact": data.draw(st.lists(paths, max_size=1)), "retention": "P1D"}
        target = data.draw(st.sampled_from([one, *(v for v in one.values() if type(v) is dict)]))
        keys = [key for key in (*target, "integrity", "structured") if key != "ump"]
        target[data.draw(st.sampled_from(keys))] = data.draw(JSON_VALUES)
    write_tree(folder, {"in/a.ump.md": b"---\n" + data.draw(st.binary(max_size=9)) + b"\n---\nx"})
    saved(folder / "in", *documents)
    with suppress(hp.PackError):
        report, written = exported(folder / "in", folder)
        assert len(written) + report.invalid + report.withheld == 7


def test_what_a_file_carries_does_not_change_its_format(tmp_path):
    exported(SAMPLES / "pmp", tmp_path)
    assert hp.inspect(tmp_path / "out.ump.json").format == "ump"


def test_a_tombstone_with_its_text_erased_takes_effect(tmp_path):
    hp.hydrate(saved(tmp_path, document("a"), document("b")), tmp_path / "mount")
    erased = document("b", "", lifecycle={"status": "tombstoned"})
    assert hp.hydrate(saved(tmp_path, document("a"), erased), tmp_path / "mount").invalid == 0
    assert live(tmp_path / "mount") == {"a"}
