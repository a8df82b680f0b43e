import json
import shutil
import tempfile
from pathlib import Path

import ckdl
import pytest
from blake3 import blake3
from hypothesis import given, strategies as st
from support import SAMPLES, read_tree, run, run_json, sql, write_jsonl, write_tree

import hotmem_pack
from hotmem_pack import RefusedError, Report
from hotmem_pack.lifecycle import audience_of, is_hidden

MANIFEST = "_integrity/manifest.json"
SIGNATURE = "_integrity/signatures/owner.sig"
TEAM = 'page audience="team"'
# Every word that gives the private page away has "zebra" in it.
MIXED = {
    "_index.md": "[Zebra wages](zebra-hr/zebra-pay.md), [Oak](oak.md)",
    "_changelog.md": "Raised zebra's pay.",
    "CONTEXT-RULE.md": "Never quote zebra figures.",
    "zebra-hr/_index.md": "The zebra folder.",
    "zebra-hr/_index.kdl": TEAM,
    "zebra-hr/zebra-pay.md": "# Zebra wages\nZebra earns 90. See [oak](../oak.md).",
    "zebra-hr/zebra-pay.kdl": 'page id="zebra7" title="Zebra wages" audience="private"',
    "zebra-hr/zebra-chart.png": b"\x89zebra",
    "zebra-unlabelled.md": "zebra",
    "zebra-orphan.kdl": TEAM,
    "_history/zebra-hr/zebra-pay/1.md": "Zebra earns 80.",
    "_history/zebra-hr/zebra-pay/1.kdl": TEAM,
    "_history/zebra-deleted.r1.md": "zebra",
    "_history/zebra-deleted.r1.kdl": TEAM,
    "_history/oak/1.md": "Oak, while it still told of zebra.",
    "_history/oak/2.md": "Oak, earlier.",
    "_history/oak/2.kdl": TEAM,
    "evidence/zebra-chat.txt": "zebra",
    "evidence/call.md": "We spoke of ZEBRA  WAGES.",
    "evidence/call.kdl": TEAM,
    "oak.md": "# Oak\nA tree.",
    "oak.kdl": 'audience "team"\ntags "tree" "zebra7"\nrelated "zebra-hr/zebra-pay.md" "elm.md"',
    "elm.md": "# Elm\nAnother tree.",
    "elm.kdl": 'audience "public" // Split from Zebra wages.\nsummary "Unlike zebra-pay"',
    SIGNATURE: "zebra",
}


def digests(files, suffix=".md"):
    data = {path: text.encode() if type(text) is str else text for path, text in files.items()}
    return {path: blake3(text).hexdigest() for path, text in data.items() if path.endswith(suffix)}


def bundle(root, files, manifest=None):
    listed = {"files": digests(files)} if manifest is None else manifest
    text = listed if type(listed) is str else json.dumps(listed)
    return write_tree(root, {"_bundle.kdl": 'bundle id="b"', MANIFEST: text, **files})


def by_path(source, **options):
    return {record.source_uri: record for record in hotmem_pack.read(source, **options)}


def page_with(sidecar, text="Text."):
    with tempfile.TemporaryDirectory() as scratch:
        return by_path(bundle(scratch, {"a.md": text, "a.kdl": sidecar}))["a.md"]


def warnings_of(source, **options):
    report = Report()
    list(hotmem_pack.read(source, report=report, **options))
    return [(warning.where, warning.code) for warning in report.warnings]


@pytest.fixture
def sample(tmp_path):
    return shutil.copytree(SAMPLES / "akf", tmp_path / "akf")


def test_the_sample_gives_roles_labels_and_links():
    records = by_path(SAMPLES / "akf")
    assert {path: (r.pack["role"], audience_of(r)) for path, r in records.items()} == {
        "CONTEXT-RULE.md": ("instructions", "private"),
        "_bundle.kdl": ("asset", "private"),
        "_changelog.md": ("log", "private"),
        "_history/care/pruning/1.md": ("revision", "team"),
        "_index.md": ("index", "private"),
        MANIFEST: ("asset", "private"),
        "business/lease-terms.md": ("page", "private"),
        "care/_index.md": ("index", "private"),
        "care/pruning.md": ("page", "team"),
        "evidence/frost-log.csv": ("asset", "team"),
        "visit/picking-days.md": ("page", "public"),
    }
    page, revision = records["care/pruning.md"], records["_history/care/pruning/1.md"]
    assert (page.pack["kind"], page.tags) == ("procedure", ["apples", "winter"])
    linked = [records[path].id for path in ("visit/picking-days.md", "evidence/frost-log.csv")]
    assert [link["id"] for link in page.pack["links"]] == linked
    assert revision.promotion_state == "ARCHIVED" and revision.pack["links"][0]["id"] == page.id
    assert warnings_of(SAMPLES / "akf") == []


@pytest.mark.parametrize(
    ("sidecar", "audience"),
    [
        ('page audience="team" ok=true', "team"),
        ("page audience=team ok=#true", "team"),
        ('\ufeffmeta {\r\n  Disclosure "Public"\r\n}\r\n', "public"),
        ('knowledge { visibility (level)"team"; }', "team"),
        ('disclosure audience="team"', "team"),
        ('audience "team" "public"', "team"),
        ('audience "public"\naudience "private"', "private"),
        ('audience "team"\nprivate true', "private"),
        ('audience "friends"', "private"),
        ("audience", "private"),
        ("audience 3", "private"),
        ('/-audience "team"', "private"),
        ('title "A"\nlink "b.md" audience="public"', "private"),
        ('audience "team" {', "private"),
        ('audience "team"'.encode("utf-16"), "private"),
        ('audience "team"\n' + "a {\n" * 101 + "}\n" * 101, "private"),
        ("", "private"),
    ],
)
def test_only_a_clear_audience_opens_a_page(sidecar, audience):
    assert audience_of(page_with(sidecar)) == audience


def test_frontmatter_and_sidecar_never_widen_or_revive_each_other():
    page = page_with(f'{TEAM} status="published"', "---\nprivate: yes\nstatus: deprecated\n---\nA")
    assert audience_of(page) == "private" and is_hidden(page)
    assert is_hidden(page_with(f'{TEAM} state="withdrawn"'))


def test_a_bundle_with_nothing_private_shares_its_indexes(tmp_path):
    files = {"a.md": "A", "a.kdl": TEAM, "_index.md": "[A](a.md)", "_changelog.md": "Added A."}
    source = bundle(tmp_path / "in", files)
    report = hotmem_pack.export(source, "akf", tmp_path / "out", audience="team")
    assert report.withheld == 0 and read_tree(tmp_path / "out") == read_tree(source)


def test_an_index_stays_private_when_the_private_page_is_excluded(tmp_path):
    source = bundle(tmp_path, {"a.md": "A", "a.kdl": TEAM, "b.md": "B", "_index.md": "A and B"})
    assert list(by_path(source, exclude=["b.md"], audience="team")) == ["a.md"]


def test_no_byte_of_a_private_page_reaches_the_team(tmp_path):
    source = bundle(tmp_path / "in", MIXED)
    private = [r.id.encode() for r in hotmem_pack.read(source) if audience_of(r) == "private"]
    out, everything = tmp_path / "out", tmp_path / "all.hmpack"
    hotmem_pack.pack(source, everything)
    for name, origin in {"folder": source, "package": everything}.items():
        hotmem_pack.pack(origin, out / f"{name}.hmpack", audience="team")
        hotmem_pack.clone(out / f"{name}.hmpack", out / f"{name}-clone")
        hotmem_pack.import_jsonl(out / f"{name}.hmpack", out / f"{name}.jsonl")
        hotmem_pack.hydrate(origin, out / f"{name}-mount", audience="team")
        for to in ("akf", "okf", "wiki"):
            hotmem_pack.export(origin, to, out / f"{name}-{to}", audience="team")
    for path, data in read_tree(out).items():
        assert b"zebra" not in (path.encode() + data).lower(), path
        assert not any(name in data for name in private), path

    assert warnings_of(out / "folder-akf") == []
    shared = by_path(out / "folder-akf", audience="team")
    assert {"oak.md", "elm.md", "_history/oak/2.md"} <= shared.keys()
    assert (shared["oak.md"].tags, audience_of(shared["elm.md"])) == (["tree"], "public")
    hotmem_pack.export(out / "folder-akf", "akf", tmp_path / "again")
    assert read_tree(tmp_path / "again") == read_tree(out / "folder-akf")


def test_a_link_to_a_private_page_is_not_resolved_for_the_team(tmp_path):
    source = bundle(tmp_path, {"a.md": "See [b](b.md).", "a.kdl": TEAM, "b.md": "B"})
    assert by_path(source)["a.md"].pack["links"] == [{"target": "b.md", "id": None, "rel": "link"}]
    assert warnings_of(source) == [("a.md", "names-private-page")]


def test_an_exported_link_to_a_private_page_is_not_resolved_for_the_team(tmp_path):
    wiki = write_tree(tmp_path / "in", {"a.md": "See [[b]].", "b.md": "---\nprivate: true\n---\nB"})
    hotmem_pack.export(wiki, "akf", tmp_path / "out")
    assert hotmem_pack.inspect(tmp_path / "out").digest == hotmem_pack.inspect(wiki).digest
    [record] = hotmem_pack.read(tmp_path / "out", audience="team")
    assert [link["id"] for link in record.pack["links"]] == [None]


def test_the_public_get_only_public_pages(tmp_path):
    hotmem_pack.export(SAMPLES / "akf", "akf", tmp_path / "out", audience="public")
    assert b"runing" not in b"".join(read_tree(tmp_path / "out").values())
    assert "visit/picking-days.md" in by_path(tmp_path / "out", audience="public")


@pytest.mark.parametrize(
    "files", [None, MIXED, {"a.md": "\ufeffA\r\n", "a.kdl": b"\xff", "b.md": ""}]
)
def test_a_bundle_returns_byte_for_byte_after_package_and_mount(tmp_path, files):
    source = bundle(tmp_path / "in", files) if files else SAMPLES / "akf"
    hotmem_pack.pack(source, tmp_path / "a.hmpack")
    hotmem_pack.clone(tmp_path / "a.hmpack", tmp_path / "mount")
    report = hotmem_pack.export(tmp_path / "mount", "akf", tmp_path / "out")
    assert (report.withheld, report.losses) == (0, {})
    assert read_tree(tmp_path / "out") == read_tree(source)


def test_a_bundle_returns_byte_for_byte_by_way_of_okf(tmp_path):
    hotmem_pack.export(SAMPLES / "akf", "okf", tmp_path / "okf", audience="private")
    hotmem_pack.export(tmp_path / "okf", "akf", tmp_path / "out")
    assert read_tree(tmp_path / "out") == read_tree(SAMPLES / "akf")


def test_one_altered_byte_is_caught(sample, tmp_path):
    page = sample / "care" / "pruning.md"
    page.write_bytes(page.read_bytes().replace(b"apple", b"ample"))
    refused = run("hydrate", sample, "--mount", tmp_path / "mount", expect=3)
    assert b"care/pruning.md" in refused.stderr and not (tmp_path / "mount").exists()
    assert not run("import", sample, expect=3).stdout
    assert b"page-changed" in run("check", sample, "--json", expect=1).stdout
    forced = run_json("hydrate", sample, "--mount", tmp_path / "mount", "--force")
    assert [(w["where"], w["code"]) for w in forced["warnings"]] == [
        ("care/pruning.md", "page-changed")
    ]
    # Giving it back does not make the change look approved.
    hotmem_pack.export(tmp_path / "mount", "akf", tmp_path / "out")
    assert read_tree(tmp_path / "out") == read_tree(sample)


def test_missing_and_unlisted_pages_are_named(sample):
    (sample / "care" / "pruning.md").rename(sample / "care" / "cutting.md")
    with pytest.raises(RefusedError) as refusal:
        by_path(sample)
    assert [(problem.where, problem.code) for problem in refusal.value.problems] == [
        ("care/cutting.md", "page-unlisted"),
        ("care/pruning.md", "page-missing"),
    ]


def test_an_added_sidecar_is_caught_where_the_manifest_lists_sidecars(tmp_path):
    files = {"a.md": "A", "a.kdl": TEAM, "b.md": "B"}
    source = bundle(tmp_path, files | {"b.kdl": TEAM}, {"files": digests(files, "")})
    with pytest.raises(RefusedError, match=r"b\.kdl is not in the manifest"):
        by_path(source)


@pytest.mark.parametrize(
    "shape",
    [
        lambda listed: listed,
        lambda listed: {"pages": {f"./{p}": f"blake3:{d.upper()}" for p, d in listed.items()}},
        lambda listed: {"files": {p: {"size": 1, "blake3": d} for p, d in listed.items()}},
        lambda listed: {"entries": [{"path": p, "digest": d} for p, d in listed.items()]},
        lambda listed: [{"file": p, "hash": {"value": d}} for p, d in listed.items()],
        lambda listed: {"name": "b.akf", "digest": "0" * 64, "files": list(listed.items())},
        lambda listed: "\ufeff" + json.dumps(listed, indent=2).replace("\n", "\r\n"),
    ],
)
def test_a_manifest_is_read_by_its_shape(tmp_path, shape):
    files = {"a.md": "A", "x/b.md": "B"}
    source = bundle(tmp_path, files, shape(digests(files)))
    assert warnings_of(source) == []
    with pytest.raises(RefusedError, match=r"x/b\.md does not match"):
        by_path(write_tree(source, {"x/b.md": "b"}))


def test_a_manifest_that_is_too_large_is_not_called_invalid(tmp_path):
    source = bundle(tmp_path, {"a.md": "A"}, "{" + " " * (64 << 20) + "}")
    warnings = {w.code: w.message for w in hotmem_pack.inspect(source).warnings}
    assert "over the limit of 64 MiB" in warnings["manifest-unchecked"]


@pytest.mark.parametrize("manifest", ["{", "[" * 5000, {"root": "0" * 64}, {"a.md": "0" * 64}])
def test_a_manifest_that_is_not_understood_leaves_the_bundle_unchecked(tmp_path, manifest):
    source = bundle(tmp_path, {"a.md": "A", SIGNATURE: "x"}, manifest)
    assert [code for _, code in warnings_of(source)] == [
        "signatures-unchecked",
        "manifest-unchecked",
    ]
    assert by_path(source)["a.md"].fact_text == "A"


def test_changes_in_a_mount_give_a_new_manifest_and_drop_the_signature(sample, tmp_path):
    mount = tmp_path / "mount"
    hotmem_pack.hydrate(write_tree(sample, {SIGNATURE: "x"}), mount)
    sql(mount, "UPDATE memories SET fact_text = 'In March.' WHERE source_uri = 'care/pruning.md'")
    sql(mount, "UPDATE memories SET promotion_state = 'ARCHIVED' WHERE source_uri LIKE 'visit/%'")
    report = hotmem_pack.export(mount, "akf", tmp_path / "out")
    records = by_path(tmp_path / "out")
    assert records["care/pruning.md"].fact_text == "In March."
    assert is_hidden(records["visit/picking-days.md"])
    assert audience_of(records["_changelog.md"]) == "private"
    assert SIGNATURE not in records and report.withheld_for == {"outdated": 2}


def test_an_asset_changed_in_a_mount_gets_a_new_sidecar_and_losses_are_counted(tmp_path):
    hotmem_pack.hydrate(SAMPLES / "akf", tmp_path / "mount")
    change = "promotion_state = 'ARCHIVED', importance = 0.9"
    sql(tmp_path / "mount", f"UPDATE memories SET {change} WHERE source_uri LIKE '%.csv'")
    report = hotmem_pack.export(tmp_path / "mount", "akf", tmp_path / "out")
    assert is_hidden(by_path(tmp_path / "out")["evidence/frost-log.csv"])
    assert report.losses == {"importance": 1, "sidecar": 1}


def test_a_page_that_turns_private_leaves_the_teams_mount(sample, tmp_path):
    hotmem_pack.hydrate(sample, tmp_path / "mount", audience="team")
    write_tree(sample, {"care/pruning.kdl": 'audience "private"'})
    hotmem_pack.hydrate(sample, tmp_path / "mount", audience="team")
    assert set(by_path(tmp_path / "mount")) == {"evidence/frost-log.csv", "visit/picking-days.md"}


@pytest.mark.parametrize("names", [["okf"], ["wiki"], ["hermes"], ["akf", "openclaw"]])
def test_other_sources_go_out_and_back_with_the_same_digest(tmp_path, names):
    sources = [SAMPLES / name for name in names]
    hotmem_pack.export(sources, "akf", tmp_path / "out")
    back = hotmem_pack.inspect(tmp_path / "out")
    assert (back.format, back.digest) == ("akf", hotmem_pack.inspect(sources).digest)
    assert "manifest-unchecked" not in [warning.code for warning in back.warnings]


def test_names_that_mean_something_in_a_bundle_are_avoided(tmp_path):
    names = [
        "_index.md",
        "_bundle.md",
        "CONTEXT-RULE.md",
        "a.md",
        "a.kdl",
        "_history/a.md",
        MANIFEST,
    ]
    source = write_tree(tmp_path / "in", dict.fromkeys(names, "Text."))
    hotmem_pack.export(source, "akf", tmp_path / "out")
    assert hotmem_pack.inspect(tmp_path / "out").digest == hotmem_pack.inspect(source).digest


def test_edits_to_an_exported_page_and_its_sidecar_are_imported(tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", [{"identifier": "oak", "fact_text": "Tall."}])
    hotmem_pack.export(source, "akf", tmp_path / "out")
    page, sidecar = (tmp_path / "out" / "records" / name for name in ("oak.md", "oak.kdl"))
    page.write_text(page.read_text().replace("Tall.", "Short."))
    sidecar.write_text(sidecar.read_text().replace('"team"', '"private"'))
    record = next(hotmem_pack.read(tmp_path / "out", force=True))
    assert (record.fact_text, audience_of(record)) == ("Short.", "private")


@given(st.text(min_size=1), st.sampled_from(["private", "team", "public"]))
def test_any_record_returns_and_its_sidecar_is_valid_in_both_versions(text, audience):
    pack = {"v": 1, "title": text, "audience": audience}
    record = {"identifier": "x", "fact_text": text, "tags": [text], "metadata": {"pack": pack}}
    with tempfile.TemporaryDirectory() as scratch:
        source, out = write_jsonl(Path(scratch, "in.jsonl"), [record]), Path(scratch, "out")
        hotmem_pack.export(source, "akf", out)
        assert hotmem_pack.inspect(out).digest == hotmem_pack.inspect(source).digest
        for path in out.rglob("*.kdl"):
            assert all(ckdl.parse(path.read_text(), version=version).nodes for version in (1, 2))


kdl_words = ["page", "audience", "tags", "related", "generated", "title", '"team"', '""', '"/"']
kdl_signs = ["{", "}", "\n", "=", " ", " ", "#nan", "1e999", "9" * 30, "null", "(t)", '"\\u{0}"']
json_values = st.recursive(
    st.sampled_from([None, 1, "a.md", "../a.md", "\0.md", "0" * 64, blake3(b"A").hexdigest()]),
    lambda inner: (
        st.lists(inner) | st.dictionaries(st.sampled_from(["path", "hash", "a.md"]), inner)
    ),
)


@given(st.binary() | st.lists(st.sampled_from(kdl_words + kdl_signs)).map(" ".join), json_values)
def test_damaged_input_never_gives_a_traceback(sidecar, manifest):
    with tempfile.TemporaryDirectory() as scratch:
        files = {"a.md": "A", "a.kdl": sidecar, "_bundle.kdl": sidecar}
        source = bundle(Path(scratch, "in"), files, json.dumps(manifest))
        hotmem_pack.export(source, "akf", Path(scratch, "out"), force=True)
        assert read_tree(Path(scratch, "out")) == read_tree(source)
