"""HotMem's memory bundles."""

import json

import pytest
from support import SAMPLES, read_tree, write_tree

import hotmem_pack
from hotmem_pack import PackError, Report

SAMPLE = read_tree(SAMPLES / "hotmem-bundle")
PAGE = "# Notes\n\nSome text.\n"


def detected(folder):
    try:
        return hotmem_pack.inspect(folder).format
    except PackError:
        return None


def test_the_sample_is_read_whole():
    page, asset, *items = hotmem_pack.read(SAMPLES / "hotmem-bundle")
    assert (page.identifier, page.importance) == ("accounts/harbour-ferries", 0.8)
    assert page.fact_text == SAMPLE["memory.md"].decode()
    assert asset.identifier == "accounts/harbour-ferries:fares.csv" and asset.attachment
    assert [(item.source, item.tags, item.pack.get("native")) for item in items] == [
        ("bundle:events", ["account", "transport"], {"at": "2026-04-14"}),
        ("bundle:events", ["account", "transport"], {"at": "2026-09-02"}),
        ("bundle:facts", ["account", "transport"], {"id": "billing"}),
        ("bundle:facts", ["hardware"], None),
    ]


@pytest.mark.parametrize(
    "names",
    [
        ["README.md"],
        ["index.md"],
        ["memory.md"],
        ["memory.md", "attachments/a.png"],
        ["README.md", "manifest.json"],
        ["README.md", "index.md", "metadata.json"],
        ["index.md", "oak.md", "metadata.json"],
        ["memory.md", "facts.json", "wiki/oak.md"],
        ["README.md", "events.jsonl", "plot.py"],
    ],
    ids=" ".join,
)
def test_a_wiki_or_an_okf_folder_is_not_taken_for_a_bundle(names, tmp_path):
    data = {"facts.json": "[]", "events.jsonl": "", "metadata.json": "{}", "manifest.json": "{}"}
    folder = write_tree(tmp_path / "notes", {name: data.get(name, PAGE) for name in names})
    assert detected(folder) != "hotmem-bundle"


@pytest.mark.parametrize("page", ["memory.md", "index.md", "README.md"])
def test_one_page_with_data_beside_it_is_a_bundle(page, tmp_path):
    folder = write_tree(tmp_path / "notes", {page: PAGE, "facts.json": '[{"fact": "One"}]'})
    assert detected(folder) == "hotmem-bundle"


def test_an_index_that_states_its_okf_version_is_okf(tmp_path):
    files = {"index.md": "---\nokf_version: '0.2'\n---\n# Index\n", "metadata.json": "{}"}
    assert detected(write_tree(tmp_path / "notes", files)) == "okf"


@pytest.mark.parametrize(
    "label", [{"memory.md": f"---\nprivate: true\n---\n{PAGE}"}, {"metadata.yaml": "private: true"}]
)
def test_all_of_a_private_bundle_is_private(label, tmp_path):
    facts = {"facts.json": '[{"fact": "One", "audience": "public"}]'}
    records = hotmem_pack.read(write_tree(tmp_path / "notes", SAMPLE | facts | label))
    assert [record.pack["audience"] for record in records] == ["private"] * 5


def test_files_that_hotmem_ignores_travel_as_assets(tmp_path):
    folder = write_tree(tmp_path / "notes", {"memory.md": "", "README.md": PAGE})
    page, readme = hotmem_pack.read(folder, format="hotmem-bundle")
    assert (page.fact_summary, readme.source_uri) == ("memory.md", "README.md")
    assert readme.attachment


def test_a_page_in_another_encoding_travels_as_an_asset(tmp_path):
    folder = write_tree(tmp_path / "notes", {"memory.md": b"Caf\xe9", "facts.json": "[]"})
    report = hotmem_pack.inspect(folder)
    assert (report.attachments, report.warnings[0].code) == (1, "not-a-page")


def test_a_bom_and_crlf_change_nothing(tmp_path):
    saved = {
        name: data if "/" in name else b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")
        for name, data in SAMPLE.items()
    }
    folder = write_tree(tmp_path / "hotmem-bundle", saved)
    assert list(hotmem_pack.read(folder)) == list(hotmem_pack.read(SAMPLES / "hotmem-bundle"))


def test_edits_and_deletions_reach_a_mount(tmp_path):
    folder, mount = write_tree(tmp_path / "ferries", SAMPLE), tmp_path / "mount"
    hotmem_pack.hydrate(folder, mount)
    write_tree(folder, {"memory.md": PAGE, "facts.json": '[{"id": "billing", "fact": "Yearly."}]'})
    report = hotmem_pack.hydrate(folder, mount)
    assert (report.loaded, report.updated, report.removed) == (2, 2, 1)


def test_an_invalid_event_is_reported_and_removes_nothing(tmp_path):
    folder, mount = write_tree(tmp_path / "ferries", SAMPLE), tmp_path / "mount"
    hotmem_pack.hydrate(folder, mount)
    write_tree(folder, {"events.jsonl": SAMPLE["events.jsonl"][:-9]})
    report = hotmem_pack.hydrate(folder, mount)
    assert (report.invalid, report.removed, report.problems[0].where) == (1, 0, "events.jsonl:2")


def test_two_bundles_of_one_name_do_not_overwrite_each_other(tmp_path):
    for name in ("ann", "bo"):
        files = {
            "memory.md": f"About {name}",
            "metadata.json": json.dumps({"identifier": name, "tags": "a, b"}),
            "facts.json": json.dumps([{"id": 1, "fact": f"{name} likes tea"}]),
        }
        hotmem_pack.hydrate(write_tree(tmp_path / name / "bundle", files), tmp_path / "mount")
    assert [record.tags for record in hotmem_pack.read(tmp_path / "mount")] == [["a", "b"]] * 4


def test_an_event_that_happens_twice_is_two_records(tmp_path):
    events = '{"event": "Rain", "day": 1}\n{"event": "Rain", "day": 2}\n'
    folder = write_tree(tmp_path / "log", {"memory.md": PAGE, "events.jsonl": events})
    assert hotmem_pack.hydrate(folder, tmp_path / "mount").loaded == 3


def test_a_link_out_of_the_bundle_is_not_read(tmp_path):
    folder = write_tree(tmp_path / "ferries", SAMPLE)
    (folder / "attachments/key").symlink_to(write_tree(tmp_path, {"key": "secret"}) / "key")
    report = Report()
    assert len(list(hotmem_pack.read(folder, report=report))) == 6
    assert [problem.code for problem in report.problems] == ["outside-root"]


@pytest.mark.parametrize(
    "name, text, cause",
    [
        ("facts.json", '{"fact": "One"}', "Expected `array`"),
        ("metadata.json", '{"identifier": ', r"metadata\.json cannot be read"),
        ("metadata.json", '{"importance": "high"}', "importance"),
        ("metadata.yaml", "tier: hot\nsummary: Tea: a guide\n", r"metadata\.yaml:2"),
        ("metadata.yaml", "- a list\n", "key: value"),
    ],
)
def test_a_broken_data_file_is_named(name, text, cause, tmp_path):
    folder = write_tree(tmp_path / "notes", {"memory.md": PAGE, name: text})
    with pytest.raises(PackError, match=cause):
        hotmem_pack.inspect(folder)
