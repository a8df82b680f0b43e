"""What OKF 0.3 changes in reading, checking, searching and writing."""

import pytest
from support import codes, page, private, read_tree, run, write_tree

import hotmem_pack as hp


@pytest.fixture
def bundle(tmp_path):
    def make(files, version="0.3", head=""):
        index = f'---\nokf_version: "{version}"\n{head}---\n# Pages\n'
        return write_tree(tmp_path / "bundle", {"index.md": index, **files})

    return make


def read(folder):
    return {record.source_uri: record for record in hp.read(folder)}


def search(folder, query, **options):
    hp.hydrate(folder, mount := folder.parent / "mount")
    return hp.search(query, mount, **options).results


@pytest.mark.parametrize(("version", "is_new"), [("0.2", False), ("0.3", True), ("0.10", True)])
def test_the_new_rules_apply_to_a_bundle_that_declares_them(version, is_new, bundle, tmp_path):
    text = "[[b]] [from the root](b.md) [beside](../b.md) [absolute](/b.md)"
    folder = bundle(
        {"x/a.md": page(text, status="in-review", tags="a, b"), "b.md": page("")}, version
    )
    record = read(folder)["x/a.md"]
    assert record.tags == (["a, b"] if is_new else ["a", "b"])
    assert record.pack["status"] == ("deprecated" if is_new else "active")
    resolved = {link["target"] for link in record.pack["links"] if link["id"]}
    assert resolved == {"../b.md", "/b.md"} | (set() if is_new else {"b", "b.md"})
    assert ("b" in [link["target"] for link in record.pack["links"]]) != is_new
    hp.export(folder, "okf", tmp_path / "back")
    assert read_tree(tmp_path / "back") == read_tree(folder)


def test_an_unknown_status_hides_a_page_and_is_shown(bundle, tmp_path):
    folder = bundle({"a.md": page("Hot", status="in-review"), "b.md": page("Hot", status="")})
    assert [hit.source_uri for hit in search(folder, "hot")] == ["b.md"]
    assert codes(hp.inspect(folder).warnings) == ["unknown-status"]
    assert hp.show("a.md", tmp_path / "mount").stated_status == "in-review"
    assert (
        b"[deprecated, in-review]" in run("search", "hot", "--all", "-m", tmp_path / "mount").stdout
    )
    # Without the index, its own bytes would make it live.
    hp.export(folder, "okf", tmp_path / "part", select="path=a.md")
    assert read(tmp_path / "part")["a.md"].pack["status"] == "deprecated"


def retired(successor, text="The brick kiln"):
    return page(text, status="deprecated", superseded_by=successor)


def test_a_search_gives_the_replacement_of_a_deprecated_page(bundle, tmp_path):
    files = {"old/a.md": retired("../b.md"), "b.md": retired("/c.md"), "c.md": page("The gas oven")}
    folder = bundle(files)
    [hit] = search(folder, "brick")
    assert (hit.source_uri, hit.status, hit.snippet) == ("c.md", "active", "The gas oven")
    assert hit.replaces in ("old/a.md", "b.md")
    assert [hit.source_uri for hit in search(folder, "brick oven")] == ["c.md"]
    assert {
        hit.source_uri for hit in search(folder, "brick", include_hidden=True)
    } == files.keys() - {"c.md"}
    assert [one.source_uri for one in hp.context(tmp_path / "mount", "brick").pages] == ["c.md"]
    assert b"[replaces " in run("search", "brick", "-m", tmp_path / "mount").stdout


@pytest.mark.parametrize(
    "files",
    [
        {"a.md": retired("b.md"), "b.md": retired("a.md")},
        {"a.md": retired("missing.md")},
        {"a.md": retired("b.md"), "b.md": private("Gas")},
        {"a.md": retired("b.md").replace("---\n", "---\nprivate: true\n", 1), "b.md": page("Gas")},
        {"a.md": retired("b.md"), "b.md": page("Gas", expires_at="2020-01-01")},
    ],
    ids=["circle", "missing", "private replacement", "private page", "expired"],
)
def test_no_replacement_is_given_that_may_not_be_seen(files, bundle):
    assert search(bundle(files), "brick", audience="team") == []


def test_a_live_page_is_not_replaced(bundle):
    folder = bundle({"a.md": page("Brick", superseded_by="b.md"), "b.md": page("Gas")})
    assert [hit.source_uri for hit in search(folder, "brick")] == ["a.md"]


@pytest.mark.parametrize(
    ("value", "is_stale"),
    [("soon", True), ("2020-01-01", True), ("2099-01-01", False), ("", False), ("null", False)],
)
def test_a_review_date_that_cannot_be_read_is_never_fresh(value, is_stale, bundle, tmp_path):
    folder = bundle({"a.md": page("Hot", stale_after=value)})
    assert search(folder, "hot")[0].stale == is_stale
    hp.export(folder, "wiki", tmp_path / "wiki")
    assert ("\nstale_after: " in (tmp_path / "wiki/a.md").read_text()) == (
        value not in ("", "null")
    )


def test_what_check_only_warns_of(bundle):
    files = {
        "README.md": "# About",
        "untyped.md": "---\ntitle: x\n---\n",
        "log.md": "# Log\n## 2026-01-01\n## 2026-02-01\n",
        "a.md": page("Hot", verified="{by: 'human:rosa'}"),
    }
    report = hp.check(bundle(files, head="title: Kilns\nlicense: CC0-1.0\nx-acme-owner: rosa\n"))
    found = {one.file: one.code for one in report.findings if one.code.startswith("okf")}
    expected = ["okf-frontmatter", "okf-type", "okf-log", "okf-verified"]
    assert (report.errors, found) == (0, dict(zip(files, expected, strict=True)))


def test_an_export_is_a_bundle_of_0_3_whose_live_pages_stay_live(tmp_path):
    wiki = write_tree(tmp_path / "wiki", {"a.md": "---\nstatus: seedling\n---\nHot"})
    hp.export(wiki, "okf", out := tmp_path / "out")
    text = (out / "a.md").read_text()
    assert 'okf_version: "0.3"' in (out / "index.md").read_text()
    assert ("\nstatus:" in text, "\nx-hotmem-record: " in text) == (False, True)
    assert hp.inspect(out).digest == hp.inspect(wiki).digest
    (out / "a.md").write_text(text.replace("title: a", "title: Kiln"))
    record = read(out)["a.md"]
    assert (record.pack["title"], record.metadata["frontmatter"]["status"]) == ("Kiln", "seedling")
    (out / "a.md").write_text(text.replace("title: a", "title: a\nstatus: unsure"))
    assert read(out)["a.md"].pack["status"] == "deprecated"


def test_a_new_root_index_keeps_the_bundles_own_keys(bundle, tmp_path):
    folder = bundle({"a.md": page("Hot")}, "0.2", head="title: Kilns\nx-acme-owner: rosa\n")
    sources = [folder, [{"identifier": "b", "fact_text": "Cold"}]]
    hp.export(sources, "okf", out := tmp_path / "out")
    head = (out / "index.md").read_text().split("---")[1]
    assert set(head.split("\n")) >= {'okf_version: "0.3"', "title: Kilns", "x-acme-owner: rosa"}
    assert hp.inspect(out).records == 3


def test_a_key_that_is_added_to_a_generated_index_is_kept(tmp_path):
    hp.export([{"identifier": "b", "fact_text": "Cold"}], "okf", out := tmp_path / "out")
    index = out / "index.md"
    index.write_text(index.read_text().replace("---\n", "---\nlicense: CC0-1.0\n", 1))
    hp.export(out, "okf", tmp_path / "again")
    assert "license: CC0-1.0" in (tmp_path / "again/index.md").read_text()


def test_the_paths_in_exported_fields_resolve_by_the_rules_of_0_3(tmp_path):
    head = "status: deprecated\nsuperseded_by: '[[New kiln]]'\nsources: [raw/log.txt]"
    files = {"x/a.md": f"---\n{head}\n---\nBrick", "y/New kiln.md": "Gas", "raw/log.txt": "Notes"}
    hp.export(wiki := write_tree(tmp_path / "wiki", files), "okf", out := tmp_path / "out")
    text = (out / "x/a.md").read_text()
    assert '\nsuperseded_by: "/y/New%20kiln.md"' in text
    assert '\nsources: [{resource: "/raw/log.txt.md"}]' in text
    (out / "x/a.md").write_text(text.replace("title: a", "title: Kiln"))
    assert read(out)["x/a.md"].provenance == read(wiki)["x/a.md"].provenance
    assert read(out)["x/a.md"].metadata["frontmatter"]["sources"] == ["raw/log.txt"]
