import json
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, strategies as st
from support import SAMPLES, read_tree, run, run_json, sql, write_tree

import hotmem_pack
from hotmem_pack import UsageError, search
from hotmem_pack.retrieval.ranking import FIRST_BUDGET


def ids(query, mount, **options):
    return [hit.id for hit in search(query, mount, **options).results]


def fact(name, text, **fields):
    return {"id": name, "identifier": f"facts/{name}", "fact_text": text, **fields}


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    mount = tmp_path_factory.mktemp("sample") / "mount"
    hotmem_pack.clone(SAMPLES / "okf", mount)
    return mount


def test_a_question_in_plain_words_finds_the_page(sample):
    results = run_json("search", "how do we refund a late order?", "-m", sample)["results"]
    assert results[0]["source_uri"] == "playbooks/late-order.md"
    assert {"id", "source_uri", "title", "snippet", "score"} <= results[0].keys()
    scores = [hit["score"] for hit in results]
    assert scores == sorted(scores, reverse=True)


@pytest.mark.parametrize("query", ["zeppelin", "what is the zeppelin for", "???", "", "飞艇"])
def test_no_match_gives_no_results(sample, query):
    assert ids(query, sample) == []


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("我们的数据仓库每天更新一次", "仓库"),
        ("我们的数据仓库每天更新一次", "数据仓库多久更新"),
        ("我们用Kafka传输日志", "kafka"),
        ("请先喝茶再开会", "茶"),
        ("明日は東京で会議があります", "会議"),
        ("新しいデータベースを使います", "データベース"),
        ("서버의 설정을 변경했습니다", "설정"),
        ("Le café est déjà fermé", "cafe deja"),
        ("Le cafe est ferme", "CAFÉ"),
        ("Le café est ouvert", "cafe\u0301"),
        ("Die Größe der Datei", "größe"),
        ("Die Strasse ist gesperrt", "Straße"),
        ("Alle Sonderausgaben im Jahr", "Sonderausgabe"),
        ("Долгая Память агента", "памяти"),
        ("Ёлка стоит в углу", "ёлка"),
        ("यह किताब अच्छी है", "किताब"),
        ("We deployed the services", "deploying service"),
        ("Runs on Kubernetes", "kuber"),
    ],
)
def test_a_word_from_mid_sentence_is_found_in_any_script(mount_of, text, query):
    mount = mount_of(fact("wanted", text), fact("other", "别的 내용 ほか nothing else"))
    [hit] = search(query, mount).results
    assert (hit.id, hit.line) == ("wanted", 1)


@pytest.mark.parametrize(
    ("query", "expected"),
    [('C++ "half open', "range"), ("a-b: NOT", "logic"), ("title: NEAR(x*", "near")],
)
def test_a_query_is_never_syntax(mount_of, query, expected):
    mount = mount_of(
        fact("range", "C++ ranges are half open"),
        fact("logic", "a-b is NOT b-a"),
        fact("near", "near the river"),
    )
    assert run_json("search", query, "-m", mount)["results"][0]["id"] == expected


@given(st.text(st.characters() | st.sampled_from('"*^:(){}\\.\0 数й\ud800\u0301'), max_size=30))
def test_no_query_is_an_error(sample, query):
    assert len(search(query, sample, limit=3).results) <= 3


def test_title_description_tags_and_identifier_are_searched(mount_of, page):
    mount = mount_of(
        page("a", title="Heron 知识库"),
        page("b", fact_summary="All on otters"),
        page("c", tags=["badger", 2026]),
        fact("vole", "Small and quick"),
    )
    queries = ("heron", "知识", "otter", "badger", "2026", "facts/vole")
    assert [ids(query, mount) for query in queries] == [["a"], ["a"], ["b"], ["c"], ["c"], ["vole"]]


def test_the_index_s_own_marks_are_not_found(mount_of, page):
    mount = mount_of(page("a", audience="private", role="index", to=["b"]), page("b"))
    assert ids("private index", mount) == []


def test_a_page_is_found_by_its_file_name_and_aliases(tmp_path):
    pages = {
        "red-oak.md": "---\ntitle: Quercus rubra\naliases: [Champion tree]\n---\nTall.",
        "elm.md": "Shorter than a red oak, which is the champion tree here.",
    }
    hotmem_pack.clone(write_tree(tmp_path / "wiki", pages), tmp_path / "m", format="wiki")
    for query in ("red-oak", "red-oak.md", "champion tree"):
        assert search(query, tmp_path / "m").results[0].source_uri == "red-oak.md"


def test_the_page_with_the_title_comes_first(mount_of, page):
    mount = mount_of(
        page("long", "Tea, tea and tea. What is tea?", title="What is tea made of"),
        page("exact", "A drink.", title="What is tea?"),
    )
    assert ids("what is tea", mount) == ["exact", "long"]


def test_compiled_pages_rank_above_sources_indexes_and_logs(mount_of, page):
    roles = ["source"] * 60 + ["index", "log"]
    raw = [page(f"r{n}", f"Oak oak acorn {n}", role=role) for n, role in enumerate(roles)]
    mount = mount_of(*raw, page("compiled", "An oak grows from an acorn."))
    assert ids("oak acorn", mount)[0] == "compiled"


def test_a_hit_cites_the_best_section_by_its_line_in_the_file(tmp_path):
    filler = "Nothing to see.\n" * 40
    text = (
        f"---\ntype: note\n---\n# Care\n\nWater it.\n{filler}## Soil ##\n\n```sh\n# comment\n```\n"
        f"{filler}Watering acid soil takes patience.\n\n## Light\n\nSoil needs none.\n"
    )
    source = write_tree(tmp_path / "wiki", {"fern.md": text})
    hotmem_pack.clone(source, tmp_path / "m", format="wiki")
    [hit] = search("water the acid soil", tmp_path / "m").results
    assert hit.heading == "Soil"
    assert text.split("\n")[hit.line - 1] == "Watering acid soil takes patience."
    assert hit.snippet.startswith("Watering acid soil")


def test_a_very_long_page_is_cited_too(mount_of):
    text = "# Filler\nThe oak grows.\n" * 20_000 + "## End\nWatering an acid oak.\n# After\nMore"
    [hit] = search("water the acid oak", mount_of(fact("long", text))).results
    assert (hit.heading, hit.line, hit.snippet) == ("End", 40_002, "Watering an acid oak.")


def test_dead_records_are_left_out_and_stale_ones_marked(mount_of, page):
    mount = mount_of(
        page("live", "oak", stale_after="2999-01-01"),
        page("stale", "oak", stale_after="2001-01-01"),
        page("old", "oak", status="deprecated"),
        page("over", "oak", expires_at="2001-01-01"),
        fact("ttl", "oak", ttl_seconds=1, created_at="2001-01-01T00:00:00Z"),
        fact("archived", "oak", promotion_state="ARCHIVED"),
    )
    assert {h.id: h.stale for h in search("oak", mount).results} == {"live": False, "stale": True}
    statuses = {
        h["id"]: h["status"] for h in run_json("search", "oak", "-m", mount, "--all")["results"]
    }
    assert len(statuses) == 6
    assert (statuses["old"], statuses["over"]) == ("deprecated", "expired")
    assert b"stale.md  Stale  [stale]" in run("search", "oak", "-m", mount).stdout


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        (["--namespace", "other"], {"a"}),
        (["--tag", "tree"], {"b"}),
        (["--tag", "Bäume"], {"b"}),
        (["--kind", "metric"], {"c"}),
        (["--role", "log"], {"d"}),
        (["--trust", "machine"], {"a", "b"}),
        (["--trust", "human"], {"b"}),
        (["--audience", "team"], {"a", "b", "c"}),
        (["--audience", "public"], {"c"}),
        (["--tag", "tree", "--namespace", "other"], set()),
    ],
)
def test_filters(mount_of, page, option, expected):
    mount = mount_of(
        page("a", "oak", namespace="other", trust="machine", tags=["trees"]),
        page("b", "oak", tags=["Tree", "bäume"], trust="human"),
        page("c", "oak", kind="Metric", audience="public"),
        page("d", "oak", role="log", audience="private"),
    )
    found = run_json("search", "oak", "-m", mount, *option)["results"]
    assert {hit["id"] for hit in found} == expected


def test_common_words_in_a_large_mount_lose_no_good_match(mount_of):
    many = range(3 * FIRST_BUDGET)
    mount = mount_of(
        fact("all", "green small leaf, and a stem"),
        fact("rare", "green samara"),
        fact("filtered", "green and long and slow to read", namespace="far", tags=["rare"]),
        *(fact(f"n{n}", f"{('green small', 'small leaf', 'leaf green')[n % 3]} {n}") for n in many),
    )
    assert ids("leaf small green", mount)[0] == "all"
    assert ids("green leaf samara", mount)[0] == "rare"
    assert ids("green", mount, namespace="far") == ["filtered"]
    assert ids("green", mount, tag="rare") == ["filtered"]
    assert ids("green", mount, audience="public") == []
    assert len(ids("green", mount, limit=5000)) == 5000


def test_search_shows_today_s_state_after_edits_renames_and_deletions(tmp_path):
    kept = {f"kept{n}.md": f"Kept {n}" for n in range(5)}
    pages = {"a.md": "# Heron\nwades", "b.md": "otter", "c.md": "badger", "d.md": "stoat"}
    source, mount = write_tree(tmp_path / "wiki", kept | pages), tmp_path / "m"
    hotmem_pack.hydrate(source, mount, format="wiki")
    write_tree(source, {"a.md": "# Egret\nflies", "d.md": "---\nstatus: deprecated\n---\nstoat"})
    (source / "b.md").rename(source / "e.md")
    (source / "c.md").unlink()
    hotmem_pack.hydrate(source, mount, format="wiki")
    assert ids("heron wades badger stoat", mount) == []
    assert {hit.source_uri for hit in search("egret otter", mount).results} == {"a.md", "e.md"}


def test_rows_that_others_wrote_are_searched_and_the_mount_is_not_written(mount_of):
    mount = mount_of(
        fact("changed", "旧的内容", tags=["before"]),
        fact("deleted", "删除", tags=["gone"]),
        fact("same", "仓库很大", tags=["kept"]),
    )
    sql(
        mount, """UPDATE memories SET fact_text = '崭新', tags = '["after"]' WHERE id = 'changed'"""
    )
    sql(mount, "DELETE FROM memories WHERE id = 'deleted'")
    add = "INSERT INTO memories(id, identifier, fact_text, tags) VALUES (?, 'x', ?, ?)"
    sql(mount, add, "added", "数据仓库 heron", json.dumps(["知识", "fresh"]))
    sql(mount, add, "invalid", "heron", "7")
    before = read_tree(mount)
    assert ids("before 内容 gone 删除", mount) == []
    assert ids("after", mount) == ids("崭新", mount) == ["changed"]
    assert ids("fresh", mount) == ids("知识", mount) == ids("heron", mount) == ["added"]
    assert set(ids("仓库", mount)) == {"added", "same"}
    assert read_tree(mount) == before


@pytest.mark.parametrize("more", ["", "fts5(fact_text, content='memories')"])
def test_a_database_without_our_tables_or_a_whole_index_is_searched(tmp_path, more):
    with closing(sqlite3.connect(tmp_path / "hotmem.sqlite")) as connection, connection:
        connection.execute("CREATE TABLE memories(id, identifier, fact_text, tags)")
        rows = [("a", "x", "数据仓库", "[]"), ("b", "y", "wading herons", '["birds"]')]
        connection.executemany("INSERT INTO memories VALUES (?, ?, ?, ?)", rows)
        connection.execute("ALTER TABLE memories ADD promotion_state DEFAULT 'HOT'")
        if more:
            connection.execute(f"CREATE VIRTUAL TABLE memories_fts USING {more}")
    before = read_tree(tmp_path)
    assert [ids(query, tmp_path) for query in ("仓库", "heron", "bird")] == [["a"], ["b"], ["b"]]
    assert len(hotmem_pack.context(tmp_path).pages) == 2
    assert read_tree(tmp_path) == before


def test_a_writer_s_lock_does_not_stop_a_search(mount_of):
    mount = mount_of(fact("a", "oak"))
    with closing(sqlite3.connect(mount / "hotmem.sqlite")) as writer:
        writer.execute("DELETE FROM memories")
        assert ids("oak", mount) == ["a"]


def test_a_record_cannot_steer_the_terminal(mount_of, page):
    mount = mount_of(page("a", "oak \x1b[2J", title="\x1b]0;x\x07\nforged"))
    for command in (["search", "oak"], ["show", "a"]):
        printed = run(*command, "-m", mount).stdout
        assert b"\x1b" not in printed and b"\nforged" not in printed


def test_bad_usage_is_explained(sample, tmp_path):
    assert b"not a mount" in run("search", "x", "-m", tmp_path, expect=2).stderr
    (tmp_path / "hotmem.sqlite").write_bytes(b"not a database" * 100)
    assert b"damaged" in run("search", "x", "-m", tmp_path, expect=3).stderr
    for options in ({"limit": 0}, {"trust": "full"}, {"audience": "all"}):
        with pytest.raises(UsageError):
            search("x", sample, **options)
    with pytest.raises(UsageError, match="shorten"):
        search("x " * 10_000, sample)


@pytest.mark.parametrize("audience", ["team", "public"])
def test_a_word_of_a_private_record_does_not_change_what_matches(mount_of, page, audience):
    mount = mount_of(
        page("long", "Kubernetes", audience="public"), page("diary", "kuber", audience="private")
    )
    assert ids("kuber", mount, audience=audience) == ["long"]
    mount_of(page("short", "kuber", audience="public"))
    assert ids("kuber", mount, audience=audience) == ["short"]
