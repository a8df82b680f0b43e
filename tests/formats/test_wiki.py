"""Wikis: telling them from OKF, the roles of their files, and lint."""

import pytest
from support import SAMPLES, run_json, write_tree

import hotmem_pack

TYPED = "---\ntype: concept\n---\n"


@pytest.mark.parametrize(
    ("files", "format"),
    [
        ({"a/b/c/note.markdown": "Text"}, "wiki"),
        ({"a.md": "---\ntitle: x\n---\n", "index.md": "[a](a.md)"}, "wiki"),
        ({"a.md": TYPED + "[[b]]", "b.md": TYPED}, "wiki"),
        ({"wiki/a.md": TYPED}, "wiki"),
        ({"a.md": TYPED + "[b](b.md)", "b.md": TYPED, "README.md": "Text"}, "okf"),
        ({"index.md": "\ufeff---\r\nokf_version: 0.2\r\n---\r\n", "raw/a.md": "[[b]]"}, "okf"),
    ],
)
def test_detection(tmp_path, files, format):
    assert hotmem_pack.inspect(write_tree(tmp_path / "x", files)).format == format


def test_a_folder_without_text_is_not_a_wiki(tmp_path):
    root = write_tree(tmp_path / "x", {"a.png": "Text", "node_modules/a.md": "Text"})
    with pytest.raises(hotmem_pack.UsageError, match="no format"):
        hotmem_pack.inspect(root)


def test_roles(tmp_path):
    roles = {
        "raw/a.md": "source",
        "raw/index.md": "source",
        "raw/CLAUDE.md": "source",
        ".raw/a.md": "source",
        "02_sources/a.md": "source",
        "sources/a.md": "source",
        "raw/assets/a.png": "asset",
        "wiki/sources/a.md": "page",
        "wiki/logging.md": "page",
        "wiki/index.md": "index",
        "wiki/a/_index.md": "index",
        "wiki/log.md": "log",
        "wiki/log-2025.md": "log",
        "CLAUDE.md": "instructions",
        "AGENTS.md": "instructions",
        "SCHEMA.md": "instructions",
    }
    root = write_tree(tmp_path / "w", dict.fromkeys(roles, "Text"))
    assert {r.source_uri: r.pack["role"] for r in hotmem_pack.read(root)} == roles


def test_other_dot_files_come_only_when_asked_for(tmp_path):
    files = [
        "a.md",
        ".raw/a.md",
        ".raw/.env",
        ".raw/a/.git/config",
        ".obsidian/app.json",
        ".trash/old.md",
    ]
    root = write_tree(tmp_path / "w", dict.fromkeys(files, "Text"))
    assert [record.source_uri for record in hotmem_pack.read(root)] == [".raw/a.md", "a.md"]
    assert hotmem_pack.inspect(root).left_out == 4
    assert hotmem_pack.inspect(root, include=[".obsidian/"]).records == 3


def test_a_source_is_never_confirmed_and_ranks_below_a_page(tmp_path):
    page = "---\nverified: {by: 'human:someone', at: 2026-05-01}\n---\nQuince ripens late."
    root = write_tree(tmp_path / "w", {"raw/a.md": page, "wiki/a.md": page})
    assert [record.pack["trust"] for record in hotmem_pack.read(root)] == ["unverified", "human"]
    hotmem_pack.hydrate(root, tmp_path / "mount")
    results = run_json("search", "quince", "--mount", tmp_path / "mount")["results"]
    assert [result["source_uri"] for result in results] == ["wiki/a.md", "raw/a.md"]


def test_every_link_of_the_sample_resolves():
    links = [link for r in hotmem_pack.read(SAMPLES / "wiki") for link in r.pack.get("links", [])]
    assert len(links) == 18 and all(link["id"] for link in links)


def test_check_names_dangling_and_ambiguous_links_without_failing(tmp_path):
    files = dict.fromkeys(["x/oak.md", "y/oak.md", "elm.md", "raw/elm.md"], "[[elm]]")
    files["a.md"] = "---\ntitle: A\nup: '[[top]]'\n---\n\n`[[yew]]` [[elm]]\n[[oak]]\n\n[[yew]]"
    findings = run_json("check", write_tree(tmp_path / "w", files))["findings"]
    assert sorted((f["where"], f["code"]) for f in findings if f["code"].endswith("-link")) == [
        ("a.md:3", "dangling-link"),
        ("a.md:7", "ambiguous-link"),
        ("a.md:9", "dangling-link"),
    ]
