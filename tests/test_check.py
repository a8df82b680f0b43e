import pytest
from support import SAMPLES, run, run_json, sql, write_jsonl, write_tree

import hotmem_pack as api

WIKI = {
    "index.md": "[[oak]] [[elm]] [[ash]] [[old]]",
    "wiki/oak.md": "---\ntitle: Oak\n---\nSee [[elm]].\n\nAnd [[nowhere]] and [[yew]].",
    "wiki/elm.md": "---\nstale_after: 2020-01-01\n---\nA tree.",
    "wiki/ash.md": "---\nstale_after: 2999-01-01\n---\nA tree.\n",
    "wiki/yew.md": "Linked, but not listed.",
    "wiki/lost.md": "Only [[lost]] itself and a retired page link here.",
    "wiki/old.md": "---\nstatus: deprecated\nstale_after: 2020-01-01\n---\n[[lost]]",
    "raw/clip.md": "Preserved as it was, with [[its own links]].",
    "log.md": "Nothing links to a log.",
}
FINDINGS = [
    ("wiki/elm.md:1", "duplicate"),
    ("wiki/elm.md:1", "stale"),
    ("wiki/lost.md:1", "not-in-index"),
    ("wiki/lost.md:1", "orphan"),
    ("wiki/oak.md:6", "dangling-link"),
    ("wiki/yew.md:1", "not-in-index"),
]


def found(source, **options):
    return [(finding.where, finding.code) for finding in api.check(source, **options).findings]


@pytest.fixture
def wiki(tmp_path):
    return write_tree(tmp_path / "trees", WIKI)


def test_a_folder_its_jsonl_package_and_mount_have_the_same_findings(wiki, tmp_path):
    api.import_jsonl(wiki, tmp_path / "a.jsonl")
    api.pack(wiki, tmp_path / "a.hmpack")
    api.clone(wiki, tmp_path / "mount")
    for name in ("trees", "a.jsonl", "a.hmpack", "mount"):
        assert found(tmp_path / name) == FINDINGS, name


def test_warnings_go_to_stdout_and_do_not_fail(wiki):
    result = run("check", wiki)
    lines = result.stdout.decode().splitlines()
    assert len(lines) == len(FINDINGS)
    assert (
        lines[4] == "wiki/oak.md:6: warning: the link to nowhere leads to no file [dangling-link]"
    )
    assert b"0 errors, 6 warnings" in result.stderr


def test_an_invalid_record_is_an_error_listed_once(tmp_path):
    source = write_tree(tmp_path, {"a.jsonl": '{"fact_text":"a"}\n{"fact_te\n'}) / "a.jsonl"
    result = run("check", source, expect=1)
    assert (result.stdout + result.stderr).count(b"not valid JSON") == 1
    report = run_json("check", "-", stdin=source.read_bytes(), expect=1)
    [finding] = report["findings"]
    assert (report["errors"], finding["where"], finding["severity"]) == (1, "stdin:2", "error")


def test_a_readers_errors_and_warnings_are_findings(tmp_path):
    files = {"a.md": "No type.", "b.md": "---\ntype: note\ntitle: Tea: a guide\n---\nBody"}
    source = write_tree(tmp_path, files)
    findings = run_json("check", source, "--from", "okf", expect=1)["findings"]
    assert any(f["where"] == "b.md:3" and f["severity"] == "error" for f in findings)
    assert found(source, format="wiki") == [("b.md:3", "bad-frontmatter")]


def test_plain_duplicates_need_the_same_subject_and_namespace(tmp_path):
    tea = {"identifier": "ann", "fact_text": "Likes tea."}
    others = [{**tea, "identifier": "bo"}, {**tea, "namespace": "x"}]
    others += [{**tea, "promotion_state": "ARCHIVED"}]
    others += [{"fact_text": str(number)} for number in range(3000)]
    source = write_jsonl(tmp_path / "a.jsonl", [tea, *others, {**tea, "id": "again"}])
    [finding] = api.check(source).findings
    assert (finding.where, finding.code) == (f"{source}:3005", "duplicate")
    assert finding.message.endswith("a.jsonl:1")


def test_a_link_to_a_record_deleted_from_a_mount_dangles(wiki, tmp_path):
    api.hydrate([wiki, SAMPLES / "pmem"], tmp_path / "mount")
    sql(tmp_path / "mount", "DELETE FROM memories WHERE source_uri = 'wiki/yew.md'")
    assert ("trees/wiki/oak.md:1", "dangling-link") in found(tmp_path / "mount")


def test_notes_that_never_link_are_not_orphans(tmp_path):
    assert found(write_tree(tmp_path, {"a.md": "One.", "b.md": "Two.", "index.md": "# All"})) == []


def test_an_audience_hides_the_findings_of_private_pages_and_breaks_no_link(tmp_path):
    secret = "---\nvisibility: private\ntitle: a: b\n---\n[[plans]]"
    source = write_tree(
        tmp_path, {"a.md": "[[b]] [[secret]]", "b.md": "[[a]]", "secret.md": secret}
    )
    assert {code for _, code in found(source)} == {"bad-frontmatter", "dangling-link"}
    assert found(source, audience="team") == []


def test_a_link_is_never_obeyed_by_the_terminal(tmp_path):
    assert b"\x1b" not in run("check", write_tree(tmp_path, {"a.md": "[[x\x1b[2Jy]]"})).stdout
