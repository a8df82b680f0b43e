"""`--select` and `list`: what is chosen, and that nothing outside it is touched or told."""

import json
import random
import shlex
import sqlite3
import subprocess
from datetime import UTC, date, datetime

import pytest
from support import (
    check_mount,
    codes,
    fact,
    manifest_of,
    page,
    read_tree,
    run,
    run_json,
    sql,
    texts_of,
    write_jsonl,
    write_tree,
)

import hotmem_pack as hp

FACTS = [
    fact("a", "acme pays late", namespace="acme", tags=["Billing"], created_at="2026-03-01T00:00Z"),
    fact("b", "acme likes tea", namespace="acme", tags=["café"], created_at="2026-03-08"),
    fact("c", "zenith pays early", namespace="zenith", tags=["billing"], created_at="20260305"),
    fact("d", "no date, no namespace", source_uri="notes/d.md"),
    fact(
        "e",
        "o'brien pays in cash",
        namespace="o'brien; --",
        created_at="2020-01-01",
        updated_at="2026-03-07T23:30:00-02:00",
        metadata={"pack": {"v": 1, "role": "page", "kind": "Runbook"}},
    ),
]
CASES = {
    "namespace=acme": "ab",
    "namespace=acme|namespace=zenith": "abc",
    "namespace=acme|tag=billing": "a",
    "namespace!=acme": "cde",
    "namespace!=acme|namespace!=zenith": "de",
    "namespace=": "d",
    "Namespace = acme": "ab",
    "namespace=o'brien; --": "e",
    "id=a|id=e": "ae",
    "identifier=c": "c",
    "tag=BILLING": "ac",
    "tag=cafe\u0301": "b",
    "tag!=billing": "bde",
    "kind=runbook": "e",
    "role=memory": "abcd",
    "role=page": "e",
    "path=notes/": "d",
    "path=./notes/*.md": "d",
    "path!=*.md": "abce",
    "after=2026-03-05": "bce",
    "before=2026-03-05": "a",
    "after=2026-03-02|before=2026-03-08": "c",
    "after=2026-03-08T01:00Z": "e",
    "after!=2026-03-05": "ad",
    "tag=nothing": "",
}


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("select")
    hp.pack(write_jsonl(folder / "all.jsonl", FACTS), folder / "all.hmpack")
    hp.clone(folder / "all.hmpack", folder / "mount")
    return folder


def ids(source, **options):
    return "".join(sorted(record.id for record in hp.read(source, **options)))


@pytest.mark.parametrize("terms", CASES)
def test_every_source_and_command_selects_the_same_records(terms, stores, tmp_path):
    select, wanted = terms.split("|"), CASES[terms]
    for source in (stores / "all.jsonl", stores / "all.hmpack", stores / "mount", FACTS):
        assert ids(source, select=select) == wanted
        assert hp.inspect(source, select=select).records == len(wanted)
        assert hp.check(source, select=select).records == len(wanted)
    mount = stores / "mount"
    hits = hp.search("pays likes date", mount, select=select).results
    assert "".join(sorted(hit.id for hit in hits)) == wanted
    assert "".join(sorted(one.id for one in hp.context(mount, select=select).pages)) == wanted
    assert hp.clone(mount, tmp_path / "part", select=select).loaded == len(wanted)


@pytest.mark.parametrize("seed", range(5))
def test_a_mount_selects_as_plain_records_do(seed, tmp_path):
    rng = random.Random(seed)
    times = ["2026-03-0{}", "2026-03-0{}T23:59-11:00", "2026-03-0{} 00:10+13:00", "2026030{}"]
    times += ["2026-W10-{}", " 2026-03-0{}", "day {}", "now", ""]

    def value(key):
        if key in ("after", "before"):
            return f"2026-03-0{rng.randint(1, 7)}T{rng.randint(10, 23)}:00Z"
        return rng.choice(["x", "X", "é", "e\u0301", 'q"', "%", "", "7"])

    records = [
        fact(
            str(number),
            namespace=value("namespace"),
            tags=[value("tag"), 7][: rng.randint(0, 2)],
            created_at=rng.choice(times).format(rng.randint(1, 7)),
            updated_at=rng.choice([None, rng.choice(times).format(rng.randint(1, 7))]),
            metadata={"pack": {"v": 1, "kind": value("kind")}},
        )
        for number in range(1500)
    ]
    hp.clone(records, tmp_path / "m")
    for _ in range(12):
        keys = rng.choices(["namespace", "tag", "kind", "id", "after", "before"], k=2)
        select = [f"{key}{rng.choice(['=', '=', '!='])}{value(key)}" for key in keys]
        assert ids(tmp_path / "m", select=select) == ids(records, select=select), select


def test_python_takes_values_by_key(stores):
    mount = stores / "mount"
    assert ids(mount, select={"namespace": ["acme", "zenith"], "tag!": "café"}) == "ac"
    assert ids(mount, select={"after": date(2026, 3, 8)}) == "be"
    assert ids(mount, select={"before": datetime(2026, 3, 2, tzinfo=UTC)}) == "a"
    assert ids(mount, select="id=c") == "c"
    for nothing in ({"id": []}, {"id": None}, ""):
        with pytest.raises(hp.UsageError):
            ids(mount, select=nothing)


@pytest.mark.parametrize("term", ["acme", "customer=acme", "after=last week", "path="])
def test_a_bad_term_is_refused_and_writes_nothing(term, stores, tmp_path):
    result = run("pack", stores / "mount", "--select", term, "-o", tmp_path / "p", expect=2)
    assert b"--select" in result.stderr
    assert read_tree(tmp_path) == {}


@pytest.mark.parametrize("term", ["namespace=n7", "id=77", "after=2026-02-01", "before=2026-01-02"])
def test_a_mount_finds_a_selection_without_passing_over_its_rows(term, tmp_path, monkeypatch):
    def steps(count):
        """SQLite's own count of its work."""
        rest = [fact(f"r{n}", namespace="rest", created_at="2026-01-15") for n in range(count)]
        few = [
            fact("77", namespace="n7", created_at="2026-02-03"),
            fact("old", created_at="2026-01-01"),
        ]
        write_tree(tmp_path / "wiki", {"a.md": "text"})
        mount, counted = tmp_path / str(count), []
        hp.clone([rest + few, tmp_path / "wiki"], mount)
        connect = sqlite3.connect

        def counting(*arguments, **options):
            connection = connect(*arguments, **options)
            connection.set_progress_handler(lambda: counted.append(1), 50)
            return connection

        with monkeypatch.context() as patch:
            patch.setattr(sqlite3, "connect", counting)
            assert len(list(hp.read(mount, select=term))) == 1
        return len(counted)

    assert steps(3000) <= steps(30) + 5


def test_list_gives_the_newest_first_and_names_fields_as_search_does(stores):
    listed = run_json("list", stores / "all.hmpack")
    assert [one["id"] for one in listed["results"]] == list("ebcad")
    assert listed["results"][0]["date"] == "2026-03-08T01:30:00Z"
    hit = run_json("search", "cash", "-m", stores / "mount")["results"][0]
    shared = hit.keys() - {"heading", "line", "score", "replaces"}
    assert {key: listed["results"][0][key] for key in shared} == {key: hit[key] for key in shared}
    report = hp.list_records(stores / "mount", limit=1, select="namespace=acme")
    assert ([one.id for one in report.results], report.records) == (["b"], 2)
    text = run("list", stores / "mount", "--select", "id=a").stdout.decode()
    assert text.split() == ["2026-03-01", "a", "(id", "a)", "acme", "pays", "late"]
    assert run_json("list", stores / "mount", "--select", "id=x")["results"] == []


def tagged(**pages):
    """By name, "tag text"."""
    return {f"{n}.md": page(t[2:], tags=f"[{t[0]}]") for n, t in pages.items()}


@pytest.fixture
def wiki(tmp_path):
    pages = tagged(a="x one", b="x two", c="x three", d="y four", e="y five", f="y six", g="y 7")
    return write_tree(tmp_path / "wiki", pages)


def summary(source):
    return {path[0]: text.strip() for path, text in texts_of(source).items()}


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("select", ["tag=x", "path=[abc].md", "tag!=y"])
def test_a_selected_hydrate_changes_only_what_it_selects(select, mirror, wiki, tmp_path):
    mount = tmp_path / "m"
    hp.hydrate([wiki, [fact("plain", source_uri="p", tags=["y"])]], mount)
    before = summary(mount)
    write_tree(wiki, tagged(a="x edited", d="y edited"))
    (wiki / "b.md").unlink()
    (wiki / "e.md").unlink()
    report = hp.hydrate(wiki, mount, select=select, mirror=mirror)
    assert (report.updated, report.removed) == (1, 1)
    assert summary(mount) == {k: v for k, v in before.items() if k != "b"} | {"a": "edited"}
    hp.hydrate(wiki, mount)
    assert summary(mount) == summary(wiki) | {"p": "about plain"}
    check_mount(mount)


@pytest.mark.parametrize("by_package", [False, True])
def test_a_page_that_leaves_a_selection_leaves_only_that_selections_mount(
    by_package, wiki, tmp_path
):
    def load(mount):
        if not by_package:
            return hp.hydrate(wiki, mount, select="tag=x")
        hp.pack(wiki, tmp_path / "x.hmpack", select="tag=x")
        return hp.hydrate(tmp_path / "x.hmpack", mount)

    hp.hydrate(wiki, tmp_path / "whole")
    load(tmp_path / "part")
    write_tree(wiki, tagged(a="y one"))
    assert load(tmp_path / "whole").removed == 0
    assert load(tmp_path / "part").removed == 1
    assert set(summary(tmp_path / "part")) == {"b", "c"}


@pytest.mark.parametrize("to", ["hmpack", "mount", "hotmem-package"])
@pytest.mark.parametrize("select", ["tag=x", "tag!=y"])
def test_a_copy_of_a_selection_removes_nothing_else(select, to, wiki, tmp_path):
    hp.hydrate(wiki, tmp_path / "whole")
    copy = tmp_path / "copy"
    if to == "hotmem-package":
        hp.export(wiki, to, copy, select=select)
    else:
        (hp.pack if to == "hmpack" else hp.clone)(wiki, copy, select=select)
    hp.pack(copy, tmp_path / "again.hmpack")
    for source in (copy, tmp_path / "again.hmpack"):
        assert hp.hydrate(source, tmp_path / "whole", force=True).removed == 0
        hp.export(source, "okf", wiki, force=True)
        assert len(read_tree(wiki)) == 7
        with pytest.raises(hp.UsageError, match="--select"):
            hp.pack(source, tmp_path / "delta", since=tmp_path / "whole")


def test_selections_load_in_any_order_and_none_undoes_a_later_one(wiki, tmp_path):
    def packed(name, select):
        hp.pack(wiki, tmp_path / name, select=select)
        return tmp_path / name

    mount = tmp_path / "m"
    hp.hydrate(packed("first", None), mount)
    write_tree(wiki, tagged(a="x second", d="y second"))
    whole, x, y = packed("whole", None), packed("x", "tag=x"), packed("y", "tag=y")
    by_path = packed("path", "path=[ah].md")
    write_tree(wiki, tagged(a="x third", h="x new"))
    assert not hp.hydrate(packed("later", "tag=x"), mount).problems
    assert not hp.hydrate(y, mount).problems
    expected = summary(mount)
    assert (expected["a"], expected["d"], expected["h"]) == ("third", "second", "new")
    for older in (whole, x, by_path):
        assert codes(hp.hydrate(older, mount).problems) == ["older-copy"]
        assert summary(mount) == expected


def test_a_mount_that_took_a_selection_does_not_claim_that_the_rest_is_new(wiki, tmp_path):
    hp.pack(wiki, tmp_path / "1.hmpack")
    write_tree(wiki, tagged(z="y added"))
    hp.pack(wiki, tmp_path / "2.hmpack")
    write_tree(wiki, tagged(a="x edited"))
    hp.hydrate(tmp_path / "1.hmpack", tmp_path / "one")
    hp.hydrate(wiki, tmp_path / "one", select="tag=x")
    hp.hydrate(tmp_path / "2.hmpack", tmp_path / "two")
    hp.hydrate(tmp_path / "one", tmp_path / "two")
    assert "z" in summary(tmp_path / "two")


def test_a_delta_of_a_selection(wiki, tmp_path):
    base, delta, mount = tmp_path / "base", tmp_path / "delta", tmp_path / "m"
    hp.pack(wiki, base, select="tag=x")
    hp.clone(base, mount)
    write_tree(wiki, tagged(a="x edited", d="y edited"))
    (wiki / "b.md").unlink()
    with pytest.raises(hp.UsageError, match="--select"):
        hp.pack(wiki, delta, since=base)
    report = hp.pack(wiki, delta, since=base, select="tag=x")
    assert (report.records, report.removals) == (1, 1)
    with pytest.raises(hp.UsageError, match="cannot be filtered"):
        hp.hydrate(delta, mount, select="tag=x")
    assert hp.hydrate(delta, mount).digest == hp.inspect(wiki, select="tag=x").digest


def test_writing_a_selection_back_leaves_the_other_files(wiki, tmp_path):
    mount = tmp_path / "m"
    hp.hydrate(wiki, mount)
    before = read_tree(wiki)
    sql(mount, "UPDATE memories SET fact_text = 'edited' WHERE source_uri IN ('a.md', 'd.md')")
    sql(mount, "DELETE FROM memories WHERE source_uri IN ('b.md', 'e.md')")
    report = hp.export(mount, "okf", wiki, force=True, select="path=[abc].md")
    assert [(one.path, one.action) for one in report.files] == [
        ("b.md", "removed"),
        ("a.md", "updated"),
    ]
    after = read_tree(wiki)
    assert all(after[name] == before[name] for name in ("c.md", "d.md", "e.md", "f.md"))


def test_one_customers_copy_names_no_other(tmp_path):
    broken = "---\ntitle: [unclosed\n---\nSee [[nowhere]].\n"
    sources = [
        write_tree(tmp_path / "acme", {"a.md": "ours", "zenith-bid.md": broken}),
        write_tree(tmp_path / "zenith", {"z.md": broken}),
    ]
    hp.hydrate(sources, tmp_path / "all")
    out, select = tmp_path / "out", ["namespace!=zenith", "path!=zenith-bid.md"]
    reports = [
        hp.pack(sources, out / "a.hmpack", select=select),
        hp.pack(tmp_path / "all", out / "b.hmpack", select=select),
        hp.export(tmp_path / "all", "hotmem-package", out / "hotmem", select=select),
        hp.clone(out / "a.hmpack", out / "mount"),
        hp.write_overview(sources[0], out / "page.html", select=select),
        hp.inspect(tmp_path / "all", select=select),
        hp.context(tmp_path / "all", select=select),
    ]
    assert [report for report in reports if "zenith" in repr(report)] == []
    assert [name for name, data in read_tree(out).items() if b"zenith" in data] == []
    assert manifest_of((out / "a.hmpack").read_bytes())[1]["records"] == 1


def test_a_link_to_a_page_that_is_not_selected_is_not_dangling(tmp_path):
    wiki = write_tree(tmp_path / "wiki", {"a.md": "[[b]]", "b.md": "[[a]]"})
    hp.hydrate(wiki, tmp_path / "m")
    for source in (wiki, tmp_path / "m"):
        assert "dangling-link" not in codes(
            hp.check(source, select="identifier=wiki/a.md").findings
        )
    shown = hp.show("a.md", tmp_path / "m", select="path=a.md")
    assert ([link.record for link in shown.links], shown.backlinks) == ([None], [])
    with pytest.raises(hp.UsageError, match="no record"):
        hp.show("b.md", tmp_path / "m", select="path=a.md")


def test_the_hook_serves_one_user(stores, tmp_path):
    select = ["--select", "namespace=o'brien; --"]
    options = ["--provider", "claude", "-m", stores / "mount", "--project", tmp_path, *select]
    command = run_json("hook", "install", *options)["command"]
    reply = json.loads(subprocess.run(shlex.split(command), capture_output=True).stdout)
    packet = reply["hookSpecificOutput"]["additionalContext"]
    assert "pays in cash" in packet
    assert "acme" not in packet


def test_history_is_selected_too(wiki, tmp_path):
    mount = tmp_path / "m"
    hp.hydrate(wiki, mount)
    hp.hydrate(write_tree(wiki, tagged(a="x edited", d="y edited")), mount)
    assert run_json("history", "-m", mount, "--purge", "--select", "tag=x")["purged"] == 1
    assert [version.record.source_uri for version in hp.history(mount)] == ["d.md"]


def test_a_dry_run_and_a_patch_name_each_change(wiki, tmp_path):
    mount = tmp_path / "m"
    assert len(hp.hydrate(wiki, mount, dry_run=True).changes) == 7
    assert hp.hydrate(wiki, mount).changes == []
    write_tree(wiki, tagged(a="x edited", h="x brand\nnew"))
    (wiki / "b.md").unlink()
    lines = run("hydrate", wiki, "-m", mount, "--dry-run").stdout.decode().splitlines()
    named = [line.split()[:2] for line in lines]
    assert named == [["added", "h.md"], ["updated", "a.md"], ["removed", "b.md"]]
    patch = run("diff", mount, wiki, "--patch", expect=1).stdout.decode()
    assert f"{lines[0]}\n+brand\n+new\n" in patch
    assert f"{lines[2]}\n-two\n" in patch
