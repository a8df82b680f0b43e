"""OKF bundles: what their frontmatter means, conformance, and bundles made from other sources."""

import shutil

import pytest
import yaml
from support import SAMPLES, read_tree, run_json, write_tree

import hotmem_pack


def by_path(source):
    return {record.source_uri: record for record in hotmem_pack.read(source)}


def errors(source, expect):
    findings = run_json("check", source, "--from", "okf", expect=expect)["findings"]
    return sorted((f["where"], f["code"]) for f in findings if f["severity"] == "error")


def test_the_sample_maps_to_records():
    records = by_path(SAMPLES / "okf")
    page = records["playbooks/late-order.md"]
    assert (page.identifier, page.pack["origin"]) == ("okf/playbooks/late-order.md", "okf")
    assert (page.pack["title"], page.pack["kind"]) == ("Refund a late order", "Playbook")
    assert page.fact_summary == "How we refund an order that missed its promised day."
    assert page.fact_text.startswith("# Steps\n")
    assert (page.tags, page.updated_at) == (
        ["support", "refunds", "delivery"],
        "2026-05-11T09:20:00Z",
    )
    assert page.provenance["verified"] == [
        {"by": "human:support-lead", "at": "2026-05-12T14:00:00Z"}
    ]
    policy = records["policies/refunds.md"].id
    assert {"target": "/policies/refunds.md", "id": policy, "rel": "source"} in page.pack["links"]
    trusted = ["playbooks/late-order.md", "data/orders.md", "data/on-time-rate.md"]
    assert [records[path].pack["trust"] for path in trusted] == ["human", "machine", "unverified"]
    others = ["index.md", "log.md", "data/on-time-rate.sql"]
    assert [records[path].pack["role"] for path in others] == ["index", "log", "asset"]
    assert len(records["index.md"].pack["links"]) == 6
    assert records["policies/store-credit.md"].promotion_state == "ARCHIVED"
    assert records["playbooks/damaged-parcel.md"].pack["status"] == "draft"
    assert records["policies/carrier-cutoffs.md"].pack["stale_after"] == "2026-02-01T00:00:00Z"


def test_a_version_0_1_timestamp_is_the_update_time(tmp_path):
    page = "---\ntype: Metric\ntimestamp: '2026-05-28T22:53:05+00:00'\n---\nText"
    root = write_tree(tmp_path / "b", {"a.md": page})
    assert hotmem_pack.inspect(root).format == "okf"
    assert by_path(root)["a.md"].updated_at == "2026-05-28T22:53:05+00:00"


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_reads_like_its_folder(tmp_path, kind):
    archive = shutil.make_archive(tmp_path / "download", kind, SAMPLES, "okf")
    assert hotmem_pack.inspect(archive).digest == hotmem_pack.inspect(SAMPLES / "okf").digest


def test_a_bundle_may_be_a_dot_folder(tmp_path):
    shutil.copytree(SAMPLES / "okf", tmp_path / ".okf")
    assert by_path(tmp_path / ".okf").keys() == by_path(SAMPLES / "okf").keys()


def test_two_bundles_with_the_same_page_are_both_in_the_mount(tmp_path):
    for name in ("one", "two"):
        bundle = write_tree(tmp_path / name, {"a.md": "---\ntype: x\n---\nSame"})
        hotmem_pack.hydrate(bundle, tmp_path / "mount")
    assert sorted(r.namespace for r in hotmem_pack.read(tmp_path / "mount")) == ["one", "two"]


def test_search_shows_the_state_of_today(tmp_path):
    def page(text, status="stable"):
        return f"---\ntype: x\nstatus: {status}\n---\nquince {text}"

    names = ["edited", "renamed", "deleted", "retired", "kept"]
    root = write_tree(tmp_path / "b", {f"{name}.md": page("old") for name in names})
    hotmem_pack.hydrate(root, tmp_path / "mount")
    write_tree(root, {"edited.md": page("new"), "retired.md": page("old", "deprecated")})
    (root / "renamed.md").rename(root / "moved.md")
    (root / "deleted.md").unlink()
    hotmem_pack.hydrate(root, tmp_path / "mount")

    def found(query):
        results = run_json("search", query, "--mount", tmp_path / "mount")["results"]
        return sorted(result["source_uri"] for result in results)

    assert found("quince") == ["edited.md", "kept.md", "moved.md"]
    assert found("old") == ["kept.md", "moved.md"]


def test_a_bundle_that_breaks_the_rules_loads_and_check_says_where(tmp_path):
    files = {
        "index.md": '---\nokf_version: "0.2"\n---\n# All\n',
        "AGENTS.md": "Be brief.",
        "untyped.md": "---\ntitle: x\n---\nText",
        "bad.md": "---\ntype: x\ntitle: a: b\n---\nText",
        "log.md": "---\ntype: Log\n---\n# Log\n## 2026-01-01\n## 2026-02-01\n## March\n",
        "a/index.md": "---\ntype: Index\n---\n# A\n",
        "a/good.md": "---\ntype: x\n---\n[Not written yet](later.md)",
    }
    root = write_tree(tmp_path / "b", files)
    assert by_path(root).keys() == files.keys()
    assert errors(root, expect=1) == [
        ("a/index.md:1", "okf-index"),
        ("bad.md:3", "okf-frontmatter"),
        ("log.md:1", "okf-log"),
        ("log.md:7", "okf-log"),
    ]


def test_the_sample_conforms():
    assert errors(SAMPLES / "okf", expect=0) == []


def test_a_wiki_becomes_a_conforming_bundle_with_ordinary_links(tmp_path):
    hotmem_pack.export(SAMPLES / "wiki", "okf", tmp_path / "out")
    tree = {path: data.decode() for path, data in read_tree(tmp_path / "out").items()}
    assert run_json("check", tmp_path / "out")["findings"] == []
    assert {"index.md", "raw/index.md", "wiki/index.md", "wiki/concepts/index.md"} <= tree.keys()
    assert "[Pruning](pruning.md)" in tree["wiki/concepts/index.md"]
    assert "[Boskoop](../entities/Belle%20de%20Boskoop.md)" in tree["wiki/concepts/pruning.md"]
    assert "`[[name]]`.\nAdd every new page to [index](wiki/index-page.md)" in tree["SCHEMA.md"]
    head = yaml.safe_load(tree["wiki/sources/soil-test.md"].split("\n---\n")[0])
    assert (head["type"], head["sources"]) == ("Page", [{"resource": "/raw/soil-test.md"}])


def test_each_kind_of_wikilink_becomes_an_ordinary_link(tmp_path):
    text = "[[b#Red Bark|it]] ![[b]] ![[m.png]] [[not yet]] [[#Top]] | [[b\\|x]] | [c](c?.md)\n"
    files = {"a.md": text, "b.md": "B", "c?.md": "C", "img/m.png": b"\x89"}
    hotmem_pack.export(write_tree(tmp_path / "w", files), "okf", tmp_path / "out")
    assert (tmp_path / "out/a.md").read_text().split("\n---\n\n")[1] == (
        "[it](b.md#red-bark) [b](b.md) ![m.png](img/m.png) [not yet](not%20yet.md) "
        "[#Top](#top) | [x](b.md) | [c](c-.md)\n"
    )


def test_a_raw_source_is_not_exported_as_verified(tmp_path):
    page = "---\nverified: {by: 'human:someone'}\n---\nText"
    hotmem_pack.export(write_tree(tmp_path / "w", {"raw/a.md": page}), "okf", tmp_path / "out")
    assert "verified" not in yaml.safe_load(
        (tmp_path / "out/raw/a.md").read_text().split("\n---\n")[0]
    )
