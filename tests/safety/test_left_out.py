"""What a folder's reader leaves out, and what is held back from a team."""

import gzip
import os
import subprocess
import sys

import pytest
from support import (
    SAMPLES,
    codes,
    fact,
    made_up_token,
    numbered_pages,
    page,
    private,
    read_tree,
    run,
    run_json,
    texts_of,
    write_jsonl,
    write_tree,
)

import hotmem_pack as hp

KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nmade up\n-----END OPENSSH PRIVATE KEY-----\n"
TOKEN = made_up_token()


def paths(source, **options):
    return sorted(texts_of(source, **options))


@pytest.mark.parametrize("git", [None, "folder", "worktree"])
def test_ignore_files_apply_from_above_and_below(git, tmp_path):
    names = ["a.md", "mine/b.md", "sub/local.md", "sub/kept.tmp", "c.tmp", "diary/d.md", "e.md"]
    write_tree(tmp_path / "repo/wiki", dict.fromkeys(names, "Text"))
    ignores = {
        ".gitignore": "wiki/mine/\n*.tmp\n",
        "wiki/sub/.gitignore": "local.md\n!kept.tmp\n",
        "wiki/diary/.hotmemignore": "*\n",
    }
    if git:
        write_tree(tmp_path, {".gitignore": "a.md"})  # Outside the repository.
        ignores |= (
            {".git/info/exclude": "e.md"} if git == "folder" else {".git": "gitdir: ../main/w"}
        )
        write_tree(tmp_path, {"main/w/commondir": "..\n", "main/info/exclude": "e.md"})
    write_tree(tmp_path / "repo", ignores)
    assert paths(tmp_path / "repo/wiki") == ["a.md", *["e.md"] * (not git), "sub/kept.tmp"]


def test_a_folder_that_its_parent_ignores_is_read_by_its_own_rules(tmp_path):
    files = {
        ".gitignore": "out/\n*.md",
        "out/w/.gitignore": "b.md",
        "out/w/a.md": "A",
        "out/w/b.md": "B",
    }
    assert paths(write_tree(tmp_path, files) / "out/w") == ["a.md"]


def test_credentials_and_our_own_output_are_left_out_and_named(tmp_path):
    secrets = {
        "id_ed25519": "x",
        "Credentials.json": "{}",
        "prod.env": "A=1",
        "deploy.pem": KEY,
        "pasted.md": KEY,
        "age.txt": "# created: today\r\n# public key: age1\r\nAGE-SECRET-KEY-1X\r\n",
    }
    harmless = {
        "a.md": private("A"),
        "cert.pem": "-----BEGIN CERTIFICATE-----",
        "talk.key": "x",
        "rows.jsonl": "{}",
    }
    wiki = write_tree(tmp_path / "wiki", secrets | harmless)
    hp.hydrate(wiki, wiki / "mount")
    hp.pack(wiki, wiki / "backup.bin")
    hp.import_jsonl(wiki, wiki / "all.jsonl")
    write_tree(wiki, {"all.gz": gzip.compress((wiki / "all.jsonl").read_bytes())})
    assert paths(wiki) == sorted(harmless)
    named = {notice.where for notice in hp.inspect(wiki).warnings}
    assert named >= {*secrets, "mount/hotmem.sqlite", "backup.bin", "all.jsonl", "all.gz"}
    assert paths(wiki, include=["deploy.pem", "pasted.md"]) == sorted(
        [*harmless, "deploy.pem", "pasted.md"]
    )


def test_a_link_is_left_out_if_its_target_is(tmp_path):
    targets = [".env", ".git/config", "ignored.md", "id_rsa", "skipped.md", "a.md"]
    wiki = write_tree(tmp_path, dict.fromkeys(targets, "x") | {".gitignore": "ignored.md"})
    for number, target in enumerate(targets):
        (wiki / f"link{number}.md").symlink_to(target)
    assert paths(wiki, exclude=["skipped.md"]) == ["a.md", "link5.md"]
    assert paths(wiki, include=["link[01].md"]) == [
        "a.md",
        "link0.md",
        "link4.md",
        "link5.md",
        "skipped.md",
    ]


def test_a_folder_that_is_too_deep_is_refused_by_name(tmp_path):
    wiki = write_tree(tmp_path, {"a.md": "A", "deep/" + "a/" * 300 + "b.txt": "B"})
    assert b"deep has folders over 200" in run("inspect", wiki, expect=2).stderr
    assert paths(wiki, exclude=["deep/"]) == ["a.md"]


REFERENCES = [
    "![](img/my%20scan.png)",
    "![[my scan.png|300]]",
    '<img src="img/my scan.png" width=300>',
    "<a href='../img/my&#32;scan.png'>",
    "---\ncover: img/my scan.png\n---\nText",
    '+++\ncover = "/img/my scan.png"\n+++\n',
    "{{< figure src=img\\my%20scan.png >}}",
    "The receipt is in `img/my scan.png`.",
]


@pytest.mark.parametrize("reference", REFERENCES)
@pytest.mark.parametrize("through", ["folder", "package", "mount"])
def test_a_file_travels_only_with_a_page_that_refers_to_it(through, reference, tmp_path):
    assets = dict.fromkeys(["img/my scan.png", "img/scan.png", "orphan.txt"], b"\0")
    wiki = write_tree(tmp_path / "wiki", assets | {"notes/a.md": reference, "b.md": "B"})
    source = wiki if through == "folder" else tmp_path / "copy"
    for text, travelling in (
        (reference, ["img/my scan.png", "notes/a.md"]),
        (private(reference), []),
    ):
        write_tree(wiki, {"notes/a.md": text})
        if through != "folder":
            {"package": hp.pack, "mount": hp.hydrate}[through](wiki, source)
        assert paths(source, audience="team") == ["b.md", *travelling]
    assert paths(source, audience="team", include=["*.txt"]) == ["b.md", "orphan.txt"]
    assert "img/my scan.png" in paths(source)


def test_references_are_followed_through_files_and_doubt_releases_none(tmp_path):
    files = {
        "a.md": "[[board.canvas]] https://example.org/web.png both.png old-x.png, and notes",
        "board.canvas": '{"nodes": [{"type": "file", "file": "img/on-board.png"}]}',
        "labelled.txt": "visibility: team\n",
        "own.txt": "---\nvisibility: team\n---\n",
        **dict.fromkeys(
            ["img/on-board.png", "web.png", "p/both.png", "q/both.png", "x.png", "notes"], b"\0"
        ),
    }
    wiki = write_tree(tmp_path / "wiki", files)
    assert paths(wiki, audience="team") == ["a.md", "board.canvas", "img/on-board.png", "own.txt"]
    packed = hp.pack(wiki, tmp_path / "a.hmpack", audience="team", include=["x.png"])
    assert (packed.attachments, codes(packed.warnings)) == (2, ["unreferenced"])
    assert hp.clone(tmp_path / "a.hmpack", tmp_path / "m", audience="team").digest == packed.digest


def test_a_private_pages_file_is_not_found_by_a_team(tmp_path):
    files = {
        "a.md": private('<img src="wombat.png"> <img src="logo.png">'),
        "b.md": "<img src=logo.png>",
    }
    wiki = write_tree(tmp_path / "wiki", files | {"wombat.png": b"\0", "logo.png": b"\0\0"})
    hp.hydrate(wiki, tmp_path / "mount")
    found = hp.search("wombat png", tmp_path / "mount", audience="team").results
    assert "wombat.png" not in [hit.source_uri for hit in found]
    assert paths(wiki, audience="team") == ["b.md", "logo.png"]


def test_a_record_with_a_secret_is_withheld_and_named_but_never_quoted(tmp_path):
    files = {
        "clean.md": "[a](run.sh) [b](wide.txt) [c](big.log)",
        "body.md": page(f"One\nUse {TOKEN} ![](only.png)"),
        "head.md": page("Text", token=TOKEN),
        "run.sh": f"#!/bin/sh\nexport GH={TOKEN}\n",
        "wide.txt": f"key\n{TOKEN}\n".encode("utf-16"),
        "big.log": "a line of text\n" * 279_619 + f"{TOKEN}\n",  # Across two chunks.
        "only.png": b"\0",
    }
    wiki = write_tree(tmp_path / "wiki", files)
    result = run("import", wiki, "--audience", "team")
    assert TOKEN[4:].encode() not in result.stdout + result.stderr
    assert b"body.md:5" in result.stderr and b"github-pat" in result.stderr
    report = hp.pack(wiki, tmp_path / "a.hmpack", audience="team")
    places = {notice.where for notice in report.warnings if notice.code == "secret"}
    assert places == {"body.md:5", "head.md", "run.sh:2", "wide.txt:2", "big.log:279620"}
    assert (report.records, report.withheld, report.attachments) == (1, 6, 0)
    assert hp.verify(tmp_path / "a.hmpack").digest == report.digest
    assert paths(wiki, audience="team", allow_secrets=["body.md"]) == [
        "body.md",
        "clean.md",
        "only.png",
    ]
    assert paths(wiki) == sorted(files)
    checked = run_json("check", wiki, "--from", "wiki")
    assert {one["where"] for one in checked["findings"] if one["code"] == "secret"} == places


@pytest.mark.parametrize("field", ["fact_summary", "identifier", "tags", "metadata", "provenance"])
def test_a_secret_is_found_in_any_field_of_a_record(field, tmp_path):
    text = f"key:\n{TOKEN}"
    value = {"tags": [text], "metadata": {"a": [text]}, "provenance": {"a": text}}.get(field, text)
    records = [fact(f"r{number}") for number in range(2500)]
    source = write_jsonl(tmp_path / "a.jsonl", [*records, fact("x") | {field: value}, fact("y")])
    clean = write_jsonl(tmp_path / "b.jsonl", [*records, fact("y")])
    report = hp.clone(source, tmp_path / "mount", audience="team")
    assert (report.digest, report.withheld) == (hp.inspect(clean).digest, 1)
    assert TOKEN not in str(report)


def test_a_page_that_gains_a_secret_leaves_a_teams_mount_but_not_its_owners(tmp_path):
    wiki = write_tree(tmp_path / "wiki", numbered_pages() | {"orphan.png": b"\0"})
    hp.hydrate(wiki, tmp_path / "team", audience="team")
    write_tree(wiki, {"1.md": TOKEN})
    hp.hydrate(wiki, tmp_path / "own")
    assert hp.hydrate(wiki, tmp_path / "team", audience="team", keep=True).removed == 1
    assert hp.hydrate(wiki, tmp_path / "own", audience="team").removed == 0


def test_the_scanner_is_imported_only_to_scan(tmp_path):
    script = (
        "import sys, hotmem_pack as hp; hp.clone(sys.argv[1], 'm'); hp.context('m');"
        "print('kingfisher_sdk' in sys.modules); hp.inspect('m', audience='team');"
        "print('kingfisher_sdk' in sys.modules)"
    )
    command = [sys.executable, "-c", script, SAMPLES / "okf"]
    assert subprocess.check_output(command, cwd=tmp_path).split() == [b"False", b"True"]


@pytest.mark.parametrize("make", [hp.pack, hp.clone, hp.import_jsonl])
def test_exclude_applies_to_the_paths_in_a_copy(make, tmp_path):
    wiki = write_tree(tmp_path / "wiki", {"a.md": "A", "customers/b.md": "B"})
    make(wiki, tmp_path / "copy")
    report = hp.pack(tmp_path / "copy", tmp_path / "a.hmpack", exclude=["customers/"])
    assert (paths(tmp_path / "a.hmpack"), report.left_out) == (["a.md"], 1)
    assert hp.inspect(tmp_path / "copy", exclude=["customers/"]).records == 1
    assert not hp.diff(tmp_path / "copy", tmp_path / "a.hmpack", exclude=["customers/"]).differs


@pytest.mark.parametrize("option", ["--include", "--exclude"])
def test_a_filter_that_cannot_apply_is_an_error(option, tmp_path):
    lines = write_jsonl(tmp_path / "a.jsonl", [fact(str(number)) for number in range(3000)])
    for source in (lines, SAMPLES / "mem0"):
        result = run("import", source, option, "x", expect=2)
        assert (result.stdout, b"cannot apply" in result.stderr) == (b"", True)


@pytest.mark.parametrize("by", ["folder", "delta"])
def test_a_page_that_turns_private_leaves_no_trace_in_a_teams_mount(by, tmp_path):
    files = numbered_pages() | {"pay.md": "wombat one ![](pay.png)", "pay.png": b"\0wombat"}
    wiki, mount = write_tree(tmp_path / "wiki", files), tmp_path / "mount"
    hp.hydrate(wiki, mount, audience="team")
    write_tree(wiki, {"pay.md": "wombat two ![](pay.png)"})
    os.remove(wiki / "1.md")
    hp.hydrate(wiki, mount, audience="team")
    hp.pack(wiki, tmp_path / "base.hmpack", audience="team")
    write_tree(wiki, {"pay.md": private("wombat two ![](pay.png)")})
    if by == "folder":
        report = hp.hydrate(wiki, mount, audience="team", keep=True)
    else:
        hp.pack(wiki, tmp_path / "d.hmpack", audience="team", since=tmp_path / "base.hmpack")
        report = hp.hydrate(tmp_path / "d.hmpack", mount)
    assert report.removed == 2
    assert [version.record.source_uri for version in hp.history(mount)] == ["1.md"]
    assert not any(b"wombat" in data for data in read_tree(mount).values())


def test_a_nested_repository_and_one_that_ignores_case_follow_their_own_settings(tmp_path):
    files = {
        ".git/config": "[core]\n\tignorecase = true\n",
        ".gitignore": "drafts/\n",
        "inner/.git/info/exclude": "mine.md",
        **dict.fromkeys(["a.md", "Drafts/b.md", "inner/mine.md", "inner/c.md"], "Text"),
    }
    assert paths(write_tree(tmp_path / "wiki", files)) == ["a.md", "inner/c.md"]


def test_gitignore_cannot_take_back_what_hotmemignore_leaves_out(tmp_path):
    files = {".hotmemignore": "pay.md", "sub/.gitignore": "!*.md", "sub/pay.md": "B", "a.md": "A"}
    assert paths(write_tree(tmp_path, files)) == ["a.md"]


def test_a_name_in_prose_does_not_release_a_private_pages_file(tmp_path):
    files = {
        "a.md": "Save yours as report.pdf first.",
        "hr/pay.md": private("[It](report.pdf)"),
        "hr/report.pdf": b"\0",
    }
    assert paths(write_tree(tmp_path, files), audience="team") == ["a.md"]


def test_a_secret_is_served_to_a_team_only_if_it_was_released(tmp_path):
    wiki = write_tree(tmp_path / "wiki", {"a.md": f"Use {TOKEN}", "b.md": "Use [it](a.md)"})
    hp.hydrate(wiki, whole := tmp_path / "whole")
    hp.hydrate(wiki, released := tmp_path / "released", audience="team", allow_secrets=["a.md"])
    for mount, is_served in ((whole, False), (released, True)):
        answers = [
            hp.context(mount).text,
            hp.context(mount, "use").text,
            repr(hp.search("use", mount, audience="team")),
        ]
        assert [TOKEN in answer for answer in answers] == [is_served] * 3
        assert bool(hp.show("b.md", mount, audience="team").links[0].record) == is_served
    assert TOKEN in hp.context(whole, audience="private").text
