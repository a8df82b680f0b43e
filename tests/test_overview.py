from html.parser import HTMLParser

import pytest
from support import SAMPLES, run, run_json, write_jsonl, write_tree

import hotmem_pack as api

SECRET = "---\nvisibility: private\ntitle: Merger\n---\n[[a]] [[takeover]]"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts, self.labels = set(), set(), [], []
        self._is_label = False
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)
        self._is_label = ("class", "label") in attributes

    def handle_data(self, data):
        self.texts.append(data)
        if self._is_label:
            self.labels.append(data)


def page_of(source, folder, **options):
    api.write_overview(source, folder / "report.html", **options)
    return Page(folder / "report.html")


def test_the_page_has_counts_folders_linked_pages_and_findings(tmp_path):
    files = {"index.md": "[[oak]] [[saw]]", "trees/oak.md": "---\ntype: Tree\n---\n# Oak\n[[gone]]"}
    files |= {"tools/saw.md": "[[oak]]", "tools/axe.md": "[[oak]] [[saw]]"}
    page = page_of(write_tree(tmp_path / "wood", files), tmp_path)
    assert page.labels == ["tools", "trees", "saw", "Oak"]
    assert page.texts[page.texts.index("Tree") + 1] == "1"
    assert {"Namespace", "Kind", "Trust", "Audience", "trees/oak.md:5", "orphan"} <= set(page.texts)


def test_a_package_on_stdin_reports_as_plain_inspect_does(tmp_path):
    api.pack(SAMPLES / "okf", tmp_path / "a.hmpack")
    data = (tmp_path / "a.hmpack").read_bytes()
    report = run_json("inspect", "-", "--html", tmp_path / "report.html", stdin=data)
    assert report == run_json("inspect", "-", stdin=data)
    assert report["digest"] in Page(tmp_path / "report.html").texts


def test_record_text_is_only_ever_text(tmp_path):
    odd = '"></svg></style><img src=x onerror=y><script>z</script>'
    links = [{"target": odd, "id": "b"}, {"target": odd, "id": None}]
    pack = {"v": 1, "title": odd, "kind": odd, "role": odd, "links": links}
    record = {"fact_text": odd, "namespace": odd, "source_format": "md", "metadata": {"pack": pack}}
    records = [{**record, "id": name, "source_uri": f"{name}{odd}/x.md"} for name in "ab"]
    page = page_of(write_jsonl(tmp_path / "<b>.jsonl", records), tmp_path)
    assert odd in page.texts and "svg" in page.tags
    assert not page.tags & {"img", "script", "link", "a"}
    assert not page.attributes & {"src", "href", "onerror"}


def test_private_records_make_the_page_owner_only_and_an_audience_leaves_no_trace(tmp_path):
    files = {"a.md": "[[b]] [[plan]]", "b.md": "[[a]]", "z/plan.md": "A plan."}
    source = write_tree(tmp_path / "s", {**files, "merger/plan.md": SECRET})
    whole, shared = tmp_path / "whole.html", tmp_path / "shared.html"
    api.write_overview(source, whole)
    api.write_overview(source, shared, audience="team")
    assert not whole.stat().st_mode & 0o077
    for word in ("merger", "takeover"):
        assert word in whole.read_text("utf-8") and word not in shared.read_text("utf-8").lower()


def test_many_folders_and_findings_keep_the_page_small(tmp_path):
    files = {f"top/f{n % 60}/p{n}.md": f"[[p{n // 2}]] [[gone{n}]]" for n in range(600)}
    page = page_of(write_tree(tmp_path / "s", files), tmp_path)
    assert page.labels[:3] == ["top/f0", "top/f1", "top/f2"] and "41 more folders" in page.labels
    assert "500 more: run hotmem-pack check" in page.texts
    assert (tmp_path / "report.html").stat().st_size < 100_000


def test_plain_records_have_no_picture_and_no_local_path_is_shown(tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", [{"id": name, "fact_text": "x"} for name in "ab"])
    page = page_of(source, tmp_path)
    assert "svg" not in page.tags and "a.jsonl:2" in page.texts
    assert str(tmp_path) not in "".join(page.texts)


def test_only_an_earlier_report_is_replaced_and_it_is_not_read_as_a_record(tmp_path):
    source = write_tree(tmp_path / "s", {"a.md": "One."})
    for _ in range(2):
        assert api.write_overview(source, source / "report.html").records == 1
    mine = write_tree(tmp_path, {"mine.html": "<p>mine"}) / "mine.html"
    run("inspect", source, "--html", mine, expect=2)
    with pytest.raises(api.UsageError):
        api.write_overview(source, source / "a.md", force=True)
    assert (mine.read_text(), (source / "a.md").read_text()) == ("<p>mine", "One.")
