"""Public bundles and wikis, as their authors wrote them."""

import json
import subprocess
import sys

import peers
import pytest
import yaml
from hotmem_pack.importers.markdown.syntax import yaml_values
from hotmem_pack.importers.markdown.syntax.links import written_links
from hotmem_pack.importers.markdown.syntax.pages import parse_page
from support import read_tree, run_json

import hotmem_pack

BUNDLES = [
    *("acme_retail", "awesome-okf", "crypto_bitcoin", "deutsches-recht"),
    *("ga4", "openwiki", "stackoverflow"),
]
WIKIS = ["21ideas", "obsidian-vault", "steuerrecht"]
every_corpus = pytest.mark.parametrize("name", BUNDLES + WIKIS)
every_wiki = pytest.mark.parametrize("name", WIKIS)


def archive(name):
    return peers.SHARED / "corpora" / f"{name}.tar.gz"


@pytest.fixture
def folder(tmp_path, name):
    subprocess.run(["tar", "xf", archive(name), "-C", tmp_path], check=True)
    return tmp_path / name


def spelled(value):
    """With each scalar as text, which is all that PyYAML's base loader gives."""
    if type(value) is dict:
        return {key: spelled(item) for key, item in value.items()}
    if type(value) is list:
        return list(map(spelled, value))
    return (value or "null") if type(value) is str else json.dumps(value)


def format_of(name):
    return "okf" if name in BUNDLES else "wiki"


@every_corpus
def test_each_file_is_a_record_and_every_form_has_one_digest(tmp_path, name, folder):
    report = hotmem_pack.inspect(archive(name))
    assert (report.format, report.invalid) == (format_of(name), 0)
    wanted = {path for path in read_tree(folder) if "/." not in "/" + path.removeprefix(".raw/")}
    assert {record.source_uri for record in hotmem_pack.read(folder)} == wanted
    lines, package, mount = tmp_path / "a.jsonl", tmp_path / "a.hmpack", tmp_path / "mount"
    hotmem_pack.import_jsonl(folder, lines)
    hotmem_pack.import_jsonl(archive(name), tmp_path / "b.jsonl")
    assert lines.read_bytes() == (tmp_path / "b.jsonl").read_bytes()
    hotmem_pack.pack(folder, package)
    hotmem_pack.hydrate(package, mount)
    assert {hotmem_pack.inspect(form).digest for form in (lines, package, mount)} == {report.digest}
    assert hotmem_pack.hydrate(folder, mount).loaded == 0


@every_corpus
def test_folder_to_package_to_mount_to_export_is_the_same_tree(tmp_path, name, folder):
    hotmem_pack.pack(folder, tmp_path / "a.hmpack", include=[".*"])
    hotmem_pack.hydrate(tmp_path / "a.hmpack", tmp_path / "mount")
    hotmem_pack.export(tmp_path / "mount", format_of(name), tmp_path / "out")
    assert read_tree(tmp_path / "out") == read_tree(folder)


@every_corpus
def test_the_other_format_gives_the_same_digest_back(tmp_path, name):
    other = "wiki" if name in BUNDLES else "okf"
    hotmem_pack.export(archive(name), other, tmp_path / "out")
    back = hotmem_pack.inspect(tmp_path / "out")
    assert (back.format, back.digest) == (other, hotmem_pack.inspect(archive(name)).digest)


@every_corpus
def test_frontmatter_has_the_values_that_libyaml_finds(folder):
    pages = [parse_page(path.name, path.read_bytes()) for path in folder.rglob("*.md")]
    blocks = [page.head.strip()[3:-3] for page in pages if page.fields and not page.problems]
    assert blocks
    for block in blocks:
        assert spelled(yaml_values.load(block)) == spelled(yaml.load(block, yaml.CBaseLoader))


@every_wiki
def test_a_wiki_as_okf_conforms_and_hotmem_takes_every_page(tmp_path, name):
    out, lines = tmp_path / "out", tmp_path / "hotmem.jsonl"
    written = hotmem_pack.export(archive(name), "okf", out).written
    assert [f for f in run_json("check", out)["findings"] if f["severity"] == "error"] == []
    peers.hotmem(
        "import", "--from", "okf", "--db", out, "--out", lines, "--target", tmp_path / "h.db"
    )
    pages = [json.loads(line) for line in lines.read_bytes().splitlines()]
    assert len(pages) == written
    links = (link for page in pages for link in written_links(page["fact_text"]))
    assert [link.target for link in links if link.form == "name"] == []


@every_wiki
def test_nine_in_ten_links_of_a_wiki_resolve(name):
    # Canvases show images that are too large to be in the archive.
    pages = (r for r in hotmem_pack.read(archive(name)) if r.source_format == "md")
    links = [link for page in pages for link in page.pack.get("links", [])]
    # Most pages of steuerrecht cite this file, which is too large to be in the archive.
    links = [link for link in links if link["target"] != "archive/estg.json"]
    assert sum(bool(link["id"]) for link in links) >= 0.9 * len(links) > 0


def test_hotmem_loads_every_record_of_a_wiki_with_empty_pages(tmp_path):
    (tmp_path / "w").mkdir()
    for name, text in {"a.md": "", "b.md": "---\ntype: x\n---\n", "c.md": "\n \n"}.items():
        (tmp_path / "w" / name).write_text(text)
    hotmem_pack.import_jsonl(tmp_path / "w", tmp_path / "a.jsonl")
    peers.hotmem("hydrate", "--file", tmp_path / "a.jsonl", "--db", tmp_path / "h.sqlite")
    assert hotmem_pack.inspect(tmp_path / "h.sqlite").records == 3


def test_ten_thousand_plain_records_go_to_okf_and_back(tmp_path):
    workload = [sys.executable, peers.ROOT / "benchmarks/workload.py"]
    subprocess.run([*workload, "records", "10000", tmp_path / "a.jsonl"], check=True)
    hotmem_pack.export(tmp_path / "a.jsonl", "okf", tmp_path / "out")
    back = hotmem_pack.inspect(tmp_path / "out")
    assert (back.records, back.digest) == (10_000, hotmem_pack.inspect(tmp_path / "a.jsonl").digest)


@every_corpus
def test_a_team_loses_no_page_to_a_false_alarm(name, folder):
    def pages(**options):
        records = hotmem_pack.read(folder, **options)
        return {record.source_uri for record in records if record.source_format == "md"}

    assert pages(audience="team") == pages()
